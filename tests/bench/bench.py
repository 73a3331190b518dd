"""Runs the benchmarks. Each tests/bench/NAME_bench.py has a `run(bench)`."""

import argparse
import importlib
import json
import sys
from pathlib import Path

from measure import Bench


def main() -> int:
    names = sorted(path.stem.removesuffix("_bench")
                   for path in Path(__file__).parent.glob("*_bench.py"))
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="one small round, judging nothing")
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"), metavar="FILE")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(names):
        parser.error(f"there is no benchmark {name}; choose from {', '.join(names)}")

    bench = Bench(1 if arguments.quick else arguments.rounds, arguments.quick)
    for name in arguments.names or names:
        importlib.import_module(f"{name}_bench").run(bench)
    arguments.json.write_text(json.dumps(bench.results, indent=1) + "\n")
    for miss in bench.misses:
        print(f"missed: {miss}")
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main())
