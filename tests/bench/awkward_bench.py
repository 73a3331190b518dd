"""The cases that favour the peers: batching by the application, wide fan-out, delay under load."""

from functools import partial

from localmesh import Mesh
from measure import Bench
from peers import System, pairs

SIZE, PACKED, READERS = 64, 1000, 100


def delays(system: System, rate: float, seconds: float) -> list[float]:
    return system.figures("paced", SIZE, max(int(rate * seconds), 1), seconds=seconds)


def at_half_of_peak(system: System, seconds: float) -> list[float]:
    rate = system.rate(SIZE, seconds / 2, 0.5)
    return [*delays(system, rate, seconds), rate / 1e6]


def fan_out(system: System, seconds: float) -> float:
    """By count, since what a peer can queue in `seconds` takes it far longer to deliver."""
    count = int(system.rate(SIZE, seconds / 4, seconds / 30)) + 1
    return system.figures("stream", SIZE, count, readers=READERS)[0] * READERS / 1e6


def run(bench: Bench) -> None:
    with Mesh() as mesh:
        systems, seconds = pairs(bench, mesh), bench.seconds(0.4)
        systems.pop("NATS, libnats", None)  # The minimal client is the faster.
        bench.compare("64 B, where the application packs 1,000 to a message", "M records/s", {
            "WireGraph, not packed": partial(systems["WireGraph"].rate, SIZE, seconds, 1e-6),
            **{name: partial(system.rate, SIZE * PACKED, seconds, PACKED * 1e-6)
               for name, system in systems.items()}})
        bench.chart_last()
        bench.compare_several(
            [("One-way delay at half of its own peak, median", "µs"),
             ("The same, 99th percentile", "µs"), ("That load", "M records/s")],
            {name: partial(at_half_of_peak, system, seconds) for name, system in systems.items()})
        bench.compare("64 B to 100 subscribers", "M deliveries/s", {
            name: partial(fan_out, system, seconds)
            for name, system in systems.items()})
        bench.chart_last()
