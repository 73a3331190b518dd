"""What a retained record costs on disk, and whether starting slows down as history grows."""

import time
from functools import partial

from localmesh import Mesh, Node
from measure import Bench
from peers import drive, sockets

SIZE = 64
FILE = "nodes: {a: {}}\nroutes: {read.raw.bench.load.kept: {retain: {max: 2GB}}}\n"


def restart_ms(node: Node, clean: bool) -> float:
    if clean:
        node.stop()
    else:
        node.kill()
    began = time.monotonic()
    node.start()
    return (time.monotonic() - began) * 1000


def run(bench: Bench) -> None:
    count = bench.size(10_000_000)
    with Mesh() as mesh:
        mesh.deploy(FILE)
        empty, full = mesh.node("a"), mesh.node("a")
        drive(mesh, "wiregraph", "store", sockets([full]), SIZE, count, "kept")
        size = (full.data / "store/data.mdb").stat().st_size
        bench.compare(f"Starting a node, with {size / 1e6:.0f} MB of history or none", "ms", {
            "empty": partial(restart_ms, empty, True),
            "full, after a clean stop": partial(restart_ms, full, True),
            "full, after kill -9": partial(restart_ms, full, False)})
        bench.target("bytes on disk per record, over its payload", size / count - SIZE, at_most=16)
