"""Ten times the routes, subscribers and history; and what slow routes cost on disk."""

import time
from functools import partial

from localmesh import Mesh, Node, until
from measure import Bench, cpu_seconds, proc_number
from peers import ENDLESS, System, drive, program, sockets

SIZE = 64
KEPT = """
nodes: {a: {}}
routes: {read.raw.bench.load.kept: {retain: {max: 2GB}}}
"""


def trickle(node: Node, routes: int, rate: int, count: int) -> list[float]:
    """The node's microseconds, per cent of a core and bytes written, for records sent singly."""
    def used() -> list[float]:
        return [cpu_seconds(node.process), proc_number(node.process, "io", "write_bytes"),
                time.monotonic()]

    driver = node.mesh.start([program("many_routes"), *sockets([node]), routes, rate, count])
    until(lambda: "ready" in driver.err or not driver.running, "the routes to open")
    before = used()
    driver.wait()
    cpu, written, seconds = (now - was for now, was in zip(used(), before))
    return [cpu / count * 1e6, cpu / seconds * 100, written / count]


def routes(bench: Bench) -> None:
    def cost(count: int, settings: str = "") -> list[float]:
        with Mesh() as mesh:
            mesh.deploy(f"nodes: {{a: {{{settings}}}}}\n")
            return trickle(mesh.node("a"), count, 10_000, int(bench.seconds(1.9) * 10_000))

    costs, _, _ = bench.compare_several(
        [("10,000 records/s sent singly to retained routes", "µs of processor a record"),
         ("The same, the node's load", "% of a core"),
         ("The same, written to disk", "B a record")],
        {"100 routes": partial(cost, 100), "1,000 routes": partial(cost, 1000),
         "1,000 routes, `sync: 1s`": partial(cost, 1000, "sync: 1s")})
    bench.ratio("cost a record with 1,000 routes", costs, "100 routes", "1,000 routes", at_most=1.5)


def subscribers(bench: Bench) -> None:
    with Mesh() as mesh:
        nodes = mesh.up("a", "b")
        system, processes = System(mesh, "wiregraph", sockets(nodes)), [n.process for n in nodes]

        def cost(readers: int) -> float:
            before = cpu_seconds(*processes)
            _, count = system.figures("stream", SIZE, ENDLESS, readers=readers,
                                      seconds=bench.seconds(0.4))
            return (cpu_seconds(*processes) - before) / count / readers * 1e9

        costs = bench.compare("Both nodes' processor time, streaming 64 B", "ns a delivery", {
            f"{readers} subscribers": partial(cost, readers) for readers in (10, 100)})
    bench.ratio("cost a delivery with 100 subscribers", costs, "10 subscribers", "100 subscribers",
                at_most=1.5)


def restart(node: Node) -> float:
    """Milliseconds. Node.start looks too seldom to time so short a wait."""
    node.stop()
    began = time.monotonic()
    node.process = node.mesh.start(node.process.argv)
    while " is running" not in node.log:
        assert node.process.running, node.log
        time.sleep(0.0002)
    return (time.monotonic() - began) * 1000


def history(bench: Bench) -> None:
    def append(node: Node, count: int) -> float:
        before = cpu_seconds(node.process)
        drive(node.mesh, "wiregraph", "store", sockets([node]), SIZE, count, "kept")
        return (cpu_seconds(node.process) - before) / count * 1e9

    with Mesh() as mesh:
        mesh.deploy(KEPT)
        short, long = "1 M records", "10 M records"
        nodes = {short: mesh.node("a"), long: mesh.node("a")}
        append(nodes[short], bench.size(1_000_000))
        append(nodes[long], bench.size(10_000_000))
        starts = bench.compare("Starting after a clean stop, by history", "ms", {
            name: partial(restart, node) for name, node in nodes.items()})
        bench.ratio(f"start-up with {long}", starts, short, long, at_most=2)
        costs = bench.compare("Processor time to retain 64 B, by history", "ns a record", {
            name: partial(append, node, bench.size(300_000)) for name, node in nodes.items()})
        bench.ratio(f"cost a record with {long}", costs, short, long, at_most=1.5)


def slow_disk(bench: Bench) -> None:
    def compacted(count: int) -> int:
        with Mesh() as mesh:
            node = mesh.node("a")
            trickle(node, 1, 2000, count)
            node.stop()
            node.run("store", "backup", mesh.folder / "backup")
            node.run("store", "restore", mesh.folder / "backup")
            return (node.data / "store/data.mdb").stat().st_size

    count = bench.size(8000)
    print("\nA slow route on disk")
    bench.target("bytes on disk over the payload, for records sent singly, once compacted",
                 (compacted(count + 1) - compacted(1)) / count - SIZE, at_most=48)


def run(bench: Bench) -> None:
    for case in routes, subscribers, history, slow_disk:
        case(bench)
