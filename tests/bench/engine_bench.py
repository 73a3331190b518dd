"""Filter, map and a keyed window on a real node, beside records that only pass through it."""

import re
from functools import partial
from pathlib import Path
from typing import NamedTuple

from localmesh import BUILD, Mesh
from measure import Bench

INPUT, OUTPUT = "read.raw.bench.engine.in", "read.logical.bench.engine.out"
BUDGET = 16_000_000
HEAD = f"""
nodes: {{a: {{listen: "127.0.0.1:7640"}}}}
routes:
  {INPUT}:
    schema: {{t: u64, sensor: u32, x: f64}}
    time: {{field: t, unit: us}}
    key: sensor
    stall: 60s
"""
COPY = f"  {OUTPUT}: {{from: {INPUT}, stall: 60s}}\n"
WINDOW = f"""
  {OUTPUT}:
    from: {INPUT}
    stall: 60s
    ops:
      - filter: x >= 0
      - map: {{sensor: sensor, y: x * 1.8 + 32}}
      - window:
          width: 1s
          budget: {BUDGET}
          aggregate: {{n: count, mean: mean(y), max: max(y)}}
"""


class Run(NamedTuple):
    rate: float
    cost_ns: float  # Of the node's processor time, for each record.
    memory: int
    allocations: int


def measure(routes: str, records: int, keys: int, counted: bool = False) -> Run:
    with Mesh() as mesh:
        mesh.deploy(HEAD + routes)
        preload = {"LD_PRELOAD": str(BUILD / "bench/libbench_allocations.so")} if counted else {}
        node = mesh.node("a", start=False).start(env=preload)
        tasks = Path(f"/proc/{node.process.pid}/task")

        def busy_ns() -> int:
            return sum(int(path.read_text().split()[0]) for path in tasks.glob("*/schedstat"))

        before = busy_ns()
        driver = mesh.start([BUILD / "bench/bench_engine", node.data / "node.sock",
                             OUTPUT if routes else INPUT, records, keys], b"")
        rate = float(driver.wait(patience=400).out)
        cost_ns, memory = (busy_ns() - before) / records, node.memory()
        node.stop()
        calls = re.search(r"allocations: (\d+)", node.log)
        return Run(rate, cost_ns, memory, int(calls[1]) if calls else 0)


def run(bench: Bench) -> None:
    records = bench.size(20_000_000)

    def rate(routes: str) -> float:
        return measure(routes, records, 1000).rate / 1e6

    rates = bench.compare("Typed records with 1,000 keys, through one node", "M records/s", {
        "pass-through, no operator": partial(rate, ""),
        "pass-through, derived route": partial(rate, COPY),
        "filter, map, keyed window": partial(rate, WINDOW)})
    bench.target("window, to the faster pass-through",
                 rates.pop("filter, map, keyed window") / max(rates.values()), at_least=0.5)

    def cost(count: int, keys: int) -> float:
        return measure(WINDOW, count, keys).cost_ns

    costs = bench.compare("The node's processor time", "ns per record", {
        "base": partial(cost, records // 4, 1000),
        "10 times the keys": partial(cost, records // 4, 10_000),
        "10 times the records": partial(cost, records // 4 * 10, 1000)})
    for name in "10 times the keys", "10 times the records":
        bench.target(f"{name}, to the base", costs[name] / costs["base"], at_most=1.5)

    print("\nAllocation and memory")
    few, many, plain_few, plain_many = (measure(routes, count, 10_000, True)
                                        for routes in (WINDOW, "")
                                        for count in (records // 10, records))
    thousands = (records - records // 10) / 1000
    window = (many.allocations - few.allocations) / thousands
    plain = (plain_many.allocations - plain_few.allocations) / thousands
    print(f"  allocations for 1,000 records: {window:.2f}, and {plain:.2f} in a pass-through")
    bench.target("allocations for 1,000 records, all of them for batches", window, at_most=10)
    bench.target("allocations for 1,000 records beyond a pass-through's", window - plain, at_most=1)
    bench.target("memory beyond a pass-through's, to the budget",
                 (many.memory - plain_many.memory) / BUDGET, at_most=1)
