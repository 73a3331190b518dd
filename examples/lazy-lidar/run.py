"""LiDAR frames are filtered by their headers, and only the wanted point clouds cross the link."""

import random
from pathlib import Path

from localmesh import Mesh, say

FRAMES = "read.bulk.lidar.left.frame"
CLOUD_BYTES = 500_000


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        mast, planner = mesh.up("mast", "planner")

        say("The mast publishes twelve frames")
        clouds = {}
        for bearing in range(-180, 180, 30):
            clouds[bearing] = random.Random(bearing).randbytes(CLOUD_BYTES)
            mast.run("attach", FRAMES, "-", f"bearing={bearing}",
                     f"confidence={0.5 if bearing == 30 else 0.9}", input=clouds[bearing])

        say("Two headers pass the planner's filter")
        print(planner.run("sub", "read.logical.lidar.left.ahead", "--from", "start",
                          "--count", 2).out, end="")
        points = planner.run("sub", "read.bulk.lidar.left.points", "--from", "start", "--count", 2)
        if points.data != clouds[-30] + b"\n" + clouds[0] + b"\n":
            raise SystemExit("the opened payloads differ from those published")

        say("Only their payloads were fetched")
        print(f"published {len(clouds) * CLOUD_BYTES} bytes, "
              f"opened {planner.counter('payload_bytes_opened_total')}")


if __name__ == "__main__":
    main()
