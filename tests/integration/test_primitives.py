"""The ten mesh primitives, across real processes."""

import json
import signal

import pytest

from harness import example, numbered, until

HEAD = """
nodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}}
schemas: {Row: {t: u64, k: string}}
routes:
  read.raw.x.x.text: {node: a, retain: {max: 10MB}}
  read.raw.x.x.live: {node: a}
  read.raw.x.x.one:
    {node: a, schema: Row, key: k, time: {field: t, unit: s}, clock: gps, retain: {max: 10MB}}
  read.raw.x.x.two:
    {node: b, schema: Row, key: k, time: {field: t, unit: s}, clock: gps, retain: {max: 10MB}}
"""
TEXT, LIVE, ONE, TWO = (f"read.raw.x.x.{name}" for name in ("text", "live", "one", "two"))
OUT, OTHER = "read.logical.x.x.out", "read.logical.x.x.other"
BRIDGE = "kind: bridge, capabilities: preserve, credits: propagate, security: any"


def deploy(mesh, *primitives, routes=""):
    return mesh.deploy(HEAD + routes + "primitives:\n" + "".join(
        f"  p{number}: {{{text}}}\n" for number, text in enumerate(primitives)))


def put(node, route, *rows):
    node.run("pub", route, "--format", "jsonl",
             input="".join(json.dumps({"t": t, "k": k}) + "\n" for t, k in rows))


def read(node, route, count, *more):
    return node.run("sub", route, "--from", "start", "--count", count, *more)


def rows(node, route, count):
    return read(node, route, count, "--format", "jsonl").rows


def test_scatter_and_gather_keep_each_keys_order_and_a_quorum_outvotes_one():
    out = example("primitives")
    assert "each lane in order" in out
    verdict = json.loads(out.splitlines()[-1])
    assert (verdict["outcome"], verdict["value"], verdict["votes"]) == ("agreed", "1200", 2)


@pytest.mark.parametrize("kind", [
    f"{BRIDGE}, taints: preserve", "kind: broadcast", "kind: tee", "kind: mirror", "kind: fanout"])
def test_a_stream_is_carried_once_through_a_crash(mesh, kind):
    deploy(mesh, f"{kind}, from: {TEXT}, to: {OUT}, node: b")
    a, b = mesh.up("a", "b")
    a.run("pub", TEXT, input=numbered(0, 20_000))
    b.kill()
    a.run("pub", TEXT, input=numbered(20_000, 40_000))
    b.start()
    assert read(b, OUT, 40_000).out == numbered(0, 40_000)
    assert b.run("replay", OUT).out == numbered(0, 40_000)
    assert "read-only" in b.run("pub", OUT, input="x\n", status=None).err


def test_a_bridge_adds_taints_and_keeps_lineage(mesh):
    deploy(mesh, f"{BRIDGE}, taints: {{add: TRUST_UNVERIFIED}}, from: {TEXT}, to: {OTHER}",
           f"kind: mirror, from: {OTHER}, to: {OUT}, node: b")
    a, b = mesh.up("a", "b")
    a.run("pub", TEXT, input="hello\n")
    assert "TRUST_UNVERIFIED" in read(b, OUT, 1, "--format", "jsonl", "--envelope").out
    hops = {hop["route"].removesuffix(".meta.v1") for hop in b.rows("trace", OUT, "--last")}
    assert hops == {TEXT, OTHER, OUT}


def test_a_destination_is_guarded_like_its_source(mesh):
    routes = "  read.raw.x.x.secret: {node: a, export: private}\n"
    deploy(mesh, f"kind: tee, from: read.raw.x.x.secret, to: {OUT}", routes=routes)
    a = mesh.node("a")
    assert "private" in a.run("sub", OUT, status=1).err


def test_a_bridge_that_needs_credentials_does_not_run_without(mesh):
    path = deploy(mesh, f"{BRIDGE.replace('any', 'credentials')}, taints: preserve, "
                        f"from: {TEXT}, to: {OUT}")
    refused = mesh.run("run", path, "--node", "a", "--data", mesh.folder / "a", status=2)
    assert "bridge p0 needs credentials" in refused.err


def test_a_tee_to_a_frozen_node_holds_nobody_back(mesh):
    routes = "  read.raw.x.x.main: {node: a, stall: 1h}\n"
    deploy(mesh, f"kind: tee, from: read.raw.x.x.main, to: {OUT}, node: b", routes=routes)
    a, b = mesh.up("a", "b")
    side = b.spawn("sub", OUT)
    until(lambda: a.run("pub", "read.raw.x.x.main", input="x\n") and side.lines, "the tee")
    b.freeze()
    a.run("pub", "read.raw.x.x.main", input=numbered(0, 40_000, 1000))
    b.thaw()


