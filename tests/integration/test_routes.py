"""Namespaces, templates, aliases, middleware, link budgets, ephemeral streams and reloading."""

import contextlib
import json
import re
import signal
import textwrap
import time

import pytest

from asking import ask
from harness import NO_ROOM, example, limit_disk, numbered, until
from wire import Wire, full, pb

R = "read.raw.t.t.x"
JSONL = "--format", "jsonl"
NODES = """
mesh: test
nodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}}
schemas: {Sample: {t: f64, v: i32, who: string}}
"""


def deploy(mesh, rest):
    return mesh.deploy(NODES + textwrap.dedent(rest))


def samples(*rows):
    return "".join(json.dumps(dict(zip(["t", "v", "who"], row))) + "\n" for row in rows)


def test_templates_namespaces_and_aliases(mesh):
    deploy(mesh, """
        namespaces:
          read.raw: {node: b, retain: true, middleware: [{redact: who}]}
          read.raw.left: {node: a}
        templates:
          "read.raw.{side}.imu.accel": {each: {side: [left, right]}, schema: Sample}
          "read.logical.{side}.imu.accel":
            each: {side: [left]}
            from: "read.raw.old.imu.{side}"
            middleware: [{filter: v > 0}, {metric: positive}]
            retain: true
        routes:
          read.raw.left.imu.accel: {aliases: [read.raw.old.imu.left]}
        """)
    a, b = mesh.up("a", "b")
    owners = {row["route"].removesuffix(".meta.v1"): row["node"]
              for row in b.report("catalog", "read.raw.*", "--json").rows}
    assert owners == {"read.raw.left.imu.accel": "a", "read.raw.right.imu.accel": "b"}
    b.run("pub", "read.raw.old.imu.left", *JSONL, input=samples((1, -1, "ann"), (2, 5, "bo")))
    assert [row["who"] for row in b.run("replay", "read.raw.old.imu.left").rows] == ["", ""]
    derived = b.run("sub", "read.logical.left.imu.accel", "--from", "start", "--count", 1)
    assert derived.rows[0]["v"] == 5
    assert a.counter("middleware_records_total") == 1


def test_queries_take_an_alias(mesh):
    old = "read.raw.t.t.old"
    deploy(mesh, f"routes: {{{R}: {{node: a, retain: true}}}}")
    a = mesh.node("a")  # It owns the route, and does not know the alias.
    deploy(mesh, f"routes: {{{R}: {{node: a, retain: true, aliases: [{old}]}}}}")
    b = mesh.node("b")
    b.await_members(a, b)
    b.run("pub", R, input="first\n")
    for query in "latest", "describe", "catalog", "why":
        assert {row["route"] for row in ask(b, query, old)} == {R}, query
    assert [hop["route"] for hop in ask(b, "trace", old, "--last")] == [R]
    assert ask(b, "gaps", old) == []
    assert b.run("payload", old, "--timeout", "80s").out == "first"


NOW = time.time()


