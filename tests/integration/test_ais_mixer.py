"""The mixer on real nodes and sockets."""

import json
import re
import socket
import time

import pytest

from aisfeed import Control, Udp, statistics, table, tag, vdm
from derived import first
from emulated import Port
from harness import PATIENCE, SANITIZED, example, shared_data, until

FEED = "read.logical.ais.mixer.feed"
# No test means to meet these, however slow the machine.
PATIENT = "    assembly_timeout: 1h\n    dedupe_for: 1h\n"


def imported(mesh, config, more=PATIENT):
    (mesh.folder / "config.yaml").write_text(json.dumps(config))
    mesh.file = mesh.folder / "mesh.yaml"
    mesh.file.write_text(mesh.run("import", "aismixer", mesh.folder / "config.yaml").out + more)
    return mesh.node("mixer")


def deploy(mesh, text):
    mesh.deploy("nodes: {mixer: {}}\nais:\n  mixer:\n" + PATIENT + text)
    return mesh.node("mixer")


def forwarder(target, name):
    return {"host": "127.0.0.1", "port": target.port, "id": name}


def listener(port, host="127.0.0.1", **more):
    return {"listen_ip": host, "listen_port": port, **more}


def test_an_imported_configuration_gives_the_reference_output(mesh):
    lines = shared_data("kystverket-1000.nmea").read_bytes().split(b"\n")[:1000]
    expected = shared_data("kystverket-1000.expected").read_bytes().decode().splitlines(True)
    (mesh.folder / "aliases.yaml").write_text("udp_alias_map: [{ip: 127.0.0.1, id: 192.0.2.1}]")
    station, target, port = Udp(), Udp(), mesh.free_port()
    imported(mesh, {"station_id": None, "udp_alias_map_file": "aliases.yaml", "debug": False,
                    "udp_inputs": [listener(port)], "forwarders": [forwarder(target, "out")]})
    # A few at a time, as a socket's buffer may be small.
    received = []
    for sent, line in enumerate(lines):
        station.send(port, line)
        received += target.take(max(0, sent - 20 - len(received)))
    assert received + target.take(len(expected) - len(received)) == expected


def test_an_import_names_the_keys_that_it_leaves_out(mesh):
    path = mesh.folder / "config.yaml"
    path.write_text("debug: true\nudp_inputs: [{listen_ip: 127.0.0.1, listen_port: 1}]\n"
                    "forwardres: []\nsec_inputs: []\nstation_id:\nrouting:\ncontrol:\n")
    note, = mesh.run("import", "aismixer", path).err.splitlines()
    assert "config.yaml:3: left out the key 'forwardres'" in note


def test_allow_lists_aliases_and_a_dead_target(mesh):
    (mesh.folder / "udp_alias_map.yaml").write_text("127.0.0.2: pier\n")
    target, port = Udp(), mesh.free_port()
    node = imported(mesh, {
        "station_id": "", "udp_inputs": [listener(port, allow_from=["127.0.0.2/31"])],
        "forwarders": [{"host": "127.0.0.1", "port": mesh.free_port()},
                       {**forwarder(target, "out"), "source_ip": "127.0.0.5"}]})
    for number, host in enumerate(["127.0.0.1", "127.0.0.2", "127.0.0.3"]):
        Udp(host).send(port, tag("c:1") + vdm(number))
    assert sorted((data.decode(), sender[0]) for data, sender in
                  (target.socket.recvfrom(999) for _ in range(2))) == [
        (tag("c:1,s:127_0_0_3") + vdm(2) + "\r\n", "127.0.0.5"),
        (tag("c:1,s:pier") + vdm(1) + "\r\n", "127.0.0.5")]
    until(lambda: statistics(node, "inputs")[0].get("dropped_not_allowed") == 1)


