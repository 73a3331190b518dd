"""The programs of RFC 24 and C.1 to C.6 in Python, on a node with emulated devices."""

import os
import sys
from pathlib import Path

from emulated import LineDevice
from localmesh import Mesh, say

PROGRAMS = ["pose", "lidar", "mailbox_stream", "work_queue", "counter", "lifecycle", "function",
            "catalog"]


class Register:
    """A device that holds one number, and keeps saying it."""

    value = "0"

    def answer(self, line: str) -> str:
        self.value = line.partition(",")[2]
        return self.speak()

    def speak(self) -> str:
        return f"IS,{self.value}\n"


def device(path: Path) -> LineDevice:
    register = Register()
    return LineDevice(path, register.answer, register.speak, period=0.2)


def main() -> None:
    with Mesh() as mesh:
        file = mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        (mesh.folder / "ports.py").write_text(mesh.run("gen", "python", file).out)
        with device(mesh.folder / "motor"), device(mesh.folder / "panel"), \
                LineDevice(mesh.folder / "imu"):
            rover = mesh.node("rover")
            for name in sys.argv[1:] or PROGRAMS:
                say(f"{name}.py")
                program = mesh.start([sys.executable, mesh.folder / f"{name}.py"], b"",
                                     {**os.environ, "WIREGRAPH_DATA": str(rover.data)})
                print(program.wait().out, end="")


if __name__ == "__main__":
    main()
