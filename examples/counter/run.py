"""A loop increments a device's counter until its effective value is five, over a lossy line."""

from pathlib import Path

from emulated import LineDevice
from localmesh import Mesh, say, until

COUNTER = "write.logical.panel.counter.value"


class Counter:
    """Applies each id once. Its first answer to each is lost, so every command comes again."""

    def __init__(self) -> None:
        self.value, self.last_id, self.answered = 0, "", True

    def answer(self, line: str) -> str:
        _, command_id, by = line.split(",")
        self.answered = command_id == self.last_id
        if not self.answered:
            self.value, self.last_id = self.value + int(by), command_id
        return f"C,{self.value}\nOK,{command_id}\n" if self.answered else ""

    def speak(self) -> str:
        return "" if self.last_id else "C,0\n"


def main() -> None:
    counter = Counter()
    with Mesh() as mesh, LineDevice(mesh.folder / "ttyCOUNTER", counter.answer, counter.speak):
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        panel = mesh.node("panel")
        say("The loop counts to five")
        until(lambda: bool(panel.rows("shadow", COUNTER)[0]["effective"] == {"value": 5}))
        say("A person adds ten, and sends the same request again")
        for _ in range(2):
            print(panel.run("write", COUNTER, "by=10", "--key", "add-ten", "--wait").out, end="")
        say("The shadow")
        [shadow] = panel.rows("shadow", COUNTER)
        print(*(f"{part}={shadow[part]['value']}" for part in ("desired", "reported", "effective")),
              f"device={counter.value}")


if __name__ == "__main__":
    main()
