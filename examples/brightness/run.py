"""A logical brightness becomes a raw duty cycle, and is restored when the lamp comes back."""

from pathlib import Path

from emulated import LineDevice
from localmesh import Mesh, Node, say, until

LOGICAL, RAW = "write.logical.hall.light.brightness", "write.raw.hall.light.pwm"


def lamp(line: str) -> str:
    """It would overheat above a duty of 225."""
    return f"P,{min(int(line.removeprefix('PWM,')), 225)}\n"


def dim(hall: Node, level: float) -> None:
    hall.run("write", LOGICAL, f"level={level}", "--wait")
    [logical], [raw] = hall.rows("shadow", LOGICAL), hall.rows("shadow", RAW)
    print(f"desired {logical['desired']['level']:g}, duty {raw['desired']['duty']}, "
          f"reported {raw['reported']['duty']}, effective {logical['effective']['level']:g}")


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        hall = mesh.node("hall")
        with LineDevice(mesh.folder / "ttyLAMP", lamp):
            say("Asking for too much: the binding clamps it, and the lamp limits it further")
            dim(hall, 1.5)
            say("Asking for 0.8")
            dim(hall, 0.8)
        say("The lamp loses its power")
        print(until(lambda: " ".join(hall.rows("shadow", LOGICAL)[0]["taints"])))
        with LineDevice(mesh.folder / "ttyLAMP", lamp) as device:
            print("on its return it is sent", until(lambda: device.heard)[0])


if __name__ == "__main__":
    main()
