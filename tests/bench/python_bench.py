"""The Python SDK through two nodes, beside pyzmq straight from one process to another."""

import sys
import time
from functools import partial
from pathlib import Path

from localmesh import Mesh, until
from measure import Bench


def payload(number: int) -> bytes:
    return number.to_bytes(64, "little")


def ours(role: str, count: int, data: str, route: str) -> None:
    import wiregraph as wg
    port = wg.OpenPort(wg.RouteRef.parse(route), wg.Schemas.Bytes)
    with wg.Graph(data) as graph:
        if role == "send":
            send = graph.write(port).send
            print(time.monotonic(), flush=True)
            for number in range(count):
                send(payload(number))
            return
        with graph.read(port).open().subscribe() as records:
            records.ready()
            print("ready", flush=True)
            for number, record in zip(range(count), records):
                assert record.payload == payload(number)
            print(time.monotonic())


def theirs(role: str, count: int, address: str) -> None:
    import zmq
    context = zmq.Context()
    if role == "send":
        sender = context.socket(zmq.PUSH)
        sender.connect(address)
        print(time.monotonic(), flush=True)
        for number in range(count):
            sender.send(payload(number))
    else:
        receiver = context.socket(zmq.PULL)
        receiver.bind(address)
        print("ready", flush=True)
        for number in range(count):
            assert receiver.recv() == payload(number)
        print(time.monotonic())
    context.destroy(linger=-1)


def rate(mesh: Mesh, count: int, sending: list[object], receiving: list[object]) -> float:
    program: list[object] = [sys.executable, Path(__file__)]
    receiver = mesh.start([*program, "receive", count, *receiving], b"")
    until(lambda: receiver.lines or not receiver.running)
    sender = mesh.start([*program, "send", count, *sending], b"").wait(patience=400)
    return count / (float(receiver.wait().lines[1]) - float(sender.lines[0])) / 1e6


def run(bench: Bench) -> None:
    with Mesh() as mesh:
        a, b = mesh.up("a", "b")
        count, address = bench.size(3_000_000), f"tcp://127.0.0.1:{mesh.free_port()}"
        route = "read.raw.bench.python.stream"
        a.run("pub", route)
        b.await_route(route)
        rates = bench.compare("Python, records of 64 B, one call each", "M records/s", {
            "WireGraph": partial(rate, mesh, count, [a.data, route], [b.data, route]),
            "pyzmq": partial(rate, mesh, count, [address], [address])})
        bench.target("Python, to pyzmq", rates["WireGraph"] / rates["pyzmq"], at_least=1)


if __name__ == "__main__":
    if len(sys.argv) == 5:
        ours(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4])
    else:
        theirs(sys.argv[1], int(sys.argv[2]), sys.argv[3])
