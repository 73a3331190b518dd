"""Client to node to node to client, with TLS between the nodes and without."""

from functools import partial

from localmesh import Mesh, Node
from measure import Bench
from peers import drive, scaled, sockets

# The size, the count of records, and the unit and its factor.
CASES = [(64, 6_000_000, "M records/s", 1e-6), (1 << 20, 400, "GB/s", (1 << 20) * 1e-9)]


def secured(mesh: Mesh) -> list[Node]:
    first = mesh.node("a", start=False)
    first.run("init", "--node", "a")
    second = mesh.node("b", "--token", first.start().run("invite", "b").out.strip())
    first.await_members(second)
    second.await_members(first)
    return [first, second]


def run(bench: Bench) -> None:
    with Mesh() as plain, Mesh() as secure:
        meshes = {"TLS": (secure, secured(secure)), "no TLS": (plain, plain.up("a", "b"))}
        for size, count, unit, factor in CASES:
            bench.compare(f"Streaming records of {size} B between secured nodes", unit, {
                name: scaled(partial(drive, mesh, "wiregraph", "stream", sockets(nodes), size,
                                     bench.size(count)), factor)
                for name, (mesh, nodes) in meshes.items()})
