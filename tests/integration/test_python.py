"""The Python SDK, against real nodes."""

import asyncio
import dataclasses
import importlib.util
import os
import pickle
import sys
import threading
import time
from datetime import datetime, timedelta

import pytest

from emulated import LineDevice
from harness import PATIENCE, ROOT, numbered, until
from secured import Client, credentials, enrolled, founder

import wiregraph as wg

LONG = timedelta(seconds=PATIENCE)
FILE = """
nodes:
  a: {listen: "127.0.0.1:1"}
  b: {listen: "127.0.0.1:2"}
schemas:
  Sample: {t: f64, x: f32}
  All: {b: bool, i: i32, l: i64, u: u32, w: u64, f: f32, d: f64, from: string, raw: bytes}
devices:
  engine: {node: a, serial: {path: tty, baud: 115200}}
routes:
  read.raw.imu.accel.main: {node: a, schema: Sample, time: {field: t, unit: s}, retain: true}
  read.raw.imu.all.main: {node: a, schema: All, retain: true}
  read.raw.log.main.main: {node: a, retain: true}
  read.raw.live.main.main: {node: a, stall: 1h}
  read.logical.imu.accel.main: {node: b, schema: Sample, retain: true}
  read.bulk.camera.main.main: {node: a, schema: Sample, lazy: true, retain: true}
mailboxes:
  jobs: {node: a, delivery: mpmc_unique, schema: Sample, attempts: 3, lease: 1h}
writes:
  write.logical.fan.main.main:
    schema: {percent: u32}
    to: {device: engine, send: "FAN,{percent}\\n", reported: "F,{percent}"}
    retry: {mode: fixed_backoff, backoff: 50ms}
    expires: 10m
"""


@pytest.fixture
def ports(mesh):
    """The generated module."""
    path = mesh.folder / "ports.py"
    path.write_text(mesh.run("gen", "python", mesh.deploy(FILE)).out)
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location("ports", path))
    sys.modules["ports"] = module
    module.__spec__.loader.exec_module(module)
    yield module
    del sys.modules["ports"]


def first(graph, port, count):
    with graph.read(port, wg.Start.First, timeout=LONG).open().subscribe() as records:
        return [next(records) for _ in range(count)]


def test_typed_values_and_envelopes_cross_nodes(mesh, ports):
    a, b = mesh.up("a", "b")
    port = ports.Ports.Read.Raw.Imu.All.V1
    value = ports.All(True, -2 ** 31, -2 ** 63, 2 ** 32 - 1, 2 ** 64 - 1, 0.5, -0.1, "é", b"\0\xff")
    with wg.Graph(b.data, name="tester") as graph:
        latest = graph.read(port, timeout=LONG).latest()
        assert latest.get() is None
        graph.write(port, wg.WriteIntent(value, logical_ns=-5, key=b"k", correlation_id=b"run-7",
                                         taints=wg.Taints.TIME_ESTIMATED)).wait(LONG)
        assert b.run("replay", port.route).rows == [{
            "b": True, "i": -2 ** 31, "l": -2 ** 63, "u": 2 ** 32 - 1, "w": str(2 ** 64 - 1),
            "f": 0.5, "d": -0.1, "from": "é", "raw": "AP8="}]
        record = latest.get().open()
        assert (record.value, record.logical_ns, record.key, record.emitter) == (
            value, -5, b"k", wg.RuntimeRef("b"))
        assert record.emitter == graph.node and record.payload_ref is None
        assert (str(record.producer), record.producer.kind) == (
            "tester", wg.ProducerKinds.Application)
        assert wg.Taints.TIME_ESTIMATED in record.taints and record.correlation_id == b"run-7"
        assert record.id == b.run("replay", port.route, "--envelope").rows[0]["envelope"]["id"]
        assert graph.read(port).describe().node == wg.RuntimeRef("a")
        with latest.changes().subscribe() as changes:
            assert next(changes).id == record.id
            graph.write(port, value)
            later = next(changes)
        assert (later.producer, later.sequence) == (record.producer, record.sequence + 1)
        assert latest.get().id == later.id

        with pytest.raises(ValueError, match="field u: -1 is outside the range of u32"):
            graph.write(port, ports.All(False, 0, 0, -1, 0, 0, 0, "", b""))
        for misuse in (lambda: graph.write(port, ports.Sample(0, 0)),
                       lambda: graph.read(str(port.route)),
                       lambda: graph.write(ports.WriteBindings.Logical.Fan.reported)):
            with pytest.raises(TypeError):
                misuse()
        with pytest.raises(wg.Conflict, match="has no field t"):
            graph.write(wg.WritablePort(port.route, ports.Ports.Read.Raw.Imu.Accel.V1.schema))
    with pytest.raises(wg.Unavailable):
        wg.Graph(mesh.folder)


