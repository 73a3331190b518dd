"""Every block, command and link of the manual; manual.py says how to write a block.

A function with the name of a page sets the scene for it, and checks what came of it. The blocks
that it has not followed are followed after it."""

import base64
import json
import os
import re
import subprocess

import pytest

from aisfeed import vdm
from devices import await_state
from emulated import LineDevice
from harness import ROOT, WIREGRAPH, until
from manual import NOT_RUN, PAGES, Reader, blocks, shell_commands
from test_ais_udpsec import Keys

RAW, SMOOTH = "read.raw.engine.coolant.temp", "read.logical.engine.coolant.temp"
ACCEL = "read.raw.imu.accel.sample"
SCENES = {}


def scene(function):
    SCENES[function.__name__] = function
    return function


def name(page):
    return page.stem.lower().replace("-", "_")


@scene
def readme(page):
    page.follow("mesh: harbour")
    assert page.last.lines == ["1", "2", "3"]


@scene
def ais(page):
    page.write("etc/aismixer/config.yaml", json.dumps({
        "udp_inputs": [{"listen_ip": "127.0.0.1", "listen_port": page.mesh.free_port()}],
        "forwarders": [{"host": "127.0.0.1", "port": page.mesh.free_port(), "id": "hub"}]}))
    Keys(page.folder)
    for half in "private", "public":
        (page.folder / f"aismixer_{half}.pem").rename(page.folder / f"server_{half}.pem")
    page.write("harbour.nmea", vdm(1) + "\n")
    page.write("table.yaml", """zones: {roof: {include: ["udp:roof"]}}
routes: [{name: all, from_zone: roof, to: ["udp:hub"]}]""")
    case, = (block.text for block in page.blocks if block.language == "json")
    page.write("cases.jsonl", case.replace("\n", "") + "\n")
    page.follow('"settings"')
    assert "13u?etPv2" in json.dumps(page.last.rows[0]["outputs"])


@scene
def bridges(page):
    page.write("mqtt.password", "secret\n")
    page.follow("--format mcap")
    page.deploy(page.context)
    page.up()[0].run("pub", ACCEL, "--format", "csv", input="t,x\n1,2\n")
    page.follow()
    assert (page.folder / "accel.mcap").read_bytes().startswith(b"\x89MCAP")


@scene
def commands(page):
    page.write("ais.nmea", vdm(1) + "\n")
    page.up()[0].run("pub", ACCEL, "--format", "csv", input="t,x\n1,2\n")
    page.follow()
    assert (page.folder / "hour.csv").read_text().split() == ["t,x", "1,2"]


@scene
def console(page):
    page.write("console.token", base64.b64encode(os.urandom(24)).decode()).chmod(0o600)
    page.follow("curl")
    page.shell(f"echo 81.5 | wiregraph pub {RAW}").wait()
    page.follow("token_file")
    until(lambda: "81.5" in page.last.out, "the record")


@scene
def deployment(page):
    """In place of systemd, each node is started by hand. Loopback has no beacons."""
    page.write("usr/share/doc/wiregraph/examples/fleet/mesh.yaml",
               page.localise((ROOT / "deploy/fleet/mesh.yaml").read_text()))
    page.write("etc/wiregraph/mesh.yaml", (ROOT / "deploy/mesh.yaml").read_text())
    for host, following in ("shore", "enrol"), ("mast", "pub"):
        page.host = host
        page.follow(f"wiregraph {following}")
        founder = ["--join", page.nodes["shore"].address] if page.nodes else []
        page.run_node(host, ["etc/wiregraph/mesh.yaml", "--lan", *founder])
    page.follow("/etc/wiregraph")
    assert len(page.last.lines) == 1


@scene
def devices(page):
    page.follow("wg_shm_connect")
    page.up()
    until((page.folder / "camera.sock").exists, "the socket")
    page.follow("wires:")
    frame = page.nodes["mast"].run("sub", "read.bulk.mast.camera.frame", "--from", "start",
                                   "--count", 1)
    assert frame.data == b"\x80" * 640 * 480 + b"\n"