@pytest.mark.parametrize("step, rows, kept, taint", [
    ("validate: {that: v > 0, else: drop}", [(1, -1, ""), (2, 2, "")], [2], "DELIVERY_DROPPED"),
    ("validate: {that: v > 0, else: mark}", [(1, 1, ""), (2, -2, "")], [1, -2],
     "TRUST_TAMPER_SUSPECT"),
    ("repair_time: 30d", [(NOW, 1, ""), (5, 2, "")], [1, 2], "TIME_REPAIRED"),
    ("deadline: 30d", [(5, 1, ""), (NOW, 2, "")], [2], "DELIVERY_DROPPED"),
    ("rate: 1s", [(1, 1, ""), (1.5, 2, ""), (2, 3, "")], [1, 3], "DELIVERY_SAMPLED"),
    ("idempotent: {key: who, window: 1}", [(1, 1, "p"), (1, 2, "p"), (1, 3, "q"), (1, 4, "p")],
     [1, 3, 4], None),
    ("set: {v: v * 2}", [(1, 1, ""), (2, 3, "")], [2, 6], None),
    ("dedupe: {within: 1m, by: who}", [(1, 1, "p"), (2, 2, "p"), (3, 3, "q")], [1, 3], None),
], ids=["drop", "mark", "repair_time", "deadline", "rate", "idempotent", "set", "dedupe"])
@pytest.mark.parametrize("site", ["route", "edge"])
def test_middleware_shows_in_the_taints(mesh, site, step, rows, kept, taint):
    steps = f"middleware: [{{{step}}}, {{correlate: v}}]"
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, schema: Sample, time: {{field: t, unit: s}}, retain: true,
                {steps * (site == "route")}}}
          read.raw.t.t.y: {{retain: true}}
        connect: [{{from: {R}, to: read.raw.t.t.y, {steps * (site == "edge")}}}]
        """)
    a = mesh.node("a")
    a.run("pub", R, *JSONL, input=samples(*rows))
    got = a.run("sub", "read.raw.t.t.y", "--from", "start", "--count", len(kept), "--envelope").rows
    assert [row["v"] for row in got] == kept
    taints = [row["envelope"]["taints"] for row in got]
    assert taints == [[]] * (len(kept) - 1) + [[taint] * bool(taint)]
    assert got[-1]["envelope"]["correlation_id"] == str(kept[-1])


def test_validation_refuses_the_publisher_and_watermarks_trail_the_newest(mesh):
    deploy(mesh, f"""
        routes:
          {R}:
            node: a
            schema: Sample
            time: {{field: t, unit: s}}
            middleware: [{{validate: v > 0}}, {{watermark: 2s}}]
        """)
    a = mesh.node("a")
    assert "v > 0" in a.run("pub", R, *JSONL, input=samples((99, 0, "")), status=None).err
    a.run("pub", R, *JSONL, input=samples((10, 1, ""), (7, 1, "")))
    until(lambda: any("00:00:08" in str(row) or "8000000000" in str(row)
                      for row in a.rows("watermarks", R)), "the watermark")


@pytest.mark.parametrize("bad, cause", [("3,0,", "record 3: it fails"),
                                        ("nan,1,", "record 3 has no usable time")])
def test_the_records_before_a_refused_one_are_kept(mesh, bad, cause):
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, schema: Sample, time: {{field: t, unit: s}}, retain: true,
                middleware: [{{validate: v > 0}}]}}
        """)
    _, b = mesh.up("a", "b")
    err = b.run("pub", R, "--format", "csv", input=f"t,v,who\n1,1,\n2,2,\n{bad}\n4,4,\n",
                status=2).err
    assert cause in err and "published: 2" in err
    assert [row["v"] for row in b.run("replay", R).rows] == [1, 2]


