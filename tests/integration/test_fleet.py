"""The fleet of docs/deployment.md, and what a supervisor sees of a node."""

import json
import os
import socket

import pytest

from harness import PATIENCE, ROOT, WIREGRAPH, Node, until
from lan import Lan, datagrams

RAW, SMOOTH = "read.raw.engine.coolant.temp", "read.logical.engine.coolant.temp"
NOTE, SECRET = "read.raw.mast.logbook.entry", "the key is under the anchor\n"


@pytest.fixture
def lan():
    with Lan() as lan:
        yield lan


def unit(mesh, name, file, *more):
    """A node with the command line of the systemd unit."""
    node = Node(mesh, name, mesh.folder / name, [file, "--lan", *more])
    mesh.nodes.append(node)
    return node


def exchange_notes(shore, mast):
    mast.run("pub", NOTE, "--retain", input=SECRET * 200)
    shore.await_route(NOTE)
    assert shore.run("replay", NOTE).out.endswith(SECRET * 200)


def test_three_hosts_enrol_find_each_other_and_show_an_eavesdropper_nothing(lan, mesh):
    hosts = {name: lan.host(name) for name in ("shore", "mast", "engine")}
    shore, mast, engine = nodes = [unit(mesh, name, ROOT / "deploy/fleet/mesh.yaml")
                                   for name in hosts]
    with lan.capture() as frames:
        shore.run("init", "--node", "shore")
        shore.start(wrapper=hosts["shore"])
        for node in mast, engine:
            token = shore.run("invite", node.name).out
            mesh.start([*hosts[node.name], WIREGRAPH, "enrol", "--token-file", "-",
                        "--data", node.data], token).wait()
            node.start(wrapper=hosts[node.name])
        for node in nodes:
            node.await_members(*nodes)
        mast.run("pub", RAW, "--format", "jsonl", input='{"celsius": 80}\n')
        assert mast.run("sub", SMOOTH, "--from", "start", "--count", 1,
                        "--format", "jsonl").rows == [{"celsius": 80}]
        exchange_notes(shore, mast)
        gossip = until(lambda: datagrams(frames, "10.77.0.1", 7640))
    assert datagrams(frames, "10.77.0.255", 7639), "no beacon was captured"
    seen = b"".join(frames)
    assert [word for word in (b"coolant", b"logbook", b"anchor", b"harbour") if word in seen] == []

    metrics = shore.spawn("sub", "debug.internal.shore.events.metrics", "--format", "jsonl")
    with lan.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        def both_refused():
            for datagram in gossip[0], gossip[0] + b"forged":
                sender.sendto(datagram, ("10.77.0.1", 7640))
            return {row["what"] for row in metrics.rows} >= {
                f'datagrams_refused_total{{cause="{cause}"}}' for cause in ("replayed", "forged")}
        until(both_refused)
    shore.await_members(*nodes)


def test_the_same_capture_reads_an_insecure_mesh(lan, mesh):
    shore, mast = (
        unit(mesh, name, ROOT / "deploy/mesh.yaml", "--node", name, "--insecure")
        .start(wrapper=lan.host(name)) for name in ("shore", "mast"))
    shore.await_members(mast)
    with lan.capture() as frames:
        until(lambda: exchange_notes(shore, mast) or any(b"anchor" in one for one in list(frames)))


def test_a_supervisor_hears_of_readiness_life_and_stopping(mesh):
    name = f"wiregraph-test-{os.getpid()}-{mesh.free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as supervisor:
        supervisor.bind("\0" + name)
        supervisor.settimeout(PATIENCE)
        ready = mesh.node("a", start=False).start(
            env={"NOTIFY_SOCKET": "@" + name, "WATCHDOG_USEC": "60000000"})
        assert [supervisor.recv(100) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
        ready.stop()
        until(lambda: supervisor.recv(100) == b"STOPPING=1")


def test_logs_have_levels_and_a_json_form(mesh):
    a = mesh.node("a", "--log-format", "json", "--log-level", "debug")
    a.run("members")
    until(lambda: "closed the connection" in a.log)
    a.stop()
    lines = [json.loads(line) for line in a.log.splitlines()]
    assert {line["level"] for line in lines} >= {"debug", "info"}
    assert (lines[-1]["level"], lines[-1]["message"]) == ("info", "node a has stopped")

    quiet = a.spawn("run", "--node", "a", "--listen", "none", "--log-level", "warning")
    until(lambda: a.run("members", status=None).status == 0)
    assert quiet.err == ""
    assert "warning" in a.run("run", "--log-level", "loud", status=2).err
