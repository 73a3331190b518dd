"""Backups, damage, newer formats and restarts, on real nodes."""

import contextlib
import ctypes
import struct
import subprocess

import pytest

from harness import clock_at, numbered, until
from secured import secured

ROUTE = "read.raw.hold.bilge.level"
TEXT = numbered(0, 20000, 60)


def recorded(mesh):
    node = mesh.node("a")
    node.run("pub", ROUTE, "--retain", input=TEXT)
    return node


def test_a_backup_taken_under_load_restores_on_another_host(mesh):
    a, backup = recorded(mesh), mesh.folder / "a.backup"
    writer = a.spawn("pub", ROUTE)
    writer.send(numbered(20000, 30000, 60))
    assert a.rows("store", "backup", backup)[0]["state"] == "sound"
    assert a.rows("store", "verify")[0]["damaged"] == 0
    assert "stop it first" in a.run("store", "restore", backup, status=1).err
    writer.wait()
    a.stop()

    spare = mesh.node("a", start=False)
    spare.run("store", "restore", "-", input=backup)
    restored = spare.start().run("replay", ROUTE, status=None).out
    assert restored.startswith(TEXT) and numbered(0, 30000, 60).startswith(restored)
    spare.run("pub", ROUTE, input="after\n")
    replay = spare.run("replay", ROUTE, status=3)
    assert replay.out == restored + "after\n" and "restarted" in replay.err


def test_a_backup_replaces_only_a_backup_or_an_empty_file(mesh):
    a, backup, notes = recorded(mesh), mesh.folder / "a.backup", mesh.folder / "notes"
    a.stop()
    notes.write_text("keep")
    for other in notes, a.data / "store/data.mdb":
        assert "name another file" in a.run("store", "backup", other, status=2).err
    assert notes.read_text() == "keep"
    backup.touch()
    for _ in range(2):
        a.run("store", "backup", backup)
    assert a.rows("store", "verify", backup)[0]["state"] == "sound"
    assert a.start().run("replay", ROUTE).out == TEXT


def test_a_bad_backup_is_refused_and_changes_nothing(mesh):
    a = recorded(mesh)
    a.stop()
    good = a.run("store", "backup", "-").data
    middle = good.index(b"%060d" % 12345)
    for bad, status, cause in [
            (good[:-20], 1, "cut short"), (good + b"x", 1, "does not end"),
            (good[:middle] + b"x" + good[middle + 1:], 1, "is damaged"),
            (good[:20] + struct.pack("<I", 2) + good[24:], 1, "newer wiregraph"),
            (b"", 2, "not a backup"), (TEXT, 2, "not a backup")]:
        assert cause in a.run("store", "restore", "-", input=bad, status=status).err
    assert [path.name for path in a.data.glob("store*")] == ["store"]
    assert a.start().run("replay", ROUTE).out == TEXT


def test_damage_is_found_and_salvaged_and_named_as_a_gap(mesh):
    a = recorded(mesh)
    a.stop()
    file = a.data / "store/data.mdb"
    file.write_bytes(file.read_bytes().replace(b"%060d" % 12345, b"x" * 60))
    assert a.rows("store", "verify", status=1)[0]["state"] == "damaged"
    assert "set aside" in a.start().log and (a.data / "store.damaged.1/data.mdb").exists()
    replay = a.run("replay", ROUTE, status=3)
    numbers = [int(line) for line in replay.lines]
    lost = sorted(set(range(20000)) - set(numbers))
    assert numbers == sorted(numbers) and 12345 in lost and len(lost) < 3000
    assert "damaged" in replay.err and str(len(lost)) in replay.err.replace(",", "")
    assert a.rows("store", "verify")[0]["state"] == "sound"


def checksummed(key, value):
    xxhash = ctypes.CDLL("libxxhash.so.0")
    xxhash.XXH3_64bits.restype = xxhash.XXH3_64bits_withSeed.restype = ctypes.c_uint64
    seed = ctypes.c_uint64(xxhash.XXH3_64bits(key, ctypes.c_size_t(len(key))))
    return value + struct.pack(
        "<Q", xxhash.XXH3_64bits_withSeed(value, ctypes.c_size_t(len(value)), seed))