def test_records_that_were_left_out_before_a_refused_one_count_as_published(mesh):
    ingress = "write.internal.box.mailbox.ingress"
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, schema: Sample, retain: true, middleware: [
                {{idempotent: who}}, {{validate: {{that: v != 0, else: drop}}}},
                {{validate: v > 0}}]}}
          {ingress}: {{middleware: [{{idempotent: who}}]}}
        mailboxes:
          box: {{node: a, schema: Sample, delivery: mpmc_unique, capacity: 3,
                overflow: reject_write}}
        """)
    a, b = mesh.up("a", "b")
    rows = [(1, 1, "p"), (2, 0, "q"), (3, 3, "p"), (4, 4, "r"), (5, -5, "s"), (6, 6, "t")]
    err = b.run("pub", R, *JSONL, input=samples(*rows), status=2).err
    assert "record 5: it fails" in err and "published: 4" in err
    b.run("pub", R, *JSONL, input=samples((5, 5, "s")))  # A refused key is not a repeat.
    assert [row["v"] for row in b.run("replay", R).rows] == [1, 4, 5]

    rows = [(0, n, who) for n, who in enumerate("ppqrstu")]
    err = a.run("pub", ingress, *JSONL, input=samples(*rows), status=None).err
    taken = int(re.search(r"published: (\d+)", err)[1])
    got = a.run("take", "box", "--count", taken - 1).rows
    for row in rows[taken:]:
        a.run("pub", ingress, *JSONL, input=samples(row))
        got += a.run("take", "box", "--count", 1).rows
    assert "is full" in err and [row["who"] for row in got] == list("pqrstu")


def test_a_published_route_corrects_its_clock(mesh):
    deploy(mesh, f"""
        routes:
          {R}:
            node: a
            schema: Sample
            time: {{field: t, unit: s}}
            clock: gps
            retain: true
            middleware: [{{affine_clock_repair: {{to: gps, offset: 10s, drift_ppm: 100000}}}}]
          read.raw.t.t.y: {{from: {R}, retain: true, ops: [{{map: {{t: meta.time}}}}]}}
        """)
    a = mesh.node("a")
    a.run("pub", R, *JSONL, input=samples((0, 0, ""), (20, 0, "")))
    got = a.run("sub", "read.raw.t.t.y", "--from", "start", "--count", 2, "--envelope").rows
    assert [(row["t"], row["envelope"]["taints"]) for row in got] == [
        (10, ["TIME_REPAIRED"]), (32, ["TIME_REPAIRED"])]


@pytest.mark.parametrize("cuts, source", [
    ([], R), ([1, 2, 3, 4, 6, 8, 9], R), ([], "read.raw.t.t.copy"), ([], "read.raw.t.t.timed"),
], ids=["whole", "cut", "connected", "connected with a time field"])
def test_a_false_time_is_late_and_a_real_jump_is_believed(mesh, cuts, source):
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, schema: Sample, time: {{field: t, unit: s}}, retain: true,
                middleware: [{{max_jump: 1m}}, {{watermark: 0s}}]}}
          read.raw.t.t.copy: {{retain: true}}
          read.raw.t.t.timed: {{retain: true, time: {{field: t, unit: s}}}}
          read.raw.t.t.y:
            from: {source}
            retain: true
            ops: [{{window: {{width: 10s, aggregate: {{n: count}}, late: read.raw.t.t.late}}}}]
        connect: [{{from: {R}, to: read.raw.t.t.copy}}, {{from: {R}, to: read.raw.t.t.timed}}]
        """)
    times = [1, 2, 1e9, 3, 2e9, 3e9, 4e9, 11, 500, 501, 502, 503, 510]
    a = mesh.node("a")
    for first, end in zip([0, *cuts], [*cuts, None]):
        a.run("pub", R, *JSONL, input=samples(*((t, 0, "") for t in times[first:end])))
        if end in (2, 9):
            a.kill()
            a.start()
    windows = a.run("sub", "read.raw.t.t.y", "--from", "start", "--count", 3).rows
    assert [(row["window_start"], row["n"]) for row in windows] == [(0, 3), (10, 1), (500, 2)]
    assert [row["t"] for row in a.run("replay", "read.raw.t.t.late").rows] == [
        1e9, 2e9, 3e9, 4e9, 500, 501]
    assert a.counter("time_jumps_total") == (1 if cuts else 6)


