"""The simulator's speed, a thousand nodes, and a day of packet loss."""

import json
import os
import subprocess
import time
from typing import Any

from localmesh import BUILD, ROOT
from measure import Bench


def simulate(name: str, *options: str) -> tuple[list[Any], float, float]:
    """Its rows, its seconds and its peak GiB. Every seed must pass."""
    began = time.monotonic()
    with subprocess.Popen([BUILD / "wiregraph-sim", ROOT / f"sim/scenarios/{name}.yaml", *options],
                          stdout=subprocess.PIPE) as child:
        assert child.stdout
        rows = [json.loads(line) for line in child.stdout]
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, f"{name} failed"
    return rows, time.monotonic() - began, usage.ru_maxrss / 2**20


def raft_speed(seeds: int) -> float:
    rows, seconds, _ = simulate("raft", "--seeds", str(seeds))
    return float(sum(row["simulated_ms"] for row in rows)) / 1000 / seconds


def run(bench: Bench) -> None:
    speed = bench.compare("five Raft nodes under mixed faults", "times real time",
                          {"wiregraph-sim": lambda: raft_speed(bench.size(50))})
    bench.target("speed over real time", speed["wiregraph-sim"], at_least=500)
    [day], _, _ = simulate("lossy-day", "--duration", "30m" if bench.quick else "1d")
    bench.target("false deaths at 5% packet loss", day["false_deaths"], at_most=0)
    if bench.quick:
        bench.skip("1,000 nodes", "too long for a quick run")
        return
    [hundred], _, _ = simulate("gossip-100")
    [thousand], seconds, gibibytes = simulate("gossip-1000")
    bench.target("seconds for 1,000 nodes", seconds, at_most=60)
    bench.target("GiB for 1,000 nodes", gibibytes, at_most=2)
    growth = thousand["gossip_bytes_per_node_s"] / hundred["gossip_bytes_per_node_s"]
    bench.target("steady gossip per node, 1,000 over 100", growth, at_most=2)
