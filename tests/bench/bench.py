"""Runs the benchmarks. Each tests/bench/NAME_bench.py has a `run(bench)`."""

import argparse
import importlib
import json
import os
import platform
import re
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import report
from localmesh import BUILD, ROOT
from measure import Bench
from peers import install_zenoh

# The comparisons with peers come first, so that a slow machine cuts the others short.
FIRST = ["stream", "tls", "durable", "idle", "lanes", "membership", "scale", "store", "awkward"]
BENCHMARK_SECONDS = 150  # One that takes longer is stuck.


class OutOfTime(Exception):
    pass


def on_alarm(*_: object) -> None:
    raise OutOfTime("it was cut short; see --minutes")


def machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def run_one(name: str, bench: Bench, seconds: float) -> dict[str, Any]:
    """Keeps what it had measured, however it ends."""
    print(f"\n== {name}")
    began = time.monotonic()
    try:
        if seconds < 1:
            on_alarm()
        signal.alarm(int(seconds))
        importlib.import_module(f"{name}_bench").run(bench)
    except Exception as fault:
        traceback.print_exc()
        bench.fail(name, fault)
    finally:
        signal.alarm(0)
    return {"date": time.strftime("%Y-%m-%d"), "machine": machine(), "quick": bench.quick,
            "seconds": round(time.monotonic() - began, 1), "results": bench.results}


def parse(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=3, metavar="N",
                        help="3 by default; the charted cases get 2N - 1")
    parser.add_argument("--quick", action="store_true", help="one small round, judging nothing")
    parser.add_argument("--minutes", type=float, default=9, help="when to give up; 9 by default")
    parser.add_argument("--json", type=Path, metavar="FILE",
                        help="build/bench.json, or for a quick run build/bench-quick.json")
    parser.add_argument("--chart", type=Path, metavar="FILE",
                        help="measure nothing, and draw the JSON as an SVG")
    parser.add_argument("--docs", action="store_true",
                        help="measure nothing, and put the JSON in docs/benchmarks.md and .svg")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(names):
        parser.error(f"there is no benchmark {name}; choose from {', '.join(names)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    arguments.json = arguments.json or BUILD / f"bench{'-quick' * arguments.quick}.json"
    return arguments


def publish(arguments: argparse.Namespace, runs: dict[str, Any]) -> None:
    if not runs:
        sys.exit(f"{arguments.json} has no results; run ./dev bench first")
    if arguments.chart:
        arguments.chart.write_text(report.chart(runs))
    if arguments.docs:
        if any(run["quick"] for run in runs.values()):
            sys.exit(f"{arguments.json} is from a quick run, whose figures mean nothing")
        page = ROOT / "docs/benchmarks.md"
        page.write_text(report.with_figures(page.read_text(), runs))
        page.with_suffix(".svg").write_text(report.chart(runs))


def main() -> int:
    found = {path.stem.removesuffix("_bench") for path in Path(__file__).parent.glob("*_bench.py")}
    names = FIRST + sorted(found - set(FIRST))
    arguments = parse(names)
    # Running some benchmarks replaces their results and keeps the rest.
    keeps = (arguments.names or arguments.chart or arguments.docs) and arguments.json.exists()
    runs = json.loads(arguments.json.read_text()) if keeps else {}
    if arguments.chart or arguments.docs:
        publish(arguments, runs)
        return 0

    install_zenoh()
    signal.signal(signal.SIGALRM, on_alarm)
    deadline = time.monotonic() + arguments.minutes * 60
    faults = []
    for name in arguments.names or names:
        bench = Bench(1 if arguments.quick else arguments.rounds, arguments.quick)
        left = deadline - time.monotonic()
        runs[name] = run_one(name, bench, min(left, BENCHMARK_SECONDS * max(bench.rounds / 3, 1)))
        arguments.json.write_text(json.dumps(runs, indent=1) + "\n")
        print(f"\n{name} took {runs[name]['seconds']} s", flush=True)
        for result in bench.results:
            if "failed" in result:
                faults.append(f"failed: {result['failed']}")
            elif not result.get("met", True) and not arguments.quick:
                faults.append("missed: {target}: {value:.3g}, wanted {wanted}".format(**result))
    print(*faults, f"wrote {arguments.json}", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
