"""Past each limit of docs/limits.md, a running node refuses clearly, within a cap on its memory
and time, and goes on. The limits of the deployment file are in test_file_limits.py."""

import contextlib
import http.client
import json
import resource
import select
import socket
import threading
import time
from datetime import timedelta

import pytest

import wiregraph as wg
from aisfeed import Control, Udp, statistics, vdm
from devices import await_rows, await_state, follow
from emulated import LineDevice, Port
from harness import PATIENCE, SANITIZED, WIREGRAPH, capped, numbered, until
from wire import HELLO, Wire, connect, framed, full, pb
from wiregraph.v1 import (descriptor_pb2, ephemeral_pb2, mailbox_pb2, payload_pb2, query_pb2,
                          raft_pb2)

ROUTE, TYPED, LAZY = "read.raw.a.a.a", "read.raw.a.a.typed", "read.bulk.a.a.lazy"
ACTION, SHORT = "write.raw.a.a.act", "read.ephemeral.a.a.a"
LONG = timedelta(seconds=PATIENCE)
FILE = f"""
nodes: {{a: {{listen: "127.0.0.1:1"}}}}
security: {{limits: {{connections: 1000000}}}}
devices: {{d: {{serial: {{path: tty}}}}}}
routes:
  {TYPED}: {{schema: {{name: string}}, key: name, retain: true}}
  {LAZY}: {{schema: {{n: u32}}, lazy: {{lease: 1h}}}}
  read.raw.a.a.line: {{from: {{device: d}}, retain: true}}
writes:
  {ACTION}:
    {{mode: action, schema: {{text: string}}, to: {{device: d, send: "A,{{text}}", ack: OK}},
     expires: 1h}}
mailboxes:
  jobs: {{delivery: mpmc_unique, lease: 1h}}
  newest: {{delivery: mpsc_serial, schema: {{name: string}}, key: name, ordering: latest_only}}
raft: {{g: {{members: [a], election: 300ms}}}}
"""


@pytest.fixture
def a(mesh):
    """A capped node, which must still take a record after the test."""
    mesh.deploy(FILE)
    node = mesh.node("a", start=False).start(wrapper=capped(1024))
    yield node
    node.run("pub", TYPED, "--format", "csv", input="name\nlast\n")
    assert SANITIZED or node.memory() < 200 << 20


def columns(count):
    return ",".join(f"c{number}" for number in range(count)) + "\n"


# What the refusal says, the exit status, the command and its input.
COMMANDS = [
    ("8 MiB", 2, ["pub", ROUTE], lambda: b"x" * (20 << 20)),
    ("1 MiB", 2, ["pub", ROUTE, "--format", "jsonl"], lambda: b'{"a":"' + b"x" * (20 << 20)),
    ("depth", 2, ["pub", ROUTE, "--format", "jsonl"], lambda: b"[" * 500_000 + b"\n"),
    ("1 MiB", 2, ["pub", ROUTE, "--format", "csv"], lambda: b'a,b\n"' + b"x\n" * (10 << 20)),
    ("1024", 2, ["pub", ROUTE, "--format", "csv"], lambda: columns(1025) * 2),
    ("20 title", 2, ["pub", TYPED, "--format", "csv"], lambda: "title\n" * 21 + "name\nx\n"),
    ("128", 2, ["pub", "read.raw.a.a.wide", "--format", "csv", "--schema",
                columns(129).strip().replace(",", ":u32,") + ":u32"], bytes),
    ("47", 2, ["pub", "read.raw.a.a." + "n" * 48], bytes),
    ("8128 KiB", 2, ["attach", LAZY, "-", "n=1"], lambda: bytes(8_323_073)),
    ("1d", 2, ["ephemeral", SHORT, "--ttl", "25h"], bytes),
    ("4096", 1, ["ephemeral", SHORT, "--entropy", 4097], bytes),
    ("256", 1, ["ephemeral", SHORT, "--entropy", 1, "--correlation", "x" * 257], bytes),
    ("256", 2, ["kv", "g", "put", "k" * 257, "v"], bytes),
    ("65536", 1, ["kv", "g", "put", "k", "v" * 65537], bytes),
    ("2048", 1, ["write", ACTION, "text=" + "x" * 2049], bytes),
    ("128", 2, ["write", ACTION, "text=x", "--key", "k" * 129], bytes),
    ("4 KiB", 2, ["enrol", "--token-file", "-"], lambda: bytes(1 << 20)),
]