def test_both_ends_resume_when_their_nodes_are_killed(mesh, ports):
    a, b = mesh.up("a", "b")
    port, count = ports.Ports.Read.Raw.Log.V1, 30000
    expected = [b"%d" % n * (n % 40) for n in range(count)]
    with wg.Graph(a.data) as producer, wg.Graph(b.data) as consumer, \
            consumer.read(port, wg.Start.First, timeout=LONG).open().subscribe() as records:
        writer, got = producer.write(port), []
        for n, payload in enumerate(expected):
            writer.send(payload)
            if n in (10000, 20000):
                got += [next(records) for _ in range(5000)]
                node = a if n == 10000 else b
                node.kill()
                node.start()
        writer.flush(LONG)
        got += [next(records) for _ in range(count - len(got))]
        assert [record.payload for record in got] == expected
        rest = producer.read(port, got[-3].next, history=True).open()
        assert [record.payload for record in rest] == expected[-2:]
        assert list(producer.read(port, datetime(2199, 1, 1), history=True).meta()) == []


@pytest.mark.parametrize("ending, status", [
    ("send(wg.Graph(data))", 0),
    ("with wg.Graph(data) as graph: send(graph); sys.exit(0)", 0),
    ("with wg.Graph(data) as graph: send(graph); 1 / 0", 1)])
def test_what_was_sent_arrives_however_the_program_ends(mesh, ports, ending, status):
    a, = mesh.up("a")
    program = (f"import sys, wiregraph as wg\ndata = {str(a.data)!r}\n"
               "port = wg.OpenPort(wg.RouteRef.parse('read.raw.log.main.main'), wg.Schemas.Bytes)\n"
               f"wg.graph.PARTING_SECONDS = {PATIENCE}\n"
               "def send(graph):\n"
               "    for n in range(1000): graph.write(port).send(b'%d' % n)\n" + ending)
    ended = mesh.start([sys.executable, "-c", program], env={"PYTHONPATH": f"{ROOT}/sdk/python"})
    assert "may be lost" not in ended.wait(status).err
    assert a.run("replay", "read.raw.log.main.main").out == numbered(0, 1000)


def test_a_refusal_is_raised_before_a_new_writer_takes_over(mesh, ports, caplog):
    a, = mesh.up("a")
    port = wg.OpenPort(ports.Ports.Read.Raw.Imu.Accel.V1.route, wg.Schemas.Bytes)

    def send_a_bad_record(graph):
        writer = graph.write(port)
        writer.write(b"zzz")
        until(lambda: writer.closed)

    with pytest.raises(ZeroDivisionError), wg.Graph(a.data) as graph:
        send_a_bad_record(graph)
        with pytest.raises(wg.Invalid, match="record 1 is not a Sample"):
            graph.write(port, b"")
        graph.write(port, b"").wait(PATIENCE)
        send_a_bad_record(graph)
        raise ZeroDivisionError
    assert "1 records of read.raw.imu.accel.main may be lost: record 2 is not" in caplog.text


