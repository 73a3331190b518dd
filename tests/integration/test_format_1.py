"""What version 0.1.0 stored and said must keep working."""

import lzma
import struct
import sys

import pytest

from harness import ROOT, numbered
from wire import Wire, pb

FIXTURES = ROOT / "tests/fixtures/format-1"
LINES, TYPED = "read.raw.old.lines.all", "read.raw.old.typed.all"


def assert_holds_the_recording(node, status):
    assert node.run("replay", LINES, status=status).out == numbered(0, 303, 20)
    rows = node.run("replay", TYPED, "--format", "jsonl", "--envelope", status=status).rows
    assert [(row["celsius"], row["place"]) for row in rows] == [(21.5, "bilge"), (-3, "mast")]
    assert {row["envelope"]["node"] for row in rows} == {"a"}


@pytest.mark.skipif(sys.maxsize < 2**32 or sys.byteorder != "little", reason="LMDB is not portable")
def test_a_store_is_read_and_carried_on(mesh):
    a = mesh.node("a", start=False)
    (a.data / "store").mkdir(parents=True)
    with lzma.open(FIXTURES / "data.mdb.xz") as store:
        (a.data / "store/data.mdb").write_bytes(store.read())
    assert_holds_the_recording(a.start(), status=0)
    a.run("pub", LINES, input=numbered(303, 305, 20))
    assert a.run("replay", LINES).out == numbered(0, 305, 20)


def test_a_backup_is_restored(mesh):
    a = mesh.node("a", start=False)
    a.run("store", "restore", FIXTURES / "backup")
    assert_holds_the_recording(a.start(), status=3)


def gist(frame):
    """What of a node's frame is the same in every run; None for one that need not come."""
    kind = frame.WhichOneof("body")
    body = getattr(frame, kind)
    if kind == "hello":
        return kind, body.node, body.oldest_protocol
    if kind == "opened":
        return kind, body.stream, body.offset, body.end_offset
    if kind == "credit":
        return kind, body.stream
    if kind == "ack":
        return kind, body.stream, body.settled, body.durable
    if kind == "batch":
        return kind, body.stream, body.count, body.origin.producer, body.columns
    return (kind, body.stream, body.error.status) if kind == "close" else None


def test_a_client_gets_the_same_answers(mesh):
    wire = Wire(mesh.node("a"), greeting=b"")
    for line in (FIXTURES / "conversation.txt").read_text().splitlines():
        data = bytes.fromhex(line[2:])
        if line[0] == ">":
            wire.link.sendall(struct.pack("<I", len(data)) + data)
        else:
            assert gist(pb.Frame.FromString(data)) in map(gist, wire.frames())