def test_a_command_past_a_limit(mesh, a):
    for words, status, command, data in COMMANDS:
        refusal = mesh.start([*capped(400), WIREGRAPH, *command, "--data", a.data], data())
        assert words in refusal.wait(status).err.replace(",", ""), command[:2]


def call(wire, service, bodies):
    """The replies, in order. Few are open at once."""
    replies = []
    for at in range(0, len(bodies), 64):
        some = bodies[at:at + 64]
        for number, body in enumerate(some, at + 1):
            wire.send(call=pb.Call(id=number, service=service, body=body))
        replies += sorted((wire.expect("reply") for _ in some), key=lambda reply: reply.id)
    return replies


def refusals(wire, service, messages):
    replies = call(wire, service, [message.SerializeToString() for message in messages])
    return {at: reply.error.message for at, reply in enumerate(replies) if reply.error.status}


@pytest.fixture
def wire(a):
    with contextlib.closing(Wire(a)) as wire:
        yield wire


def test_streams_of_a_connection(wire):
    for stream in range(1, 16386):
        wire.send(subscribe=pb.Subscribe(stream=stream, route=full(ROUTE)))
    refusal = wire.expect("close")
    assert refusal.stream == 16385 and "16384 streams" in refusal.error.message


def test_routes_that_clients_declare(wire):
    def refused(number):
        route = full(f"read.raw.a.a.r{number}")
        declaration = descriptor_pb2.Descriptor(identity={"route": route}).SerializeToString()
        wire.send(publish=pb.Publish(stream=number, route=route, declaration=declaration))
        answer = next(frame for frame in wire.frames()
                      if frame.WhichOneof("body") in ("opened", "close"))
        return answer.close.error.message

    assert not any(map(refused, range(1, 10_001)))
    assert "10000 routes" in refused(10_001)


def test_calls_of_a_connection_and_consumers_of_a_group(a, wire):
    def take(consumer, wait_ns=0):
        return mailbox_pb2.Take(mailbox="jobs", consumer=consumer, most=1, wait_ns=wait_ns)

    assert refusals(wire, "mailbox.take", [take(n) for n in range(1, 1026)]) == {
        1024: "a group may have 1024 consumers"}

    def refused():
        bodies = [take(n % 1024 + 1, 10 ** 10).SerializeToString() for n in range(1025)]
        with contextlib.closing(Wire(a)) as other:
            for number, body in enumerate(bodies, 1):
                other.send(call=pb.Call(id=number, service="mailbox.take", body=body))
            return "1024 calls" in other.expect("reply").error.message

    until(refused, "a call too many")  # A waiting call ends after 10 s.


def test_ephemeral_streams(wire):
    assert refusals(wire, "ephemeral", [
        ephemeral_pb2.Ephemeral(route=full(f"{SHORT}{n}"), ttl_ns=3600 * 10 ** 9)
        for n in range(1025)]) == {1024: "a node may have 1024 ephemeral streams"}


def test_requests_in_json(wire):
    def said(service, request):
        return call(wire, service, [json.dumps(request).encode()])[0].error.message

    assert "64 KiB" in said("query.json", {"query": "catalog", "pattern": "x" * 65536})
    assert "'page' takes a string" in said("query.json", {"query": "catalog", "page": 1.5})
    assert "256 KiB" in said("install", {"name": "x", "add": {"a": "x" * (256 << 10)}})
    assert "255" in said("install", {"name": "x" * 256, "add": {}})
    assert "50000 values" in said("install", {"name": "x", "add": {"routes": {"x": [0] * 50_001}}})
    deep = json.loads("[" * 40 + "]" * 40)
    assert "32 deep" in said("install", {"name": "x", "add": {"routes": {"x": deep}}})