def test_a_false_time_moves_no_watermark_of_a_later_route(mesh):
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, schema: Sample, time: {{field: t, unit: s}}, retain: true,
                middleware: [{{max_jump: 1m}}]}}
          read.raw.t.t.derived: {{from: {R}, retain: true, middleware: [{{watermark: 0s}}]}}
          read.raw.t.t.copy: {{retain: true, middleware: [{{watermark: 0s}}]}}
        connect: [{{from: {R}, to: read.raw.t.t.copy}}]
        """)
    a = mesh.node("a")
    a.run("pub", R, *JSONL, input=samples(*((t, 0, "") for t in [1, 2, 1e9, 3])))
    for route in "read.raw.t.t.derived", "read.raw.t.t.copy":
        until(lambda: any(row.get("watermark_ns") == 3 * 10**9
                          for row in a.rows("watermarks", route)), f"the watermark of {route}")


def test_replay_since_a_time_admits_what_was_evicted(mesh):
    deploy(mesh, f"routes: {{{R}: {{node: a, retain: {{max: 1MB}}}}}}")
    a = mesh.node("a")
    a.run("pub", R, input=numbered(0, 5000, 999))
    until(lambda: len(a.run("replay", R, status=None).lines) < 5000, "the eviction")
    assert "evicted" in a.run("replay", R, "--since", "1h", status=3).err


def test_a_compressed_route_is_smaller_on_disk_and_on_the_link(mesh):
    deploy(mesh, f"routes: {{{R}: {{node: a, retain: true, middleware: [{{compress: zstd}}]}}}}")
    a, b = mesh.up("a", "b")
    lines = numbered(0, 40_000, 500)
    a.run("pub", R, input=lines)
    a.stop()
    a.start()
    assert sum(path.stat().st_blocks for path in a.data.rglob("*")) * 512 < len(lines) / 4
    assert b.run("replay", R).out == lines
    assert b.counter("link_received_bytes_total") < len(lines) / 10
    first = b.run("sub", R, "--from", "start", "--count", 8, "--envelope").rows
    middle = first[7]["envelope"]["id"]
    assert b.run("sub", R, "--from", middle, "--count", 2).out == numbered(7, 9, 500)


def test_a_stream_crosses_a_link_once_for_many_subscribers(mesh):
    deploy(mesh, f"routes: {{{R}: {{node: a, stall: 1h}}}}")
    a, b = mesh.up("a", "b")
    writer = a.spawn("pub", R)
    writer.send("ready\n")
    readers = [b.spawn("sub", R, "--from", "start") for _ in range(6)]
    until(lambda: all(reader.lines for reader in readers), "the subscribers")
    lines = numbered(0, 2000, 999)
    writer.send(lines)
    until(lambda: all(reader.out == "ready\n" + lines for reader in readers), "the records")
    assert len(lines) < b.counter("link_received_bytes_total") < 2 * len(lines)


def test_live_records_overtake_the_backlog_on_a_link_with_a_budget(mesh):
    deploy(mesh, f"""
        routes: {{{R}: {{node: a, retain: true}}}}
        links: [{{between: [a, b], budget: 1MB}}]
        """)
    a, b = mesh.up("a", "b")
    a.run("pub", R, input="first\n")
    reader = b.spawn("sub", R, "--from", "start", "--live-first", "--envelope")
    until(lambda: reader.lines, "the subscriber")
    b.kill()
    backlog = numbered(0, 1000, 999)
    a.run("pub", R, input=backlog)
    began = time.monotonic()
    b.start()
    until(lambda: len(reader.lines) > 1, "the backlog to begin")
    a.run("pub", R, input="live\n")
    until(lambda: len(reader.lines) == 1002, "every record")
    assert time.monotonic() - began > 0.5
    late = {row["payload"]: "ORDER_POSSIBLY_OUT_OF_ORDER" in row["envelope"]["taints"]
            for row in reader.rows}
    assert [payload for payload in late if late[payload]] == backlog.split()
    assert [payload for payload in late if not late[payload]] == ["first", "live"]


@pytest.mark.parametrize("text, cause", [
    ("namespaces: {read.raw.typo: {node: a}}", "no route"),
    ("templates: {read.raw.x.y.z: {each: {n: [p]}, node: a}}", "each is in its name"),
    (f"routes: {{{R}: {{node: a, aliases: [{R}]}}}}", "cannot be an alias"),
    (f"routes: {{{R}: {{node: a, middleware: [{{compres: 3}}]}}}}", "did you mean 'compress'"),
    *((f"routes: {{{R}: {{node: a, schema: Sample, {keys}}}}}", cause) for keys, cause in [
        ("middleware: [{resequence: 1s}]", "holds records back"),
        ("middleware: [{map: {v: v}}]", "second route that derives"),
        ("middleware: [{affine_clock_repair: gps}]", "'clock: gps'"),
        ("time: {field: t, unit: s}, middleware: [{throttle: {every: 1s, time: processing}}]",
         "'clock: utc'"),
        ("middleware: [{dedupe: {within: 1h}}, {validate: v > 0}]", "put 'validate' first"),
        ("middleware: [{max_jump: 1h}]", "'time' field"),
        ("middleware: [{rate: 1s}], taints: [TIME_ESTIMATED]", "bear DELIVERY_SAMPLED")]),
    (f"""routes: {{{R}: {{node: a, taints: [TRUST_UNVERIFIED]}},
                   read.raw.t.t.y: {{taints: [TIME_ESTIMATED]}}}}
