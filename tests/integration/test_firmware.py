"""The agent, built for a Cortex-M3 and run under QEMU with its UART on a pty."""

import re
import shutil
import subprocess

import pytest

from devices import await_rows, await_state, follow, shadow
from harness import ROOT, until

TEMP = "read.raw.pump.motor.temp"
SPEED, DOSE = "write.raw.pump.motor.speed", "write.raw.pump.valve.dose"
FILE = """
nodes: {a: {}}
devices: {pump: {protocol: agent, serial: {path: tty, baud: 115200}}}
"""

pytestmark = pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc") or
                                not shutil.which("qemu-system-arm"),
                                reason="needs gcc-arm-none-eabi and qemu-system-arm")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    out = tmp_path_factory.mktemp("firmware")
    subprocess.run(["make", "-s", "-C", ROOT / "sdk/firmware", f"OUT={out}"], check=True)
    return out / "pump.elf"


def boot(mesh, image):
    qemu = mesh.start([
        "qemu-system-arm", "-M", "mps2-an385", "-display", "none", "-monitor", "none", "-nic",
        "none", "-serial", "pty", "-kernel", image
    ])
    path = until(lambda: re.search(r"(/dev/pts/\d+) ", qemu.out + qemu.err), "QEMU's pty")[1]
    (mesh.folder / "tty").symlink_to(path)
    return qemu


def unplug(mesh, qemu):
    (mesh.folder / "tty").unlink()  # First, since the pty's number is free for anyone afterwards.
    qemu.kill()


def test_the_whole_example_fits_the_agents_budget(image):
    text, data, bss = map(int, subprocess.check_output(["arm-none-eabi-size", image]).split()[6:9])
    symbols = subprocess.check_output(["arm-none-eabi-nm", "-S", image], text=True)
    rings = sum(int(size, 16) for size in re.findall(r"(\w+) b ring_\w+", symbols))
    # Nothing recurses, so the ten largest frames bound the stack.
    frames = sorted((int(line.split()[1]) for usage in image.parent.glob("*.su")
                     for line in usage.read_text().splitlines()), reverse=True)
    assert text + data <= 12 * 1024
    assert data + bss - rings + sum(frames[:10]) <= 2 * 1024
    assert "malloc" not in symbols


def test_a_board_appears_in_the_catalog_and_obeys_its_shadows(mesh, image):
    mesh.deploy(FILE)
    node = mesh.node("a")
    qemu = boot(mesh, image)
    node.await_route(TEMP)
    node.await_route(DOSE)
    readings = follow(node, TEMP)
    assert "rejected: by the board" in node.run("write", DOSE, "ml=5", "--wait", status=1).err

    node.run("write", SPEED, "rpm=5000", "--wait")
    assert [shadow(node, SPEED)[part]["rpm"]
            for part in ("desired", "reported", "effective")] == [5000, 3000, 3000]
    until(lambda: readings.rows and readings.rows[-1]["millicelsius"] == 50000, "the motor to warm")
    for key in "first", "first", "second":
        node.run("write", DOSE, "ml=5", "--key", key, "--wait")
    assert shadow(node, DOSE)["effective"] == {"total_ml": 10}
    unplug(mesh, qemu)


def test_no_reading_is_lost_or_repeated_when_the_node_crashes(mesh, image):
    mesh.deploy(FILE + f"""
routes:
  {TEMP}: {{schema: {{n: u32, millicelsius: i32}}, from: {{device: pump}}, retain: true}}
writes:
  {SPEED}: {{schema: {{rpm: u32}}, to: {{device: pump}}, expires: never}}
""")
    node = mesh.node("a")
    qemu = boot(mesh, image)
    reader = follow(node, TEMP)
    node.run("write", SPEED, "rpm=100", "--wait")
    await_rows(reader, 10)
    node.kill()
    node.start()
    await_state(node, "pump", "connected")
    await_rows(reader, len(reader.lines) + 10)

    unplug(mesh, qemu)
    await_state(node, "pump", "absent")
    qemu = boot(mesh, image)  # It has forgotten its speed, and is told again.
    until(lambda: [row["n"] for row in reader.rows].count(0) == 2 and reader.rows[-1]["millicelsius"
                                                                                      ] == 21000)
    unplug(mesh, qemu)

    # On a very slow host the board's ring may fill, and a gap then gives the count.
    numbers = [row["n"] for row in reader.rows]
    numbers = numbers[:numbers.index(0, 1)]
    assert numbers == sorted(set(numbers))
    assert len(numbers) == numbers[-1] + 1 or "overflow" in reader.err

    def reboots():
        return [row["cause"] for row in node.rows("gaps", TEMP, status=None)].count("link")
    assert reboots() == 1
    node.stop()
    qemu = boot(mesh, image)  # While no node saw it.
    node.start()
    until(lambda: reboots() == 2, "the second reboot's gap")
    unplug(mesh, qemu)
