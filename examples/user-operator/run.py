"""Compiles an operator and a graph in C, and runs them on a node through a crash."""

import json
from pathlib import Path

from localmesh import ROOT, Mesh, say

RAW = "read.raw.lathe.spindle.vibration"


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        say("The library is built against the public headers")
        mesh.start(["cc", "-shared", "-fPIC", "-I", ROOT / "core/include", mesh.folder / "spikes.c",
                    "-o", mesh.folder / "libspikes.so"], b"").wait()
        lathe, = mesh.up("lathe")

        say("The node is killed between a calm reading and a spike")
        lathe.run("pub", RAW, "--format", "csv", input="t,spindle,g\n1,1,0.2\n2,1,3\n3,1,0.1\n")
        lathe.kill()
        lathe.start()
        lathe.run("pub", RAW, "--format", "csv", input="t,spindle,g\n4,1,-4\n5,1,4.5\n61,1,0\n")
        for stream, count in ("spikes", 2), ("minute", 1):
            route = f"read.logical.lathe.spindle.{stream}"
            for row in lathe.run("sub", route, "--from", "start", "--count", count).rows:
                print(stream, json.dumps(row))


if __name__ == "__main__":
    main()