@scene
def firmware(page):
    page.follow("wiregraph sub")
    (page.folder / "dev").mkdir()
    (page.folder / "dev/Pump").symlink_to(re.search(r"/dev/pts/\d+", page.last.out)[0])
    page.up()[0].await_route("write.raw.pump.motor.speed")
    page.follow()
    (page.folder / "dev/Pump").unlink()  # The pty's number is free for anyone once QEMU ends.


@scene
def membership(page):
    old = page.run_node("old", ["--node", "old-mast"])
    other = page.run_node("other", ["--node", "b", "--join", old.address])
    other.await_members(old)
    old.kill()
    del page.nodes["old"]
    page.mesh.ports[7640] = int(other.address.rpartition(":")[2])
    other.await_members(old, state="dead")
    page.follow()
    other.await_members(old, state="left")


@scene
def operators(page):
    page.follow("wiregraph state")
    page.meanwhile = lambda: page.nodes["a"].run(
        "pub", "read.logical.fleet.boats.fix", "--format", "csv", input="boat,lat\n257,60\n")
    page.follow()
    assert page.last.rows[0] == {"boat": 257, "lat": 60}


@scene
def python(page):
    page.follow()
    assert page.last.lines[0].startswith("81.5 ") and page.last.lines[-1] == "b'normal'"


@scene
def queries(page):
    a, = page.up()
    a.run("pub", RAW, "--format", "csv", input="celsius\n80\n")
    page.meanwhile = lambda: a.run("members")


@scene
def security(page):
    page.write("buoy.key", os.urandom(16).hex()).chmod(0o600)
    page.follow("--client")
    page.nodes["shore"].run("pub", SMOOTH, input="80\n")
    page.meanwhile = lambda: page.nodes["shore"].run("pub", SMOOTH, input="81.5\n")


@scene
def storage(page):
    page.follow("store verify")
    page.up()[0].run("pub", RAW, input="81.5\n")
    page.starts_its_own = True
    page.nodes["mast"].stop()


@scene
def writes(page):
    with LineDevice(page.folder / "engine", lambda line: line.replace("FAN", "F") + "\n") as fan:
        page.follow("wiregraph write")
        await_state(page.up()[0], "engine", "connected")
        page.follow()
        assert "FAN,60" in fan.heard


@pytest.mark.parametrize("path", PAGES, ids=name)
def test_a_reader_can_follow(mesh, path):
    page = Reader(mesh, path)
    SCENES.get(name(path), lambda page: None)(page)
    page.follow()


def test_nothing_is_kept_for_a_page_or_a_line_that_has_gone():
    assert set(SCENES) <= set(map(name, PAGES))
    assert {path.stem for path in (ROOT / "tests/integration/contexts").iterdir()} <= {
        page.stem for page in PAGES}
    for pattern in NOT_RUN:
        assert any(re.match(pattern, command) for page in PAGES for command in shell_lines(page))


def shell_lines(page):
    return [command for block in blocks(page) if block.language in ("sh", "console")
            for _, command, _ in shell_commands(block)]


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_each_command_job_and_option_in_the_prose_exists(page):
    text = page.read_text()
    for command, rest in re.findall(r"`wiregraph ([a-z]+)([^`|&;]*)", text):
        usage = subprocess.run([WIREGRAPH, command, "--help"], capture_output=True, text=True)
        assert usage.returncode == 0, command
        for option in re.findall(r" (--[a-z-]+)", rest):
            assert option in usage.stdout, (command, option)
    jobs = re.findall(r"^  (\w+)", subprocess.check_output([ROOT / "dev"], text=True), re.M)
    assert set(re.findall(r"\./dev (\w+)", text)) <= set(jobs)
    for example in re.findall(r"\./dev example ([a-z-]+)", text):
        assert (ROOT / "examples" / example / "run.py").exists()


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-")
                                  for text in headings], (page.name, anchor)
        assert page is PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