def test_misuse_is_named_and_a_timeout_may_be_seconds(mesh, ports):
    a, = mesh.up("a")
    accel = ports.Ports.Read.Raw.Imu.Accel
    with wg.Graph(a.data) as graph:
        with pytest.raises(wg.Timeout):
            next(iter(graph.read(accel.V1, timeout=0.01).open()))
        assert "a" not in graph.query(wg.Queries.Latest.of(accel.V1), PATIENCE).missing
        for misuse, message in [
                (lambda: graph.read(accel), "a port ends with its version, as `.V1`"),
                (lambda: graph.read(accel.V1, "first"), "datetime, not str$"),
                (lambda: wg.filter_by(lambda record: True), "a function goes in `apply`"),
                (lambda: wg.window(10), "expected a WindowSpec, not int")]:
            with pytest.raises(TypeError, match=message):
                misuse()


def test_iterating_is_what_grants_credit(mesh, ports):
    a = mesh.node("a")
    port, count = ports.Ports.Read.Raw.Live.V1, 20000
    with wg.Graph(a.data) as graph, graph.read(port, timeout=LONG).open().subscribe() as records:
        records.ready(LONG)
        publisher = a.spawn("pub", port.route, input=numbered(0, count, 999))
        until(lambda: any(row.blocked for row in graph.query(wg.Queries.Credits.of(port)).rows
                          if row.name == "to python"), "the credit to run out")
        assert publisher.running

        async def read():
            return [int((await anext(records)).payload) for _ in range(count)]
        assert asyncio.run(read()) == list(range(count))
        publisher.wait()


def test_a_lossy_reader_is_told_of_gaps(mesh, ports):
    a = mesh.node("a")
    port, gaps, numbers = ports.Ports.Read.Raw.Live.V1, [], []
    with wg.Graph(a.data) as graph, graph.read(port, lossy=True, timeout=LONG,
                                               on_gap=gaps.append).open().subscribe() as records:
        records.ready(LONG)
        a.run("pub", port.route, input=numbered(0, 20000, 999))
        while 19999 not in numbers[-1:]:
            numbers.append(int(next(records).payload))
    assert gaps and len(numbers) + sum(gap.missing for gap in gaps) == 20000


def test_a_pipeline_runs_in_the_node_through_restarts_and_reloads(mesh, ports):
    a, b = mesh.up("a", "b")
    raw, smooth = ports.Ports.Read.Raw.Imu.Accel.V1, ports.Ports.Read.Logical.Imu.Accel.V1
    with wg.Graph(a.data) as graph, pytest.raises(wg.Conflict, match="another 'node'"):
        graph.connect(graph.read(raw).open().pipe(wg.filter_by("x > 0")), smooth)
    with wg.Graph(a.data) as graph, pytest.raises(wg.Invalid, match="belongs to node b"):
        graph.connect(raw, smooth)
    with wg.Graph(b.data) as graph:
        with pytest.raises(wg.Invalid, match="in what is installed: .*'y'"):
            graph.connect(graph.read(raw).open().pipe(wg.filter_by("y > 0")), smooth)
        graph.connect(graph.read(raw).open().pipe(wg.filter_by("x > 0"), wg.ewma("x", 0.5)), smooth)
    a.run("pub", raw.route, "--format", "csv", input="t,x\n1,8\n2,-1\n")
    b.run("sub", smooth.route, "--from", "start", "--count", 1)
    b.kill()
    b.start()
    b.run("reload")
    a.run("pub", raw.route, "--format", "csv", input="t,x\n3,4\n")
    assert b.run("sub", smooth.route, "--from", "start", "--count", 2).rows == [
        {"t": 1, "x": 8}, {"t": 3, "x": 6}]
    assert "differs" not in a.run("validate", status=None).out

    b.stop()
    mesh.deploy(FILE.replace("read.raw.imu.accel.main", "read.raw.imu.accel.renamed"))
    b.start()
    until(lambda: "is not running" in b.log, "the warning")
    assert b.rows("installed")[0]["running"] is False
    assert b.rows("installed", "--remove", smooth.route) == []


