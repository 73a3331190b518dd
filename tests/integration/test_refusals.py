"""Wrong frames and wrong starts: each is refused clearly, and the node goes on."""

import os
import socket
import struct

from harness import PATIENCE, WIREGRAPH, until
from wire import HELLO, Wire, framed, full, pb

ROUTE = "read.raw.test.lines.all"
ORIGIN = pb.Origin(producer="test", incarnation=7)
OPEN = HELLO + framed(publish=pb.Publish(stream=1, route=full(ROUTE)))


def batch(count, columns, **head):
    return pb.Batch(stream=1, count=count, columns=columns.SerializeToString(),
                    **{"origin": ORIGIN, **head})


BAD_BYTES = [
    (b"GET / HTTP/1.1\r\n\r\n", "past the limit"),
    (struct.pack("<I", 3) + b"\xff\xff\xff", "malformed"),
    (framed(ping=pb.Ping()), "must begin with one hello"),
    (HELLO + HELLO, "must begin with one hello"),
    (HELLO + struct.pack("<I", 1 << 30), "past the limit"),
    (HELLO + struct.pack("<I", 0), "malformed"),
    (framed(hello=pb.Hello(protocol=9, oldest_protocol=9)), "upgrade the older"),
    (framed(hello=pb.Hello(protocol=1, node="a\n")), "the node"),
]
BAD_BATCHES = [
    (batch(2, pb.Columns(payloads=b"abc", sizes=[1, 9])), "do not describe"),
    (batch(0, pb.Columns()), "malformed"),
    (batch(1, pb.Columns(payloads=b"x"), origin=pb.Origin()), "one producer's"),
    (batch(5, pb.Columns(), gap=pb.Gap(cause=1)), "count of 1"),
]


def test_a_bad_frame_closes_that_connection_and_no_other(mesh):
    a = mesh.node("a")
    a.run("pub", ROUTE, "--retain", input="before\n")
    reader = a.spawn("sub", ROUTE, "--from", "start", "--count", 2)
    for tcp in False, True:
        for data, cause in BAD_BYTES:
            wire = Wire(a, tcp, greeting=data)
            assert cause in wire.expect("error").message
            assert not list(wire.frames())
            wire.close()
        for message, cause in BAD_BATCHES:
            wire = Wire(a, tcp, greeting=OPEN)
            wire.expect("credit")
            wire.send(batch=message)
            assert cause in wire.expect("error").message
            wire.close()
    refused = 2 * (len(BAD_BYTES) + len(BAD_BATCHES))
    until(lambda: a.log.count("closed the connection") == refused, "each refusal in the log")
    a.run("pub", ROUTE, input="after\n")
    assert reader.wait().lines == ["before", "after"]


def test_a_batch_that_is_sent_again_is_acknowledged_and_kept_once(mesh):
    a = mesh.node("a")
    a.run("pub", ROUTE, "--retain", input=b"")
    for payloads in b"ab", b"ab", b"abcd":
        wire = Wire(a, greeting=OPEN)
        wire.expect("credit")
        wire.send(batch=batch(len(payloads), pb.Columns(payloads=payloads)))
        while wire.expect("ack").durable < len(payloads):
            pass
        wire.close()
        a.kill()
        a.start()
    assert a.run("replay", ROUTE).lines == list("abcd")


def refusal(mesh, *arguments, status=1):
    lines = mesh.start([WIREGRAPH, "run", *arguments]).wait(status).err.splitlines()
    assert len(lines) == 1
    return lines[0]


def test_a_node_that_cannot_start_says_why_in_one_line(mesh):
    a = mesh.node("a")
    free = ["--node", "b", "--listen", f"127.0.0.1:{mesh.free_port()}"]
    assert "another node is running" in refusal(mesh, *free, "--data", a.data)
    assert "the port is in use" in refusal(mesh, "--node", "b", "--listen", a.address,
                                           "--data", mesh.folder / "b")
    with socket.socket(type=socket.SOCK_DGRAM) as taken:
        taken.bind(("127.0.0.1", mesh.free_port()))
        assert "the port is in use" in refusal(
            mesh, "--node", "b", "--listen", "%s:%d" % taken.getsockname(), "--data",
            mesh.folder / "b")
    (mesh.folder / "file").touch()
    assert "cannot write to" in refusal(mesh, *free, "--data", mesh.folder / "file/data")
    assert "--join" in refusal(mesh, *free, "--join", "nonsense", "--data", mesh.folder / "b",
                               status=2)
    a.stop()
    assert "belongs to node a" in refusal(mesh, *free, "--data", a.data)


def test_a_client_without_the_right_is_not_told_to_start_a_node(mesh):
    a = mesh.node("a")
    (a.data / "node.sock").chmod(0)
    powerless = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    members = mesh.start([*powerless, WIREGRAPH, "members", "--data", a.data])
    assert "use sudo" in members.wait(1).err


def test_a_node_hears_why_the_one_that_it_dialled_hung_up(mesh):
    with socket.create_server(("127.0.0.1", mesh.free_port())) as server:
        server.settimeout(PATIENCE)
        a = mesh.node("a", "--join", "%s:%d" % server.getsockname())
        link, _ = server.accept()
        with link:
            link.recv(1000)
            link.sendall(framed(error=pb.Error(status=5, message="not today")))
        until(lambda: "not today" in a.log, "the reason")