def test_a_strict_fanin_waits_and_merges_by_time(mesh):
    deploy(mesh, f"kind: fanin, from: [{ONE}, {TWO}], to: {OUT}, order: timestamp, "
                 "watermark: strict")
    a, b = mesh.up("a", "b")
    put(a, ONE, (1, "a"), (4, "a"), (5, "a"), (9, "a"))
    put(b, TWO, (2, "b"), (3, "b"), (7, "b"))
    assert [row["t"] for row in rows(b, OUT, 6)] == [1, 2, 3, 4, 5, 7]
    a.kill()
    put(b, TWO, (8, "b"), (10, "b"))
    a.start()
    assert [row["t"] for row in rows(b, OUT, 8)] == [1, 2, 3, 4, 5, 7, 8, 9]


def test_a_record_with_a_false_time_holds_no_fanin_back(mesh):
    guarded = "read.raw.x.x.guarded"
    deploy(mesh, f"kind: fanin, from: [{guarded}, {ONE}], to: {OUT}, order: timestamp, "
                 "watermark: strict",
           routes=f"  {guarded}: {{node: a, schema: Row, time: {{field: t, unit: s}}, clock: gps, "
                  "retain: true, middleware: [{max_jump: 1m}]}\n")
    a = mesh.node("a")
    put(a, guarded, (1, "a"), (10**9, "a"), (3, "a"), (5, "a"))
    put(a, ONE, (2, "b"), (4, "b"), (6, "b"))
    assert [row["t"] for row in rows(a, OUT, 6)] == [1, 10**9, 2, 3, 4, 5]


@pytest.mark.parametrize("policy", [
    "watermark: {idle: 10ms}, budget: 1MB, skew: block",
    "watermark: strict, budget: 1, skew: release"])
def test_a_gather_that_stops_waiting_taints_what_it_lets_through(mesh, policy):
    deploy(mesh, f"kind: gather, from: [{ONE}, {TWO}], to: {OUT}, order: timestamp, {policy}")
    a, b = mesh.up("a", "b")
    put(a, ONE, (5, "early"))
    assert "TIME_ESTIMATED" in read(a, OUT, 1, "--format", "jsonl", "--envelope").out
    put(b, TWO, (2, "late"))
    assert "OUT_OF_ORDER" in read(a, OUT, 2, "--format", "jsonl", "--envelope").lines[1]


def test_a_hash_scatter_sends_each_key_one_way(mesh):
    deploy(mesh, f"kind: scatter, from: {ONE}, to: [{OUT}, {OTHER}], partition: {{function: hash}}",
           routes=f"  {OTHER}: {{node: b}}\n")
    a, b = mesh.up("a", "b")
    put(a, ONE, *((n, f"k{n % 20}") for n in range(200)))

    def parts():
        both = [b.run("replay", route, "--format", "jsonl").rows for route in (OUT, OTHER)]
        return sum(map(len, both)) == 200 and both
    here, there = ({row["k"] for row in part} for part in until(parts, "both parts"))
    assert here and there and not here & there


def test_a_trace_passes_through_a_scatter_to_another_node(mesh):
    deploy(mesh, f"kind: scatter, from: {ONE}, to: [{OUT}, {OTHER}], "
                 "partition: {function: range, field: t, bounds: [10]}",
           routes=f"  {OUT}: {{node: b}}\n  {OTHER}: {{node: b, export: private}}\n")
    a, b = mesh.up("a", "b")
    put(a, ONE, (20, "secret"), (1, "open"))
    rows(b, OUT, 1)

    def three_hops(node, route):
        found = [hop for hop in node.rows("trace", route, "--last", status=None)
                 if hop["state"] == "found"]
        return len(found) == 3 and found
    for node, start, end in (b, OUT, ONE), (a, ONE, OUT):
        hops = until(lambda node=node, start=start: three_hops(node, start), "a whole trace")
        assert [hop["route"] for hop in hops[::2]] == [start, end]
        assert hops[2]["fields"]["k"] == "open" and not hops[1]["fields"]
    assert "private" in a.run("trace", hops[1]["route"], "--last", status=1).err

    put(a, ONE, (21, "secret"))
    onward = until(lambda: a.rows("trace", ONE, "--last", status=None)[1:], "the private part")
    assert {hop["state"] for hop in onward} == {"denied"}