def test_ipv6_and_the_default_station(mesh):
    try:
        station, target = Udp("::1"), Udp("::1")
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    port = mesh.free_port()
    imported(mesh, {"udp_inputs": [listener(port, "::1"), listener(port)],
                    "forwarders": [{"host": "::1", "port": target.port}]})
    before = int(time.time())
    station.send(port, vdm("x"))
    c, s = re.match(r"\\c:(\d+),s:(\w+)", target.take()[0]).groups()
    assert s == "mixstation_1" and before - 2 <= int(c) <= time.time() + 2


def test_the_control_socket(mesh):
    path = mesh.folder / "control.sock"
    node = imported(mesh, {
        "udp_inputs": [listener(mesh.free_port())], "forwarders": [forwarder(Udp(), "a")],
        "control": {"unix": {"enabled": True, "socket_path": str(path), "socket_mode": "0600",
                             "max_request_bytes": 400}}})
    assert path.stat().st_mode & 0o777 == 0o600
    control = Control(path)
    assert control.raw('{"version":1,"request_id":"x","method":"routing.status"}') == (
        '{"ok":true,"request_id":"x","result":{"enabled":false,"generation":0,"route_names":[],'
        '"target_ids":[],"zone_names":[]},"version":1}\n')
    replaced = control.call("routing.replace", routing=table(a=[]), expected_generation=0)
    assert replaced["result"] == {
        "enabled": True, "generation": 1, "zone_names": ["a"], "route_names": ["a"],
        "target_ids": ["udp:a"]}
    stale = control.call("routing.disable", expected_generation=0)["error"]
    assert (stale["code"], stale["expected_generation"], stale["actual_generation"]) == (
        "stale_generation", 0, 1)
    assert [reply["error"]["code"] for reply in [
        json.loads(control.raw("{")), json.loads(control.raw("[]")),
        json.loads(control.raw('{"version":2,"request_id":"x","method":"routing.status"}')),
        control.call("routing.status", extra=1), control.call("routing.rename"),
        control.call("routing.replace", routing=table(b=[]), expected_generation=0)]] == [
        "malformed_json", "invalid_request", "unsupported_version", "invalid_request",
        "unknown_method", "invalid_routing_config"]
    assert control.call("runtime.statistics")["result"]["frames"] == 0
    assert control.call("runtime.statistics.outputs")["result"]["outputs"][0]["name"] == "udp:a"
    assert "frame_too_large" in control.raw(" " * 401) and not control.replies.readline()

    assert "changed since" in node.run("ais", "disable", "--expected-generation", 0, status=1).err
    assert node.rows("ais", "disable")[0]["generation"] == 2
    (mesh.folder / "table.yaml").write_text(json.dumps(table(a=["udp:x"])))
    node.run("ais", "replace", mesh.folder / "table.yaml")
    node.run("reload")
    assert node.rows("ais", "status")[0]["generation"] == 3


def test_replacing_the_table_under_load_loses_and_doubles_nothing(mesh):
    station, target, port, path = Udp(), Udp(), mesh.free_port(), mesh.folder / "control.sock"
    # Both forwarders lead to one socket, so that it sees a message twice if both are sent it.
    node = imported(mesh, {
        "udp_inputs": [listener(port, id="in")], "routing": table(a=["udp:in"]),
        "forwarders": [forwarder(target, "a"),
                       {**forwarder(target, "b"), "source_ip": "127.0.0.2"}],
        "control": {"unix": {"enabled": True, "socket_path": str(path)}}})
    control, senders = Control(path), set()
    for turn in range(60):
        sent = [vdm(f"{turn}-{n}", 2, ordinal, n) for n in range(25) for ordinal in (1, 2)]
        station.send(port, *sent[:25])
        assert control.call("routing.replace", routing=table(**{"ab"[turn % 2]: ["udp:in"]}))["ok"]
        assert not control.call("routing.replace", routing=table(c=["udp:in"]))["ok"]
        if turn == 30:
            node.run("reload")
        station.send(port, *sent[25:])
        got = [target.socket.recvfrom(999) for _ in sent]
        assert [data.decode().rpartition("\\")[2].rstrip() for data, _ in got] == sent
        senders.add((turn % 2, got[-1][1][0]))
    assert senders == {(0, "127.0.0.1"), (1, "127.0.0.2")}
    assert control.call("routing.status")["result"]["generation"] == 60


