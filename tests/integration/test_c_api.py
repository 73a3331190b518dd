"""The typed C API on real nodes: a library's graph, and a client of generated ports."""

import json
import os
import re
import time

import pytest

from devices import await_state
from emulated import LineDevice
from harness import BUILD, ROOT, SANITIZED, Mesh, until

HERE = ROOT / "tests/integration"
NODES = 'mesh: test\nnodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}}\n'
FILE = NODES + """
schemas:
  Job: {n: u32}
  Every: {flag: bool, small: i32, big: i64, count: u32, huge: u64, ratio: f32, t: f64,
          name: string, blob: bytes}
routes:
  read.raw.t.every.main:
    node: a
    schema: Every
    time: {field: t, unit: s}
    lane: control
    retain: {max: 5MB, copies: [b], acks: 2}
    aliases: [read.raw.t.every.other]
  read.raw.t.bounded.main: {node: a, retain: true, taints: [TRUST_UNVERIFIED, TIME_ESTIMATED]}
  read.bulk.t.frames.main: {node: a, schema: Job, lazy: true, retain: true}
devices:
  engine: {node: a, serial: {path: tty, baud: 115200}}
writes:
  write.logical.engine.fan.main:
    schema: Job
    to: {device: engine, send: "FAN,{n}\\n", reported: "F,{n}"}
    expires: 300ms
mailboxes:
  jobs: {node: a, schema: Job, delivery: mpmc_unique, lease: 1h, durable: true}
"""


@pytest.fixture(scope="module")
def client():
    with Mesh() as mesh:
        (mesh.folder / "ports.h").write_text(mesh.run("gen", "c", mesh.deploy(FILE)).out)
        flags = [f"-fsanitize={os.environ['WIREGRAPH_SANITIZED']}"] if SANITIZED else []
        mesh.start(["cc", "-std=c11", "-Wall", "-Werror", *flags, "-I", mesh.folder,
                    "-I", ROOT / "core/include", "-I", ROOT / "sdk/c/include",
                    HERE / "typed_client.c", "-o", mesh.folder / "client",
                    "-L", BUILD, "-lwiregraph", f"-Wl,-rpath,{BUILD}"]).wait()
        yield mesh.folder / "client"


@pytest.fixture
def nodes(mesh):
    mesh.deploy(FILE)
    return mesh.up("a", "b")


def test_generated_ports_carry_every_type_and_a_route_tells_its_latest(mesh, nodes, client):
    a, b = nodes
    assert mesh.start([client, b.data, "ports"]).wait().lines == [
        "latest: none", f'1 -2 {-2**63} 4 {2**64 - 1} 0.5 -0.25 a"b c', "latest: 7",
        "a 9 t 5000000 b other 1"]
    assert a.run("replay", "read.raw.t.every.main").rows[1] == {
        "flag": True, "small": 7, "big": -2**63, "count": 4, "huge": str(2**64 - 1), "ratio": 0.5,
        "t": -0.25, "name": 'a"b', "blob": "Yw=="}


def test_a_publisher_is_refused_marks_beyond_the_bound(mesh, nodes, client):
    a, b = nodes
    for node in a, b:
        assert "record 3 bears DELIVERY_SAMPLED" in mesh.start(
            [client, node.data, "taints"]).wait().out
    kept = [row["envelope"] for row in a.run("replay", "read.raw.t.bounded.main",
                                             "--envelope").rows]
    assert [envelope["taints"] for envelope in kept] == [
        [], ["TIME_ESTIMATED"], ["TRUST_UNVERIFIED"], ["TIME_ESTIMATED", "TRUST_UNVERIFIED"]]


def test_a_taker_leases_acks_and_returns(mesh, nodes, client):
    a, b = nodes
    assert mesh.start([client, b.data, "mailbox"]).wait().lines == [
        *(f"{n}/1" for n in range(300)), "1/2"]
    a.kill()
    a.start()
    a.run("pub", "write.internal.jobs.mailbox.ingress", "--format", "jsonl", input='{"n": 999}\n')
    assert a.run("take", "jobs", "--count", 2).rows == [{"n": 0}, {"n": 999}]


