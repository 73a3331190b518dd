"""Derived routes on real nodes."""

import json
import re

import pytest

from derived import first, publish
from harness import example, until

COOLANT = """
nodes:
  a: {listen: "127.0.0.1:7640"}
  b: {listen: "127.0.0.1:7650"}
schemas:
  Temperature: {celsius: f32}
routes:
  read.raw.engine.coolant.temp: {node: a, schema: Temperature, retain: {max: 10MB}}
  read.logical.engine.coolant.temp:
    node: b
    from: read.raw.engine.coolant.temp
    ops:
      - filter: celsius > -40
      - ewma: {field: celsius, alpha: 0.5}
      - map: {fahrenheit: celsius * 1.8 + 32}
    retain: {max: 10MB}
"""
RAW, SMOOTH = "read.raw.engine.coolant.temp", "read.logical.engine.coolant.temp"

IN, OUT, VIEW = "read.raw.a.a.in", "read.logical.a.a.out", "state.logical.a.a.view"


def one_node(routes, fields="{t: i64, k: i64, x: i64}"):
    return f"""
nodes: {{a: {{listen: "127.0.0.1:7640"}}, b: {{listen: "127.0.0.1:7650"}}}}
routes:
  {IN}: {{node: a, schema: {fields}, time: {{field: t, unit: s}}, key: k, retain: {{max: 50MB}}}}
  {routes}
"""


def test_a_smoothed_route_keeps_its_state_through_a_crash(mesh):
    mesh.deploy(COOLANT)
    a, b = mesh.up("a", "b")
    publish(a, RAW, [{"celsius": c} for c in (10, -50, 30)])
    assert first(a, SMOOTH, 2) == [{"fahrenheit": 50}, {"fahrenheit": 68}]
    b.kill()
    publish(a, RAW, [{"celsius": 60}])
    b.start()
    assert [row["fahrenheit"] for row in first(b, SMOOTH, 3)] == [50, 68, 104]
    until(lambda: {(hop["route"], hop["node"]) for hop in b.rows(
        "trace", SMOOTH, "--last", status=None)} == {(RAW, "a"), (SMOOTH, "b")}, "the lineage")
    assert "read-only" in b.run("pub", SMOOTH, "--format", "jsonl", input='{"fahrenheit": 1}\n',
                                status=1).err


def test_a_reload_keeps_the_state_of_unchanged_operators(mesh):
    mesh.deploy(COOLANT)
    a, b = mesh.up("a", "b")
    publish(a, RAW, [{"celsius": 10}])
    first(b, SMOOTH, 1)
    mesh.deploy(COOLANT.replace("> -40", "> -60").replace("* 1.8 + 32", "* 1.0"))
    b.run("reload")
    publish(a, RAW, [{"celsius": -50}])
    first(b, SMOOTH, 2)
    b.kill()
    b.start()
    publish(a, RAW, [{"celsius": 0}])
    assert [row["fahrenheit"] for row in first(b, SMOOTH, 3)] == [50, -20, -10]


def test_late_records_are_set_aside_and_the_wait_is_explained(mesh):
    mesh.deploy(one_node(f"""{OUT}:
    from: {IN}
    ops:
      - window: {{width: 10s, lateness: 2s, late: read.logical.a.a.late, aggregate: {{n: count}}}}
    retain: {{max: 10MB}}"""))
    a = mesh.node("a")
    publish(a, IN, [{"t": t, "k": 1, "x": 0} for t in (1, 11, 9, 12, 8)])
    assert first(a, OUT, 1) == [{"k": 1, "window_start": 0, "window_end": 10, "n": 2}]
    assert first(a, "read.logical.a.a.late", 1) == [{"t": 8, "k": 1, "x": 0}]
    until(lambda: any(row.get("late") == 1 for row in a.rows("watermarks", OUT, status=None)))
    until(lambda: "waits for the watermark" in a.run("why", OUT, status=None).out)


def test_a_view_is_read_page_by_page_from_any_node_and_survives_a_crash(mesh):
    mesh.deploy(one_node(f"{VIEW}: {{from: {IN}, ops: [materialize]}}",
                         "{t: i64, k: i64, x: string}"))
    a, b = mesh.up("a", "b")
    rows = [{"t": n, "k": n % 3000, "x": f"{n:2000}"} for n in range(3500)]
    publish(a, IN, rows)
    first(a, VIEW, len(rows))
    b.await_route(VIEW)
    a.kill()
    assert "node a holds the view and cannot be reached" in b.run("state", VIEW, status=1).err
    a.start()
    table = until(lambda: (asked := b.run("state", VIEW, status=None)).status == 0 and asked.rows)
    assert table == sorted(rows[500:], key=lambda row: str(row["k"]))
    assert b.run("state", VIEW, "7").rows == [rows[3007]]
    assert "no row" in b.run("state", VIEW, "3000", status=1).err
    assert "read-only" in b.run("pub", VIEW, "--format", "jsonl", input=json.dumps(rows[0]),
                                status=1).err


@pytest.mark.parametrize("as_of", ["false", "true"])
def test_a_lookup_reads_a_table_whose_history_is_longer_than_its_budget(mesh, as_of):
    table = "read.raw.a.a.table"
    mesh.deploy(one_node(f"""{VIEW}: {{from: {table}, ops: [materialize]}}
  {table}: {{node: a, schema: {{t: i64, k: i64, y: i64}}, time: {{field: t, unit: s}}, key: k,
            retain: {{max: 50MB}}}}
  {OUT}:
    node: b
    from: {IN}
    ops: [lookup_join: {{with: {VIEW}, as_of: {as_of}, budget: 4MB, select: {{y: y}}}}]
    retain: {{max: 10MB}}"""))
    a = mesh.node("a")
    a.run("pub", table, "--format", "csv", input="t,k,y\n" + "".join(
        f"{t},{t % 10},{t}\n" for t in range(50_000)) + "60000,99,0\n")
    publish(a, IN, [{"t": 55_000, "k": 3, "x": 0}, {"t": 56_000, "k": 4, "x": 0}])
    first(a, VIEW, 50_001)
    assert first(mesh.node("b"), OUT, 1) == [{"y": 49_993}]


