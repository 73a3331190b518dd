"""Retained routes of the parts that keep nothing: bindings, lifecycles, loops and Raft's watch."""

import pytest

from devices import await_state
from emulated import Port
from harness import until

KNOB, TICK, OUT = "write.raw.box.knob.position", "read.raw.t.t.tick", "read.raw.t.t.out"
REPORTED = f"{KNOB}.reported"
ROUTES = [f"{KNOB}.desired", REPORTED, f"{KNOB}.effective", f"{KNOB}.ack", OUT,
          "read.internal.device.box.lifecycle.event", "read.internal.control.count.epoch",
          "state.logical.settings.kv.a"]
FILE = f"""
nodes: {{a: {{}}}}
devices: {{box: {{serial: {{path: tty}}}}}}
raft: {{settings: {{members: [a], heartbeat: 10ms, election: 50ms}}}}
writes:
  {KNOB}: {{schema: {{n: u32}}, expires: 10m,
    to: {{device: box, send: "K,{{n}}", reported: "K,{{n}}"}}}}
loops:
  count: {{tick: {TICK}, expires: 10m, write: {{out: {OUT}}}, step: {{out.n: epoch}}}}
routes:
  {TICK}: {{}}
  {OUT}: {{schema: {{n: u32}}, retain: true, middleware: [validate: n != 2]}}
""" + "".join(f"  {route}: {{retain: true}}\n" for route in ROUTES if route != OUT)


@pytest.fixture
def port(mesh):
    mesh.deploy(FILE)
    with Port(mesh.folder / "tty") as port:
        yield port


def gaps(node, route):
    return [(row["cause"], row.get("missing") or None)
            for row in node.rows("gaps", route, status=None)]


def test_each_has_one_gap_for_a_restart_and_reports_have_one_for_a_closed_port(mesh, port):
    a = mesh.node("a")
    writer = a.spawn("write", KNOB, "n=1", "--wait")
    until(lambda: port.receive(), "the command")
    port.send("K,1\n")
    writer.wait()
    a.run("pub", TICK, input="tick\n")
    until(lambda: a.run("kv", "settings", "put", "mode", "sea", status=None).status == 0)
    for route in ROUTES:
        a.run("sub", route, "--from", "start", "--count", 1)
    a.kill()
    a.start()
    await_state(a, "box", "connected")
    for route in ROUTES:
        assert until(lambda: gaps(a, route), route) == [("restarted", None)]

    port.send("K,2\n")
    a.run("sub", REPORTED, "--from", "start", "--count", 2, status=3)
    mesh.file.write_text(FILE.replace("tty", "tty, baud: 4800").replace("n: epoch", "n: 7"))
    a.run("reload")
    until(lambda: gaps(a, REPORTED)[1:] == [("link", None)], "the port's gap")
    assert [route for route in ROUTES if len(gaps(a, route)) != 1] == [REPORTED]


def test_a_loop_goes_on_after_its_route_has_refused_a_record(mesh, port):
    a = mesh.node("a")
    a.run("pub", TICK, input="tick\n" * 4)
    rows = a.run("sub", OUT, "--from", "start", "--count", 3, status=3).rows
    assert [row["n"] for row in rows] == [1, 3, 4]
    assert gaps(a, OUT) == [("link", 1)]
