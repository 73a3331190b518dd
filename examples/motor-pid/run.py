"""A PID loop holds a motor at 1500 rpm, and again after a load is put on it."""

from pathlib import Path

from emulated import LineDevice
from localmesh import Mesh, say, until


class Motor:
    """Moves a step toward the speed of its duty at each command, so that a busy host slows the
    motor along with the loop."""

    def __init__(self) -> None:
        self.rpm = self.duty = self.load = 0.0
        self.history: list[tuple[float, float]] = []  # Speed and duty.

    def answer(self, line: str) -> str:
        self.duty = float(line.removeprefix("D,"))
        self.rpm += 0.3 * (3000 * self.duty - self.load - self.rpm)
        self.history.append((self.rpm, self.duty))
        return f"P,{self.duty}\n{self.speak()}"

    def speak(self) -> str:
        return f"S,{self.rpm:.2f}\n"


def settle(motor: Motor) -> None:
    start = len(motor.history)

    def steady() -> list[tuple[float, float]]:
        last = motor.history[start + 5:][-20:]
        return last if len(last) == 20 and all(abs(rpm - 1500) < 3 for rpm, _ in last) else []

    speed, duty = until(steady, "the motor to settle")[-1]
    print("rpm:", *(f"{rpm:.0f}" for rpm, _ in motor.history[start:start + 40:4]))
    print(f"settled at {round(speed, -1):.0f} rpm with a duty of {duty:.1f}")


def main() -> None:
    motor = Motor()
    with Mesh() as mesh, LineDevice(mesh.folder / "ttyMOTOR", motor.answer, motor.speak):
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        rover = mesh.node("rover")
        say("The setpoint becomes 1500 rpm")
        rover.run("pub",
                  "read.logical.motor.left.target",
                  "--format",
                  "jsonl",
                  input='{"rpm": 1500}')
        settle(motor)
        say("A load takes 600 rpm away")
        motor.load = 600
        settle(motor)


if __name__ == "__main__":
    main()
