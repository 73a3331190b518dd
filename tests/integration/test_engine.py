"""Derived routes on real nodes."""

import json

from harness import until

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


def publish(node, route, rows):
    node.run("pub", route, "--format", "jsonl",
             input="".join(json.dumps(row) + "\n" for row in rows))


def first(node, route, count, *more):
    return node.run("sub", route, "--from", "start", "--count", count, "--format", "jsonl",
                    *more).rows


def test_a_smoothed_route_keeps_its_state_through_a_crash(mesh):
    mesh.deploy(COOLANT)
    a, b = mesh.up("a", "b")
    publish(a, RAW, [{"celsius": c} for c in (10, -50, 30)])
    assert first(a, SMOOTH, 2) == [{"fahrenheit": 50}, {"fahrenheit": 68}]
    b.kill()
    publish(a, RAW, [{"celsius": 60}])
    b.start()
    until(lambda: len(b.run("replay", SMOOTH).rows) >= 3)
    assert [row["fahrenheit"] for row in b.run("replay", SMOOTH).rows] == [50, 68, 104]
    assert "read-only" in b.run("pub", SMOOTH, "--format", "jsonl", input='{"fahrenheit": 1}\n',
                                status=1).err