def test_serial_and_tcp_inputs_rejoin_split_sentences_for_a_plotter(mesh):
    serial = Port(mesh.folder / "tty")
    with socket.create_server(("127.0.0.1", mesh.port(3))) as server:
        node = deploy(mesh, f"""
    inputs:
      - {{tcp: "127.0.0.1:1", id: stations}}
      - {{serial: {{path: {mesh.folder}/tty, baud: 38400}}, id: mast}}
      - {{tcp: {{connect: "127.0.0.1:3"}}, id: provider}}
    targets:
      - {{tcp: "127.0.0.1:2", bare: true}}
      - {{route: read.logical.a.a.tagged}}
routes:
  read.logical.a.a.tagged: {{retain: true}}
""")
        server.settimeout(PATIENCE)
        provider, _ = server.accept()
    plotter, one, two = (socket.create_connection(("127.0.0.1", mesh.port(n)), PATIENCE)
                         for n in (2, 1, 1))
    until(lambda: statistics(node, "outputs")[0].get("connections"))
    # What is written before the node has opened the tty may be flushed away.
    until(lambda: serial.send(b"\r\n?\r\n") or statistics(node, "inputs")[1]["frames"])
    with plotter, one, two, provider, plotter.makefile("rb") as lines:
        ends = {"one": one.sendall, "two": two.sendall, "mast": serial.send,
                "provider": provider.sendall}
        for part in slice(None, 30), slice(30, None):
            for name, send in ends.items():
                send(f"\0{tag('c:9')}{vdm(name + 'x' * 20)}\r\n".encode()[part])
            node.run("ais", "status")
        assert sorted(lines.readline().decode() for _ in ends) == sorted(
            vdm(name + "x" * 20) + "\r\n" for name in ends)
    tagged = node.run("sub", "read.logical.a.a.tagged", "--from", "start", "--count", 4).lines
    assert tag("c:9,s:mast") + vdm("mast" + "x" * 20) in tagged


def test_a_forwarding_loop_dies_out_and_its_damage_is_counted(mesh):
    node = deploy(mesh, """
    verify_checksum: true
    inputs: [udp: "127.0.0.1:1"]
    targets: [udp: "127.0.0.1:1"]
""")
    Udp().send(mesh.port(1), vdm("cut")[:-2], vdm("bad")[:-2] + "00", vdm("good"))
    counts = until(lambda: (row := statistics(node)[0])["dropped_duplicate"] and row)
    assert [counts[name] for name in ("frames", "outputs", "dropped_truncated",
                                      "dropped_checksum")] == [4, 1, 1, 1]


def test_a_flood_stays_within_the_budgets(mesh):
    node = deploy(mesh, """
    assembly_budget: 1MB
    dedupe_budget: 2MB
    inputs: [route: read.raw.a.a.lines]
routes:
  read.raw.a.a.lines: {stall: 1h}
""")
    memory = []
    for flood in range(2):
        lines = (f"!AIVDM,2,1,{flood}-{n},A,unfinished,0*00!AIVDM,1,1,,A,{flood}-{n},0*00\n"
                 for n in range(150_000))
        node.run("pub", "read.raw.a.a.lines", input="".join(lines))
        until(lambda: statistics(node)[0]["frames"] == 150_000 * (flood + 1))
        memory.append(node.memory())
    counts = statistics(node)[0]
    assert counts["outputs"] == 300_000
    assert counts["groups_evicted"] > 290_000 and counts["dedupe_evicted"] > 280_000
    state = until(lambda: [row for row in node.rows("buffers", FEED, status=None)
                           if row.get("name") == "ais_mixer"])[0]
    assert state["depth"] <= state["capacity"] == 2_000_000
    # Unbounded, the second flood alone would take 100 MB.
    assert SANITIZED or memory[1] - memory[0] < 30_000_000


