"""Write bindings, against devices on ptys."""

import fcntl
import os
import termios
import time
from contextlib import ExitStack, closing

import pytest

from devices import await_state, follow, shadow
from emulated import LineDevice
from harness import until
from wire import Wire, pb

FAN = "write.logical.engine.fan.speed"
COUNTER = "write.logical.panel.counter.total"
FILE = """
nodes:
  mast: {}
  shore: {listen: "127.0.0.1:7640"}
schemas:
  Fan: {percent: u32}
devices:
  engine: {node: mast, serial: {path: tty, baud: 115200}}
writes:
  write.logical.engine.fan.speed:
    schema: Fan
    to: {device: engine, send: "FAN,{percent}\\n", reported: "F,{percent}", refused: "NO,{}"}
    clamp: {percent: [0, 100]}
    retry: {mode: fixed_backoff, backoff: 50ms}
    expires: 10m
  write.logical.panel.counter.total:
    schema: {by: u32}
    mode: action
    to: {device: engine, send: "INC,{@id},{by}\\n", ack: "OK,{@id}"}
    retry: {mode: fixed_backoff, backoff: 50ms}
    expires: 10m
  write.raw.engine.horn.blast:
    schema: {tune: string}
    to: {device: engine, send: "HORN,{tune}\\n"}
    fire_and_forget: true
"""


def obedient(line):
    return f"F,{line[4:]}\n" if line.startswith("FAN,") else ""


@pytest.fixture
def plug(mesh):
    """Plugs a device in until the test ends."""
    mesh.deploy(FILE)
    with ExitStack() as stack:
        yield lambda answer=obedient: stack.enter_context(LineDevice(mesh.folder / "tty", answer))


def test_a_write_from_another_node_is_confirmed_and_shown(mesh, plug):
    device = plug()
    shore, mast = mesh.up("shore", "mast")
    before = shadow(shore, FAN)
    assert (before["desired"], before["reported"], before["effective"]) == (None, None, None)

    [ack] = shore.rows("write", FAN, "percent=250", "--wait")
    assert (ack["status"], ack["version"], ack["detail"]) == ("applied", 1, "'percent' was clamped")
    after = shadow(shore, FAN)
    assert after["desired"] == after["reported"] == after["effective"] == {"percent": 100}
    assert not after["taints"]
    assert set(device.heard) == {"FAN,100"}


def test_write_and_shadow_take_an_alias(mesh, plug):
    old = "write.logical.engine.fan.old"
    mesh.deploy(FILE + f"routes: {{{FAN}: {{aliases: [{old}]}}}}")
    plug()
    mast = mesh.node("mast")
    assert mast.rows("write", old, "percent=7", "--wait")[0]["status"] == "applied"
    assert shadow(mast, old)["reported"] == {"percent": 7}


def test_coherence_taints_follow_the_device(mesh, plug):
    mast = mesh.node("mast")
    with LineDevice(mesh.folder / "tty", lambda line: "F,45\n") as device:
        mast.run("write", FAN, "percent=50")
        until(lambda: shadow(mast, FAN)["effective"])
        assert shadow(mast, FAN)["effective"] == {"percent": 45}
        assert set(shadow(mast, FAN)["taints"]) == {"COHERENCE_WRITE_PENDING",
                                                    "COHERENCE_ECHO_UNMATCHED"}
        device.answer = obedient
        until(lambda: not shadow(mast, FAN)["taints"])
    until(lambda: shadow(mast, FAN)["taints"] == ["COHERENCE_STALE_REPORTED"])


def test_a_writer_with_an_old_version_is_refused(mesh, plug):
    device = plug()
    mast = mesh.node("mast")
    mast.run("write", FAN, "percent=10", "--if-version", 0, "--wait")
    late = mast.run("write", FAN, "percent=20", "--if-version", 0, "--wait", status=1)
    assert "the shadow is at version 1, not 0" in late.err
    mast.run("write", FAN, "percent=30", "--if-version", 1, "--wait")
    assert set(device.heard) == {"FAN,10", "FAN,30"}


def test_desired_state_survives_a_crash_and_reaches_the_device_when_it_returns(mesh, plug):
    mast = mesh.node("mast")
    assert mast.rows("write", FAN, "percent=70")[0]["status"] == "accepted"
    mast.kill()
    mast.start()
    assert shadow(mast, FAN)["desired"] == {"percent": 70}
    with LineDevice(mesh.folder / "tty", obedient):
        until(lambda: shadow(mast, FAN)["effective"] == {"percent": 70})
    device = plug()  # It has forgotten, and is told again.
    until(lambda: "FAN,70" in device.heard)


