"""A mailbox between a fast producer and a slow consumer, with its credits and its overflow."""

from pathlib import Path

from localmesh import Mesh, say, until

PARTS = "read.raw.camera.belt.part"


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        camera, inspector = mesh.up("camera", "inspector")
        until(lambda: any(row["node"] == "camera"
                          for row in camera.rows("subscribers", PARTS, status=None)))

        say("The camera sees 20 parts while the inspector is busy")
        camera.run("pub", PARTS, "--format", "jsonl",
                   input="".join(f'{{"serial": {n}}}\n' for n in range(20)))
        until(lambda: any(row["dropped"] == 12
                          for row in inspector.rows("buffers", "*.egress", status=None)))
        print(camera.report("buffers", "*.egress").out, end="")
        print(camera.report("credits", "*.egress").out, end="")

        say("The inspector takes what is left")
        taken = inspector.run("take", "inspection", "--count", 8, status=3)
        print(taken.err + taken.out, end="")


if __name__ == "__main__":
    main()