connect: [{{from: {R}, to: read.raw.t.t.y}}]""", "bear TRUST_UNVERIFIED"),
    (f"routes: {{{R}: {{node: a, schema: Sample, middleware: [{{redact: whom}}]}}}}", "who"),
    (f"routes: {{{R}: {{node: a, schema: Sample, key: who, middleware: [{{redact: who}}]}}}}",
     "'who' would stay in each record's envelope, as its key"),
    (f"routes: {{{R}: {{node: a, schema: Sample, time: {{field: v, unit: s}}, "
     "middleware: [{redact: v}]}}", "as its time"),
    (f"routes: {{{R}: {{node: a, pressure: block}}}}", "derives from one other"),
    (f"""routes: {{{R}: {{node: a, taints: [TRUST_UNVERIFIED]}},
                   read.raw.t.t.y: {{taints: [TIME_ESTIMATED]}}}}
primitives: {{p: {{kind: fanout, from: {R}, to: read.raw.t.t.y}}}}""", "bear TRUST_UNVERIFIED"),
    ("routes: {read.ephemeral.t.t.x: {node: a}}", "would never end"),
    (f"routes: {{{R}: {{node: a}}}}\nconnect: [{{from: {R}, to: read.ephemeral.t.t.x}}]",
     "would never end"),
    ("links: [{between: [a], budget: 1MB}]", "between: [A, B]"),
])
def test_check_refuses(mesh, text, cause):
    err = mesh.run("check", deploy(mesh, text), status=2).err
    assert cause in err and re.search(r"mesh\.yaml:\d+:\d+: ", err)


def test_an_ephemeral_stream_is_local_and_ends_unless_it_is_promoted(mesh):
    a, b = mesh.up("a", "b")
    route = "read.ephemeral.app.request.notes"
    a.run("ephemeral", route, "--ttl", "1h")
    assert "exists already" in a.run("ephemeral", route, status=1).err
    a.run("pub", route, input="one\n")
    reader = a.spawn("sub", route, "--from", "start")
    until(lambda: reader.lines, "the record")
    assert not b.run("sub", route, "--from", "start", status=1).out
    a.run("ephemeral", route, "--promote", R)
    a.run("pub", route, input="two\n")
    a.run("ephemeral", route, "--end")
    assert "has ended" in reader.wait(1).err
    a.stop()
    a.start()
    assert a.run("replay", R).lines == ["one", "two"]

    a.run("ephemeral", route, "--ttl", "50ms")
    until(lambda: not a.rows("catalog", "read.ephemeral.*", status=None), "the stream to end")


def test_a_promoted_stream_that_ends_while_the_store_has_no_room_is_kept_whole(mesh):
    a, route = mesh.node("a"), "read.ephemeral.app.request.notes"
    a.run("ephemeral", route, "--ttl", "1h")
    a.run("ephemeral", route, "--promote", R)
    a.run("pub", f"{R}2", "--retain", input="x\n")
    limit_disk(a, NO_ROOM)
    filler = a.spawn("pub", f"{R}2", input=numbered(0, 20_000, 1000))
    until(lambda: a.counter("store_commit_failures_total") and any(
        row["state"] == "blocked" for row in a.rows("writers", f"{R}2", status=None)))
    a.run("pub", route, input="last\n")
    a.run("ephemeral", route, "--end")
    limit_disk(a)
    filler.wait()
    assert a.run("replay", R).lines == ["last"]


def test_the_entropy_example():
    first, second = (example("entropy").split("\n==") for _ in range(2))
    assert first[1].count("DET_NONREPLAYABLE") == 2 and first[1] != second[1]
    assert first[2].count("DET_SEEDED_ENTROPY") == 2 and first[2] == second[2]
    assert "no node has the route" in first[3]


def test_reloading_keeps_the_records_flowing_and_a_bad_file_changes_nothing(mesh):
    base = f"routes:\n  {R}: {{node: a, retain: true}}\n"
    deploy(mesh, base)
    a = mesh.node("a")
    writer, reader = a.spawn("pub", R), a.spawn("sub", R, "--from", "start")
    for round, more in enumerate([f"  read.raw.t.t.y: {{from: {R}, retain: true}}\n", "",
                                  "  read.raw.t.t.z: {node: a}\n"]):
        writer.send(numbered(round * 20_000, (round + 1) * 20_000))
        deploy(mesh, base.replace("true", f"{{max: {round + 1}GB}}") + more)
        a.run("reload")
    deploy(mesh, base + "  nonsense: {}\n")
    assert re.search(r"mesh\.yaml:\d+:\d+: ", a.run("reload", status=2).err)
    a.process.signal(signal.SIGHUP)
    until(lambda: a.log.count("not reloaded") == 2, "the signal")
    writer.wait()
    until(lambda: len(reader.lines) == 60_000, "every record")
    assert reader.out == numbered(0, 60_000)
    assert [row["route"][:14] for row in a.rows("catalog", "read.raw.*")] == [R, "read.raw.t.t.z"]


def test_publishing_never_declares_an_ephemeral_stream(mesh):
    refused = mesh.node("a").run("pub", "read.ephemeral.job.n1.notes", input="x\n", status=1)
    assert "`wiregraph ephemeral` makes one" in refused.err


def test_marks_beyond_a_bound_from_inside_the_mesh_are_reported_unless_they_are_dropped(mesh):
    loose, strict = "read.raw.t.t.loose", "read.raw.t.t.strict"
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, schema: Sample, retain: true,
                middleware: [{{validate: {{that: v > 0, else: mark}}}}]}}
          {loose}: {{retain: true, taints: [DELIVERY_DROPPED]}}
          {strict}:
            retain: true
            taints: [DELIVERY_DROPPED]
            middleware: [{{validate: {{that: "not tainted('TRUST_TAMPER_SUSPECT')", else: drop}}}}]
        connect: [{{from: {R}, to: {loose}}}, {{from: {R}, to: {strict}}}]
        """)
    a = mesh.node("a")
    a.run("pub", R, *JSONL, input=samples(*((0, v, "") for v in (1, -2, -3, 4))))

    def marks(route, count):
        return [(row["v"], *row["envelope"]["taints"])
                for row in a.run("sub", route, "--from", "start", "--count", count,
                                 "--envelope").rows]
    suspect = "TRUST_TAMPER_SUSPECT"
    assert marks(loose, 4) == [(1,), (-2, suspect), (-3, suspect), (4,)]
    assert marks(strict, 2) == [(1,), (4, "DELIVERY_DROPPED")]
    assert a.counter("taint_bound_exceeded_total") == 2
    assert re.findall(r"records of (\S+) bear (\w+)", a.log) == [(loose, suspect)]
    assert [row["route"].removesuffix(".meta.v1") for row in a.rows("validate", status=None)
            if suspect in row["text"]] == [loose]


