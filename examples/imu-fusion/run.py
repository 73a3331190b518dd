"""A rocking rig's accelerometer and gyroscope are joined in event time into one pose."""

import json
import math
import random
from pathlib import Path

from localmesh import Mesh, say

POSE = "state.logical.imu.pose.estimate"
SAMPLES = 1000


def roll(t: float) -> float:
    return 30 * math.sin(t)


def main() -> None:
    noise = random.Random(1)
    accel, gyro = [], []
    # Both run on a little, so that the watermark passes the last sample that is checked.
    for t in (n / 100 for n in range(SAMPLES + 5)):
        angle = math.radians(roll(t))
        accel.append(f"{t},{math.sin(angle) + noise.gauss(0, 0.05)},{math.cos(angle)}\n")
        gyro.append(f"{round((t + 2.5) * 1e6) + noise.randint(-3000, 3000)},"
                    f"{30 * math.cos(t) + noise.gauss(0, 1)}\n")

    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        rig, bench = mesh.up("rig", "bench")
        say("The sensors report at 100 Hz, each on its own clock")
        rig.run("pub", "read.raw.imu.accel.sample", "--format", "csv",
                input="t,y,z\n" + "".join(accel))
        rig.run("pub", "read.raw.imu.gyro.sample", "--format", "csv",
                input="ticks,rate\n" + "".join(gyro))
        poses = rig.run("sub", POSE, "--from", "start", "--count", SAMPLES).rows
        worst = max(abs(pose["roll"] - roll(pose["at"])) for pose in poses[200:])
        print(f"{len(poses)} poses, at worst {worst:.1f} degrees from the true roll")

        say("The plan of the join")
        print(rig.report("explain", POSE).out, end="")
        say("The materialized pose, asked of the other node")
        print(json.dumps(rig.run("state", POSE).rows[0]))


if __name__ == "__main__":
    main()
