"""Copies: acks from several stores, catching up, standing in, and restoring the owner."""

import shutil

from harness import numbered, until

ROUTE = "read.raw.test.lines.all"


def start(mesh, acks):
    mesh.deploy(f"""
        mesh: test
        nodes:
          a: {{listen: "127.0.0.1:1"}}
          b: {{listen: "127.0.0.1:2"}}
          c: {{listen: "127.0.0.1:3"}}
        routes:
          {ROUTE}: {{node: a, retain: {{max: 100MB, copies: [b, c], acks: {acks}}}}}
        """)
    return mesh.up("a", "b", "c")


def wipe(node):
    node.kill()
    shutil.rmtree(node.data)
    node.start()


def test_an_ack_waits_for_enough_copies(mesh):
    a, b, c = start(mesh, acks=2)
    c.kill()
    a.run("pub", ROUTE, input=numbered(0, 100))
    b.kill()
    writer = a.spawn("pub", ROUTE, input=numbered(100, 200))
    until(lambda: a.run("replay", ROUTE).out == numbered(0, 200), "the owner to sync")
    assert writer.running
    c.start()
    writer.wait()
    a.kill()
    assert c.run("replay", ROUTE).out == numbered(0, 200)


def test_a_wiped_copy_catches_up_and_serves_a_third_node(mesh):
    a, b, c = start(mesh, acks=3)
    a.run("pub", ROUTE, input=numbered(0, 50_000))
    wipe(b)
    a.run("pub", ROUTE, input=numbered(50_000, 50_001))
    # Often b hears of this change to a's routes, and has no time to fetch it.
    a.run("pub", "read.raw.test.not.declared", "--retain", input="x\n")
    a.kill()
    c.kill()
    assert b.run("replay", ROUTE).out == numbered(0, 50_001)
    mesh.file = None
    other = mesh.node("d", join=[b])
    other.await_route(ROUTE)
    assert other.run("replay", ROUTE).out == numbered(0, 50_001)


def test_a_wiped_owner_takes_its_history_back(mesh):
    a, b, c = start(mesh, acks=3)
    a.run("pub", ROUTE, input=numbered(0, 1000))
    reader = b.spawn("sub", ROUTE, "--from", "start")
    wipe(a)
    a.run("pub", ROUTE, input=numbered(1000, 2000))
    b.await_members(a)
    until(lambda: len(reader.lines) == 2000, "the subscriber to carry on")
    assert reader.out == numbered(0, 2000)
    b.kill()
    c.kill()
    history = a.run("replay", ROUTE, status=3)
    assert history.out == numbered(0, 2000) and "restarted" in history.err