@pytest.mark.parametrize("retain, pause", [
    ("true", "kill"), ("true", "reload"), ("false", "stop"), ("false", "reload")])
@pytest.mark.parametrize("step, passed", [
    ("dedupe: {by: who, within: 1h}", [(3, "r"), (5, "s")]),
    ("idempotent: {key: who, window: 2}", [(3, "r"), (4, "p"), (5, "s")]),
    ("rate: 4s", [(4, "p")]),
], ids=["dedupe", "idempotent", "rate"])
def test_middleware_keeps_its_state(mesh, retain, pause, step, passed):
    def configure(*steps):
        deploy(mesh, f"routes: {{{R}: {{node: a, schema: Sample, time: {{field: t, unit: s}}, "
                     f"retain: {retain}, middleware: [{', '.join(steps)}]}}}}")
    configure(step)
    a = mesh.node("a")
    for row in (0, 0, "o"), (0, 0, "p"), (1, 0, "q"):
        a.run("pub", R, *JSONL, input=samples(row))
    configure("metric: added", step)
    if pause == "reload":
        a.run("reload")
    else:
        getattr(a, pause)()
        a.start()
    a.run("pub", R, *JSONL, input=samples((2, 1, "q"), (3, 1, "r"), (4, 1, "p"), (5, 1, "s")))
    assert [(row["t"], row["who"]) for row in a.run("replay", R, status=None).rows
            if row["v"]] == passed