def test_reading_a_pipeline_installs_it_meanwhile(mesh, ports):
    a = mesh.node("a")
    raw = ports.Ports.Read.Raw.Imu.Accel.V1
    with wg.Graph(a.data) as graph:
        seconds = graph.read(raw, timeout=LONG).open().pipe(
            wg.window(wg.WindowSpec(width=timedelta(seconds=1)), n="count", top="max(x)"))
        with seconds.subscribe() as windows:
            for start in 0, 10:
                for n in range(5):
                    graph.write(raw).send(ports.Sample(start + n / 4, n))
                row = next(window.value for window in windows if window.value.n > 1)
                assert (row.window_start, row.n, row.top) == (start, 4, 3)
                a.kill()
                a.start()
                until(lambda: a.rows("installed"), "the pipeline to be installed again")
        assert a.rows("installed") == []


def test_a_function_runs_behind_a_mailbox_with_lineage_and_taints(mesh, ports, caplog):
    a = mesh.node("a")
    raw, log = ports.Ports.Read.Raw.Imu.Accel.V1, ports.Ports.Read.Raw.Log.V1
    spec = wg.MailboxSpec("inverse", wg.MailboxDeliveries.MpscSerial, attempts=2, lease=LONG * 9)
    with wg.Graph(a.data) as graph:
        worker = graph.read(raw).open().pipe(
            wg.apply(lambda sample: b"%g" % (1 / sample.x) if sample.x >= 0 else None, spec, log))
        for t, x in enumerate([2, 0, -1, 4]):
            graph.write(raw, ports.Sample(t, x))
        results = first(graph, log, 2)
        assert [(record.payload, record.logical_ns) for record in results] == [
            (b"0.5", 0), (b"0.25", 3 * 10 ** 9)]
        assert wg.Taints.DET_NONREPLAYABLE in results[0].taints
        hops = graph.query(wg.Queries.Trace.of(results[1]), LONG).rows
        assert (str(raw.route), {"t": 3, "x": 4}) in [(hop.route, hop.fields) for hop in hops]
        poison = a.run("sub", "read.internal.inverse.mailbox.poison", "--from", "start",
                       "--count", 1)
        assert poison.rows == [{"t": 1, "x": 0}] and "ZeroDivisionError" in caplog.text
        assert worker.error is None


def test_a_letter_that_is_not_finished_is_offered_again(mesh, ports):
    a = mesh.node("a")
    with wg.Graph(a.data) as graph:
        jobs = graph.mailbox(ports.MailboxRefs.Jobs)
        for n in range(3):
            graph.write(jobs.ingress, ports.Sample(n, 0)).wait(LONG)
        for letter in jobs.take(most=1):
            if letter.value.t == 1:
                break
        seen, stop = [], threading.Event()
        for letter in jobs.take(most=1, stop=stop):
            seen.append((letter.value.t, letter.attempt))
            if len(seen) == 2:
                stop.set()
        assert sorted(seen) == [(1, 2), (2, 1)]


def test_commands_are_confirmed_refused_or_expired(mesh, ports):
    a = mesh.node("a")
    speed = ports.WriteBindings.Logical.Fan.request.schema.kind
    with wg.Graph(a.data) as graph:
        fan = graph.write(ports.WriteBindings.Logical.Fan)
        with pytest.raises((wg.Gone, wg.Timeout)):
            fan.write(wg.WriteIntent(speed(10), expires=timedelta(milliseconds=200))).wait()
        with LineDevice(mesh.folder / "tty", lambda line: f"F,{line[4:]}\n") as device:
            ack = fan.write(speed(60)).wait(LONG)
            assert ack.status == "applied" and set(device.heard) == {"FAN,60"}
            with pytest.raises(wg.Conflict):
                fan.write(wg.WriteIntent(speed(70), if_version=ack.version + 1)).wait(LONG)
            shadow, = graph.query(wg.Queries.Shadow.of(ports.WriteBindings.Logical.Fan), LONG).rows
            assert shadow.effective == {"percent": 60}


