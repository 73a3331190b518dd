"""A thermometer on a serial port that knows nothing of WireGraph, with smoothing on top."""

from pathlib import Path

from emulated import Port
from localmesh import Mesh, say


def main() -> None:
    with Mesh() as mesh, Port(mesh.folder / "ttyENGINE") as thermometer:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        mast = mesh.node("mast")
        thermometer.send(b"\xff\x00thermo v1.2\r\nT,80\r\nT,84\r\nT,-127\r\nT,8#\r\nT,90\r\n")
        for layer, count in ("raw", 4), ("logical", 3):
            say(f"The {layer} readings")
            route = f"read.{layer}.engine.coolant.temp"
            rows = mast.run("sub", route, "--from", "start", "--count", count).rows
            print(f"{layer}:", *(f"{row['celsius']:g}" for row in rows))
        say("Where the last one came from")
        print(mast.run("trace", route, "--last").out, end="")


if __name__ == "__main__":
    main()