def test_a_store_of_a_newer_version_is_refused_untouched(mesh):
    a = recorded(mesh)
    a.stop()
    backup = a.run("store", "backup", "-").data
    start = next(at for at in range(len(backup) - 10) if backup[at:at + 4] == b"\1\0\0\0"
                 and backup[at + 5:at + 10] == b"\0\0\0f\1")
    stored = backup[start + 9:start + 9 + backup[start + 4]]
    file = a.data / "store/data.mdb"
    newer = file.read_bytes().replace(stored, checksummed(b"f", b"\2" + stored[1:-8]))
    file.write_bytes(newer)
    refusal = a.run("run", "--node", "a", "--listen", "none", status=1).err
    assert "format 2" in refusal and "newer wiregraph" in refusal
    assert file.read_bytes() == newer and not list(a.data.glob("store.*"))


def test_restarting_each_secured_node_under_load_loses_nothing(mesh):
    mesh.deploy(f"""
        nodes:
          a: {{listen: "127.0.0.1:1"}}
          b: {{listen: "127.0.0.1:2"}}
          c: {{listen: "127.0.0.1:3"}}
        routes:
          {ROUTE}: {{node: b, retain: {{max: 100MB, copies: [c]}}}}
    """)
    a, b, c = secured(mesh, "a", "b", "c")
    writer, reader = a.spawn("pub", ROUTE), c.spawn("sub", ROUTE, "--from", "start")
    for step, node in enumerate([a, b, c]):
        writer.send(numbered(step * 2000, step * 2000 + 1000))
        until(lambda: len(reader.lines) > step * 2000)
        node.stop()
        writer.send(numbered(step * 2000 + 1000, step * 2000 + 2000))
        node.start()
    writer.wait()
    until(lambda: len(reader.lines) >= 6000)
    assert reader.out == numbered(0, 6000) and "gap" not in reader.err


def test_booting_years_ahead_evicts_nothing(mesh):
    mesh.deploy(f"nodes: {{a: {{}}}}\nroutes: {{{ROUTE}: {{retain: {{for: 1d}}}}}}")
    a = mesh.node("a")
    a.run("pub", ROUTE, input=TEXT)
    for boot in range(2):
        a.kill()
        a.start(env=clock_at("2090-01-01")).run("pub", ROUTE, input=f"{boot}\n")
    assert a.run("replay", ROUTE).out == TEXT + "0\n1\n"


@contextlib.contextmanager
def node_on_disk(mesh, megabytes):
    disk = mesh.folder / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", f"-osize={megabytes}m", "none", disk]).returncode:
        pytest.skip("cannot mount a small disk here")
    try:
        node = mesh.node("a", start=False)
        node.data = disk / "a"
        yield node.start()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("megabytes", [2, 20])
def test_a_node_keeps_recording_on_a_full_disk(mesh, megabytes):
    with node_on_disk(mesh, megabytes) as a:
        a.run("pub", "read.raw.hold.door.state", "--retain", input=numbered(0, 50, 1000))
        for first in range(0, 30000, 5000):  # In parts, as it takes hundreds of commits.
            a.run("pub", ROUTE, "--retain", input=numbered(first, first + 5000, 1000))
        assert "evicting the oldest" in a.log
        a.kill()
        replay = a.start().run("replay", ROUTE, status=3)
        kept, count = replay.out, len(replay.lines)
        assert f"{30000 - count} records missing" in replay.err
        assert count > megabytes * 500 and kept == numbered(30000 - count, 30000, 1000)
        assert a.run("replay", "read.raw.hold.door.state").out == numbered(0, 50, 1000)
        a.run("pub", ROUTE, input="more\n")


def test_a_record_too_large_for_the_disk_is_refused_and_costs_no_history(mesh):
    with node_on_disk(mesh, 4) as a:
        a.run("pub", ROUTE, "--retain", input=TEXT)
        assert "more than half" in a.run("pub", ROUTE, input="x" * 5000000, status=None).err
        a.run("pub", ROUTE, input="more\n")
        assert a.run("replay", ROUTE).out == TEXT + "more\n"


def test_a_node_records_on_beside_a_file_that_takes_the_rest_of_its_disk(mesh):
    with node_on_disk(mesh, 8) as a:
        a.run("pub", ROUTE, "--retain", input=numbered(0, 2000, 1000))
        other = a.data.parent / "other"
        with pytest.raises(OSError):
            other.write_bytes(bytes(8 << 20))
        for first in range(2000, 6000, 500):
            a.run("pub", ROUTE, input=numbered(first, first + 500, 1000))
        other.unlink()
        held = len(a.run("replay", ROUTE, status=3).lines)
        a.run("pub", ROUTE, input=numbered(6000, 8000, 1000))
        assert held > 1000
        assert a.run("replay", ROUTE, status=3).out == numbered(6000 - held, 8000, 1000)