def test_a_command_that_expires_while_the_device_is_away_is_never_sent(mesh, plug):
    mast = mesh.node("mast")
    late = mast.run("write", FAN, "percent=99", "--expires", "200ms", "--wait", status=1)
    assert "expired, and was not applied" in late.err
    assert shadow(mast, FAN)["desired"] is None
    device = plug()
    await_state(mast, "engine", "connected")
    mast.run("write", FAN, "percent=1", "--wait")
    assert set(device.heard) == {"FAN,1"}


def outlast(seconds):
    end = time.monotonic() + seconds
    until(lambda: time.monotonic() > end)


def test_write_gives_up_at_the_expiry_while_the_owner_is_away(mesh, plug):
    mesh.deploy(FILE.replace("expires: 10m", "expires: 300ms", 1))
    shore = mesh.node("shore")
    late = shore.run("write", FAN, "percent=77", "--wait", status=1)
    assert "expired, and was not applied: its node could not be reached in time" in late.err


def test_the_expiry_counts_while_the_clients_own_node_is_away(mesh, plug):
    mesh.deploy(FILE.replace("expires: 10m", "expires: 300ms", 1))
    device = plug()
    mast = mesh.node("mast")
    mast.freeze()
    late = mast.spawn("write", FAN, "percent=77", "--wait")
    until(lambda: "waiting for the node" in late.err or not late.running)
    mast.thaw()
    assert "expired, and was not applied" in late.wait(1).err
    mast.run("write", "write.raw.engine.horn.blast", "tune=end", "--wait")
    assert until(lambda: device.heard) == ["HORN,end"]


@pytest.mark.parametrize("outage", ["frozen at the start", "frozen", "restarted"])
def test_a_published_command_ages_while_the_publishers_node_is_away(mesh, plug, outage):
    mesh.deploy(FILE.replace("expires: 10m", "expires: 1s", 1))
    device = plug()
    mast = mesh.node("mast")

    def command(percent):
        pub.send(f'{{"percent": {percent}}}\n')
        outlast(0.05)
        return f"FAN,{percent}" in device.heard

    if outage == "frozen at the start":
        mast.freeze()
    pub = mast.spawn("pub", FAN, "--format", "jsonl")
    if outage == "frozen at the start":
        until(lambda: "waiting for the owner" in pub.err)
    else:
        until(lambda: command(1))
        mast.freeze() if outage == "frozen" else mast.kill()
    command(99)
    if outage != "frozen at the start":  # One that has no route yet reads nothing.
        until(lambda: not any(fcntl.ioctl(pub.popen.stdin, termios.FIONREAD, bytes(4))),
              "the publisher to read the command, and note its time")
    outlast(1)
    mast.start() if outage == "restarted" else mast.thaw()
    acks = follow(mast, FAN + ".ack")
    until(lambda: any(row["detail"] == "it arrived too late" for row in acks.rows))
    until(lambda: command(2))  # However long it has run, what it is given now is new.
    pub.wait()
    assert "FAN,99" not in device.heard


def test_a_backlog_that_crosses_an_outage_drives_nothing(mesh, plug):
    """The plan is retained on one node, and becomes commands on the other when that returns."""
    plan = "read.raw.office.fan.plan"
    mesh.deploy(FILE.replace("expires: 10m", "expires: 1s", 1) + f"""
routes:
  {plan}: {{node: shore, schema: Fan, retain: true}}
  {FAN}: {{from: {plan}}}
""")
    device = plug()
    shore, mast = mesh.up("shore", "mast")
    acks = follow(mast, FAN + ".ack")
    until(lambda: shore.run("pub", plan, "--format", "jsonl", input='{"percent": 1}') and
          device.heard, "a command to cross")
    mast.freeze()
    shore.run("pub", plan, "--format", "jsonl", input='{"percent": 99}')
    outlast(1)
    mast.thaw()
    until(lambda: any(row["detail"] == "it arrived too late" for row in acks.rows))
    mast.run("write", "write.raw.engine.horn.blast", "tune=end", "--wait")
    until(lambda: "HORN,end" in device.heard)
    assert set(device.heard) == {"FAN,1", "HORN,end"}


