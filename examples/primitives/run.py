"""Scatter and gather keep each key's order through a worker's crash; a quorum outvotes a scale."""

import json
from pathlib import Path

from localmesh import Mesh, Node, say


def scan(gate: Node, first: int, end: int) -> None:
    parcels = (json.dumps({"t": n, "lane": n % 4, "grams": 500 + n}) for n in range(first, end))
    gate.run("pub", "read.raw.gate.parcel.scan", "--format", "jsonl", input="\n".join(parcels))


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        gate, left, right = mesh.up("gate", "left", "right")
        say("Two workers share four lanes of parcels, and one is killed halfway")
        packed = gate.spawn("sub", "read.logical.gate.parcel.packed", "--from", "start",
                            "--format", "jsonl", "--count", 600)
        scan(gate, 0, 200)
        right.kill()
        scan(gate, 200, 400)
        right.start()
        scan(gate, 400, 600)
        parcels = packed.wait().rows
        for lane in range(4):
            assert [row["t"] for row in parcels if row["lane"] == lane] == list(range(lane, 600, 4))
        print("All 600 parcels came once, each lane in order.")

        say("Three scales weigh a parcel, and one is wrong")
        for node, grams in (gate, 1200), (left, 75), (right, 1200):
            node.run("pub", f"read.raw.{node.name}.scale.grams", "--format", "jsonl",
                     input=json.dumps({"parcel": 7, "grams": grams}))
        print(left.run("sub", "read.logical.gate.scale.grams", "--from", "start",
                       "--format", "jsonl", "--count", 1).out, end="")


if __name__ == "__main__":
    main()
