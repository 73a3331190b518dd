"""Nodes that only dial out."""

from harness import numbered, until

ROUTE = "read.raw.test.lines.all"


def test_two_nodes_that_only_dial_out_reach_each_other_whichever_relay_lives(mesh):
    mesh.deploy(f"""
        mesh: test
        nodes:
          one: {{listen: "127.0.0.1:1"}}
          two: {{listen: "127.0.0.1:2"}}
          mast: {{}}
          tender: {{}}
        routes:
          {ROUTE}: {{node: mast, retain: {{max: 100MB}}}}
        """)
    one, two, mast, tender = mesh.up("one", "two", "mast", "tender")
    assert not mast.address
    reader = tender.spawn("sub", ROUTE, "--from", "start")
    count = 0
    for relay in None, one, two:
        if relay:
            relay.kill()
        mast.run("pub", ROUTE, input=numbered(count, count + 20_000))
        count += 20_000
        until(lambda: len(reader.lines) == count, "the records to be relayed")
        if relay is one:
            one.start()
    assert reader.out == numbered(0, count)
    one.run("pub", ROUTE, input="from the relay itself\n")
    assert mast.run("replay", ROUTE).lines[count:] == ["from the relay itself"]
