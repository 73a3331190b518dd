"""The PUB and PULL endpoints, used by plain pyzmq."""

import re
import sys

import pytest
import zmq

from harness import PATIENCE, shared_data, until
from wiregraph.v1 import envelope_pb2

OPEN, PRIVATE, IN = (f"read.raw.t.t.{name}" for name in ("open", "private", "in"))


def deploy(mesh, more="", host="127.0.0.1", accept=IN):
    return mesh.deploy(f"""
        mesh: test
        nodes:
          a:
            zeromq: {{pub: "{host}:1", pull: "127.0.0.1:2", accept: [{accept}], {more}}}
        routes:
          {OPEN}: {{export: third_party}}
          {PRIVATE}: {{}}
          {IN}: {{schema: {{n: u32}}, retain: true}}
        """)


@pytest.fixture
def connect(mesh):
    context = zmq.Context()

    def connect(kind, **options):
        socket = context.socket(kind)
        socket.rcvtimeo = int(PATIENCE * 1000)
        for name, value in options.items():
            setattr(socket, name, value)
        socket.connect(f"tcp://127.0.0.1:{mesh.port(1 if kind == zmq.SUB else 2)}")
        sockets.append(socket)
        return socket

    sockets = []
    yield connect
    context.destroy(linger=0)


def await_subscriber(node):
    until(lambda: any(row["name"] == "zeromq" for row in node.rows("subscribers", OPEN)))


def envelope(stream, payload):
    message = envelope_pb2.ClosedEnvelope()
    route = message.route
    route.namespace.plane, route.namespace.layer, route.variant = 1, 1, 1
    route.owner, route.family_id, route.stream_id = b"t", b"t", stream.encode()
    message.payload_ref.inline_bytes = payload
    return message.SerializeToString()


SUBSCRIBER = """
import sys, zmq, appendix_pb2
socket = zmq.Context().socket(zmq.SUB)
socket.subscribe(b"")
socket.connect(sys.argv[1])
for _ in range(2):
    topic, body = socket.recv_multipart()
    envelope = appendix_pb2.ClosedEnvelope.FromString(body)
    print(topic.decode(), envelope.route.stream_id.decode(), envelope.seq_source,
          envelope.payload_ref.inline_bytes.decode())
"""


def test_stubs_of_the_rfc_decode_an_exported_route_and_never_see_another(mesh):
    rfc = shared_data("../spec/wiregraph-rfc.md").read_text()
    (mesh.folder / "appendix.proto").write_text(re.search(r"```proto\n(.*?)```", rfc, re.S)[1])
    mesh.start(["protoc", f"-I{mesh.folder}", f"--python_out={mesh.folder}",
                "appendix.proto"]).wait()
    deploy(mesh)
    a = mesh.node("a")
    reader = mesh.start([sys.executable, "-c", SUBSCRIBER, f"tcp://127.0.0.1:{mesh.port(1)}"],
                        env={"PYTHONPATH": str(mesh.folder)})
    await_subscriber(a)
    a.run("pub", PRIVATE, input="secret\n")
    a.run("pub", OPEN, input="one\ntwo\n")
    assert reader.wait().lines == [f"{OPEN}.meta.v1 open 0 one", f"{OPEN}.meta.v1 open 1 two"]


def test_ingress_takes_only_good_records_of_accepted_routes(mesh, connect):
    deploy(mesh)
    a = mesh.node("a")
    push = connect(zmq.PUSH)
    for message in (b"\xff", b"", envelope("private", b"x"), envelope("in", b"\xff"),
                    *(envelope("in", bytes([8, n])) for n in range(1, 100))):
        push.send(message)
    rows = a.run("sub", IN, "--from", "start", "--count", 99, "--envelope").rows
    assert [row["n"] for row in rows] == list(range(1, 100))
    assert rows[0]["envelope"]["taints"] == ["TRUST_UNVERIFIED"]
    assert a.counter("zeromq_refused_total") == 4


