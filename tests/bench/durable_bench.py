"""Publishing 64 B records that are synced before the ack, beside JetStream, which does not sync;
and reading them back."""

from functools import partial
from typing import Callable

from localmesh import Mesh
from measure import Bench
from peers import Nats, drive, have, sockets

SIZE = 64


def ours(copies: int, count: int) -> list[float]:
    names = ["a", "b", "c"][:max(copies, 2)]
    retain = f"max: 2GB, acks: {copies}, copies: [{', '.join(names[1:copies])}]"
    with Mesh() as mesh:
        nodes = ", ".join(f"{name}: {{listen: '127.0.0.1:{i + 1}'}}"
                          for i, name in enumerate(names))
        mesh.deploy(f"mesh: bench\nnodes: {{{nodes}}}\n"
                    f"routes: {{read.raw.bench.load.kept: {{node: a, retain: {{{retain}}}}}}}\n")
        owner, other, *_ = sockets(mesh.up(*names))
        return [drive(mesh, "wiregraph", mode, [at], SIZE, count, "kept") / 1e6
                for mode, at in [("store", owner), ("replay", owner), ("replay", other)]]


def jetstream(client: str, copies: int, count: int) -> list[float]:
    with Mesh() as mesh:
        nats = Nats(mesh, copies, jetstream=True)
        stream = nats.create_stream(copies)
        rate = drive(mesh, client, "store", nats.addresses[:1], SIZE, count, stream)
        assert nats.count(stream) == count + 1
        replay = drive(mesh, "nats_library", "replay", nats.addresses[:1], SIZE, count, stream)
    return [rate / 1e6, replay / 1e6]


def run(bench: Bench) -> None:
    clients = {"JetStream, minimal client": "nats_minimal", "JetStream, libnats": "nats_library"}
    if not have(bench, "nats-server", "nats_library"):
        clients = {}
    replays: dict[str, list[float]] = {}

    def noting(measure: Callable[[], list[float]], *readers: str) -> float:
        """The rate of publishing. Those of reading back are kept for a case of their own."""
        rate, *reads = measure()
        for reader, read in zip(readers, reads):
            replays.setdefault(reader, []).append(read)
        return rate

    for copies, label in (1, "one store"), (3, "three stores"):
        count, theirs = bench.size(3_000_000 // copies), bench.size(60_000 // copies)
        readers = ["WireGraph", "WireGraph, via a 2nd node"] if copies == 1 else []
        rates = bench.compare(f"Durable publishing of 64 B to {label}", "M records/s", {
            "WireGraph": partial(noting, partial(ours, copies, count), *readers),
            **{name: partial(noting, partial(jetstream, client, copies, theirs),
                             *(["JetStream, libnats"] if copies == 1 else []))
               for name, client in clients.items()}})
        bench.chart_last()
        bench.ratio(f"durable on {label}", rates, "JetStream", at_least=10)
    bench.record("Catching up on retained records of 64 B", "M records/s", replays, headline=True)