def test_a_command_to_an_alias_is_confirmed(mesh, ports):
    fan, old = ports.WriteBindings.Logical.Fan.request, "write.logical.engine.fan.old"
    mesh.deploy(FILE.replace("\nroutes:\n", f"\nroutes:\n  {fan.route}: {{aliases: [{old}]}}\n"))
    with wg.Graph(mesh.node("a").data) as graph, \
            LineDevice(mesh.folder / "tty", lambda line: f"F,{line[4:]}\n"):
        writer = graph.write(dataclasses.replace(fan, route=wg.RouteRef.parse(old)))
        assert writer.write(fan.schema.kind(60)).wait(LONG).status == "applied"


def test_a_command_ages_while_its_writer_is_being_opened(mesh, ports):
    a = mesh.node("a")
    fan = ports.WriteBindings.Logical.Fan
    speed = fan.request.schema.kind
    with wg.Graph(a.data) as graph, \
            LineDevice(mesh.folder / "tty", lambda line: f"F,{line[4:]}\n") as device:
        a.freeze()
        threading.Timer(3, a.thaw).start()
        with pytest.raises((wg.Gone, wg.Timeout)):
            late = wg.WriteIntent(speed(99), expires=timedelta(milliseconds=400))
            graph.write(fan).write(late).wait(LONG)
        graph.write(fan).write(speed(1)).wait(LONG)
        assert set(device.heard) == {"FAN,1"}


def test_a_lazy_payload_is_fetched_only_when_it_is_used(mesh, ports):
    a, b = mesh.up("a", "b")
    port, image = ports.Ports.Read.Bulk.Camera.V1, bytes(range(256)) * 4000
    with wg.Graph(b.data) as graph:
        graph.write(port).attach(ports.Sample(1, 2), image).wait(LONG)
        graph.write(port).offer(ports.Sample(2, 2), 5, lambda: 1 / 0).wait(LONG)
        graph.write(port).offer(ports.Sample(3, 2), 4, lambda: b"lent").wait(LONG)
        kept, lost, lent = graph.read(port, history=True).meta()
        assert (kept.header, kept.size) == (ports.Sample(1, 2), len(image))
        assert not any(row["value"] for row in b.rows("counters", "payloads_opened*", status=None))
        assert kept.open().payload == graph.query(wg.Queries.Payload.of(kept), LONG).data == image
        assert lent.open().payload == b"lent"
        with wg.Graph(a.data) as other:
            assert other.open(pickle.loads(pickle.dumps(kept.payload_ref))) == image
        with pytest.raises(wg.Gone):
            lost.open().payload


def test_every_query_is_answered(mesh, ports):
    a = mesh.node("a")
    port = ports.Ports.Read.Raw.Imu.Accel.V1
    with wg.Graph(a.data) as graph:
        for n in range(3):
            graph.write(port, ports.Sample(n, n)).wait(LONG)
        assert port.route in graph.query(wg.Queries.Catalog.AllVisibleRoutes, LONG).routes
        for name, query in vars(wg.Queries).items():
            if isinstance(query, wg.Query) and name != "Watch":
                assert graph.query(query.of(port), LONG).missing == {}, name
        replayed = graph.query(wg.Queries.Replay.of(port).last(2), LONG)
        assert [row.fields.x for row in replayed.rows] == [1, 2]
        watch = wg.Queries.Watch.of(port)
        quiet = until(lambda: (answer := graph.query(watch, timedelta(milliseconds=50))).next_page
                      and answer)
        graph.write(port, ports.Sample(3, 3))
        assert graph.query(watch.after(quiet), LONG).rows[0].fields.x == 3


def test_a_remote_client_speaks_tls_and_has_only_its_rights(mesh):
    a = founder(mesh)
    client = Client(mesh, a, "laptop", a)
    port = wg.OpenPort(wg.RouteRef.parse("read.raw.test.tls.blob"), wg.Schemas.Bytes)
    payloads = [bytes([n]) * 300_000 for n in range(8)]
    with wg.Graph(client.data, at=a.address) as graph:
        with graph.write(port, retain=True) as writer:
            for payload in payloads:
                writer.send(payload)
        assert [record.payload for record in graph.read(port, history=True).open()] == payloads
        with pytest.raises(wg.Denied, match="administer"):
            graph.connect(port, wg.WritablePort(wg.RouteRef.parse("read.raw.a.b.c"), port.schema))
    with pytest.raises(wg.Unavailable):
        wg.Graph(mesh.folder, at=a.address)


