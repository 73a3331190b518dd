"""Mailboxes and connections on real nodes."""

import json
import re
import textwrap

import pytest

from harness import ROOT, example, numbered, until

IN = "write.internal.box.mailbox.ingress"
EGRESS = "read.internal.box.mailbox.egress"
JSONL = "--format", "jsonl"
NODES = """
mesh: test
nodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}, c: {listen: "127.0.0.1:3"}}
schemas: {Job: {n: u32, key: string}}
"""


def deploy(mesh, box="", rest=""):
    return mesh.deploy(NODES + (f"mailboxes: {{box: {{node: a, {box}}}}}\n" if box else "")
                       + textwrap.dedent(rest))


def jobs(numbers, keys=1):
    return "".join(json.dumps({"n": n, "key": f"k{n % keys}"}) + "\n" for n in numbers)


def await_held(node, count, route=EGRESS):
    """Until the queue holds, has dropped or has coalesced so many."""
    until(lambda: any(row["depth"] + row["dropped"] + row["coalesced"] == count
                      for row in node.rows("buffers", route, status=None)
                      if row["kind"] in ("mailbox", "edge")), f"{count} records in the queue")


@pytest.mark.parametrize("policy, kept, gap", [
    ("overflow: drop_oldest", [6, 7, 8, 9], "6 records"),
    ("overflow: drop_newest", [0, 1, 2, 3], None),
    ("overflow: coalesce_latest, key: key", [0, 1, 8, 9], None),
    ("ordering: latest_only, key: key", [8, 9], None),
    ("overflow: spill_to_store", list(range(10)), None),
    ("overflow: spill_to_store, durable: false", list(range(10)), None),
])
def test_a_full_mailbox_follows_its_policy(mesh, policy, kept, gap):
    deploy(mesh, f"delivery: mpsc_serial, schema: Job, capacity: 4, {policy}")
    a = mesh.node("a")
    a.run("pub", IN, *JSONL, input=jobs(range(10), keys=2))
    await_held(a, 10)
    taken = a.run("take", "box", "--count", len(kept), status=3 if gap else 0)
    assert [row["n"] for row in taken.rows] == kept
    assert (gap or "") in taken.err


def test_a_blocking_mailbox_holds_its_publisher_and_a_rejecting_one_refuses(mesh):
    deploy(mesh, "delivery: mpsc_serial, capacity: 4")
    a = mesh.node("a")
    a.run("pub", IN, input=numbered(0, 4))
    await_held(a, 4)
    blocked = a.spawn("pub", IN, input=numbered(4, 3000))
    until(lambda: any(row["state"] == "blocked" for row in a.rows("writers", IN)),
          "the publisher to wait")
    assert a.run("sub", EGRESS, "--count", 3000).out == numbered(0, 3000)
    blocked.wait()

    deploy(mesh, "delivery: mpsc_serial, capacity: 4, overflow: reject_write")
    a.run("reload")
    refusal = a.run("pub", IN, input=numbered(0, 8), status=1).err
    assert "mailbox box is full" in refusal and "published: 4" in refusal
    assert a.run("take", "box", "--count", 4).out == numbered(0, 4)


def test_a_record_that_waits_too_long_is_a_gap(mesh):
    deploy(mesh, "delivery: mpsc_serial, overflow: deadline_drop, deadline: 10ms")
    a = mesh.node("a")
    a.run("pub", IN, input=numbered(0, 5))
    until(lambda: any(row["dropped"] == 5 for row in a.rows("buffers", EGRESS)), "the deadline")
    taker = a.spawn("take", "box")
    until(lambda: re.search("5 records missing.*expired", taker.err), "the gap")
    assert "has its one consumer" in a.run("take", "box", status=1).err


def test_priorities_come_from_an_expression(mesh):
    deploy(mesh, "bundle: control_lane, schema: Job, priority: n % 3")
    a = mesh.node("a")
    a.run("pub", IN, *JSONL, input=jobs(range(7)))
    await_held(a, 7)
    assert [row["n"] for row in a.run("take", "box", "--count", 7).rows] == [2, 5, 1, 4, 0, 3, 6]


