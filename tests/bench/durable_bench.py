"""Publishing 64 B records that are synced before the ack, beside JetStream, which does not sync."""

from functools import partial

from localmesh import Mesh
from measure import Bench
from peers import Nats, drive, sockets

SIZE = 64


def ours(copies: int, count: int) -> float:
    names = ["a", "b", "c"][:copies]
    retain = f"max: 2GB, acks: {copies}, copies: [{', '.join(names[1:])}]"
    with Mesh() as mesh:
        nodes = ", ".join(f"{name}: {{listen: '127.0.0.1:{i + 1}'}}"
                          for i, name in enumerate(names))
        mesh.deploy(f"mesh: bench\nnodes: {{{nodes}}}\n"
                    f"routes: {{read.raw.bench.load.kept: {{node: a, retain: {{{retain}}}}}}}\n")
        owner = mesh.up(*names)[0]
        rate = drive(mesh, "wiregraph", "store", sockets([owner]), SIZE, count, "kept")
        replay = owner.run("replay", "read.raw.bench.load.kept")
        assert replay.out_path.stat().st_size == (count + 1) * (SIZE + 1)
    return rate / 1e6


def jetstream(client: str, copies: int, count: int) -> float:
    with Mesh() as mesh:
        nats = Nats(mesh, copies, jetstream=True)
        stream = nats.create_stream(copies)
        rate = drive(mesh, client, "store", nats.addresses[:1], SIZE, count, stream)
        assert nats.count(stream) == count + 1
    return rate / 1e6


def run(bench: Bench) -> None:
    for copies in 1, 3:
        theirs = bench.size(240_000 // copies)
        rates = bench.compare(f"Durable publishing, {copies} of {copies} stores", "M records/s", {
            "WireGraph": partial(ours, copies, bench.size(6_000_000 // copies)),
            "JetStream, minimal client": partial(jetstream, "nats_minimal", copies, theirs),
            "JetStream, libnats": partial(jetstream, "nats_library", copies, theirs)})
        bench.target(f"durable on {copies}, to JetStream",
                     rates.pop("WireGraph") / max(rates.values()), at_least=10)