def test_a_primitive_that_has_stored_everything_shows_nothing_unsettled(mesh):
    deploy(mesh, f"kind: mirror, from: {TEXT}, to: {OUT}")
    a = mesh.node("a")
    for count in 5, 1:  # Two producers, each with its own sequence numbers.
        a.run("pub", TEXT, input=numbered(0, count))
    until(lambda: [(row["records"], row["lag"]) for row in a.rows("writers", OUT)] == [(6, 0)],
          "six settled records")


def test_replicate_acknowledges_only_what_a_copy_holds(mesh):
    deploy(mesh, f"kind: replicate, from: {TEXT}, to: [b], acks: 2")
    a, b = mesh.up("a", "b")
    a.run("pub", TEXT, input=numbered(0, 1000))
    a.kill()
    assert b.run("replay", TEXT).out == numbered(0, 1000)


QUORUM = f"kind: quorum, members: [{ONE}, {TWO}], to: {OUT}, round: t, vote: k, order: opened"


def verdicts(node, count):
    return [(row["round"], row["outcome"], row["value"]) for row in rows(node, OUT, count)]


def test_a_quorum_counts_each_member_once_and_survives_a_crash(mesh):
    deploy(mesh, f"{QUORUM}, threshold: all, timeout: 1h, duplicates: first, ties: first")
    a, b = mesh.up("a", "b")
    put(a, ONE, (1, "yes"))
    put(b, TWO, (1, "yes"))
    assert verdicts(a, 1) == [("1", "agreed", "yes")]
    put(a, ONE, (1, "late"), (2, "no"), (2, "no"), (2, "yes"), (3, "yes"))
    a.kill()
    a.start()
    put(b, TWO, (1, "late"), (2, "yes"), (3, "yes"))
    assert verdicts(a, 3)[1:] == [("2", "split", ""), ("3", "agreed", "yes")]


def test_a_quorum_reports_a_tie(mesh):
    deploy(mesh, f"{QUORUM}, threshold: 1, timeout: 1h, duplicates: last, ties: report")
    a, b = mesh.up("a", "b")
    put(a, ONE, (1, "yes"))
    put(b, TWO, (1, "no"))
    assert verdicts(a, 1) == [("1", "tie", "")]


def test_a_quorum_reports_a_timeout(mesh):
    deploy(mesh, f"{QUORUM}, threshold: majority, timeout: 20ms, duplicates: last, ties: first")
    a = mesh.node("a")
    put(a, ONE, (1, "yes"))
    assert verdicts(a, 1) == [("1", "timeout", "")]


@pytest.mark.parametrize("primitive, message", [
    (f"kind: bridge, from: {TEXT}, to: {OUT}", "must declare 'capabilities': preserve or replace"),
    (f"{BRIDGE}, from: {TEXT}, to: {OUT}", "must declare 'taints'"),
    (f"kind: broadcast, state: true, from: {TEXT}, to: {OUT}", "needs a source with a 'key'"),
    (f"kind: fanin, from: [{ONE}, {TWO}], to: {OUT}", "must declare 'order'"),
    (f"kind: fanin, from: [{ONE}, {TEXT}], to: {OUT}, order: priority", "one schema"),
    (f"kind: scatter, from: {ONE}, to: {OUT}, partition: 'k % 2'", "function object"),
    (f"kind: scatter, from: {ONE}, to: {OUT}, partition: {{function: hash, field: z}}", "'z'"),
    (f"kind: gather, from: {ONE}, to: {OUT}, order: timestamp", "declare 'watermark'"),
    (f"kind: mirror, from: {LIVE}, to: {OUT}", "say 'lossy: true'"),
    (f"kind: replicate, from: {TEXT}, to: [b]", "acks"),
    (f"kind: replicate, from: {LIVE}, to: [b], acks: 1", "needs 'retain'"),
    (f"{QUORUM}, threshold: 3", "from 1 to 2"),
    (f"{QUORUM}, threshold: 2, timeout: 1s", "must declare 'duplicates'"),
    (f"kind: tee, from: {OUT}, to: {OUT}", "itself"),
    (f"kind: tee, from: {TEXT}, to: {OUT}, lossy: true", "unknown key 'lossy'")])
def test_what_must_be_declared_is(mesh, primitive, message):
    assert message in mesh.run("check", deploy(mesh, primitive), status=2).err