def test_a_gap_tells_of_what_a_closed_ingress_may_have_lost(mesh, connect):
    deploy(mesh)
    a = mesh.node("a")

    def gaps_before(n):
        connect(zmq.PUSH).send(envelope("in", bytes([8, n])))
        rows = a.run("sub", IN, "--from", "start", "--count", n, status=None).rows
        assert rows[-1] == {"n": n}
        return [row["cause"] for row in a.rows("gaps", IN, status=None)]

    deploy(mesh, accept=f"{IN}, {PRIVATE}")
    a.run("reload")
    assert gaps_before(1) == []
    a.kill()
    a.start()
    assert gaps_before(2) == ["link"]
    deploy(mesh)
    a.run("reload")
    assert gaps_before(3) == ["link"] * 2


def test_a_reload_of_other_things_keeps_the_sockets_and_follows_the_exports(mesh, connect):
    deploy(mesh)
    a = mesh.node("a")
    push, reader = connect(zmq.PUSH, reconnect_ivl=-1), connect(zmq.SUB, reconnect_ivl=-1)
    reader.subscribe(b"")
    await_subscriber(a)
    push.send(envelope("in", b"\x08\x01"))
    a.run("sub", IN, "--from", "start", "--count", 1)
    text = mesh.file.read_text()
    mesh.file.write_text(text.replace(OPEN, "@").replace(PRIVATE, OPEN).replace("@", PRIVATE))
    a.run("reload")
    assert not a.rows("gaps", IN, status=None)
    push.send(envelope("in", b"\x08\x02"))
    assert a.run("sub", IN, "--from", "start", "--count", 2).rows == [{"n": 1}, {"n": 2}]
    a.run("pub", OPEN, input="withdrawn\n")
    a.run("pub", PRIVATE, input="exported\n")
    assert b"exported" in reader.recv_multipart()[1]


def test_a_gap_counts_what_a_refusal_by_another_node_has_cost(mesh, connect):
    mesh.deploy(f"""
        nodes:
          a: {{zeromq: {{pull: "127.0.0.1:2", accept: [{IN}]}}}}
          b: {{listen: "127.0.0.1:3"}}
        routes:
          {IN}: {{node: b, schema: {{n: u32}}, retain: true, middleware: [validate: n != 2]}}
        """)
    a, push = mesh.node("a"), connect(zmq.PUSH)
    for n in 1, 2, 3, 4:
        push.send(envelope("in", bytes([8, n])))
    until(lambda: [row["records"] for row in a.rows("writers", IN, status=None)] == [4])
    b = mesh.node("b")
    until(lambda: a.counter("zeromq_refused_total"), "the refusal")
    push.send(envelope("in", b"\x08\x05"))
    reader = b.run("sub", IN, "--from", "start", "--count", 2, status=3)
    assert reader.rows == [{"n": 1}, {"n": 5}]
    assert [row["missing"] for row in until(lambda: b.rows("gaps", IN, status=None))] == [3]


def test_beyond_loopback_only_listed_keys_get_in(mesh, connect):
    assert "needs 'curve'" in mesh.run("check", deploy(mesh, host="0.0.0.0"), status=2).err
    server, friend, stranger = (zmq.curve_keypair() for _ in range(3))
    (mesh.folder / "secret").write_bytes(server[1] + b"\n")
    deploy(mesh, f"curve: {{secret_key_file: secret, clients: ['{friend[0].decode()}']}}")
    a = mesh.node("a")

    def as_client(kind, keys):
        return connect(kind, curve_serverkey=server[0], curve_publickey=keys[0],
                       curve_secretkey=keys[1])

    refused = [as_client(zmq.SUB, stranger), connect(zmq.SUB)]
    for socket in refused:
        socket.subscribe(b"")
    as_client(zmq.PUSH, stranger)
    until(lambda: a.counter("zeromq_clients_refused_total") >= 2, "the refusals")
    reader = as_client(zmq.SUB, friend)
    reader.subscribe(OPEN)
    await_subscriber(a)
    a.run("pub", OPEN, input="hello\n")
    assert b"hello" in reader.recv_multipart()[1]
    assert not any(socket.poll(0) for socket in refused)
    as_client(zmq.PUSH, friend).send(envelope("in", b"\x08\x02"))
    assert a.run("sub", IN, "--from", "start", "--count", 1).rows == [{"n": 2}]

    server = zmq.curve_keypair()
    (mesh.folder / "secret").write_bytes(server[1])
    a.run("reload")
    as_client(zmq.PUSH, friend).send(envelope("in", b"\x08\x03"))
    assert a.run("sub", IN, "--from", "start", "--count", 2, status=3).rows[1] == {"n": 3}