def test_more_output_than_the_store_has_room_for_is_neither_lost_nor_doubled(mesh):
    mesh.deploy(one_node(f"""{OUT}:
    from: {IN}
    ops: [resequence: {{lateness: 1d, budget: 200MB}}]
    retain: {{max: 200MB}}
  {VIEW}: {{from: {OUT}, ops: [scan: {{state: {{n: 0}}, update: {{n: n + 1}}}}, materialize]}}""",
                         "{t: i64, k: i64, x: string}"))
    a = mesh.node("a")
    a.run("pub", IN, "--format", "csv",
          input="t,k,x\n" + "".join(f"{t},0,{'x' * 100_000}\n" for t in range(300)))
    publish(a, IN, [{"t": 100_000, "k": 1, "x": ""}])
    a.kill()
    a.start()
    publish(a, IN, [{"t": 200_000, "k": 1, "x": ""}])
    assert first(a, VIEW, 301)[-2:] == [{"k": 0, "n": 300}, {"k": 1, "n": 1}]


VERSIONS = """
nodes: {a: {listen: "127.0.0.1:7640"}}
schemas:
  Fix: {depth: f32, name: string}
  Fix.v2: {quality: u32, depth: f64}
routes:
  read.raw.a.a.fix: {schema: Fix.v1, retain: {max: 1MB}}
  read.raw.a.a.fix.v2: {schema: Fix.v2, retain: {max: 1MB}}
  read.logical.a.a.fix: {from: [read.raw.a.a.fix, read.raw.a.a.fix.v2], retain: {max: 1MB}}
"""


def test_two_versions_of_a_route_are_read_side_by_side(mesh):
    mesh.deploy(VERSIONS)
    a = mesh.node("a")
    publish(a, "read.raw.a.a.fix", [{"depth": 1.5, "name": "old"}])
    first(a, "read.logical.a.a.fix", 1)
    publish(a, "read.raw.a.a.fix.v2", [{"quality": 9, "depth": 2.25}])
    assert first(a, "read.logical.a.a.fix", 2) == [{"quality": 0, "depth": 1.5},
                                                   {"quality": 9, "depth": 2.25}]


def test_a_schema_may_grow_but_not_misread_its_history(mesh):
    def deploy(fields):
        mesh.deploy('nodes: {a: {listen: "127.0.0.1:7640"}}\n'
                    f"routes:\n  {IN}: {{schema: {fields}, retain: {{max: 1MB}}}}\n")

    deploy("{depth: f32, name: string}")
    a = mesh.node("a")
    publish(a, IN, [{"depth": 1.5, "name": "old"}])
    deploy("{name: string, depth: f32}")
    assert re.search(r"mesh.yaml:3:3: .*'name' has taken number 1.*a\.a\.in\.v2",
                     a.run("reload", status=2).err)
    deploy("{depth: f64, name: string, quality: u32}")
    a.run("reload")
    publish(a, IN, [{"depth": 2, "name": "new", "quality": 9}])
    assert first(a, IN, 2) == [{"depth": 1.5, "name": "old", "quality": 0},
                               {"depth": 2, "name": "new", "quality": 9}]
    deploy("{depth: f64}")
    a.run("reload")
    deploy("{depth: f64, code: u32}")
    assert "taken number 2 from 'name'" in a.run("reload", status=2).err


def test_the_imu_fusion_example():
    out = example("imu-fusion")
    assert float(re.search(r"1000 poses, at worst (\S+) degrees", out)[1]) < 2
    assert re.search(r"class +interval", out) and '"roll"' in out


def test_the_partition_join_example():
    out = example("partition-join")
    assert "2000 strokes met their checks" in out and "quality-part1 on gauge: repartition" in out
    assert 0.55 < float(re.search(r"left0 hot_key\[flange\] +(\S+)", out)[1]) < 0.65
    assert float(re.search(r"left0 skew +(\S+)", out)[1]) > 1.2


def test_the_broadcast_mirror_example():
    out = example("broadcast-mirror")
    assert "north still corrects every probe" in out and "broadcast_mirror" in out


def test_the_user_operator_example():
    out = example("user-operator")
    assert [json.loads(row)["g"] for row in re.findall(r"^spikes (.*)", out, re.M)] == [3, -4]
    assert json.loads(re.search(r"^minute (.*)", out, re.M)[1])["spikes"] == 2


@pytest.mark.parametrize("kind, origin", [("f64", 1750000000), ("f32", 0), ("f32", -5000)])
def test_a_decimal_time_falls_in_the_window_that_begins_at_it(mesh, kind, origin):
    mesh.deploy(one_node(
        f"{SMOOTH}: {{from: {IN}, retain: true, "
        "ops: [{window: {width: 100ms, aggregate: {n: count, x: first(x)}}}]}",
        f"{{t: {kind}, k: i64, x: i64}}"))
    a = mesh.node("a")
    times = [(10 * origin + x) / 10 for x in range(101)]
    publish(a, IN, [{"t": t, "k": 0, "x": x} for x, t in enumerate(times)]
            + [{"t": origin + 1000 + n, "k": 0, "x": -1} for n in range(100)])
    rows = first(a, SMOOTH, 101)
    assert [(row["n"], row["x"]) for row in rows] == [(1, x) for x in range(101)]
    assert [row["window_start"] for row in rows] == times