def test_a_reload_adds_changes_moves_and_removes_primitives_under_a_stream(mesh):
    kept = f"kind: mirror, from: {TEXT}, to: {OUT}, node: b"
    other = f"{BRIDGE}, from: {TEXT}, to: {OTHER}, node: b, taints: "
    deploy(mesh, kept)
    a, b = mesh.up("a", "b")
    pub, sub = a.spawn("pub", TEXT), a.spawn("sub", OUT, "--from", "start", "--count", 5000)

    def reload(step, *more):
        pub.send(numbered(1000 * step, 1000 * step + 500))
        deploy(mesh, kept, *more)
        a.run("reload")
        b.run("reload")
        pub.send(numbered(1000 * step + 500, 1000 * step + 1000))

    reload(0, other + "preserve")
    assert read(a, OTHER, 1000).out == numbered(0, 1000)
    reload(1, other + "{add: TIME_ESTIMATED}")
    assert read(a, OTHER, 2000).out == numbered(0, 2000)
    assert "TIME_ESTIMATED" in b.run("replay", OTHER, "--envelope").lines[-1]
    reload(2)
    until(lambda: OTHER not in b.run("catalog", status=None).out)
    reload(3, other + "preserve")
    assert read(b, OTHER, 4000).out == numbered(0, 4000)
    reload(4, other.replace("node: b", "node: a") + "preserve")
    assert read(a, OTHER, 5000).out == numbered(0, 5000)
    assert sub.wait().out == numbered(0, 5000)


def test_a_reload_keeps_a_quorums_open_round_and_reshapes_a_scatter(mesh):
    quorum = (f"kind: quorum, members: [{ONE}, {TWO}], to: {OUT}, threshold: all, round: k, "
              "vote: t, duplicates: first, ties: first, order: decided, timeout: ")
    parts = [f"read.logical.x.part.p{number}" for number in range(3)]
    scatter = f"kind: scatter, from: {TEXT}, partition: {{function: round_robin}}, to: "
    deploy(mesh, quorum + "1h", scatter + str(parts[:2]))
    a, b = mesh.up("a", "b")
    put(a, ONE, (7, "first"))
    a.run("pub", TEXT, input=numbered(0, 6))
    assert [read(a, part, 3).lines for part in parts[:2]] == [["0", "2", "4"], ["1", "3", "5"]]
    deploy(mesh, quorum + "2h", scatter + str(parts))
    a.run("reload")
    b.run("reload")
    put(b, TWO, (7, "first"))
    assert [(row["outcome"], row["votes"]) for row in rows(a, OUT, 1)] == [("agreed", 2)]
    a.run("pub", TEXT, input=numbered(6, 12))

    def shared():
        return sorted(int(line) for part in parts for line in a.run("replay", part).lines)
    until(lambda: set(shared()) == set(range(12)))
    assert shared() == list(range(12))


def test_a_part_that_is_behind_loses_nothing_in_a_reload_and_holds_off_a_new_cut(mesh):
    scatter = f"kind: scatter, from: {TEXT}, partition: {{function: round_robin}}, to: "
    routes = f"  {OUT}: {{retain: false, stall: 1h}}\n"
    deploy(mesh, scatter + f"[{OUT}, {OTHER}]", routes=routes)
    a = mesh.node("a")
    slow = a.spawn("sub", OUT, "--from", "start", "--count", 10_000)
    a.run("pub", TEXT, input=numbered(0, 2, 400))
    until(lambda: slow.lines)
    slow.signal(signal.SIGSTOP)
    a.run("pub", TEXT, input=numbered(2, 20_000, 400))
    until(lambda: a.run("sub", OTHER, "--from", "last", "--count", 1).out.endswith("19999\n"))
    deploy(mesh, scatter + f"[{OUT}, {OTHER}, read.logical.x.x.third]", routes=routes)
    assert "is behind the others" in a.run("reload", status=1).err
    deploy(mesh, scatter + f"[{OUT}, {OTHER}]", routes=routes)
    mesh.file.write_text(mesh.file.read_text().replace("p0:", "renamed:"))
    a.run("reload")
    slow.signal(signal.SIGCONT)
    assert [int(line) for line in slow.wait().lines] == list(range(0, 20_000, 2))