def test_a_retried_increment_is_applied_once(mesh, plug):
    applied, answering = {}, []

    def counter(line):
        _, name, by = line.split(",")
        applied.setdefault(name, int(by))
        return f"OK,{name}\n" if answering else ""

    device = plug(counter)
    mast = mesh.node("mast")
    mast.run("write", COUNTER, "by=5", "--key", "job-1")
    until(lambda: len(device.heard) >= 3)  # Its acks are lost, so it is sent again.
    mast.kill()
    mast.start()
    answering.append(True)
    for _ in range(2):
        assert mast.rows("write", COUNTER, "by=5", "--key", "job-1", "--wait")[0]["version"] == 1
    mast.run("write", COUNTER, "by=2", "--wait")
    assert list(applied.values()) == [5, 2]


def test_an_action_without_an_id_is_not_repeated_after_a_crash(mesh, plug):
    retried = ',{@id}"}\n    retry: {mode: fixed_backoff, backoff: 50ms}'
    mesh.deploy(FILE.replace("{@id},", "").replace(retried, '"}'))
    device = plug(lambda line: "OK\n" if line == "INC,2" else "")
    mast = mesh.node("mast")
    mast.run("write", COUNTER, "by=5", "--key", "first")
    until(lambda: device.heard)
    mast.kill()
    mast.start()
    assert mast.rows("write", COUNTER, "by=5", "--key", "first", "--wait",
                     status=1)[0]["status"] == "unconfirmed"
    mast.run("write", COUNTER, "by=2", "--wait")
    assert device.heard == ["INC,5", "INC,2"]


def test_an_action_that_its_publisher_sends_again_after_a_crash_is_done_once(mesh, plug):
    device = plug(lambda line: f"OK,{line.split(',')[1]}\n")
    mast = mesh.node("mast")

    def publish(*amounts):
        """As a publisher does for as long as no ack has reached it."""
        with closing(Wire(mast)) as wire:
            wire.send(publish=pb.Publish(stream=1, route=f"{COUNTER}.request.v1"))
            wire.expect("credit")
            columns = pb.Columns(payloads=b"".join(bytes([8, by]) for by in amounts))
            wire.send(batch=pb.Batch(stream=1, count=len(amounts), origin={"incarnation": 7},
                                     columns=columns.SerializeToString()))
            wire.expect("ack")
        mast.run("write", COUNTER, "by=9", "--wait")

    publish(1)
    mast.kill()
    mast.start()
    publish(1, 2)
    assert [line.split(",")[2] for line in dict.fromkeys(device.heard)] == ["1", "9", "2", "9"]


def test_retained_requests_drive_nothing_at_a_restart_or_a_replay(mesh, plug):
    mesh.deploy(FILE + f"routes:\n  {COUNTER}: {{retain: true}}\n")
    device = plug(lambda line: f"OK,{line.split(',')[1]}\n")
    mast = mesh.node("mast")
    mast.run("write", COUNTER, "by=5", "--wait")
    mast.stop()
    mast.start()
    assert mast.run("replay", COUNTER, "--format", "jsonl").rows == [{"by": 5}]
    mast.run("write", COUNTER, "by=2", "--wait")
    assert [line[-1] for line in dict.fromkeys(device.heard)] == ["5", "2"]


def test_fire_and_forget_is_tainted_and_text_cannot_add_a_command(mesh, plug):
    device = plug()
    mast = mesh.node("mast")
    horn = "write.raw.engine.horn.blast"
    assert "separator" in mast.run("write", horn, "tune=a\nFAN,100", status=1).err
    assert mast.rows("write", horn, "tune=long", "--wait")[0]["status"] == "sent"
    assert shadow(mast, horn)["taints"] == ["COHERENCE_ECHO_UNMATCHED"]
    assert until(lambda: device.heard) == ["HORN,long"]


def test_refusals_name_their_cause(mesh, plug):
    plug(lambda line: "NO,overheated\n")
    mast = mesh.node("mast")
    assert "rejected: NO,overheated" in mast.run("write", FAN, "percent=5", "--wait", status=1).err
    assert "did you mean 'percent'" in mast.run("write", FAN, "precent=5", status=2).err
    assert "outside the range" in mast.run("write", FAN, "percent=-5", status=2).err
    assert "cannot be written to" in mast.run("write", FAN + ".effective", "percent=5",
                                              status=2).err
    assert "no node has" in mast.run("write", "write.raw.no.such.route", "x=1", status=1).err
    assert "no node has" in mast.run("shadow", "write.raw.no.such.route", status=1).err
    assert "read-only" in mast.run("pub", FAN + ".reported", "--format", "jsonl",
                                   input='{"percent": 5}', status=1).err


