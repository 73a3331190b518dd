"""Client to node to node to client, beside two servers each of Zenoh, NATS and Mosquitto."""

from functools import partial

from localmesh import Mesh
from measure import Bench
from peers import ENDLESS, System, pairs

# The size, the unit and its factor, and the ratios to Zenoh and to NATS that we want.
CASES = [("64 B", 64, "M records/s", 1e-6, 8.0, 4.0),
         ("1 KiB", 1024, "M records/s", 1e-6, 1.8, 1.8),
         ("1 MiB", 1 << 20, "GB/s", (1 << 20) * 1e-9, 1.1, 2.0)]


def round_trip(system: System, seconds: float) -> float:
    return system.figures("echo", 64, ENDLESS, seconds=seconds)[0]


def run(bench: Bench) -> None:
    with Mesh() as mesh:
        systems = pairs(bench, mesh, low_latency=True)
        for label, size, unit, factor, to_zenoh, to_nats in CASES:
            rates = bench.compare(f"Streaming records of {label}", unit, {
                name: partial(system.rate, size, bench.seconds(0.5), factor)
                for name, system in systems.items() if "low-latency" not in name}, headline=True)
            bench.ratio(label, rates, "Zenoh", at_least=to_zenoh)
            bench.ratio(label, rates, "NATS", at_least=to_nats)

        trips = bench.compare("Round trip, median", "µs", {
            name: partial(round_trip, system, bench.seconds(0.25))
            for name, system in systems.items()}, headline=True)
        bench.ratio("round trip", trips, "NATS, libnats", at_most=1.2)
