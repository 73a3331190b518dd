"""Each service carries on from what version 0.1.0 left in a data directory.

`record` is what was done to that directory. Running this file does it again with the present
build, into the archive that it is given: for the fixture of a new format."""

import re
import runpy
import sys
import tarfile
from pathlib import Path

import pytest

from derived import publish
from devices import shadow
from emulated import LineDevice
from harness import ROOT, WIREGRAPH, Mesh, clock_at, numbered, until
from secured import Client, credentials, invite
from test_mqtt import MOSQUITTO, client, start_broker

import wiregraph as wg

pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="there is no mosquitto")

FIXTURES = ROOT / "tests/fixtures/format-1"
DEPLOYMENT = (FIXTURES / "services.yaml").read_text()
OPERATORS = re.findall(r"read\.logical\.old\.op\.\w+", DEPLOYMENT)
FAN, FRAMES, CLOUD = "write.logical.old.fan.speed", "read.bulk.old.camera", "read.raw.old.cloud"
LAST, INSTALLED = "state.logical.old.rows.last", "read.logical.old.rows.installed"
PIXELS = bytes(range(256)) * 1100
HALVES = range(0, 21), [*range(21, 40), 100, 200]
# Each step of middleware, and the times that it passes of those that are offered to the old node.
STEPS = {"idempotent": [4, 5, 6], "rate": [4], "dedupe": [4, 6]}


def feed(node, times):
    for side, delay in ("right", 0.5), ("left", 0):
        publish(node, f"read.raw.old.rows.{side}",
                [{"t": t + delay, "k": "pq"[t % 2], "x": t * 7 % 9} for t in times])


def offer(node, first, keys):
    for step in STEPS:
        publish(node, f"read.raw.old.step.{step}",
                [{"t": t, "k": k, "x": 0} for t, k in enumerate(keys, first)])


def replay(node, route, *more):
    return node.run("replay", route, *more, status=None)


def settle(node):
    """Waits until each operator has taken all of its input, and that is durable."""
    until(lambda: not any(row["lag"] for row in node.rows("subscribers", "*.rows.*")), "operators")
    node.run("pub", "read.raw.old.adopted.ticks", "--retain", input="tick\n")


def record(mesh):
    mesh.deploy(DEPLOYMENT)
    start_broker(mesh)
    # So that its certificates stay valid and its records fresh.
    future, lasting = clock_at("2090-01-01"), ("--expires", "30000d")
    a = mesh.node("a", start=False)
    mesh.start([WIREGRAPH, "init", "--node", "a", "--data", a.data], b"", future).wait()
    a.start(env=future)
    b = mesh.node("b", "--token", invite(a, "b", *lasting), start=False).start(env=future)
    b.run("pub", "read.raw.old.afar.all", "--retain", input="afar\n")
    a.await_route("read.raw.old.afar.all")
    b.stop()
    Client(mesh, a, "office", a, *lasting)
    Client(mesh, a, "thief", a, *lasting)
    a.run("revoke", "thief")

    symbols = mesh.folder / "symbols.py"
    symbols.write_text(mesh.run("gen", "python", mesh.file).out)
    ports = runpy.run_path(str(symbols))["Ports"].Read
    with wg.Graph(a.data) as graph:
        graph.connect(graph.read(ports.Raw.Old.Rows.Left.V1).open().pipe(wg.filter_by("t > 99")),
                      ports.Logical.Old.Rows.Installed.V1)
    a.run("pub", f"{CLOUD}.out", input="sent\n")
    feed(a, HALVES[0])
    publish(a, "read.raw.old.rows.checked", [{"t": 1, "k": "p", "x": 0}])
    offer(a, 0, "opq")
    a.run("pub", "read.raw.old.letters.all", input=numbered(0, 4))
    a.run("pub", "read.raw.old.jobs.new", input=numbered(0, 5))
    a.run("take", "jobs", "--count", 2)
    a.run("pub", "read.raw.old.parcels.all", input=numbered(0, 3))
    publish(a, "read.raw.old.votes.one", [{"round": "r", "choice": "yes"}])
    a.run("attach", f"{FRAMES}.frame", "-", "n=1", input=PIXELS)
    for n in range(11):
        a.run("kv", "settings", "put", f"key{n}", f"value{n}")
    for percent in 20, 60:
        a.run("write", FAN, f"percent={percent}")
    a.run("sub", f"{FRAMES}.pixels", "--from", "start", "--count", 1)
    settle(a)
    a.stop()
    a.start(env=future)
    until(lambda: "is connected" in a.log, "the bridge")
    settle(a)
    a.kill()
    return {"a": a.data, "b/credentials": b.data / "credentials",
            **{f"client-{name}": mesh.folder / f"client-{name}" for name in ("office", "thief")}}


@pytest.fixture(params=["store", "backup"])
def a(mesh, request):
    """The old node, on its store as it was left or as restored from a backup of that."""
    if sys.maxsize < 2**32 or sys.byteorder != "little":
        pytest.skip("LMDB is not portable")
    with tarfile.open(FIXTURES / "services.tar.xz") as archive:
        archive.extractall(mesh.folder)
    mesh.deploy(DEPLOYMENT)
    node = mesh.node("a", start=False)
    node.data = mesh.folder / "a"
    if request.param == "backup":
        node.run("store", "restore", "-", input=node.run("store", "backup", "-").data)
    return node.start()


def test_operators_give_what_an_unbroken_run_gives(mesh, a):
    feed(a, HALVES[1])
    assert [row["t"] for row in a.run("sub", INSTALLED, "--from", "start", "--count", 2,
                                      status=None).rows] == [100, 200]
    with Mesh() as other:
        other.deploy(DEPLOYMENT)
        unbroken = other.node("a")
        for half in HALVES:
            feed(unbroken, half)
        settle(unbroken)
        for route in OPERATORS:
            until(lambda: replay(a, route).rows == replay(unbroken, route).rows != [], route)