def test_a_lazy_source_is_asked_only_for_what_is_opened(mesh, nodes, client):
    a, b = nodes
    source = mesh.start([client, a.data, "lazy"])
    until(lambda: source.lines or not source.running, "the headers")
    assert len(b.run("replay", "read.bulk.t.frames.main").rows) == 4
    assert source.lines == ["sent"]
    assert mesh.start([client, b.data, "open"]).wait().lines == [
        "0 1 4 kept", "1 1 8 -", "2 1 8 deferred", "3 1 8 -"]
    assert source.wait().lines == ["sent", "asked for 2", "asked for 3"]


def test_a_client_creates_promotes_and_ends_ephemeral_streams(mesh, client):
    a = mesh.node("a")
    mesh.start([client, a.data, "ephemeral"]).wait()
    assert a.run("sub", "read.logical.app.run.notes", "--from", "start",
                 "--count", 1).rows == [{"n": 41}]
    same = "read.ephemeral.app.run.same"
    a.run("ephemeral", same, "--ttl", "1h", "--entropy", 2, "--seed", 7)
    numbers = a.run("replay", "read.ephemeral.app.run.notes.meta.v2").rows
    assert len(numbers) == 2 and numbers == a.run("replay", same).rows


def test_a_command_expires_while_the_clients_node_is_away(mesh, client):
    mesh.deploy(FILE)
    with LineDevice(mesh.folder / "tty", lambda line: line.replace("FAN", "F") + "\n") as fan:
        a = mesh.node("a")
        await_state(a, "engine", "connected")
        program = mesh.start([client, a.data, "command"])
        until(lambda: program.lines or not program.running, "the sender")
        a.freeze()
        program.send("\n")
        until(lambda: len(program.lines) > 1 or not program.running, "the command")
        end = time.monotonic() + 0.4
        until(lambda: time.monotonic() > end)
        a.thaw()
        assert program.wait().lines == ["open", "sent", "expired"]
        assert not fan.heard


def deploy_library(mesh, *flags):
    mesh.start(["cc", "-shared", "-fPIC", *flags, "-I", ROOT / "core/include",
                "-o", mesh.folder / "lib.so", HERE / "typed_library.c"]).wait()
    return mesh.deploy(NODES + """
libraries: [lib.so]
connect: [{from: read.raw.left.imu.gyro, to: read.logical.left.imu.gyro_copy}]""")


def test_a_library_declares_namespaces_templates_middleware_and_lazy_routes(mesh):
    deploy_library(mesh)
    a, b = mesh.up("a", "b")
    owners = {row["route"].removesuffix(".meta.v1"): row["node"]
              for row in b.report("catalog", "read.raw.*", "--json").rows}
    assert owners == {"read.raw.left.imu.accel": "a", "read.raw.right.imu.accel": "b",
                      "read.raw.left.imu.gyro": "a"}
    for side, lane in ("left", "control"), ("right", "debug"):
        settings = {row["setting"]: row["value"]
                    for row in a.report("describe", f"read.raw.{side}.imu.accel", "--json").rows}
        assert settings["credit_class"] == lane
        assert ("replicated on 2" in settings["durability_class"]) == (side == "left")

    rows = [(2, 1, "ann"), (1, -2, "bo"), (9, 3, "cy"), (10, 4, "eve")]
    text = "".join(json.dumps(dict(zip(["t", "v", "who"], row))) + "\n" for row in rows)
    assert "who != 'eve'" in b.run("pub", "read.raw.left.old.accel", "--format", "jsonl",
                                   input=text, status=2).err

    def values(route, count):
        got = b.run("sub", route, "--from", "start", "--count", count).rows
        assert not any(row["who"] for row in got)
        return [row["v"] for row in got]
    assert values("read.raw.left.imu.accel", 3) == [10, -20, 30]
    assert values("read.logical.left.imu.sorted", 2) == [-20, 10]
    assert values("read.logical.left.imu.positive", 2) == [10, 30]
    assert a.counter("middleware_records_total") == 2

    (mesh.folder / "scan").write_text("points")
    a.run("attach", "read.bulk.lidar.left.frame", mesh.folder / "scan", "v=1")
    assert b.run("sub", "read.bulk.lidar.left.points", "--from", "start",
                 "--count", 1).out == "points\n"


