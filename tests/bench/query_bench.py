"""What asking costs: a trace in a long history, an open console, and pub and sub on lines."""

import subprocess
import time
from functools import partial
from pathlib import Path
from statistics import median

from browser import CHROMIUM, Browser
from localmesh import WIREGRAPH, Mesh, Node
from measure import Bench
from peers import drive, sockets

RAW, DERIVED = "read.raw.bench.trace.in", "read.logical.bench.trace.out"
TRACED = f"""
nodes:
  a: {{listen: "127.0.0.1:1"}}
  b: {{listen: "127.0.0.1:2"}}
routes:
  {RAW}: {{node: a, retain: {{max: 2GB}}}}
  {DERIVED}: {{node: b, from: {RAW}, ops: [], retain: {{max: 2GB}}}}
"""


def lines(mesh: Mesh, count: int) -> Path:
    path = mesh.folder / "lines"
    path.write_bytes((b"x" * 63 + b"\n") * count)
    return path


def history(mesh: Mesh, count: int) -> tuple[Node, list[str]]:
    """The node to ask, and the ids of records from all along the history, on both routes."""
    mesh.deploy(TRACED)
    a, b = mesh.up("a", "b")
    a.spawn("pub", RAW, input=lines(mesh, count)).wait(patience=400)
    ids: list[str] = []
    for route in RAW, DERIVED:
        first = b.run("sub", route, "--from", "start", "--count", 1, "--envelope").rows[0]
        prefix = first["envelope"]["id"].rpartition("-")[0]
        while not b.run("latest", route, "--json", status=None).out.count(f"{prefix}-{count - 1}"):
            time.sleep(0.1)
        ids += [f"{prefix}-{count * tenth // 10}" for tenth in range(1, 10)]
    return b, ids


def trace_ms(node: Node, ids: list[str]) -> float:
    times = []
    for record in ids:
        started = time.perf_counter()
        hops = subprocess.check_output([WIREGRAPH, "trace", record, "--data", node.data])
        times.append(1e3 * (time.perf_counter() - started))
        assert hops.count(b'"state":"found"') == 2, hops
    return median(times)


def traces(bench: Bench) -> None:
    with Mesh() as short, Mesh() as long:
        times = bench.compare("A trace across two nodes, as a whole command", "ms", {
            "in 1 M records": partial(trace_ms, *history(short, bench.size(1_000_000))),
            "in 10 M records": partial(trace_ms, *history(long, bench.size(10_000_000)))})
    bench.target("trace, 10 M to 1 M records", times["in 10 M records"] / times["in 1 M records"],
                 at_most=2)


def console(bench: Bench) -> None:
    if not CHROMIUM:
        return bench.skip("an open console", "chromium is not installed")
    with Mesh() as mesh, Browser(mesh.folder) as browser:
        port, count = mesh.free_port(), bench.size(12_000_000)
        a = mesh.node("a")
        b = mesh.node("b", "--http", f"127.0.0.1:{port}", join=[a])
        b.await_members(a)
        drive(mesh, "wiregraph", "stream", sockets([a, b]), 64, 1000, "watched")
        route = b.rows("catalog")[0]["route"]

        def cost(page: str) -> float:
            """The nodes' own time, since a browser on this machine takes cores from them."""
            browser.open(f"http://127.0.0.1:{port}/#/{page}" if page else "about:blank")
            browser.shows("td" if page else "body")
            before = cpu_ns(a) + cpu_ns(b)
            drive(mesh, "wiregraph", "stream", sockets([a, b]), 64, count, "watched")
            return (cpu_ns(a) + cpu_ns(b) - before) / count

        costs = bench.compare("Processor time of both nodes while streaming 64 B", "ns a record", {
            "no console": partial(cost, ""),
            "the map open": partial(cost, "mesh"),
            "the route's page open": partial(cost, f"route/{route}")})
    alone = costs.pop("no console")
    bench.target("cost with a console, to none", max(costs.values()) / alone, at_most=1.05)


def cpu_ns(node: Node) -> int:
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{node.process.pid}/task").glob("*/schedstat"))


def commands(bench: Bench) -> None:
    with Mesh() as mesh:
        a, b = mesh.up("a", "b")
        count = bench.size(5_000_000)
        path = lines(mesh, count)

        def rate() -> float:
            route = f"read.raw.bench.lines.n{len(mesh.processes)}"
            reader = b.spawn("sub", route, "--count", count)
            while route not in b.run("validate", status=None).out:
                time.sleep(0.05)
            started = time.perf_counter()
            a.run("pub", route, path)
            reader.wait()
            seconds = time.perf_counter() - started
            assert reader.data == path.read_bytes()
            reader.out_path.unlink()
            return count / seconds / 1e6

        bench.compare("`pub` to `sub` across two nodes, lines of 64 B", "M records/s",
                      {"WireGraph": rate})


def run(bench: Bench) -> None:
    traces(bench)
    console(bench)
    commands(bench)