def test_a_client_renews_at_the_founder_and_then_refuses_a_revoked_node(mesh, caplog):
    a = founder(mesh)
    b = enrolled(mesh, a, "b")
    client = Client(mesh, a, "laptop", a, "--valid", "1h")
    identity, first = client.data / "credentials/identity.pem", credentials(client)
    b.stop()
    a.run("revoke", "b")
    a.stop()
    b.start()  # It has not heard, and neither has the client.
    os.utime(identity, (0, time.time() - 7200))  # Two thirds of its time have passed.
    with wg.Graph(client.data, at=b.address):
        assert "not connected to the founder" in caplog.text and credentials(client) == first
    b.freeze()
    with wg.Graph(client.data, at=a.start().address):
        renewed = credentials(client)
    assert renewed["serial"] > first["serial"]
    with wg.Graph(client.data, at=a.address):
        assert credentials(client) == renewed
    a.stop()
    b.thaw()
    with pytest.raises(wg.Unavailable, match="the certificate of b is revoked"):
        wg.Graph(client.data, at=b.address)


def test_a_running_program_renews_when_its_time_comes(mesh):
    a = founder(mesh)
    client = Client(mesh, a, "laptop", a, "--valid", "1h")
    identity, first = client.data / "credentials/identity.pem", credentials(client)
    os.utime(identity, (0, identity.stat().st_mtime - 3600 + 4))  # Due in about two seconds.
    with wg.Graph(client.data, at=a.address):
        until(lambda: credentials(client)["serial"] > first["serial"])


def test_a_reader_logs_that_the_owner_is_away_and_back(mesh, ports, caplog):
    a, b = mesh.up("a", "b")
    port = ports.Ports.Read.Raw.Log.V1
    with wg.Graph(b.data) as graph, graph.read(port, wg.Start.First).open().subscribe() as records:
        graph.write(port, b"one")
        next(records)
        a.stop()
        until(lambda: f"node a, the owner of {port.route}, is away" in caplog.text)
        a.start()
        until(lambda: f"node a, the owner of {port.route}, is back" in caplog.text)


def test_an_addition_cannot_load_code_or_change_rights(mesh):
    a, = mesh.up("a")
    with wg.Graph(a.data) as graph:
        for addition in ({"libraries": ["x.so"]}, {"security": {}}, {"devices": {}},
                         {"loops": {"x": {"library": "x.so"}}}):
            with pytest.raises(wg.Invalid, match="belongs in the deployment file"):
                graph._installer.install("bad", addition)
    assert a.rows("installed") == []


def test_a_descriptor_names_its_clock_and_lane_and_a_query_takes_a_namespace(mesh):
    mesh.deploy("""
nodes: {a: {}}
routes:
  read.raw.x.x.plain: {}
  read.raw.x.x.timed: {schema: {t: f64}, time: {field: t, unit: s}, lane: control}
  read.bulk.x.x.gps: {schema: {t: f64}, time: {field: t, unit: s}, clock: gps, lane: payload}
""")
    with wg.Graph(mesh.node("a").data) as graph:
        def described(layer):
            query = wg.Queries.Catalog.AllVisibleRoutes.of(wg.NamespaceRef(wg.Planes.Read, layer))
            found = [graph.read(wg.OpenPort(route, wg.Schemas.Bytes)).describe()
                     for route in graph.query(query, LONG).routes]
            assert {each.route.namespace.layer for each in found} == {layer}
            return [(each.clock, each.lane) for each in found]

        assert described(wg.Layers.Raw) == [(wg.ClockDomainRef("utc"), wg.CreditLanes.Metadata),
                                            (wg.ClockDomainRef("a"), wg.CreditLanes.Control)]
        assert described(wg.Layers.Bulk) == [(wg.ClockDomainRef("gps"), wg.CreditLanes.Payload)]
