"""A repartition join over three nodes, with the planner's decisions and the skew that it meets."""

import json
import random
from pathlib import Path

from localmesh import Mesh, say

QUALITY = "read.logical.line.parts.quality"
PARTS = 2000


def main() -> None:
    chance = random.Random(1)
    strokes, checks = [], []
    # A part a second, and one more that moves the watermark on. One die makes most of them.
    for part in range(PARTS + 1):
        die = "flange" if chance.random() < 0.6 else f"die-{chance.randrange(20)}"
        strokes.append({"t": part * 1000, "machine": part % 3, "die": die, "force": part})
        checks.append({"t": part * 1000 + 250, "station": part % 2, "die": die, "burr": part / 4})

    with Mesh() as mesh:
        file = mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        say("The planner makes the repartition visible")
        print(mesh.run("check", file).out, end="")

        press, gauge, office = mesh.up("press", "gauge", "office")
        for node, route, rows in [(press, "read.raw.line.press.stroke", strokes),
                                  (gauge, "read.raw.line.gauge.check", checks)]:
            node.run("pub", route, "--format", "jsonl",
                     input="".join(json.dumps(row) + "\n" for row in rows))
        pairs = office.run("sub", QUALITY, "--from", "start", "--count", PARTS).rows
        if [(pair["force"], pair["burr"]) for pair in pairs] != [(n, n / 4) for n in range(PARTS)]:
            raise SystemExit("pairs were lost, repeated or reordered")
        say(f"{PARTS} strokes met their checks, each once and in order")
        print("\n".join(json.dumps(pair) for pair in pairs[-2:]))

        say("The plan, in which the hot key makes one partition larger")
        for row in office.report("explain", QUALITY, "--json").rows:
            print(f"{row['node']:8}{row['aspect']:32}{row['text']}")


if __name__ == "__main__":
    main()