def test_commands_and_denials_are_still_audited_after_a_stop_and_a_crash(mesh, plug):
    secret = "read.raw.crew.log.secret"
    mesh.deploy(FILE + f"routes:\n  {secret}: {{node: mast, export: private}}\n")
    plug()
    mast = mesh.node("mast")

    def trail(route):
        return [(row["what"], row["who"], row["detail"], row["time"])
                for row in mast.rows("audit", route, "--since", "1h", status=None)
                if row["what"] != "queried"]

    mast.run("write", FAN, "percent=250", "--wait")
    mast.run("write", FAN, "percent=5", "--if-version", 7, status=1)
    mast.run("sub", secret, status=1)
    before = trail(FAN)
    assert {event[:3] for event in before} == {
        ("publishing", f"local user {os.getuid()}", "write"),
        ("commanded", "write on mast", "version 1: 'percent' was clamped"),
        ("applied", "engine", "version 1: 'percent' was clamped"),
        ("conflict", "write on mast", "version 1: the shadow is at version 1, not 7")}
    mast.stop()
    mast.start()
    assert {event[:3] for event in trail(FAN)} == {event[:3] for event in before}
    assert [event[0] for event in trail(secret)] == ["denied"]
    assert mast.rows("writers", FAN, status=None)[0]["name"] == "write"

    mast.run("pub", FAN, "--format", "jsonl", "--name", "flood", input='{"percent": 1}\n' * 1200)
    mast.run("write", FAN, "percent=2", "--wait")
    stored = mast.data / "store/data.mdb"
    until(lambda: b"applied\0engine\0version 1202" in stored.read_bytes())
    mast.run("pub", "read.raw.x.x.synced", "--retain", input="x\n")
    mast.kill()
    mast.start()
    after = trail(FAN)
    assert len(after) == 1000 and ("applied", "engine", "version 1202") in {e[:3] for e in after}
    assert [event[0] for event in trail(secret)] == ["denied"]


def test_a_route_marked_fire_and_forget_says_so_and_taints_its_commands(mesh):
    bell = "write.raw.hall.bell.ring"
    mesh.deploy(f"nodes: {{a: {{}}}}\nroutes: {{{bell}: {{schema: {{times: u32}}, retain: true, "
                "fire_and_forget: true, unsafe: true}}\n")
    a = mesh.node("a")
    a.run("write", bell, "times=2")
    [row] = a.run("replay", bell, "--envelope").rows
    assert (row["times"], row["envelope"]["taints"]) == (2, ["COHERENCE_ECHO_UNMATCHED"])
    assert "fire and forget, unsafe" in a.run("describe", bell).out
    assert "declares only read routes" in a.run("pub", bell + "s", input="x\n", status=1).err


def test_a_deadline_ages_a_command_from_its_sources_own_time(mesh, plug):
    plan = "read.raw.office.fan.plan"
    mesh.deploy(FILE + f"""
routes:
  {plan}: {{node: mast, schema: {{t: f64, percent: u32}}, time: {{field: t, unit: s}}, clock: utc,
           middleware: [deadline: 1h]}}
  {FAN}: {{from: {plan}, ops: [map: {{percent: percent}}]}}
""")
    device = plug()
    mast = mesh.node("mast")
    await_state(mast, "engine", "connected")
    for percent, age in (99, 7200), (2, 60):
        mast.run("pub", plan, "--format", "csv",
                 input=f"t,percent\n{time.time() - age},{percent}\n")
    until(lambda: "FAN,2" in device.heard)
    assert set(device.heard) == {"FAN,2"}


def test_an_f32_at_its_bound_is_not_called_clamped(mesh, plug):
    mesh.deploy(FILE.replace("percent: u32", "percent: f32").replace("[0, 100]", "[0, 0.1]"))
    device = plug()
    mast = mesh.node("mast")
    assert "detail" not in mast.rows("write", FAN, "percent=0.1", "--wait")[0]
    assert "clamped" in mast.rows("write", FAN, "percent=0.11", "--wait")[0]["detail"]
    assert set(device.heard) == {"FAN,0.1"}


@pytest.mark.parametrize("most", [50, 50.5])
def test_a_waiting_command_obeys_the_clamp_of_a_reload(mesh, plug, most):
    mast = mesh.node("mast")
    mast.run("write", FAN, "percent=90", "--key", "waiting")
    mesh.deploy(FILE.replace("[0, 100]", f"[0, {most}]"))
    mast.run("reload")
    until(lambda: shadow(mast, FAN)["desired"] == {"percent": 50})
    device = plug()
    assert mast.rows("write", FAN, "percent=90", "--key", "waiting", "--wait")[0]["version"] == 1
    assert set(device.heard) == {"FAN,50"}


