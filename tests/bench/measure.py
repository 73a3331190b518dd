"""Interleaved rounds, medians and targets."""

from statistics import median
from typing import Any, Callable, Mapping


class Bench:
    def __init__(self, rounds: int, quick: bool) -> None:
        self.rounds, self.quick = rounds, quick
        self.results: list[dict[str, Any]] = []
        self.misses: list[str] = []

    def size(self, full: int) -> int:
        """A count of records or the like, much smaller in a quick run."""
        return max(full // 50, 1) if self.quick else full

    def compare(self, case: str, unit: str,
                contenders: Mapping[str, Callable[[], float]]) -> dict[str, float]:
        """Measures each in turn, round after round. Prints and returns the medians."""
        print(f"\n{case} ({unit})", flush=True)
        samples: dict[str, list[float]] = {name: [] for name in contenders}
        for _ in range(self.rounds):
            for name, measure in contenders.items():
                samples[name].append(measure())
        for name, values in samples.items():
            print(f"  {name:32} {median(values):10.4g}   {min(values):.4g} to {max(values):.4g}")
        self.results.append({"case": case, "unit": unit, "samples": samples})
        return {name: median(values) for name, values in samples.items()}

    def target(self, what: str, value: float, at_least: float | None = None,
               at_most: float | None = None) -> None:
        """Reports a ratio or figure. A miss fails the run, unless it is a quick one."""
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        wanted = f"at least {at_least}" if at_least is not None else f"at most {at_most}"
        line = f"{what}: {value:.3g}, wanted {wanted}"
        print(f"  {'ok  ' if met else 'MISS'} {line}", flush=True)
        self.results.append({"target": what, "value": value, "wanted": wanted, "met": met})
        if not met and not self.quick:
            self.misses.append(line)

    def skip(self, what: str, why: str) -> None:
        print(f"  skipped {what}: {why}", flush=True)
        self.results.append({"skipped": what, "why": why})
