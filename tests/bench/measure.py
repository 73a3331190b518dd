"""Interleaved rounds, medians and targets."""

import subprocess
from pathlib import Path
from statistics import median
from typing import Any, Callable, Mapping, Sequence

from localmesh import Process

# What a measurement that goes wrong raises. The others carry on without it.
FAULTS = (AssertionError, OSError, subprocess.SubprocessError)


def cpu_seconds(*processes: Process) -> float:
    return sum(int(path.read_text().split()[0]) for process in processes
               for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9


def proc_number(process: Process, file: str, key: str) -> int:
    return int(Path(f"/proc/{process.pid}/{file}").read_text().split(f"\n{key}:")[1].split()[0])


class Bench:
    """Gathers the results of one benchmark."""

    def __init__(self, rounds: int, quick: bool) -> None:
        self.rounds, self.quick = rounds, quick
        self.results: list[dict[str, Any]] = []

    def size(self, full: int) -> int:
        """A count of records or the like, much smaller in a quick run."""
        return max(full // 50, 1) if self.quick else full

    def seconds(self, full: float) -> float:
        return full / 5 if self.quick else full

    def compare(self, case: str, unit: str, contenders: Mapping[str, Callable[[], float]],
                headline: bool = False) -> dict[str, float]:
        """Measures each in turn, round after round. Prints and returns the medians.

        A headline gets more rounds, and a place in the chart."""
        def listed(measure: Callable[[], float]) -> Callable[[], list[float]]:
            return lambda: [measure()]

        return self.compare_several(
            [(case, unit)], {name: listed(measure) for name, measure in contenders.items()},
            headline)[0]

    def compare_several(self, cases: Sequence[tuple[str, str]],
                        contenders: Mapping[str, Callable[[], Sequence[float]]],
                        headline: bool = False) -> list[dict[str, float]]:
        """The same, where one measurement gives a figure for each of several cases and units."""
        rows: dict[str, list[Sequence[float]]] = {name: [] for name in contenders}
        for _ in range(2 * self.rounds - 1 if headline else self.rounds):
            for name in list(rows):
                try:
                    rows[name].append(contenders[name]())
                except FAULTS as fault:
                    self.fail(f"{cases[0][0]}: {name}", fault)
                    del rows[name]
        return [self.record(case, unit, {name: [row[column] for row in rows[name]]
                                         for name in rows}, headline)
                for column, (case, unit) in enumerate(cases)]

    def record(self, case: str, unit: str, samples: Mapping[str, list[float]],
               headline: bool = False) -> dict[str, float]:
        print(f"\n{case} ({unit})")
        for name, values in samples.items():
            print(f"  {name:40} {median(values):10.4g}   {min(values):.4g} to {max(values):.4g}")
        self.results.append({"case": case, "unit": unit, "samples": samples, "headline": headline})
        return {name: median(values) for name, values in samples.items()}

    def chart_last(self) -> None:
        """Puts the last case in the chart, for one that is too slow for a headline's rounds."""
        self.results[-1]["headline"] = True

    def target(self, what: str, value: float, at_least: float | None = None,
               at_most: float | None = None) -> None:
        """Reports a ratio or figure. A miss fails the run, unless it is a quick one."""
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        wanted = f"at least {at_least}" if at_least is not None else f"at most {at_most}"
        print(f"  {'ok  ' if met else 'MISS'} {what}: {value:.3g}, wanted {wanted}")
        self.results.append({"target": what, "value": value, "wanted": wanted, "met": met})

    def ratio(self, what: str, medians: Mapping[str, float], peer: str, ours: str = "WireGraph",
              at_least: float | None = None, at_most: float | None = None) -> None:
        """A target for `ours` over the best of the contenders whose names begin with `peer`."""
        theirs = [value for name, value in medians.items()
                  if name.startswith(peer) and name != ours]
        if not theirs or ours not in medians:
            return self.skip(f"{what}, to {peer}", "one of the two was not measured")
        best = max(theirs) if at_least is not None else min(theirs)
        self.target(f"{what}, to {peer}", medians[ours] / best, at_least, at_most)

    def skip(self, what: str, why: str) -> None:
        print(f"  skipped {what}: {why}")
        self.results.append({"skipped": what, "why": why})

    def fail(self, what: str, fault: BaseException) -> None:
        print(f"  FAILED {what}: {type(fault).__name__}: {fault}")
        self.results.append({"failed": what, "why": f"{type(fault).__name__}: {fault}"})
