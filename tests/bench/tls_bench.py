"""Client to node to node to client with TLS between the nodes, beside Zenoh and the bare cipher."""

from functools import partial

from localmesh import Mesh, Node
from measure import Bench
from peers import System, Zenoh, have_zenoh, program, sockets

CIPHER = "mbedTLS's cipher alone"


def secured(mesh: Mesh) -> list[Node]:
    first = mesh.node("a", start=False)
    first.run("init", "--node", "a")
    second = mesh.node("b", "--token", first.start().run("invite", "b").out.strip())
    first.await_members(second)
    second.await_members(first)
    return [first, second]


def run(bench: Bench) -> None:
    with Mesh() as mesh:
        systems = {"WireGraph": System(mesh, "wiregraph", sockets(secured(mesh)))}
        if have_zenoh(bench):
            systems["Zenoh"] = System(mesh, "zenoh", Zenoh(mesh, 2, tls=True).clients)
        seconds = bench.seconds(0.5)
        rates = bench.compare("Streaming records of 64 B, with TLS", "M records/s", {
            name: partial(system.rate, 64, seconds, 1e-6)
            for name, system in systems.items()}, headline=True)
        bench.ratio("64 B with TLS", rates, "Zenoh", at_least=3)
        rates = bench.compare("Streaming records of 1 MiB, with TLS", "GB/s", {
            **{name: partial(system.rate, 1 << 20, seconds, (1 << 20) * 1e-9)
               for name, system in systems.items()},
            CIPHER: lambda: float(mesh.start([program("cipher")], b"").wait().out) * 1e-9
        }, headline=True)
        bench.ratio("1 MiB with TLS", rates, CIPHER, at_least=0.5)