def test_queues_and_primitives_go_on_where_they_were(a):
    a.run("pub", "read.raw.old.jobs.new", input="5\n")
    assert a.run("take", "jobs", "--count", 4, status=None).out == numbered(2, 6)
    a.run("pub", "read.raw.old.parcels.all", input=numbered(3, 6))
    parts = "read.logical.old.parcels.one", "read.logical.old.parcels.two"
    until(lambda: sorted(n for part in parts for n in replay(a, part).lines) == list("012345"),
          "each parcel once")
    publish(a, "read.raw.old.votes.two", [{"round": "r", "choice": "yes"}])
    [verdict] = until(lambda: replay(a, "read.logical.old.votes.verdict").rows, "the verdict")
    assert (verdict["outcome"], verdict["value"], verdict["votes"]) == ("agreed", "yes", 2)


def test_middleware_remembers_what_it_has_seen(a):
    offer(a, 3, "qrps")
    for step, passed in STEPS.items():
        rows = replay(a, f"read.raw.old.step.{step}").rows
        assert [row["t"] for row in rows if row["t"] >= 3] == passed, step


def test_a_scatter_delivers_its_spool_and_takes_a_new_part(mesh, a):
    a.stop()
    mesh.deploy(DEPLOYMENT.replace("letters.far]", "letters.far, read.logical.old.letters.new]"))
    a.start().run("pub", "read.raw.old.letters.all", input=numbered(4, 9))
    b = mesh.node("b", start=False)
    b.data = mesh.folder / "b"
    b.start()

    def parts():
        return [replay(node, f"read.logical.old.letters.{part}").lines
                for node, part in [(a, "near"), (b, "far"), (a, "new")]]
    until(lambda: set(sum(parts(), [])) == set("012345678"), "every letter")
    near, far, new = parts()
    assert sorted(near + far + new) == list("012345678")
    assert (near[:2], far[:2]) == (["0", "2"], ["1", "3"]) and new


@pytest.mark.parametrize("a", ["store"], indirect=True)  # A restore makes gaps of its own.
def test_a_scatter_knows_that_its_spool_has_not_been_carried_away(mesh, a):
    near = "read.logical.old.letters.near"
    a.stop()
    mesh.deploy(DEPLOYMENT.replace("letters.far]", "letters.new]"))
    a.start().run("pub", "read.raw.old.letters.all", input="x\nx\n")
    until(lambda: "x" in replay(a, near).lines, "a new letter")
    assert [row["cause"] for row in a.rows("gaps", near, status=None)] == ["upstream"]


def test_values_commands_and_payloads_are_kept(mesh, a):
    assert a.run("state", LAST, "q").rows[0]["t"] == 19.5
    for n in 0, 10:
        assert a.rows("kv", "settings", "get", f"key{n}")[0]["value"] == f"value{n}"
    assert (shadow(a, FAN)["desired"], shadow(a, FAN)["version"]) == ({"percent": 60}, 2)
    assert "version 2" in [row.get("detail") for row in a.rows("audit") if row["time"] > "2090"]
    with LineDevice(mesh.folder / "tty", lambda line: f"F,{line[4:]}\n") as device:
        until(lambda: "FAN,60" in device.heard, "the stored command")

    [frame] = replay(a, f"{FRAMES}.frame", "--envelope").rows
    assert a.run("payload", frame["envelope"]["id"]).data == PIXELS
    a.run("attach", f"{FRAMES}.frame", "-", "n=2", input=b"next")
    opened = a.run("sub", f"{FRAMES}.pixels", "--from", "start", "--count", 2, status=None)
    assert opened.data == PIXELS + b"\nnext\n"

    publish(a, "read.raw.old.rows.checked", [{"t": 1e6, "k": "p", "x": 0}])
    assert a.counter("time_jumps_total") == 1
    assert replay(a, "read.raw.old.adopted.ticks").out == "tick\n" * 2


def test_the_bridge_repeats_nothing_and_admits_the_crash(mesh, a):
    a.stop()
    broker = start_broker(mesh)
    reader = client(mesh, "mosquitto_sub", "-t", "out", "-i", "reader")
    until(lambda: "SUBACK to reader" in broker.err, "the subscriber")
    a.start().run("pub", f"{CLOUD}.out", input="new\n")
    assert until(lambda: reader.lines, "the record") == ["new"]
    until(lambda: re.search("(?s)restarted.*link", replay(a, f"{CLOUD}.in").err), "both gaps")


def test_credentials_still_admit_and_still_refuse(mesh, a):
    a.await_route("read.raw.old.afar.all")
    assert Client(mesh, a, "office").run("replay", "read.raw.old.jobs.new", status=None).lines
    assert "revoked" in Client(mesh, a, "thief").run("members", status=1).err
    b = mesh.node("b", start=False)
    b.data = mesh.folder / "b"
    b.start().await_members(a)
    before = credentials(b)
    b.run("renew")
    assert credentials(b) != before


def test_a_schema_that_would_misread_the_records_is_refused(mesh, a):
    mesh.deploy(DEPLOYMENT.replace("{n: u32}", "{n: string}"))
    assert "cannot change from u32" in a.run("reload", status=None).err


if __name__ == "__main__":
    with Mesh() as recording, tarfile.open(Path(sys.argv[1]), "w:xz") as archive:
        for name, path in record(recording).items():
            archive.add(path, name, filter=lambda entry: entry if not re.search(
                r"(lock|reserve|sock)[^/]*$", entry.name) else None)