@pytest.mark.parametrize("route, value, old, new, cause", [
    (FAN, "percent=9", "Fan: {percent: u32}", "Fan: {percent: i32}", "schema or mode has changed"),
    (COUNTER, "by=9", "{by: u32}", "{by: i32}", "schema or mode has changed"),
    ("write.raw.engine.horn.blast", "tune=a;b", "HORN,", "HORN;", "a separator of the command")])
def test_a_command_that_a_reload_voids_is_answered(mesh, plug, route, value, old, new, cause):
    mast = mesh.node("mast")
    mast.run("write", route, value, "--key", "waiting")
    mesh.deploy(FILE.replace(old, new))
    mast.run("reload")
    until(lambda: cause in mast.log, "the warning")
    device = plug()
    [ack] = mast.rows("write", route, value, "--key", "waiting", "--wait", status=1)
    assert (ack["status"], ack["version"]) == ("rejected", 1)
    assert shadow(mast, route)["desired"] is None
    mast.run("write", FAN, "percent=1", "--wait")
    assert set(device.heard) == {"FAN,1"}


@pytest.mark.parametrize("stops", [0, 1])
def test_a_voided_state_that_was_sent_before_a_crash_is_unconfirmed(mesh, plug, stops):
    mast = mesh.node("mast")
    mast.run("write", FAN, "percent=9", "--key", "waiting")
    for _ in range(stops):  # This stores it as never sent.
        mast.stop()
        mast.start()
    device = plug(lambda line: "")
    until(lambda: "FAN,9" in device.heard)
    mast.kill()
    mesh.deploy(FILE.replace("Fan: {percent: u32}", "Fan: {percent: i32}"))
    mast.start()
    [ack] = mast.rows("write", FAN, "percent=9", "--key", "waiting", "--wait", status=1)
    assert (ack["status"], ack["version"]) == ("unconfirmed", 1)


@pytest.mark.parametrize("given, raw, expression, fits, heard, misfits", [
    ("f64", "u32", "x * 250", "0.5", "125", ["-0.1", "2e7"]),
    ("f64", "i32", "1 / x", "-0.4", "-3", ["0", "1e-10"]),
    ("f64", "f32", "x", "0.5", "0.5", ["1e39"]),
    ("f64", "i64", "x", "-9223372036854775808", "-9223372036854775808", ["9223372036854775808"]),
    ("i64", "u64", "x", "9007199254740993", "9007199254740993", ["-1"]),
    ("u64", "i64", "x", "9223372036854775807", "9223372036854775807", ["9223372036854775808"])])
def test_a_translation_rejects_what_its_raw_type_cannot_hold(
        mesh, plug, given, raw, expression, fits, heard, misfits):
    level = "write.logical.engine.fan.level"
    mesh.deploy(FILE.replace("percent: u32", f"percent: {raw}").replace(
        "    clamp: {percent: [0, 100]}\n", "") + f"""
  {level}:
    schema: {{x: {given}}}
    to: {{write: {FAN}, map: {{percent: {expression}}}, back: {{x: percent}}}}
    expires: 10m
""")
    device = plug()
    mast = mesh.node("mast")
    for misfit in misfits:
        [ack] = mast.rows("write", level, f"x={misfit}", status=1)
        assert ack["status"] == "rejected" and f"does not fit its type {raw}" in ack["detail"]
    assert mast.rows("write", level, f"x={fits}", "--wait")[0]["status"] == "applied"
    assert set(device.heard) == {f"FAN,{heard}"}


@pytest.mark.parametrize("old, new, cause", [
    ("[0, 100]", "[0.2, 0.8]", "'percent' is of type u32, which has no value in this range"),
    ("[0, 100]", "[-9, -1]", "no value in this range"),
    ("[0, 100]", "[5e9, 6e9]", "no value in this range"),
    ("FAN,{percent}", "FAN", "the device would never get 'percent'; add {percent}"),
    ("clamp: {percent: [0, 100]}", "tolerance: -1", "'tolerance' cannot be negative"),
    ('"HORN,{tune}\\n"', "'HORN,{tune}\\n'", "only in double quotes"),
    ('"F,{percent}"', "'F,{percent}\\r'", "only in double quotes"),
    ('"F,{percent}"', '"OK\\nF,{percent}"', "matches one line")])
def test_check_refuses_a_write_that_could_never_work(mesh, old, new, cause):
    mesh.deploy(FILE.replace(old, new))
    assert cause in mesh.run("check", mesh.file, status=2).err
