"""Calibrations arrive in any order, and every mirror ends up with the same table."""

import json
import random
from pathlib import Path
from typing import Any

from localmesh import Mesh, Node, say, until

TABLE = "read.logical.office.probes.calibration"
PROBES, REVISIONS = 3, 5


def measure(node: Node) -> list[Any]:
    """Publishes a reading of each probe, and returns what the join makes of them."""
    joined = f"read.logical.{node.name}.tank.level"
    before = len(node.run("replay", joined).rows)
    node.run("pub", f"read.raw.{node.name}.tank.level", "--format", "csv",
             input="probe,counts\n" + "".join(f"{probe},100\n" for probe in range(PROBES)))
    return node.run("sub", joined, "--from", "start", "--count", before + PROBES).rows[before:]


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        office, north, south = mesh.up("office", "north", "south")

        say("The office publishes five revisions for each probe, shuffled")
        updates = [(probe, revision) for probe in range(PROBES)
                   for revision in range(1, REVISIONS + 1)]
        random.shuffle(updates)
        print(" ".join(f"{probe}:r{revision}" for probe, revision in updates))
        office.run("pub", TABLE, "--format", "csv", input="probe,revision,gain\n" + "".join(
            f"{probe},{revision},{probe + revision / 4}\n" for probe, revision in updates))

        say("Both tanks come to use the highest")
        wanted = [{"probe": probe, "litres": 100 * (probe + REVISIONS / 4), "revision": REVISIONS,
                   "found": True} for probe in range(PROBES)]
        for node in north, south:
            until(lambda: measure(node) == wanted, f"the mirror on {node.name}")
            print(node.name, json.dumps(wanted[-1]))

        say("The office goes away and north restarts, with its mirror")
        office.kill()
        north.kill()
        north.start()
        if measure(north) != wanted:
            raise SystemExit("the mirror was lost")
        print("north still corrects every probe with revision", REVISIONS)

        say("The plan")
        print(until(lambda: north.run("explain", "read.logical.north.tank.level",
                                      status=None).out), end="")


if __name__ == "__main__":
    main()
