"""Frames of 1 MiB over shared memory, beside the Unix socket."""

from functools import partial

from localmesh import BUILD, Mesh, until
from measure import Bench

FILE = """
nodes: {a: {}}
devices: {camera: {shared_memory: {path: ring}}}
routes:
  read.bulk.bench.frames.shm: {from: {device: camera, format: frames}}
  read.bulk.bench.frames.socket: {}
"""


def rate(mesh: Mesh, *arguments: object) -> float:
    return float(mesh.start([BUILD / "bench/bench_frames", *arguments], b"").wait().out) * 1e-9


def run(bench: Bench) -> None:
    count = bench.size(3000)
    with Mesh() as mesh:
        mesh.deploy(FILE)
        node = mesh.node("a")
        until((mesh.folder / "ring").exists)
        cases: list[tuple[str, list[object], list[object]]] = [
            ("between two processes", [], []),
            ("into a node", [mesh.folder / "ring"], [node.data / "node.sock"])]
        for case, ring, socket in cases:
            rates = bench.compare(f"Frames of 1 MiB {case}", "GB/s", {
                "shared memory": partial(rate, mesh, "shm", count, *ring),
                "Unix socket": partial(rate, mesh, "socket", count, *socket)})
            bench.target(f"shared memory {case}, to the Unix socket",
                         rates["shared memory"] / rates["Unix socket"], at_least=3)
        [writer] = node.rows("writers", "*.shm")
        # A gap record stands between one sender's frames and the next one's.
        assert writer["records"] == (count + 1) * bench.rounds - 1, writer
        assert not writer.get("dropped"), writer
