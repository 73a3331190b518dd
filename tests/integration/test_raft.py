"""Raft on real processes. The simulator tests its faults far harder."""

import shutil
import time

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


THREE = """
nodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}, c: {listen: "127.0.0.1:3"}}
raft: {settings: {members: [a, b, c], heartbeat: 20ms, election: 200ms, snapshot_every: 3}}
"""


def put(node, key, value, group="settings"):
    until(lambda: node.run("kv", group, "put", key, value, status=None).status == 0)


def get(node, key, group="settings"):
    def answer():
        asked = node.run("kv", group, "get", key, status=None)
        return asked.out.strip() or "no such key" in asked.err and "absent"
    return until(answer)


def role(node, group="settings"):
    return node.rows("kv", group, "status")[0]["role"]


def founded(mesh):
    mesh.deploy(THREE)
    nodes = mesh.up("a", "b", "c")
    until(lambda: all(role(node) != "new" for node in nodes))
    return nodes


@pytest.mark.parametrize("fault", ["restored", "salvaged", "wiped"])
def test_a_member_that_may_have_forgotten_a_write_makes_no_majority_without_it(mesh, fault):
    a, b, c = founded(mesh)
    put(a, "mode", "harbour")
    b.run("store", "backup", mesh.folder / "backup")
    c.stop()
    put(a, "mode", "the open sea")  # Only a and b have this.
    a.stop()
    b.stop()
    if fault == "restored":
        b.run("store", "restore", mesh.folder / "backup")
    elif fault == "salvaged":
        file = b.data / "store/data.mdb"
        file.write_bytes(file.read_bytes().replace(b"the open sea", b"x" * 12))
        b.run("store", "verify", status=1)
    else:
        shutil.rmtree(b.data)
    b.start()
    c.start().await_members(b)
    time.sleep(1)  # Several elections' time.
    assert role(b) == "new" and role(c) != "leader"
    a.start()
    assert get(b, "mode") == "the open sea"
    until(lambda: role(b) != "new")


def test_a_group_whose_members_are_all_restored_has_the_newest_backups_keys(mesh):
    nodes = founded(mesh)
    for number, node in enumerate(nodes):
        for key in "xy":
            put(node, f"{key}{number}", "kept")
        until(lambda: node.rows("kv", "settings", "status")[0]["keys"] == 2 * number + 2)
        # A follower may apply what the others have synced. This ack says that its own disk has it.
        node.run("pub", f"read.raw.x.synced.{node.name}", "--retain", input="x\n")
        node.run("store", "backup", node.data.with_suffix(".backup"))
    put(nodes[0], "later", "lost")
    for node in nodes:
        node.stop()
        node.run("store", "restore", node.data.with_suffix(".backup"))
    for node in nodes:
        node.start()
    assert [get(nodes[0], key) for key in ("x0", "y2", "later")] == ["kept", "kept", "absent"]


def test_a_reload_adds_tunes_and_removes_groups_but_never_changes_members(mesh):
    nodes = a, b, c = founded(mesh)
    put(a, "mode", "harbour")

    def reload(text):
        mesh.deploy(text)
        for node in nodes:
            node.run("reload")

    more = THREE.replace("raft: {", "raft: {more: {members: [a, b], election: 200ms}, ")
    reload(more.replace("20ms", "30ms"))
    put(c, "key", "value", "more")
    assert (get(c, "mode"), get(c, "key", "more")) == ("harbour", "value")
    reload(THREE)
    assert "no Raft group" in a.run("kv", "more", "status", status=2).err
    for changed in THREE.replace("[a, b, c]", "[a, b]"), more.replace("[a, b]", "[a, c]"):
        mesh.deploy(changed)
        assert "cannot change" in a.run("reload", status=None).err
    reload(more)
    assert get(a, "key", "more") == "value"