def test_frames_and_batches(a):
    def batch(count=1, **columns):
        return HELLO + framed(publish=pb.Publish(stream=1, route=full(ROUTE))), pb.Batch(
            stream=1, count=count, origin=pb.Origin(producer="test", incarnation=7),
            columns=pb.Columns(**columns).SerializeToString())

    a.run("pub", ROUTE)
    for words, (greeting, message) in [
            ("1024", ((1025).to_bytes(4, "little"), None)),
            ("past the limit", (HELLO + (10 << 20).to_bytes(4, "little"), None)),
            ("65536 records", batch(65537, payloads=bytes(65537))),
            ("8388608", batch(payloads=bytes((8 << 20) + 1))),
            ("keys of at most 1024", batch(key_sizes=[1025], keys=bytes(1025))),
            ("extras of at most 16384", batch(extra_sizes=[16385], extras=bytes(16385)))]:
        with contextlib.closing(Wire(a, greeting=greeting)) as wire:
            if message:
                wire.expect("credit")
                wire.send(batch=message)
            assert words in wire.expect("error").message
            assert not list(wire.frames())


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 8192:
        pytest.skip("too few file descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("tcp, most", [(True, 2048), (False, 4096)])
def test_connections(a, many_files, tcp, most):
    with contextlib.ExitStack() as stack:
        links, pinged = [], time.monotonic()
        with contextlib.suppress(ConnectionError):
            while len(links) <= most:
                link = stack.enter_context(connect(a, tcp))
                link.sendall(HELLO)
                if not link.recv(1):
                    break
                links.append(link)
                if time.monotonic() > pinged + 2:  # Or the node would hang up on them.
                    pinged = time.monotonic()
                    for link in links:
                        link.sendall(framed(ping=pb.Ping()))
        assert len(links) == most
    until(lambda: a.counter("connections_refused_total"), "the count")


def test_actions_that_wait(a):
    acks = follow(a, f"{ACTION}.ack")
    until(lambda: a.rows("subscribers", f"{ACTION}.ack"), "the subscriber")
    a.run("pub", ACTION, "--format", "csv", input="text\n" + numbered(0, 257))
    ack, = await_rows(acks, 1)
    assert (ack["status"], ack["detail"]) == ("rejected", "256 commands are waiting already")


def test_the_data_of_a_raft_group(a):
    def put(number):
        return a.run("kv", "g", "put", number, "v" * 65536, status=None)

    until(lambda: put(0).status == 0, "a leader")
    until(lambda: all(put(number).status == 0 for number in range(1, 63)), "63 values")
    assert "4 MiB" in put(63).wait(1).err


def test_a_device_s_line(mesh, a):
    with Port(mesh.folder / "tty") as port:
        await_state(a, "d", "connected")
        port.send("x" * 4096 + "\n" + "y" * 4097 + "\nafter\n")
        lines = a.run("sub", "read.raw.a.a.line", "--from", "start", "--count", 2).lines
    assert lines == ["x" * 4096, "after"]
    assert a.counter("device_noise_bytes_total") >= 4097


def test_long_keys_stay_apart(a):
    names = ["k" + "é" * 600 + end for end in "aab"]
    a.run("pub", TYPED, "--format", "csv", input="\n".join(["name", *names]))
    rows = a.run("replay", TYPED, "--envelope").rows
    first, same, other = (row["envelope"]["key"] for row in rows)
    assert first == same != other and first.startswith("ké") and len(first.encode()) <= 1024
    assert [row["name"] for row in rows] == names

    a.run("pub", "write.internal.newest.mailbox.ingress", "--format", "csv",
          input="\n".join(["name", *names]))
    assert [row["name"] for row in a.run("take", "newest", "--count", 2).rows] == names[1:]


def test_a_page_of_rows(a, wire):
    a.run("pub", ROUTE, "--retain", input=numbered(0, 10_001))
    request = query_pb2.QueryRequest(replay={}, pattern=ROUTE, limit=1_000_000, timeout_ms=80_000)
    reply, = call(wire, "query", [request.SerializeToString()])
    page = query_pb2.QueryResponse.FromString(reply.body)
    assert 0 < len(page.replay.rows) <= 10_000 and page.next_page


def test_what_watch_and_trace_take(mesh):
    mesh.deploy("nodes: {a: {}}\nroutes:\n  read.raw.a.a.r0: {retain: true}\n" + "".join(
        f"  read.raw.a.a.r{n + 1}: {{from: read.raw.a.a.r{n}, retain: true}}\n" for n in range(40))
        + "".join(f"  read.raw.a.b.r{n}: {{}}\n" for n in range(257)))
    a = mesh.node("a", start=False).start(wrapper=capped(1024))
    assert "takes 256" in a.run("watch", "read.raw.a.b.*", status=1).err
    a.run("pub", "read.raw.a.a.r0", input="x\n")
    a.run("sub", "read.raw.a.a.r40", "--from", "start", "--count", 1)
    hops = a.run("trace", "read.raw.a.a.r40", "--last", "--timeout", "80s", status=3).rows
    assert len(hops) == 34 and hops[-1]["state"] == "truncated"


def test_an_http_token(mesh):
    for size in 15, 257:
        refusal = mesh.start([WIREGRAPH, "run", "--node", "a", "--listen", "none", "--data",
                              mesh.folder / "a", "--http", f"127.0.0.1:{mesh.free_port()}"],
                             env={"WIREGRAPH_HTTP_TOKEN": "t" * size}).wait(2)
        assert "16 to 256" in refusal.err


def test_queries_at_once(a, wire):
    watch = query_pb2.QueryRequest(watch={}, pattern=TYPED, timeout_ms=600_000).SerializeToString()
    for number in range(1, 258):
        wire.send(call=pb.Call(id=number, service="query", body=watch))
    reply = wire.expect("reply")
    assert reply.id == 257 and "busy with 256 queries" in reply.error.message
    wire.close()
    until(lambda: a.run("members", status=None).status == 0, "the queries to go with their client")


def test_a_large_payload_is_left_out_of_a_row(a):
    for size, shown in (256 << 10, True), ((256 << 10) + 1, False):
        a.run("pub", ROUTE, "--retain", input=b"x" * size)
        row, = a.rows("latest", ROUTE, "--timeout", "80s")
        assert (row["size"], bool(row.get("fields"))) == (size, shown)


def test_votes_and_rounds_of_a_quorum(mesh):
    vote = "{schema: {round: string, value: string}, retain: true}"
    mesh.deploy(f"""
nodes: {{a: {{}}}}
routes: {{{ROUTE}: {vote}, {TYPED}: {vote}, read.logical.a.a.a: {{retain: true}}}}
primitives:
  q: {{kind: quorum, members: [{ROUTE}, {TYPED}], to: read.logical.a.a.a, round: round, vote: value,
      threshold: all, timeout: 1h, duplicates: first, ties: first, order: decided}}
""")
    a = mesh.node("a", start=False).start(wrapper=capped(1024))
    a.run("pub", ROUTE, "--format", "csv", input=f"round,value\n{'r' * 257},v\nr,{'v' * 1025}\n"
          + "".join(f"r{number},v\n" for number in range(16_385)))
    verdict, = a.run("sub", "read.logical.a.a.a", "--from", "start", "--count", 1).rows
    assert (verdict["round"], verdict["outcome"]) == ("r0", "timeout")
    assert a.counter("quorum_votes_refused_total") == 2


def test_what_a_mixer_hears(mesh):
    mesh.deploy('nodes: {a: {}}\nais: {m: {inputs: [{tcp: "127.0.0.1:1"}]}}')
    a = mesh.node("a", start=False).start(wrapper=capped(1024))
    with contextlib.ExitStack() as stack:
        address = "127.0.0.1", mesh.port(1)
        links = [stack.enter_context(socket.create_connection(address, PATIENCE))
                 for _ in range(129)]
        links[0].sendall(b"x" * (1 << 20) + b"\n!AIVDM,256,1,1,A,13u?etPv2,0*00\n")
        assert links[-1].recv(1) == b""
        until(lambda: statistics(a, "inputs")[0].get("dropped_overlong") == 1, "the long line")
        assert statistics(a, "inputs")[0]["dropped_too_many_connections"] == 1
        until(lambda: statistics(a)[0].get("dropped_too_many_fragments") == 1, "the fragment")


def test_a_simulation(mesh):
    for scenario, words in ("duration: 367d", "366d"), ("fleet: {nodes: 2, routes: 101}", "100"):
        file = mesh.deploy(("" if "fleet" in scenario else "nodes: {a: {}}\n")
                           + f"scenario: {{{scenario}}}")
        refusal = mesh.start([*capped(400), f"{WIREGRAPH}-sim", file]).wait(2)
        assert words in refusal.err.rpartition(".yaml")[2]


def port_of(route, schema=wg.Schemas.Rows):
    return wg.OpenPort(wg.RouteRef.parse(route), schema)


def test_tunnels_of_a_relay(a, many_files):
    def refused():
        with contextlib.ExitStack() as stack:
            def tunnel():
                link = stack.enter_context(connect(a, tcp=True))
                link.sendall(framed(tunnel=pb.Tunnel(node="a")))
            for _ in range(1025):
                tunnel()
            end = time.monotonic() + 10  # After which a tunnel that nobody joins is closed.
            until(lambda: a.counter("tunnels_refused_total") or time.monotonic() > end)
            return a.counter("tunnels_refused_total")

    assert until(refused, "a tunnel too many") == 1


def test_a_client_that_asks_for_more_than_it_reads(a, wire):
    a.run("attach", LAZY, "-", "n=1", input=bytes(8_000_000))
    with wg.Graph(a.data) as graph:
        ref = graph.read(port_of(LAZY)).latest().get().payload_ref
    # In one write, since the node may hang up before the last.
    wire.link.sendall(b"".join(
        framed(call=pb.Call(id=number, service="payload.open", body=ref.encoded))
        for number in range(1, 13)))
    until(lambda: "asks for more than it reads" in a.log, "the node to hang up")
    with contextlib.suppress(ConnectionError):
        assert sum(map(len, iter(lambda: wire.link.recv(1 << 20), b""))) < 10 * ref.size


def test_http_connections(mesh):
    port = mesh.free_port()
    mesh.node("a", "--http", f"127.0.0.1:{port}")
    with contextlib.ExitStack() as stack:
        links = []
        for number in range(129):
            link = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
            links.append(stack.enter_context(contextlib.closing(link)))
            link.request("GET", "/icon.svg")
            assert number == 128 or link.getresponse().read()
        assert not select.select([link.sock], [], [], 0.2)[0]
        links[0].close()
        assert link.getresponse().status == 200


def answer_to_the_last(node, service, bodies):
    """Makes calls that must all wait, on as many connections as that takes, and then one more.

    None if another was answered first, as when a slow machine outlasts their timeout."""
    with contextlib.ExitStack() as stack:
        for at in range(0, len(bodies) - 1, 1000):
            wire = stack.enter_context(contextlib.closing(Wire(node)))
            for number, body in enumerate(bodies[:-1][at:at + 1000], 1):
                wire.send(call=pb.Call(id=number, service=service, body=body))
            wire.send(call=pb.Call(id=1001, service="none"))
            if wire.expect("reply").id != 1001:
                return None
        wire.send(call=pb.Call(id=1002, service=service, body=bodies[-1]))
        reply = wire.expect("reply")
        return reply if reply.id == 1002 else None


def test_payloads_that_wait_to_be_opened(a):
    done = threading.Event()
    with wg.Graph(a.data) as graph, contextlib.ExitStack() as stack:
        stack.callback(done.set)
        graph.write(port_of(LAZY)).offer(wg.Row(n=1), 8_000_000,
                                         lambda: bytes(done.wait())).wait(LONG)
        ref = graph.read(port_of(LAZY)).latest().get().payload_ref
        fitting = (32 << 20) // ref.size
        reply = answer_to_the_last(a, "payload.open", [ref.encoded] * (fitting + 1025))
    assert "1024 payloads are waiting" in reply.error.message


def test_clients_that_serve_payloads(a):
    reply = answer_to_the_last(a, "payload.serve", [
        payload_pb2.ServePayload(source=f"{n:016}", route=full(LAZY)).SerializeToString()
        for n in range(1025)])
    assert "1024 sources" in reply.error.message


def test_requests_that_wait_for_a_raft_leader(mesh):
    mesh.deploy('nodes: {a: {listen: "127.0.0.1:1"}, b: {}}\nraft: {g: {members: [a, b]}}')
    put = raft_pb2.RaftRequest(group="g", operation="OPERATION_PUT", key=b"k").SerializeToString()
    a = mesh.node("a", start=False)

    def refused():  # A request waits for 8 s, and all must be waiting at once.
        reply = answer_to_the_last(a.start(), "raft", [put] * 4097)
        a.stop()
        return reply and "too many requests" in raft_pb2.RaftReply.FromString(reply.body).message

    until(refused, "a request too many")


def test_producers_whose_duplicates_a_route_knows(a, wire):
    a.run("pub", ROUTE)
    for stream, producer in enumerate([*range(1, 258), 2, 1], 1):
        wire.send(publish=pb.Publish(stream=stream, route=full(ROUTE)))
        wire.expect("credit")
        wire.send(batch=pb.Batch(
            stream=stream, count=1, origin=pb.Origin(producer="test", incarnation=producer),
            columns=pb.Columns(payloads=b"%d" % producer).SerializeToString()))
        while (ack := wire.expect("ack")).stream != stream or not ack.settled:
            pass
    assert a.run("replay", ROUTE, status=None).out == numbered(1, 258) + "1\n"


def test_keys_that_a_write_knows_again(mesh):
    mesh.deploy(FILE.replace("A,{text}", "{text}\\n"))
    with LineDevice(mesh.folder / "tty", lambda line: "OK\n") as device:
        with wg.Graph(mesh.node("a").data) as graph:
            port = wg.RequestPort(wg.RouteRef.parse(ACTION), wg.Schemas.Rows)
            for key in *range(129), 1, 0:
                intent = wg.WriteIntent(wg.Row(text=str(key)), idempotency_key=str(key))
                graph.write(port, intent).wait(LONG)
        assert device.heard == [*map(str, range(129)), "0"]


def test_what_a_device_queues_for_a_full_route(mesh):
    mesh.deploy(FILE.replace("{device: d}, retain: true", "{device: d}, stall: 1h"))
    a, sent, seen = mesh.node("a"), 7000, []
    with Port(mesh.folder / "tty") as port, wg.Graph(a.data) as graph:
        await_state(a, "d", "connected")
        lines = graph.read(port_of("read.raw.a.a.line", wg.Schemas.Bytes), timeout=LONG,
                           on_gap=lambda gap: seen.extend([gap.cause] * gap.missing))
        with lines.open().subscribe().ready(LONG) as records:
            port.send(numbered(0, sent, 4000))
            until(lambda: [row["records"] for row in a.rows("writers", "read.raw.a.a.line")]
                  == [sent], "the node to read every line")
            dropped = a.counter("records_dropped_total")
            seen += [int(next(records).payload) for _ in range(sent - dropped)]
            port.send("-1\n")
            assert next(records).payload == b"-1"
    assert dropped and (sent - dropped) * 4000 > 16 << 20
    assert [each for each in seen if each != "overflow"] == sorted(set(seen) - {"overflow"})
    assert seen.count("overflow") == dropped


def test_the_bytes_that_a_schedule_holds(mesh):
    later = "read.logical.a.a.later"
    mesh.deploy(f"nodes: {{a: {{}}}}\nroutes:\n  {ROUTE}: {{retain: true}}\n"
                f"  {later}: {{from: {{schedule: {ROUTE}, delay: 1h}}}}")
    a = mesh.node("a")
    a.run("pub", ROUTE, input=numbered(0, 36, 1 << 20))

    def held():
        return sum(row["depth"] for row in a.rows("buffers", later) if row["kind"] == "schedule")
    until(lambda: held() >= 32)
    assert held() == 32
    assert [row["lag"] for row in a.rows("subscribers", ROUTE)] == [4]


def test_the_latest_of_many_routes_and_the_hops_of_a_trace(mesh):
    mesh.deploy(f"nodes: {{a: {{}}}}\nroutes:\n  {ROUTE}: {{retain: true}}\n" + "".join(
        f"  read.raw.a.b.r{n}: {{from: {ROUTE}}}\n" for n in range(501)))
    a = mesh.node("a")
    a.run("pub", ROUTE, input="x\n")
    request = query_pb2.QueryRequest(latest={}, pattern="read.raw.a.b.*", limit=10_000,
                                     timeout_ms=80_000)
    until(lambda: sum(row.get("size", 0)
                      for row in a.rows("latest", request.pattern, "--timeout", "80s")) == 501)
    with contextlib.closing(Wire(a)) as wire:
        reply, = call(wire, "query", [request.SerializeToString()])
    page = query_pb2.QueryResponse.FromString(reply.body)
    assert len(page.latest.rows) == 500 and page.next_page
    hops = a.run("trace", ROUTE, "--last", "--timeout", "80s", status=3).rows
    assert len(hops) == 502 and sum(hop["state"] != "truncated" for hop in hops) == 256


def test_the_gaps_that_a_node_lists(a, wire):
    a.run("pub", ROUTE, "--retain")
    wire.send(publish=pb.Publish(stream=1, route=full(ROUTE)))
    granted = 0
    for sent in range(20_001):
        while granted <= sent:
            granted += wire.expect("credit").records
        wire.send(batch=pb.Batch(stream=1, count=1, gap={"cause": 5, "missing": 1},
                                 origin=pb.Origin(producer="test", incarnation=7)))
    while wire.expect("ack").settled < 20_001:
        pass
    assert "too many gaps to list" in a.run("gaps", ROUTE, "--timeout", "80s", status=3).err


def test_a_mixer_s_datagrams_and_controllers(mesh):
    target, station, path = Udp(), Udp(), mesh.folder / "control"
    mesh.ports[2] = target.port
    mesh.deploy(f"""
nodes: {{a: {{}}}}
ais:
  m: {{inputs: [{{udp: "127.0.0.1:1"}}], targets: [{{udp: "127.0.0.1:2"}}],
      control: {{socket: {path}}}}}
""")
    mesh.node("a")
    within, beyond, after = map(vdm, ["1within", "1beyond", "1after"])
    station.send(mesh.port(1), f"{within}\n".rjust(8192) + beyond, after)
    assert target.sentences(2) == [within, after]

    controllers = []
    for _ in range(33):
        controllers.append(Control(path))
        assert controllers[-1].call("routing.status")
    assert controllers[0].replies.read() == b"" and controllers[1].call("routing.status")
