"""Client to node to node to client, beside a two-server NATS cluster."""

from functools import partial

from localmesh import Mesh
from measure import Bench
from peers import Nats, drive, scaled, sockets

# The size, our count of records, the unit and its factor, and the ratio to NATS that we want.
CASES = [(64, 20_000_000, "M records/s", 1e-6, 4.0),
         (1024, 2_000_000, "M records/s", 1e-6, 1.8),
         (1 << 20, 2_000, "GB/s", (1 << 20) * 1e-9, 2.0)]


def run(bench: Bench) -> None:
    with Mesh() as mesh:
        ours, nats = sockets(mesh.up("a", "b")), Nats(mesh, 2).addresses
        for size, full, unit, factor, wanted in CASES:
            count = bench.size(full)
            rates = bench.compare(f"Streaming records of {size} B", unit, {
                name: scaled(partial(drive, mesh, client, "stream", ends, size, records), factor)
                for name, client, ends, records in [
                    ("WireGraph", "wiregraph", ours, count),
                    ("NATS, minimal client", "nats_minimal", nats, count // 4),
                    ("NATS, libnats", "nats_library", nats, count // 4)]})
            bench.target(f"{size} B, to NATS", rates.pop("WireGraph") / max(rates.values()),
                         at_least=wanted)

        trips = bench.compare("Round trip, median", "µs", {
            name: partial(drive, mesh, client, "echo", ends, 64, bench.size(3000))
            for name, client, ends in [("WireGraph", "wiregraph", ours),
                                       ("NATS, minimal client", "nats_minimal", nats),
                                       ("NATS, libnats", "nats_library", nats)]})
        bench.target("round trip, to NATS with libnats",
                     trips["WireGraph"] / trips["NATS, libnats"], at_most=1.2)
