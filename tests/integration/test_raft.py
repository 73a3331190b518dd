"""Raft on real processes. The simulator tests its faults far harder."""

import pytest

from harness import example, until

ONE = """
nodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}}
raft: {settings: {members: [a], heartbeat: 10ms, election: 50ms, snapshot_every: 3}}
"""


def test_killing_the_leader_under_load_loses_no_acknowledged_write():
    assert "acknowledged writes are there" in example("raft")


def test_keys_are_read_written_swapped_and_kept(mesh):
    mesh.deploy(ONE)
    a, b = mesh.up("a", "b")  # b is no member, and passes requests on.
    assert "no such key" in b.run("kv", "settings", "get", "mode", status=1).err
    [put] = b.rows("kv", "settings", "put", "mode", "harbour", "--if-revision", 0)
    assert b.rows("kv", "settings", "get", "mode") == [{**put, "value": "harbour"}]
    refused = a.run("kv", "settings", "put", "mode", "sea", "--if-revision", 0, status=1)
    assert f"at revision {put['revision']}, not 0" in refused.err
    a.run("kv", "settings", "put", "mode", "sea", "--if-revision", put["revision"])
    a.run("kv", "settings", "put", "speed", "")
    a.run("kv", "settings", "delete", "speed")

    changes = b.run("sub", "state.logical.settings.kv.a", "--from", "start", "--count", 4,
                    "--format", "jsonl").rows
    assert [(row["key"], row["value"], row["deleted"]) for row in changes] == [
        ("mode", "harbour", False), ("mode", "sea", False), ("speed", "", False),
        ("speed", "", True)]
    a.kill()
    a.start()
    assert a.run("kv", "settings", "get", "mode").out == "sea\n"
    [status] = a.rows("kv", "settings", "status")
    assert status["keys"] == 1 and status["snapshot"] >= 3


def test_bad_requests_are_refused(mesh):
    mesh.deploy(ONE)
    a = mesh.node("a")
    assert "no Raft group 'other'" in a.run("kv", "other", "status", status=2).err
    assert "put KEY VALUE" in a.run("kv", "settings", "put", "mode", status=2).err
    assert "1 to 256 bytes" in a.run("kv", "settings", "get", "k" * 257, status=2).err
    assert "at most 65536" in a.run("kv", "settings", "put", "k", "v" * 70000, status=1).err
    until(lambda: a.rows("kv", "settings", "status")[0]["role"] == "leader")
    a.stop()
    mesh.deploy(ONE.replace("[a]", "[a, b]"))
    assert "had other members" in mesh.run("run", *a.arguments, "--data", a.data, status=1).err


@pytest.mark.parametrize("group, message", [
    ("{members: [a, a]}", "a member twice"),
    ("{members: [a, z]}", "no node 'z'"),
    ("{members: [a], heartbeat: 1s}", "'election' from twice that"),
    ("{}", "members")])
def test_a_bad_group_is_refused(mesh, group, message):
    path = mesh.deploy(f"nodes: {{a: {{}}}}\nraft: {{settings: {group}}}\n")
    assert message in mesh.run("check", path, status=2).err