@pytest.mark.parametrize("arbitration, order", [
    ("round_robin", "xyxyxy"), ("weighted_fair", "xxyxxy"), ("strict_priority", "yyyyxx")])
def test_arbitration_decides_whose_record_gets_the_room(mesh, arbitration, order):
    routes = "routes: {read.raw.t.t.x: {node: a, retain: true}, " \
             "read.raw.t.t.y: {node: a, retain: true}}\n"
    deploy(mesh, rest=routes)
    a = mesh.node("a")
    for name in "xy":
        a.run("pub", f"read.raw.t.t.{name}", input=f"{name}\n" * 4)
    deploy(mesh, f"delivery: mpsc_serial, capacity: 1, arbitration: {arbitration}", routes + """
connect:
  - {from: read.raw.t.t.x, to: box, weight: 2}
  - {from: read.raw.t.t.y, to: box.ingress, priority: 1}
""")
    a.run("reload")
    got = "".join(a.run("take", "box", "--count", 8).lines)
    assert sorted(got) == sorted("xy" * 4)
    # Whichever input's history is read from the store first has one record's start.
    assert order[:4] in got or order[1:5] in got


def test_a_failing_record_is_tried_again_and_then_set_aside(mesh):
    deploy(mesh, "bundle: unique_per_message, attempts: 3, lease: 1h")
    a, b = mesh.up("a", "b")
    a.run("pub", IN, input="good\nbad\nfine\n")
    tried = mesh.folder / "tried"
    b.run("take", "box", "--count", 5, "--exec", f"tee -a {tried} | grep -qv bad")
    assert tried.read_text().split() == ["good", "bad", "bad", "bad", "fine"]
    assert b.run("sub", "read.internal.box.mailbox.poison", "--from", "start",
                 "--count", 1).lines == ["bad"]


def test_a_command_that_cannot_run_stops_its_consumer_and_spares_the_records(mesh):
    deploy(mesh, "delivery: mpmc_unique, attempts: 3, lease: 1h")
    a = mesh.node("a")
    a.run("pub", IN, input="one\ntwo\n")
    assert "cannot run './absent'" in a.run("take", "box", "--exec", "./absent", status=2).err
    assert "ended with status 4" in a.run("take", "box", "--exec", "exit 4", "--count", 1).err
    assert sorted(a.run("take", "box", "--count", 2).lines) == ["one", "two"]


def test_a_consumer_says_which_node_it_waits_for(mesh):
    deploy(mesh, "delivery: mpmc_unique")
    taker = mesh.node("b").spawn("take", "box")
    until(lambda: "waiting for mailbox box: asking node a: " in taker.err, "the note")


def test_a_lease_that_ends_passes_to_another_consumer_as_a_repeat(mesh):
    deploy(mesh, "delivery: mpmc_unique, lease: 200ms, attempts: 1000")
    a = mesh.node("a")
    a.run("pub", IN, input="job\n")
    started = mesh.folder / "started"
    dying = a.spawn("take", "box", "--exec", f"touch {started}; kill -9 $PPID")
    dying.wait(-9)
    row, = a.run("take", "box", "--count", 1, "--envelope").rows
    assert row["payload"] == "job" and "DELIVERY_DUPLICATED" in row["envelope"]["taints"]


WORKERS = """
    routes:
      read.raw.t.t.jobs: {node: a, schema: Job, retain: true}
      read.raw.t.t.b: {node: b, retain: true}
      read.raw.t.t.c: {node: c, retain: true}
    connect:
      - {from: read.raw.t.t.jobs, to: box}
      - {from: box, to: read.raw.t.t.b, group: one}
      - {from: box.egress, to: read.raw.t.t.c, group: %s}
    """


def delivered(node, total):
    def both():
        rows = [node.run("replay", f"read.raw.t.t.{name}").rows for name in "bc"]
        return rows if sum(map(len, rows)) >= total else None
    return [[row["n"] for row in rows] for rows in until(both, "the workers")]