def test_taints_shows_a_private_route_to_an_administrator(mesh):
    hidden = "read.raw.t.t.hidden"
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, retain: true}}
          {hidden}: {{from: {R}, retain: true, export: private,
                     ops: [{{taint: {{marks: [TIME_ESTIMATED]}}}}]}}
        """)
    a = mesh.node("a")
    a.run("pub", R, input="secret\n")
    rows = until(lambda: [row for row in a.rows("taints", hidden) if row["scope"] == "recent"])
    assert [(row["taints"], row["records"]) for row in rows] == [(["TIME_ESTIMATED"], 1)]
    assert "private" in a.run("replay", hidden, status=1).err


@pytest.mark.parametrize("retain", ["true", "false"])
def test_records_keep_their_sequence_numbers_when_others_are_left_out(mesh, retain):
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, schema: Sample, retain: {retain},
                middleware: [{{filter: v > 0}}, {{compress: zstd}}]}}
        """)
    a, b = mesh.up("a", "b")
    b.run("pub", R, *JSONL, input=samples(*(
        (n, v, "x" * 500) for n, v in enumerate([1, 0, 0, 1, 1, 0, 1, 0, 0]))))
    rows = b.run("replay", R, "--envelope").rows
    assert [(row["envelope"]["offset"], row["envelope"]["sequence"], row["t"]) for row in rows] == [
        (0, 0, 0), (1, 3, 3), (2, 4, 4), (3, 6, 6)]


def test_middleware_may_make_a_batch_larger_than_a_batch_can_be(mesh):
    deploy(mesh, f"routes: {{{R}: {{node: a, retain: true, "
                 "middleware: [{idempotent: {key: payload}}]}}")
    a, b = mesh.up("a", "b")
    lines = [f"{n:0140}" for n in range(65536)]
    with contextlib.closing(Wire(a)) as wire:
        wire.send(publish=pb.Publish(stream=1, route=full(R)))
        wire.expect("credit")
        wire.send(batch=pb.Batch(
            stream=1, count=len(lines), origin=pb.Origin(producer="test", incarnation=7),
            columns=pb.Columns(payloads="".join(lines).encode()).SerializeToString()))
        while wire.expect("ack").settled < len(lines):
            pass
    assert b.run("replay", R).lines == lines


def test_a_connections_middleware_sees_sequence_numbers(mesh):
    deploy(mesh, f"""
        routes: {{{R}: {{node: a, retain: true}}, read.raw.t.t.y: {{node: a, retain: true}}}}
        connect: [{{from: {R}, to: read.raw.t.t.y, middleware: [{{filter: meta.sequence > 2}}]}}]
        """)
    a = mesh.node("a")
    a.run("pub", R, input=numbered(0, 5))
    assert a.run("sub", "read.raw.t.t.y", "--from", "start", "--count", 2).lines == ["3", "4"]


def test_a_reader_keeps_up_with_a_batch_that_loses_every_other_record(mesh):
    deploy(mesh, f"routes: {{{R}: {{node: a, stall: 1h, "
                 "middleware: [{filter: meta.sequence % 2 == 0}]}}")
    a = mesh.node("a")
    reader = a.spawn("sub", R, "--from", "start", "--count", 100_001)
    a.run("pub", R, input="first\n")
    until(lambda: reader.lines)
    a.run("pub", R, input="\n" * 200_000)
    assert reader.wait().out == "first\n" + "\n" * 100_000
    assert a.counter("middleware_left_out_total") >= 99_999


@pytest.mark.parametrize("together", [False, True], ids=["alone", "behind_a_kept_one"])
def test_middleware_sees_once_a_record_that_it_left_out_before_a_crash(mesh, together):
    deploy(mesh, f"""
        routes:
          {R}: {{node: a, schema: Sample, retain: {{copies: [b], acks: 2}},
                middleware: [{{ewma: {{field: t, alpha: 0.5}}}}, {{filter: v > 0}}]}}
          read.raw.t.t.y: {{node: a, retain: true}}
        """)
    a, b = mesh.up("a", "b")
    a.run("pub", R, *JSONL, input=samples((0, 1, "")))
    b.stop()  # So nothing more is settled, and the publisher will send it again.
    pub = a.spawn("pub", R, *JSONL)
    if not together:
        pub.send(samples((0, 1, "")))
        a.run("sub", R, "--from", "start", "--count", 2)
    pub.send(samples(*[(0, 1, "")] * together, (16, 0, "")))
    until(lambda: a.counter("middleware_left_out_total") == 1)
    a.run("pub", "read.raw.t.t.y", input="What came before this is synced too.\n")
    a.kill()
    a.start()
    b.start()
    pub.send(samples((0, 1, "")))
    pub.wait()
    assert [row["t"] for row in a.run("replay", R).rows] == [0, 0, 4]