@pytest.mark.parametrize("removed", [False, True], ids=["kept", "removed"])
def test_a_restart_changes_a_scatter_at_one_record_though_a_part_is_behind(mesh, removed):
    third, fourth = "read.logical.x.x.third", "read.logical.x.x.fourth"
    scatter = f"kind: scatter, from: {TEXT}, partition: {{function: round_robin}}, to: "
    deploy(mesh, scatter + f"[{OTHER}, {OUT}]", routes=f"  {OUT}: {{retain: false, stall: 1h}}\n")
    a = mesh.node("a")
    slow = a.spawn("sub", OUT, "--from", "start")
    a.run("pub", TEXT, input=numbered(0, 2, 400))
    until(lambda: slow.lines)
    slow.signal(signal.SIGSTOP)
    a.run("pub", TEXT, input=numbered(2, 20_000, 400))
    until(lambda: a.run("sub", OTHER, "--from", "last", "--count", 1).out.endswith("19998\n"))
    [written] = [row["records"] for row in a.rows("writers", OUT, status=None)]
    a.stop()
    slow.kill()
    parts = [OTHER, third, fourth if removed else OUT]
    deploy(mesh, scatter + str(parts))
    a.start()
    a.run("pub", TEXT, input=numbered(20_000, 20_006))
    for part, last in zip(parts, (20_004, 20_005, 20_003)):
        until(lambda: a.run("sub", part, "--from", "last", "--count", 1, status=None).lines
              == [str(last)])
    got = [[int(line) for line in a.run("replay", part, status=None).lines] for part in parts]
    behind = [] if removed else range(got[2][0], 20_000, 2)
    assert removed or 2 * written < behind[0] and behind[-1] == 19_999
    assert got == [[*range(0, 20_000, 2), 20_001, 20_004], [20_002, 20_005],
                   [*behind, 20_000, 20_003]]
    a.stop()
    a.start()
    assert [row["cause"] for row in a.rows("gaps", OTHER, status=None)] == ["upstream"] * removed


def test_what_waits_for_a_part_on_another_node_follows_it_to_its_new_place(mesh):
    scatter = f"kind: scatter, from: {TEXT}, partition: {{function: round_robin}}, to: "
    routes = f"  {OUT}: {{node: b}}\n  {OTHER}: {{node: b}}\n"
    deploy(mesh, scatter + f"[{OUT}, {OTHER}]", routes=routes)
    a = mesh.node("a")
    a.run("pub", TEXT, input=numbered(0, 4))
    until(lambda: [row["records"] for row in a.rows("writers", "read.internal.*", status=None)]
          == [2, 2])
    a.stop()
    deploy(mesh, scatter + f"[{OTHER}, {OUT}]", routes=routes)
    a.start().run("pub", TEXT, input=numbered(4, 6))
    b = mesh.node("b")
    assert [read(b, part, 3).lines for part in (OUT, OTHER)] == [["0", "2", "5"], ["1", "3", "4"]]


@pytest.mark.parametrize("waits", [False, True], ids=["arrived", "waiting"])
@pytest.mark.parametrize("change, how", [
    ("removed", "reload"), ("removed", "crash"), ("moved", "reload"), ("moved", "crash")])
def test_a_gap_tells_of_what_is_left_waiting_for_another_node(mesh, change, how, waits):
    scatter = f"kind: scatter, from: {TEXT}, partition: {{function: round_robin}}, to: "
    third, synced = "read.logical.x.x.third", f"  {LIVE}.v2: {{node: a, retain: true}}\n"
    deploy(mesh, scatter + f"[{OTHER}, {OUT}]", routes=synced + f"  {OUT}: {{node: b}}\n")
    a, b = mesh.up("a", "b")
    a.run("pub", TEXT, input=numbered(0, 2))
    until(lambda: a.counter("scatter_spools_emptied_total"), "the receipt")
    b.stop()
    a.run("pub", TEXT, input=numbered(2, 4 if waits else 3))
    read(a, OTHER, 2)
    until(lambda: [row["records"] for row in a.rows("writers", "read.internal.*", status=None)]
          == [1 + waits])
    a.run("pub", f"{LIVE}.v2", input="What came before this is synced too.\n")
    parts = [OTHER, third if change == "removed" else OUT]
    deploy(mesh, scatter + str(parts), routes=synced)
    if how == "reload":
        a.run("reload")
    else:
        a.kill()
        a.start()
    a.run("pub", TEXT, input="x\nx\n")
    for part in parts:
        until(lambda: "x" in a.run("replay", part, status=None).lines)
    assert [[row["cause"] for row in a.rows("gaps", part, status=None)] for part in parts] == [
        ["upstream"] * (waits and change == told) for told in ("removed", "moved")]