@pytest.mark.parametrize("delivery", ["mpmc_unique", "mpmc_replicated", "key_affine"])
def test_consumers_on_other_nodes_share_or_copy_the_records(mesh, delivery):
    copies = delivery == "mpmc_replicated"
    deploy(mesh, f"delivery: {delivery}, key: key, lease: 1h, groups: [one{', two' * copies}]",
           WORKERS % ("two" if copies else "one"))
    a, _, _ = mesh.up("a", "b", "c")
    until(lambda: len([row for row in a.rows("writers", "read.raw.t.t.*", status=None)
                       if row["node"] != "a"]) == 2, "both workers")
    a.run("pub", "read.raw.t.t.jobs", *JSONL, input=jobs(range(400), keys=20))
    first, second = delivered(a, 800 if copies else 400)
    if copies:
        assert first == second == list(range(400))
        return
    assert sorted(first + second) == list(range(400)) and first and second
    for share in first, second:
        assert all(numbers == sorted(numbers)
                   for numbers in ([n for n in share if n % 20 == key] for key in range(20)))
    if delivery == "key_affine":
        assert not {n % 20 for n in first} & {n % 20 for n in second}


def test_a_durable_mailbox_survives_a_crash_and_a_volatile_one_admits_it(mesh):
    deploy(mesh, "delivery: mpsc_serial, capacity: 10, overflow: spill_to_store")
    a = mesh.node("a")
    a.run("pub", IN, input=numbered(0, 500))
    assert a.run("take", "box", "--count", 100).out == numbered(0, 100)
    a.kill()
    a.start()
    assert a.run("take", "box", "--count", 400).out == numbered(100, 500)

    deploy(mesh, "delivery: mpsc_serial")
    a.run("reload")
    a.run("pub", IN, input="kept\n")
    await_held(a, 1)
    a.stop()
    a.start()
    assert a.run("take", "box", "--count", 1).lines == ["kept"]
    a.run("pub", "read.raw.t.t.sync", "--retain", input="x\n")
    a.run("pub", IN, input="lost\n")
    a.kill()
    a.start()
    a.run("pub", IN, input="next\n")
    taken = a.run("take", "box", "--count", 1, status=3)
    assert taken.lines == ["next"] and "restarted" in taken.err


def test_a_connection_between_retained_routes_is_exact_through_crashes(mesh):
    deploy(mesh, rest="""
        routes:
          read.raw.t.t.in: {node: a, retain: true}
          read.raw.t.t.out: {node: b, retain: true}
        connect: [{from: read.raw.t.t.in, to: read.raw.t.t.out}]
        """)
    a, b = mesh.up("a", "b")
    for round in range(4):
        a.run("pub", "read.raw.t.t.in", input=numbered(round * 30_000, (round + 1) * 30_000))
        b.kill()
        b.start()
    out = b.run("sub", "read.raw.t.t.out", "--from", "start", "--count", 120_000).out
    assert out == numbered(0, 120_000)
    hops = b.report("trace", "read.raw.t.t.out", "--last", "--json").rows
    assert [hop["node"] for hop in hops] in (["b", "a"], ["a", "b"])


def test_an_edge_takes_each_setting_from_the_nearest_that_gives_it(mesh):
    file = deploy(mesh, rest="""
        edges: {pressure: drop_newest, capacity: 5}
        routes:
          read.raw.t.t.plain: {node: a}
          read.raw.t.t.urgent: {node: a, lane: control}
          read.raw.t.t.offers: {node: a, lane: control, outbound: {pressure: sample, capacity: 7}}
          read.raw.t.t.needs: {inbound: {pressure: spill_to_store}}
          read.raw.t.t.derived: {from: read.raw.t.t.plain, pressure: coalesce_latest}
        connect:
          - {from: read.raw.t.t.plain, to: read.raw.t.t.o1}
          - {from: read.raw.t.t.urgent, to: read.raw.t.t.o2}
          - {from: read.raw.t.t.offers, to: read.raw.t.t.o3}
          - {from: read.raw.t.t.offers, to: read.raw.t.t.needs}
          - {from: read.raw.t.t.urgent, to: read.raw.t.t.needs, pressure: drop_oldest}
        """)
    assert re.findall(r"-> \S+: (\w+, capacity \d+)", mesh.run("check", file).out) == [
        "drop_newest, capacity 5", "block, capacity 64", "sample, capacity 7",
        "spill_to_store, capacity 7", "drop_oldest, capacity 64", "coalesce_latest, capacity 5"]


