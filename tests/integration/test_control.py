"""Control loops and the schedule router."""

import json
import subprocess

from devices import await_rows, follow
from emulated import LineDevice
from harness import ROOT, until

KNOB = "write.raw.box.knob.position"
DEVICE = f"""
nodes: {{a: {{}}}}
devices: {{box: {{serial: {{path: tty, baud: 1000000}}}}}}
writes:
  {KNOB}:
    schema: {{epoch: u64, saw: u64}}
    to: {{device: box, send: "K,{{epoch}},{{saw}}\\n", reported: "K,{{epoch}},{{saw}}"}}
    expires: 10m
"""


def publish(node, route, **fields):
    node.run("pub", route, "--format", "jsonl", input=json.dumps(fields))


def test_a_loop_never_reads_the_write_of_its_own_epoch(mesh):
    """It reads `desired`, which echoes a write at once, and ticks come in a burst."""
    mesh.deploy(DEVICE + f"""
routes:
  read.raw.box.clock.tick: {{}}
loops:
  echo:
    tick: read.raw.box.clock.tick
    expires: 10m
    read: {{last: {KNOB}.desired}}
    write: {{knob: {KNOB}}}
    step: {{knob.epoch: epoch, knob.saw: last.epoch}}
""")
    node = mesh.node("a")
    desired = follow(node, KNOB + ".desired")
    node.run("write", KNOB, "epoch=0", "saw=0")
    for done, burst in (1, 1), (2, 1), (52, 50), (53, 1):
        node.run("pub", "read.raw.box.clock.tick", input="tick\n" * burst)
        rows = await_rows(desired, 1 + done)[1:]
    assert [row["epoch"] for row in rows] == list(range(1, 54))
    assert all(row["saw"] < row["epoch"] for row in rows)
    assert [rows[index]["saw"] for index in (0, 1, 2, 52)] == [0, 1, 2, 52]


def test_a_stale_input_stops_the_writes_and_why_says_so(mesh):
    mesh.deploy(DEVICE + f"""
routes:
  read.raw.box.sensor.level: {{schema: {{level: u32}}}}
loops:
  follow:
    every: 10ms
    read: {{sensor: {{route: read.raw.box.sensor.level, max_age: 300ms}}}}
    write: {{knob: {KNOB}}}
    state: {{runs: 0}}
    step: {{knob.epoch: state.runs, knob.saw: sensor.level * 2, state.runs: state.runs + 1}}
""")
    with LineDevice(mesh.folder / "tty", lambda line: line + "\n") as device:
        node = mesh.node("a")
        epochs = follow(node, "read.internal.control.follow.epoch")
        assert await_rows(epochs, 1)[0].items() >= {"status": "missing", "input": "sensor"}.items()
        until(lambda: publish(node, "read.raw.box.sensor.level", level=21) or len(set(device.heard))
              > 1)
        until(lambda: epochs.rows[-1]["status"] == "stale")
        assert {line.split(",")[2] for line in device.heard} == {"42"}
        until(lambda: "'sensor' of loop follow is stale" in node.run("why", KNOB, status=None).out)


def test_a_step_function_in_a_library(mesh):
    (mesh.folder / "sum.c").write_text("""
#include <wiregraph/control.h>
bool accumulate(wg_epoch_t *epoch)
{
    epoch->outputs[0] = epoch->state[0] += epoch->inputs[0];
    return epoch->epoch != 2;
}
""")
    subprocess.run(["cc", "-shared", "-fPIC", "-I", ROOT / "core/include", "-o", "sum.so", "sum.c"],
                   cwd=mesh.folder,
                   check=True)
    mesh.deploy("""
nodes: {a: {}}
routes:
  read.raw.box.meter.pulse: {schema: {litres: f64}}
  read.logical.box.meter.total: {schema: {litres: f64}}
loops:
  total:
    tick: read.raw.box.meter.pulse
    expires: 10m
    read: {pulse: {route: read.raw.box.meter.pulse, max_age: any}}
    write: {total: read.logical.box.meter.total}
    state: {sum: 100}
    library: sum.so
    function: accumulate
""")
    node = mesh.node("a")
    epochs = follow(node, "read.internal.control.total.epoch")
    for count, litres in enumerate((1, 2, 4), 1):
        publish(node, "read.raw.box.meter.pulse", litres=litres)
        await_rows(epochs, count)
    assert await_rows(follow(node, "read.logical.box.meter.total"), 2) == [{
        "litres": 101
    }, {
        "litres": 107
    }]


def held(node, route):
    return sum(row["depth"] for row in node.rows("buffers", route) if row["kind"] == "schedule")