SPREAD = """
nodes:
  shore: {listen: "127.0.0.1:7640"}
  north: {listen: "127.0.0.1:7650"}
  south: {listen: "127.0.0.1:7660"}
ais:
  mixer:
    node: shore
    assembly_timeout: 1h
    dedupe_for: 1h
    gather: 0s
    inputs:
      - {udp: "127.0.0.1:1", id: north, node: north}
      - {udp: "127.0.0.1:2", id: south, node: south}
"""


def test_receivers_on_other_nodes_feed_the_mixer_through_its_outage(mesh):
    mesh.deploy(SPREAD)
    shore, north, south = mesh.up("shore", "north", "south")
    station = Udp()
    station.send(mesh.port(1), vdm("half", 2, 1, 1), vdm("shared"))
    first(shore, FEED, 1)
    shore.kill()
    station.send(mesh.port(2), vdm("shared"), vdm("away"))
    station.send(mesh.port(1), vdm("rest", 2, 2, 1))
    first(south, "read.raw.ais.mixer.south", 2)
    first(north, "read.raw.ais.mixer.north", 3)
    noted = time.time()
    until(lambda: time.time() > noted + 2.1)
    shore.start()
    lines = shore.run("sub", FEED, "--from", "start", "--count", 4).lines
    assert sorted(line.rpartition("\\")[2] for line in lines) == sorted(
        [vdm("shared"), vdm("away"), vdm("half", 2, 1, 1), vdm("rest", 2, 2, 1)])
    away, = (line for line in lines if "away" in line)
    assert int(re.match(r"\\c:(\d+),s:south", away)[1]) <= noted + 1

    north.kill()
    north.start()
    station.send(mesh.port(1), vdm("later"))
    feed = shore.run("sub", FEED, "--from", "start", "--count", 5, status=3)
    assert feed.lines[4].endswith(vdm("later")) and "(upstream)" in feed.err


def test_an_inputs_gap_reaches_a_route_target_and_follows_what_was_gathered(mesh):
    target = "read.logical.ais.mixer.out"
    mesh.deploy(f"""
nodes: {{a: {{}}}}
routes: {{{FEED}: {{retain: true}}}}
ais: {{mixer: {{gather: 1m, inputs: [{{udp: "127.0.0.1:1"}}], targets: [{{route: {target}}}]}}}}
""")
    a, station = mesh.node("a"), Udp()
    station.send(mesh.port(1), vdm("before"))
    first(a, target, 1)
    a.kill()
    a.start()
    station.send(mesh.port(1), vdm("after"))
    assert "(upstream)" in a.run("sub", target, "--from", "start", "--count", 2, status=3).err
    assert first(a, FEED, 1) and a.rows("gaps", FEED, status=None)[0]["offset"] == 1


@pytest.mark.parametrize("text, complaint", [
    ("inputs: []", "1 to 128 inputs"),
    ('inputs: [{udp: "127.0.0.1:1", tcp: "127.0.0.1:1"}]', "just one of"),
    ('inputs: [{udp: "127.0.0.1:1", allow_from: [192.0.2.1/24]}]', "host bits"),
    ('inputs: [{udp: "127.0.0.1:1", allow_from: }]', "write [] for none"),
    ('inputs: [udp: "127.0.0.1:1"], merge_tag: true', "merge_tags"),
    ('inputs: [udp: "127.0.0.1:1"], targets: [{udp: "127.0.0.1:2", source_ip: "::1"}]', "family"),
    ('inputs: [{udpsec: "127.0.0.1:1", private_key: k, stations: {a: AAAA}}]', "33 bytes")])
def test_check_names_the_fault(mesh, text, complaint):
    error = mesh.run("check", mesh.deploy(f"nodes: {{a: {{}}}}\nais:\n  mixer: {{{text}}}\n"),
                     status=2).err
    assert re.search(r"mesh.yaml:3:\d+: ", error) and complaint in error


def test_the_harbour_example():
    out = example("harbour")
    assert re.search(r"the plotter got all (\d+) reports, each once", out)
    assert "heard by: east, north, west" in out
    assert len(re.findall(r'"mmsi": ?2570000', out)) == 3
