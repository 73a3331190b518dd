"""`replay --format mcap`, read by the format's own npm package."""

import json

import pytest

from harness import ROOT

MODULES = ROOT / "build/npm/node_modules"
ROUTE = "read.raw.t.t.x"
pytestmark = pytest.mark.skipif(not (MODULES / "@mcap/core").exists(),
                                reason="./dev test installs @mcap/core where there is npm")


def read(mesh, node, since_ns=0):
    file = node.run("replay", ROUTE, "--format", "mcap").out_path
    return mesh.start(["node", ROOT / "tests/integration/read_mcap.js", file, since_ns],
                      env={"NODE_PATH": str(MODULES)}).wait().rows[0]


def test_typed_records_can_be_found_by_time(mesh):
    mesh.deploy(f"""
        mesh: test
        nodes: {{a: {{}}}}
        schemas: {{Reading: {{t: u32, v: i32, x: f64, note: string}}}}
        routes: {{{ROUTE}: {{schema: Reading, time: {{field: t, unit: s}}, retain: true}}}}
        """)
    a = mesh.node("a")
    rows = [{"t": t, "v": -t, "x": t / 4, "note": "é" * 20} for t in range(1, 30_001)]
    a.run("pub", ROUTE, "--format", "jsonl", input="".join(json.dumps(row) + "\n" for row in rows))
    found = read(mesh, a, since_ns=29_990 * 10**9)
    assert found["streamed"] == found["counted"] == len(rows)
    assert found["whole"] and found["checksums"] and found["chunks"] > 1
    assert found["rows"] == [{"topic": ROUTE, **row} for row in rows[29_989:]]


def test_an_empty_route_and_raw_bytes(mesh):
    a = mesh.node("a")
    a.run("pub", ROUTE, "--retain", input=b"")
    found = read(mesh, a)
    assert found["whole"] and found["counted"] == 0
    a.run("pub", ROUTE, input="abc\n")
    assert read(mesh, a)["rows"] == [{"topic": ROUTE, "payload": "YWJj"}]