def test_guards_on_commands_release_or_expire_them(mesh):
    later = "write.raw.box.knob.later"
    mesh.deploy(DEVICE + f"""
routes:
  {later}: {{schema: {{epoch: u64, saw: u64}}}}
  {KNOB}: {{from: {{schedule: {later}}}}}
""")
    with LineDevice(mesh.folder / "tty", lambda line: line + "\n") as device:
        node = mesh.node("a")
        node.run("write", later, "epoch=1", "saw=0", "--after", "1h")
        node.run("write", later, "epoch=2", "saw=0", "--after", "50ms")
        assert set(until(lambda: device.heard)) == {"K,2,0"}
        assert held(node, KNOB) == 1


def test_a_schedule_reports_the_commands_that_it_drops(mesh):
    later, lapsed = "write.raw.box.knob.later", "read.raw.box.knob.lapsed"
    text = DEVICE + f"""
routes:
  {later}: {{schema: {{epoch: u64, saw: u64}}}}
  {KNOB}: {{from: {{schedule: {later}, expires: 2h, expired: {lapsed}}}}}
  {lapsed}: {{retain: true}}
"""
    mesh.deploy(text)
    node = mesh.node("a")

    def hold(count):
        for number in range(count):
            node.run("write", later, f"epoch={count}", f"saw={number}", "--after", "1h")
        until(lambda: held(node, KNOB) == count)

    hold(2)
    mesh.deploy(text.replace("2h", "3h"))
    node.run("reload")
    warning = f"{KNOB} has stopped or changed, and drops the records that it held: "
    until(lambda: warning + "2" in node.log)
    hold(1)
    node.stop()
    assert warning + "1" in node.log
    node.start()
    assert node.run("replay", lapsed).rows == [
        {"epoch": 2, "saw": 0}, {"epoch": 2, "saw": 1}, {"epoch": 1, "saw": 0}]


def test_each_condition_of_the_router(mesh):
    mesh.deploy("""
nodes: {a: {}}
schemas: {Job: {t: f64}}
routes:
  read.raw.shop.jobs.new: {schema: Job, time: {field: t, unit: s}}
  read.raw.shop.door.closed: {}
  read.raw.shop.clock.tick: {}
  read.raw.shop.loop.out: {schema: Job}
  read.logical.shop.jobs.acked:
    from: {schedule: read.raw.shop.jobs.new, ack: read.raw.shop.door.closed}
  read.logical.shop.jobs.next:
    from: {schedule: read.raw.shop.jobs.new, next_epoch: read.internal.control.beat.epoch}
  read.logical.shop.jobs.marked:
    from: {schedule: read.raw.shop.jobs.new, watermark: true}
  read.logical.shop.jobs.never:
    from: {schedule: read.raw.shop.jobs.new, ack: read.raw.shop.loop.out, expires: 50ms,
           expired: read.logical.shop.jobs.lapsed}
loops:
  beat: {tick: read.raw.shop.clock.tick, write: {out: read.raw.shop.loop.out}, when: epoch < 0,
         step: {out.t: 0}}
""")
    node = mesh.node("a")
    routes = {
        name: f"read.logical.shop.jobs.{name}"
        for name in ("acked", "next", "marked", "never", "lapsed")
    }
    readers = {
        name: follow(node, route, *["--envelope"] * (name == "lapsed"))
        for name, route in routes.items()
    }
    publish(node, "read.raw.shop.jobs.new", t=1)
    assert "SCHED_EXPIRED" in str(await_rows(readers["lapsed"], 1))
    until(lambda: "deadline" in readers["never"].err, "a gap for the expired record")
    assert readers["never"].rows == []

    for name, signal in ("acked", "read.raw.shop.door.closed"), ("next",
                                                                 "read.raw.shop.clock.tick"):
        assert held(node, routes[name]) == 1
        node.run("pub", signal, input="now\n")
        assert await_rows(readers[name], 1) == [{"t": 1}]
    assert held(node, routes["marked"]) == 1
    publish(node, "read.raw.shop.jobs.new", t=100)
    assert await_rows(readers["marked"], 1)[0] == {"t": 1}


def test_a_false_time_releases_nothing_that_waits_for_the_watermark(mesh):
    new, marked = "read.raw.shop.jobs.new", "read.logical.shop.jobs.marked"
    mesh.deploy(f"""
nodes: {{a: {{}}}}
routes:
  {new}: {{schema: {{t: u64}}, time: {{field: t, unit: s}}, middleware: [{{max_jump: 1m}}]}}
  {marked}: {{from: {{schedule: {new}, watermark: true}}}}
""")
    node = mesh.node("a")
    reader = follow(node, marked)
    for t in 1, 10**9, 2:
        publish(node, new, t=t)
    assert await_rows(reader, 2) == [{"t": 10**9}, {"t": 1}]
