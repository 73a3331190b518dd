"""Plain devices: their formats, and their lifecycle."""

import fcntl
import random
import socket
import struct
import termios

import pytest

from devices import await_rows, await_state, follow, lifecycle, nmea, shadow, state_of
from emulated import Port
from harness import clock_at, shared_data, until

EVENTS = "read.internal.device.box.lifecycle.event"
ROUTE = "read.raw.box.sensor.value"


def start(mesh, routes, device="serial: {path: tty}"):
    mesh.deploy(f"nodes: {{a: {{}}}}\ndevices:\n  box: {{{device}}}\nroutes:\n{routes}\n")
    return mesh.node("a")


@pytest.fixture
def port(mesh):
    with Port(mesh.folder / "tty") as port:
        yield port


def noise(node):
    return sum(row["value"] for row in node.rows("counters") if "noise" in str(row))


def test_a_gps_log_in_random_pieces_with_an_unplugging(mesh, port):
    pynmea2 = pytest.importorskip("pynmea2")
    log = shared_data("gps-signalk.log").read_bytes()
    routes = {kind: f"read.raw.box.gps.{kind.lower()}" for kind in ("GGA", "RMC", "VTG")}
    node = start(mesh, "".join(f"  {route}: {{from: {{device: box, nmea: {kind}}}, retain: true}}\n"
                               for kind, route in routes.items()))
    readers = {kind: follow(node, route) for kind, route in routes.items()}
    cut = log.index(b"$GPGGA", len(log) // 2)
    parts = log[:cut], log[log.index(b"\n", cut) + 1:]  # The sentence at the cut is torn in two.
    expected = {kind: [] for kind in readers}
    pieces = random.Random(5)
    for part, sent in zip(parts, (log[:cut + 30], log[cut + 30:])):
        if port.master < 0:
            await_state(node, "box", "absent")
            port.plug()
        await_state(node, "box", "connected")
        at = 0
        while at < len(sent):
            size = pieces.randint(1, 300)
            port.send(sent[at:at + size])
            at += size
        for sentence in map(pynmea2.parse, part.decode().split()):
            expected.get(sentence.sentence_type, []).append(sentence)
        for kind, reader in readers.items():
            await_rows(reader, len(expected[kind]))
        port.unplug()

    for kind in "GGA", "RMC":
        positions = [
            value for row in readers[kind].rows for value in (row["latitude"], row["longitude"])
        ]
        assert len(positions) == 2 * 1201
        assert positions == pytest.approx(
            [value for fix in expected[kind] for value in (fix.latitude, fix.longitude)], abs=1e-9)
    assert [row["altitude"]
            for row in readers["GGA"].rows] == [fix.altitude for fix in expected["GGA"]]
    assert [row["knots"] for row in readers["VTG"].rows
            ] == [float(fix.spd_over_grnd_kts) for fix in expected["VTG"]]
    assert readers["RMC"].rows[0]["time"] == 1396515251  # 2014-04-03T08:54:11Z
    assert readers["GGA"].err.count("gap") == 1


def test_gps_time_anchors_a_node_without_a_clock(mesh, port):
    mesh.deploy("nodes: {a: {}}\ndevices: {box: {serial: {path: tty}, gps_time: true}}\n"
                f"routes: {{{ROUTE}: {{from: {{device: box, nmea: RMC}}}}}}")
    node = mesh.node("a", start=False).start(env=clock_at("1970-01-01"))
    reader = follow(node, ROUTE, "--envelope")
    port.send(
        nmea("GPRMC,120000,V,,,,,,,010130,,,N") +
        nmea("GNRMC,120000,A,5222.0,S,00454.0,W,0,0,010131,,,A"))
    assert await_rows(reader, 2)[1]["envelope"]["time"].startswith("2031-01-01T12:0")
    assert "gives the time: 2031-01-01T12:00:00" in node.log


def test_csv_json_and_patterns_share_a_port(mesh, port):
    node = start(mesh, """
  read.raw.box.csv.row: {schema: {t: u32, x: f32}, from: {device: box, format: csv}}
  read.raw.box.json.row: {schema: {on: bool, name: string}, from: {device: box, format: jsonl}}
  read.raw.box.text.row:
    schema: {id: u32, volts: f64}
    from: {device: box, match: "ID={id:x} {} {volts}V"}
  read.raw.box.every.line: {from: {device: box}}
""")
    readers = [follow(node, f"read.raw.box.{name}.row") for name in ("csv", "json", "text")]
    lines = follow(node, "read.raw.box.every.line")
    port.send(b'\xef\xbb\xbf1; 2.5\r\n\r\n{"Name": "a", "on": true}\r'
              b'{"on": tr\n3;4;5\nX;note;T\n"7.5",hi,8.00,\n'
              b"\x00\xfeID=fF ok  12.5V\nID=1 ok 1\xff2.5V\n" + b"ID=2 " * 1000 + b"\nID=3 a 4V\n")
    assert await_rows(readers[2], 2) == [{"id": 255, "volts": 12.5}, {"id": 3, "volts": 4}]
    assert await_rows(readers[0], 2) == [{"t": 1, "x": 2.5}, {"t": 8, "x": 7.5}]
    assert await_rows(readers[1], 1) == [{"on": True, "name": "a"}]
    assert len(await_rows(lines, 9)) == 9  # All but the empty one and the overlong one.


def test_a_line_that_fits_nothing_is_quoted_safely_in_the_log(mesh, port):
    node = start(mesh,
                 f"  {ROUTE}: " + "{schema: {x: f32}, from: {device: box, match: 'T,{x}'}}")
    port.send(b"T,1\x1b2\nT,n/a\nT,3\n")
    assert await_rows(follow(node, ROUTE), 1) == [{"x": 3}]
    assert node.log.count("fits none of its routes") == 1 and "'T,1\\x1b2'" in node.log


def test_binary_frames_are_found_again_after_noise(mesh, port):
    node = start(mesh, f"""
  {ROUTE}:
    from:
      device: box
      binary:
        sync: AA 55
        endian: big
        fields: {{n: u8, _spare: u8, celsius: {{type: i16, scale: 0.5, offset: 1}}}}
        checksum: sum8
""")

    def frame(n):
        body = struct.pack(">2sBxh", b"\xaa\x55", n, -2 * n)
        return body + bytes([sum(body) & 255])

    port.send(frame(1) + b"\xaa\xaa\x55" + frame(2) + frame(9)[:-1] + frame(3))
    assert await_rows(follow(node, ROUTE), 3) == [{"n": n, "celsius": 1 - n} for n in (1, 2, 3)]
    assert noise(node) == 3 + 6


def test_datagrams_of_several_senders_never_mix(mesh):
    node = start(mesh, f"  {ROUTE}: {{from: {{device: box, nmea: VTG}}}}",
                 'udp: {listen: "127.0.0.1:9000"}')
    await_state(node, "box", "connected")
    first, second, third = (nmea(f"GPVTG,{course},T,,M,1,N,2,K").encode() for course in (1, 2, 3))
    for datagram in first[:10], first[10:], b"\0\\s:tag*00\\" + second + third:
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(datagram, ("127.0.0.1", mesh.port(9000)))
    assert [row["course"] for row in await_rows(follow(node, ROUTE), 2)] == [2, 3]


def test_a_silent_sensor_is_reopened_and_each_step_shows(mesh):
    node = start(mesh, f"  {ROUTE}: {{from: {{device: box}}}}", "serial: {path: tty}, stale: 100ms")
    events = follow(node, EVENTS)
    await_rows(events, 1)
    assert "device box on a is absent" in node.run("why", ROUTE, status=None).out
    with Port(mesh.folder / "tty"):
        rows = await_rows(events, 7)
    assert [row["state"] for row in rows[:7]] == [
        "absent", "connecting", "connected", "disconnected", "backing_off", "connecting",
        "connected"
    ]
    assert rows[3]["reason"] == "silent for 100ms"


def is_held(port):
    try:
        fcntl.flock(port.slave, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(port.slave, fcntl.LOCK_UN)
    return False


def test_lifecycle_targets_drive_the_port_and_survive_a_restart(mesh, port):
    node = start(mesh, f"  {ROUTE}: {{from: {{device: box}}, retain: true}}")

    def want(target):
        node.run("write", lifecycle("box"), f"target={target}", "--wait")

    want("quiesced")
    assert (state_of(node, "box"), is_held(port)) == ("quiesced", True)
    want("discoverable")
    until(lambda: shadow(node, lifecycle("box"))["effective"]["reason"] == "present")
    assert not is_held(port)
    want("detached")
    node.kill()
    node.start()
    assert [row["reason"] for row in await_rows(follow(node, EVENTS), 1)] == ["detached"]
    want("connected")
    port.send("heard\n")
    assert node.run("sub", ROUTE, "--from", "start", "--count", 1).out == "heard\n"
    assert "'target' is one of" in node.run("write", lifecycle("box"), "target=on", status=1).err


def test_a_retry_policy_in_a_request_gives_up(mesh):
    node = start(mesh, f"  {ROUTE}: {{from: {{device: box}}}}",
                 'tcp: {connect: "127.0.0.1:9000"}, retry: manual_only')
    await_state(node, "box", "disconnected")
    failed = node.run("write",
                      lifecycle("box"),
                      "target=connected",
                      "retry=immediate",
                      "max_attempts=3",
                      "--wait",
                      status=1)
    assert "refused" in failed.err
    assert shadow(node, lifecycle("box"))["reported"].items() >= {
        "state": "failed",
        "attempt": 3
    }.items()


def test_a_reload_reopens_a_port_only_for_a_change(mesh, port):
    node = start(mesh, f"  {ROUTE}: {{from: {{device: box}}}}")
    await_state(node, "box", "connected")
    text = mesh.file.read_text()
    mesh.deploy(text + "  read.raw.some.other.route: {}\n")
    node.run("reload")
    mesh.deploy(text.replace("path: tty", "path: tty, stop_bits: 2"))
    node.run("reload")
    until(lambda: termios.tcgetattr(port.slave)[2] & termios.CSTOPB, "the new setting")
    await_state(node, "box", "connected")
    assert node.log.count("device box is connected") == 2


def test_a_command_stuck_in_a_tcp_buffer_is_taken_back(mesh):
    route = "write.raw.box.screen.text"
    with socket.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        server.bind(("127.0.0.1", mesh.port(9000)))
        server.listen()
        node = start(mesh, f"""writes:
  {route}: {{schema: {{text: string}}, expires: 1s, fire_and_forget: true,
    to: {{device: box, send: "{{text}}\\n"}}}}""", 'tcp: {connect: "127.0.0.1:9000"}')
        events = follow(node, EVENTS)
        until(lambda: node.run("write", route, "text=" + "x" * 2000, status=None) and
              "expired before it was delivered" in events.out, "the connection to be reset")


@pytest.mark.parametrize("how", ["kill", "stop", "reload"])
def test_a_gap_tells_of_the_time_that_the_port_was_closed(mesh, port, how):
    node = start(mesh, f"  {ROUTE}: {{from: {{device: box}}, retain: true}}")
    await_state(node, "box", "connected")
    port.send("before\n")
    assert node.run("sub", ROUTE, "--from", "start", "--count", 1).lines == ["before"]
    if how == "reload":
        mesh.file.write_text(mesh.file.read_text().replace("tty", "tty, baud: 4800"))
        node.run("reload")
    else:
        getattr(node, how)()
        node.start()
    until(lambda: node.rows("gaps", ROUTE, status=None), "the gap")
    assert node.run("sub", ROUTE, "--from", "last", "--count", 1).lines == ["before"]
    port.send("after\n")
    reader = node.run("sub", ROUTE, "--from", "start", "--count", 2, status=3)
    assert reader.lines == ["before", "after"]
    assert [row["cause"] for row in node.rows("gaps", ROUTE, status=None)] == ["link"]


def test_the_last_reading_is_the_latest_through_restarts_on_every_node(mesh, port):
    mesh.deploy(f"""
nodes: {{a: {{listen: "127.0.0.1:1"}}, b: {{}}}}
devices: {{box: {{node: a, serial: {{path: tty}}}}}}
routes: {{{ROUTE}: {{from: {{device: box}}, retain: true}}}}
""")
    a = mesh.node("a")
    await_state(a, "box", "connected")
    port.send("1\n2\n")
    a.run("sub", ROUTE, "--from", "start", "--count", 2)
    for restarts in 1, 2, 3:
        a.stop()
        a.start()
        until(lambda: len(a.rows("gaps", ROUTE, status=None)) == restarts, "the gap")
    b = mesh.node("b")
    b.await_members(a)
    for node in a, b:
        assert node.run("sub", ROUTE, "--from", "last", "--count", 1).lines == ["2"]
        row, = node.report("latest", ROUTE, "--json").rows
        assert row["size"] == 1 and row["id"].endswith("-1")
