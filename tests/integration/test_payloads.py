"""Lazy payloads: headers flow, and bytes move only when they are opened."""

import random
import shutil

from harness import example, limit_disk, until

FRAMES = "read.bulk.t.t.frame"
CLOUD = random.Random(1).randbytes(3_000_000)


def start(mesh, settings="lazy: true, retain: true"):
    mesh.deploy(f"""
        mesh: test
        nodes: {{a: {{listen: "127.0.0.1:1"}}, b: {{listen: "127.0.0.1:2"}}}}
        routes: {{{FRAMES}: {{node: a, schema: {{n: u32}}, {settings}}}}}
        """)
    return mesh.up("a", "b")


def test_a_reader_of_headers_moves_no_payload(mesh):
    a, b = start(mesh)
    for n in range(3):
        a.run("attach", FRAMES, "-", f"n={n}", input=CLOUD[n:])
    a.kill()
    a.start()
    rows = b.run("replay", FRAMES, "--envelope").rows
    assert [row["n"] for row in rows] == [0, 1, 2]
    assert b.counter("link_received_bytes_total") < 100_000
    assert b.counter("payloads_opened_total") == 0
    assert b.run("payload", rows[1]["envelope"]["id"]).data == CLOUD[1:]
    assert len(CLOUD) < b.counter("link_received_bytes_total") < len(CLOUD) + 200_000


def test_a_payload_past_its_lease_is_gone(mesh):
    a, b = start(mesh, "lazy: {max: 5MB}, retain: true")
    for n in range(4):
        a.run("attach", FRAMES, "-", f"n={n}", input=CLOUD)
    first = b.run("replay", FRAMES, "--envelope").rows[0]["envelope"]["id"]
    until(lambda: "is gone" in b.run("payload", first, status=None).err, "the eviction")
    assert b.run("payload", FRAMES).data == CLOUD


def test_a_replicated_ack_covers_the_payload(mesh):
    a, b = start(mesh, "lazy: true, retain: {copies: [b], acks: 2}")
    a.run("attach", FRAMES, "-", "n=1", input=CLOUD)
    a.kill()
    shutil.rmtree(a.data)
    b.await_members(a, state="dead")
    assert b.run("payload", FRAMES, status=None).data == CLOUD


def test_a_publisher_that_keeps_the_payload_reads_it_only_on_demand(mesh):
    a, b = start(mesh)
    file = mesh.folder / "cloud"
    file.write_bytes(CLOUD)
    source = b.spawn("attach", FRAMES, file, "n=7", "--serve")
    assert a.run("sub", FRAMES, "--from", "start", "--count", 1).rows == [{"n": 7}]
    assert "served" not in source.err
    assert a.run("payload", FRAMES).data == CLOUD
    file.write_bytes(CLOUD[1:])
    assert "does not match" in a.run("payload", FRAMES, status=1).err
    file.unlink()
    assert "is gone" in a.run("payload", FRAMES, status=1).err


def test_attach_names_what_is_wrong(mesh):
    a, _ = start(mesh)
    assert "no field" in a.run("attach", FRAMES, "-", "m=1", status=2).err
    assert "field n" in a.run("attach", FRAMES, "-", "n=x", status=2).err
    assert "limit" in a.run("attach", FRAMES, "-", input=CLOUD * 3, status=2).err
    a.run("pub", "read.raw.t.t.plain", input="x\n")
    assert "lazy: true" in a.run("attach", "read.raw.t.t.plain", "-", status=2).err


def test_the_lidar_example():
    assert "published 6000000 bytes, opened 1000000" in example("lazy-lidar")


def test_a_payload_that_outweighs_the_room_in_the_store_is_staged_whole_with_its_header(mesh):
    mesh.deploy(f"nodes: {{a: {{}}}}\nroutes: {{{FRAMES}: {{lazy: {{lease: 1h}}}}}}")
    a = mesh.node("a")
    limit_disk(a, 2 << 20)
    a.run("pub", "read.raw.t.t.kept", "--retain", input="The store learns its size.\n")
    a.run("attach", FRAMES, "-", input=CLOUD)
    opening = a.spawn("payload", FRAMES, "--timeout", "80s")
    until(lambda: "payload opening" in a.run("credits", status=None).out, "the opening")
    limit_disk(a)
    assert opening.wait().data == CLOUD
