"""Each fault that `why` can name, staged on real nodes."""

import select
import signal
import socket
import threading
from contextlib import contextmanager

import pytest

from asking import FILE, FUSED, GYRO, MEAN, RAW, ask, samples
from emulated import Port
from harness import NO_ROOM, limit_disk, numbered, until

SMOOTH = "read.logical.imu.accel.smooth"
CHAIN = f"""
nodes:
  a: {{listen: "127.0.0.1:1"}}
  b: {{listen: "127.0.0.1:2"}}
routes:
  {RAW}: {{node: a, schema: {{t: f64, x: f64}}, retain: true}}
  {SMOOTH}: {{node: b, from: {RAW}, ops: [ewma: {{field: x, alpha: 0.5}}]}}
"""


def blames(node, route, cause):
    """The answer, once it names that cause."""
    last = []

    def named():
        last[:] = node.rows("why", route, "--timeout", "20s", status=None)
        return last and last[0]["cause"] == cause
    try:
        until(named, cause)
    finally:
        print(last)
    return last[0]


def test_no_publisher_and_then_no_fault(mesh):
    mesh.deploy(CHAIN)
    a, b = mesh.up("a", "b")
    assert blames(b, SMOOTH, "no_publisher")["text"] == (
        f"{SMOOTH} has had no record since its node started: nothing is publishing to {RAW}.")
    writer = a.spawn("pub", RAW, "--format", "jsonl")
    until(lambda: writer.send(samples(0, 1))
          or f"{SMOOTH} is flowing:" in b.run("why", SMOOTH, status=None).out)


def test_a_silent_device(mesh):
    mesh.deploy(CHAIN.replace("retain: true", 'from: {device: imu, match: "{t},{x}"}')
                + "devices: {imu: {node: a, serial: {path: tty, baud: 9600}}}\n")
    with Port(mesh.folder / "tty"):
        a, b = mesh.up("a", "b")
        answer = blames(b, SMOOTH, "silent_device")
    assert "device imu" in answer["text"] and answer["path"] == [SMOOTH, RAW]


def test_a_dead_node(mesh):
    mesh.deploy(CHAIN)
    a, b = mesh.up("a", "b")
    a.kill()
    answer = blames(b, SMOOTH, "dead_node")
    assert (answer["node"], answer["path"]) == ("a", [SMOOTH, RAW])
    assert "node a did not reply" in b.run("why", SMOOTH, status=3).err


def test_a_dead_copy_that_must_acknowledge(mesh):
    mesh.deploy(CHAIN.replace("retain: true", "retain: {copies: [b], acks: 2}"))
    a, b = mesh.up("a", "b")
    b.kill()
    a.spawn("pub", RAW, "--format", "jsonl", input=samples(0, 1))
    answer = blames(a, RAW, "dead_node")
    assert answer["node"] == "b" and f"node b, whose copy of {RAW} must" in answer["text"]


@contextmanager
def gossip_only(port, to_port):
    """Passes datagrams from one port to another and back. Connections to it are refused."""
    with socket.socket(type=socket.SOCK_DGRAM) as relay:
        relay.bind(("127.0.0.1", port))
        target, done = ("127.0.0.1", to_port), threading.Event()

        def forward():
            sender = target
            while not done.is_set():
                if select.select([relay], [], [], 0.05)[0]:
                    data, source = relay.recvfrom(65536)
                    sender = sender if source == target else source
                    relay.sendto(data, sender if source == target else target)
        thread = threading.Thread(target=forward)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def test_a_cut_link(mesh):
    mesh.deploy(CHAIN)
    port = mesh.free_port()
    with gossip_only(port, mesh.port(1)):
        mesh.node("b")
        a = mesh.node("a", "--advertise", f"127.0.0.1:{port}")
        assert "the link from b to a is cut" in blames(a, SMOOTH, "cut_link")["text"]
        until(lambda: any(row["state"] == "down" for row in a.rows("topology", status=None)))


def test_a_blocked_consumer(mesh):
    mesh.deploy(CHAIN.replace("schema: {t: f64, x: f64}, retain: true", "stall: 1h")
                .replace("[ewma: {field: x, alpha: 0.5}]", "[], stall: 1h"))
    a, b = mesh.up("a", "b")
    reader = a.spawn("sub", SMOOTH, "--name", "plotter")
    writer = a.spawn("pub", RAW)
    until(lambda: writer.send("ready\n") or reader.lines, "the first record")
    reader.signal(signal.SIGSTOP)
    a.spawn("pub", RAW, input=numbered(0, 30000, 1000))
    until(lambda: "subscriber plotter on a" in blames(b, RAW, "blocked_consumer")["text"])
    assert any(row["blocked"] for row in ask(b, "credits", SMOOTH))


def test_a_held_watermark(mesh):
    mesh.deploy(FILE)
    a, b, c = mesh.up("a", "b", "c")
    a.run("pub", RAW, "--format", "jsonl", input=samples(0, 30))
    c.run("sub", MEAN, "--from", "start", "--count", "1")
    assert f"the watermark of {GYRO}" in blames(c, FUSED, "held_watermark")["text"]


def test_a_full_disk(mesh):
    mesh.deploy(CHAIN)
    a = mesh.node("a", start=False).start(wrapper=["sh", "-c", 'trap "" XFSZ; exec "$@"', "sh"])
    b = mesh.node("b")
    limit_disk(a, NO_ROOM)
    writer = a.spawn("pub", RAW, "--format", "jsonl", input=samples(0, 10))
    assert "the disk of node a is full" in blames(b, SMOOTH, "full_disk")["text"]
    limit_disk(a)
    writer.wait()


def test_a_denial(mesh):
    mesh.deploy(CHAIN + "security: {roles: {anonymous: {read: true}}}\n")
    a, b = mesh.up("a", "b")
    mesh.run("pub", RAW, "--format", "jsonl", "--at", a.address, "--data", mesh.folder / "client",
             input=samples(0, 1), status=1)
    assert "lacks the capability `write`" in blames(b, SMOOTH, "denied")["text"]


@pytest.mark.parametrize("owners, cause, text", [
    ("ab", "two_owners", f"both a and b claim {RAW}"),
    ("ba", "no_owner", f"the deployment file of a gives {RAW} to b, whose own file does not")])
def test_files_that_disagree_on_an_owner(mesh, owners, cause, text):
    nodes = []
    for name, owner in zip("ab", owners):
        mesh.deploy(CHAIN.replace("node: a", f"node: {owner}"))
        nodes.append(mesh.node(name))
    for route in RAW, SMOOTH:
        assert f"{route} has stopped because {text}" in blames(nodes[0], route, cause)["text"]
    assert blames(nodes[1], RAW, cause)["route"] == RAW