LOOP = """
    routes: {read.raw.t.t.again: {from: read.raw.t.t.out}}
    connect: [{from: box, to: read.raw.t.t.out}, {from: read.raw.t.t.again, to: box}]
    """


@pytest.mark.parametrize("box, rest, cause", [
    ("capacity: 3", "", "needs a 'delivery'"),
    ("delivery: mpsc_serial, capacity: unbounded", "", "unsafe: true"),
    ("delivery: key_affine, ordering: fifo", "", "keyed_fifo"),
    ("delivery: key_affine, schema: Job", "", "which field is the key"),
    ("delivery: mpmc_unique, groups: [x, y]", "", "one group"),
    ("delivery: mpsc_serial, overflow: deadline_drop", "", "go together"),
    ("delivery: mpsc_serial", "connect: [{from: boxx, to: read.raw.t.t.x}]", "nearest is box"),
    ("delivery: mpsc_serial", "connect: [{from: box.ingress, to: read.raw.t.t.x}]", "egress"),
    ("delivery: mpsc_serial", "connect: [{from: box, to: state.raw.t.t.x}]", "read-only"),
    ("delivery: mpsc_serial",
     "connect: [{from: box, to: read.raw.t.t.x}, {from: box, to: read.raw.t.t.y}]", "one consumer"),
    ("delivery: mpsc_serial, schema: Job",
     "routes: {read.raw.t.t.x: {node: a}}\nconnect: [{from: read.raw.t.t.x, to: box}]",
     "raw bytes"),
    ("delivery: mpsc_serial, schema: Job", LOOP, "can deadlock"),
])
def test_check_refuses(mesh, box, rest, cause):
    err = mesh.run("check", deploy(mesh, box, rest), status=2).err
    assert cause in err and re.search(r"mesh\.yaml:\d+:\d+: ", err)


def test_a_cycle_that_was_allowed_to_block_reports_its_deadlock(mesh):
    deploy(mesh, "delivery: mpsc_serial, schema: bytes, capacity: 2, unsafe: true", """
        routes:
          read.raw.t.t.out: {stall: 1h}
          read.raw.t.t.twice: {stall: 1h}
        connect:
          - {from: box, to: read.raw.t.t.out}
          - {from: read.raw.t.t.out, to: box}
          - {from: read.raw.t.t.out, to: read.raw.t.t.twice}
          - {from: read.raw.t.t.twice, to: box}
        """)
    a = mesh.node("a")
    a.run("pub", IN, input="x" * 100_000 + "\n")
    until(lambda: "mailbox box is deadlocked" in a.log, "the deadlock to be noticed")


def test_the_bridge_example():
    out = example("mailbox-bridge")
    assert "12 records missing" in out
    assert re.findall(r'"serial": ?(\d+)', out) == [str(n) for n in range(12, 20)]


def test_a_library_adds_a_mailbox_and_connections(mesh):
    mesh.start(["cc", "-shared", "-fPIC", "-I", ROOT / "core/include", "-o", mesh.folder / "lib.so",
                ROOT / "tests/integration/mailbox_library.c"]).wait()
    file = deploy(mesh, rest="""
        libraries: [lib.so]
        routes: {read.raw.t.t.x: {node: a, schema: Job}}
        """)
    assert "spill_to_store, capacity 2, durable" in mesh.run("check", file).out
    a = mesh.node("a")
    a.run("pub", "read.raw.t.t.x", *JSONL, input=jobs(range(10)))
    await_held(a, 10)
    assert [row["n"] for row in a.run("take", "box", "--count", 4).rows] == [3, 2, 1, 0]
    copied = a.run("sub", "read.raw.t.t.y", "--from", "start", "--count", 10).rows
    assert [row["n"] for row in copied] == list(range(10))