def test_a_library_gives_edges_their_defaults_and_reads_poison(mesh):
    out = mesh.run("check", deploy_library(mesh)).out
    assert "failed.one: drop_oldest, capacity 64, durable" in out  # That of the control lane.
    assert "failed.two: drop_newest, capacity 6, volatile" in out
    assert "imu.gyro_copy: block, capacity 77, durable" in out
    a, _ = mesh.up("a", "b")
    a.run("pub", "write.internal.box.mailbox.ingress", "--format", "csv",
          input="t,v,who\n0,3,\n")
    a.run("take", "box", "--exec", "false", "--count", 1)
    failed = a.run("sub", "read.logical.box.failed.one", "--from", "start", "--count", 1)
    assert failed.rows[0]["v"] == 3


def test_a_library_marks_a_write_route_fire_and_forget(mesh):
    bell = '{WG_PLANE_WRITE, WG_LAYER_RAW, "hall", "bell", "ring", WG_VARIANT_REQUEST, 1}, "a"'
    file = deploy_library(mesh, f"-DFAULT=DECLARE({bell})")
    assert "with unsafe_fire_and_forget" in mesh.run("check", file, status=2).err
    deploy_library(mesh, f"-DFAULT=DECLARE({bell}, sample, .unsafe_fire_and_forget = true)")
    a = mesh.node("a")
    a.run("write", "write.raw.hall.bell.ring", "t=1", "v=2", "who=x")
    [row] = a.run("replay", "write.raw.hall.bell.ring", "--envelope").rows
    assert row["envelope"]["taints"] == ["COHERENCE_ECHO_UNMATCHED"]


def test_an_embedded_node_runs_a_library(mesh, client):
    file = deploy_library(mesh)
    mesh.node("b")  # An owner with a new store waits for its copies.
    assert mesh.start([client, mesh.folder / "data", "embedded", file]).wait().lines == [
        "read.raw.left.old.accel is accel of left, on a"]


OTHER = 'ROUTE(SHADOW, "x", "y", "z"), "a", sample'


@pytest.mark.parametrize("fault, cause", [
    (f'DECLARE({OTHER}, .aliases = WG_ROUTES(ROUTE(RAW, "left", "old", "accel")))',
     "cannot be an alias"),
    (f'DECLARE({OTHER}, .copies = WG_NAMES("c"))', "no node 'c'"),
    (f'DECLARE({OTHER}, .acks = 2)', "2 acks need"),
    (f'DECLARE({OTHER}, .middleware = WG_MIDDLEWARE({{WG_STEP_CORRELATE}}))', "no field"),
    (f'DECLARE({OTHER}, .middleware = WG_MIDDLEWARE({{WG_STEP_OPERATOR}}))', "needs an operator"),
    (f'DECLARE({OTHER}, .middleware = WG_MIDDLEWARE({{99}}))', "kind 99"),
    ('wg_namespace_mount(graph, &(wg_port_spec_t){{WG_PLANE_READ}}, &(wg_namespace_t){0}, error)',
     "mount its namespace first"),
    ('wg_template_bind(graph, (wg_template_t){1}, &(wg_port_spec_t){0}, &port, error)',
     "the owner"),
    ('wg_graph_connect_payloads(graph, frames, wg_port_writable(graph, port), error)',
     "already has a source"),
], ids=lambda value: "" if "(" in value else value)
def test_check_refuses_a_library(mesh, fault, cause):
    err = mesh.run("check", deploy_library(mesh, f"-DFAULT={fault}"), status=2).err
    assert cause in err and re.search(r"mesh\.yaml:\d+:\d+: ", err)
