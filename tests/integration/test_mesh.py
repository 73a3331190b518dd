"""The promise, on real processes: across nodes, through crashes, and beside stalled readers."""

import random
import re
import signal
import threading

import pytest

from harness import SANITIZED, numbered, shared_data, until

ROUTE = "read.raw.test.lines.all"


def follow(node, *options):
    """A live subscriber that is known to be attached: the route's first record is 'ready'."""
    reader = node.spawn("sub", ROUTE, "--from", "start", *options)
    until(lambda: reader.lines, "the subscriber to attach")
    return reader


def test_a_recording_crosses_a_chain_of_nodes_byte_for_byte(mesh):
    recording = shared_data("aisparser-sar.nmea")
    data = recording.read_bytes()
    a, _, c = mesh.up("a", "b", "c")
    reader = c.spawn("sub", ROUTE, "--count", data.count(b"\n"))
    until(lambda: "waiting for" in reader.err, "the subscriber to wait")
    a.run("pub", ROUTE, "--retain", input=b"")
    c.await_route(ROUTE)
    history = c.spawn("sub", ROUTE, "--from", "start", "--count", data.count(b"\n"))
    a.run("pub", ROUTE, input=recording)
    assert history.wait().data == data
    assert c.run("replay", ROUTE).data == data
    assert reader.wait().data == data


def test_publishing_elsewhere_is_forwarded_to_the_owner(mesh):
    a, b = mesh.up("a", "b")
    a.run("pub", ROUTE, "--retain", input=numbered(0, 10))
    b.await_route(ROUTE)
    b.run("pub", ROUTE, input=numbered(10, 5000))
    b.kill()
    assert a.run("replay", ROUTE).out == numbered(0, 5000)


@pytest.mark.parametrize("seed", range(3))
def test_killing_any_node_leaves_no_hole_and_no_duplicate(mesh, seed):
    nodes = a, b, c = mesh.up("a", "b", "c")
    a.run("pub", ROUTE, "--retain", input=numbered(0, 1))
    b.await_route(ROUTE)
    reader, writer = follow(c), b.spawn("pub", ROUTE)
    writer.send(numbered(1, 2))
    until(lambda: len(reader.lines) == 2, "the publisher to attach")

    chance, count = random.Random(seed), 2
    for victim in chance.sample(nodes * 2, 6):
        more = chance.randrange(1, 40_000)
        writer.send(numbered(count, count + more))
        count += more
        victim.kill()
        victim.start()
    writer.wait()
    a.kill()
    a.start()
    assert a.run("replay", ROUTE).out == numbered(0, count)
    until(lambda: reader.out.endswith(f"\n{count - 1}\n"), "the last record")
    assert reader.out == numbered(0, count)
    assert "gap" not in reader.err


def accounted(reader, width):
    """Checks that each jump in a reader's numbers is named by a gap; returns how many it read."""
    numbers = [int(line) for line in reader.lines[1:]]
    assert numbers == sorted(set(numbers)) and all(len(line) == width for line in reader.lines[1:])
    missing = sum(int(count) for count in re.findall(r"(\d+) records? missing", reader.err))
    assert len(numbers) + missing == numbers[-1] + 1
    return len(numbers)


@pytest.mark.parametrize("retained", [False, True])
@pytest.mark.parametrize("stalled", ["client", "peer"])
def test_a_stalled_subscriber_holds_nobody_up_and_costs_no_memory(mesh, stalled, retained):
    # The healthy reader is lossless only if it is never taken for stalled, so it reads in step.
    retain = "retain: {max: 1GB}" if retained else "stall: 100ms"
    mesh.deploy(f"""
        mesh: test
        nodes: {{a: {{listen: "127.0.0.1:1"}}, b: {{listen: "127.0.0.1:2"}}}}
        routes: {{{ROUTE}: {{node: a, {retain}}}}}
        """)
    a, b = mesh.up("a", "b")
    writer = a.spawn("pub", ROUTE)
    writer.send("ready\n")
    healthy, slow = follow(a), follow(b)
    slow.signal(signal.SIGSTOP) if stalled == "client" else b.freeze()

    width, step, steps = 3999, 360, 30 if SANITIZED else 70
    for i in range(steps):
        writer.send(numbered(i * step, (i + 1) * step, width))
        size = len("ready\n") + (i + 1) * step * (width + 1)
        until(lambda: healthy.out_path.stat().st_size == size, "the healthy subscriber")
    if not SANITIZED:
        assert max(a.memory(), b.memory()) < steps * step * width / 2
    assert "gap" not in healthy.err

    slow.signal(signal.SIGCONT) if stalled == "client" else b.thaw()
    writer.wait()
    last = numbered(steps * step - 1, steps * step, width).encode()
    until(lambda: slow.data.endswith(last), "the slow subscriber")
    received = accounted(slow, width)
    assert received == steps * step if retained else received < steps * step


def test_an_unretained_route_paces_its_publisher_to_a_slow_reader(mesh):
    mesh.deploy(f"""
        mesh: test
        nodes: {{a: {{listen: "127.0.0.1:1"}}, b: {{listen: "127.0.0.1:2"}}}}
        routes: {{{ROUTE}: {{node: a, stall: 1h}}}}
        """)
    a, b = mesh.up("a", "b")
    writer = a.spawn("pub", ROUTE)
    writer.send("ready\n")
    reader = follow(b)
    reader.signal(signal.SIGSTOP)
    lines = numbered(0, 60_000, 999)
    feeding = threading.Thread(target=writer.send, args=[lines])
    feeding.start()
    feeding.join(0.5)
    assert feeding.is_alive()
    reader.signal(signal.SIGCONT)
    feeding.join()
    writer.wait()
    until(lambda: reader.out_path.stat().st_size >= len(lines) + 6, "every record")
    assert reader.out == "ready\n" + lines


def test_an_unretained_owner_that_restarts_says_so(mesh):
    a, b = mesh.up("a", "b")
    a.run("pub", ROUTE, input="before\n")
    reader = follow(b)
    a.stop()
    a.start()
    a.run("pub", ROUTE, input="after\n")
    until(lambda: len(reader.lines) == 2, "the record after the restart")
    assert reader.lines == ["before", "after"]
    assert "restarted" in reader.err


def test_a_directory_that_was_copied_back_is_a_gap_and_not_a_silent_loss(mesh):
    a, b = mesh.up("a", "b")
    a.run("pub", ROUTE, "--retain", input=numbered(0, 5))
    a.stop()
    mesh.start(["cp", "-a", a.data, mesh.folder / "old"]).wait()
    a.start().run("pub", ROUTE, input=numbered(5, 10))
    reader = follow(b)
    until(lambda: len(reader.lines) == 10, "ten records")
    a.stop()
    a.data.rename(mesh.folder / "new")
    (mesh.folder / "old").rename(a.data)
    a.start()
    until(lambda: "restarted" in reader.err, "the gap")
    a.run("pub", ROUTE, input="more\n")
    until(lambda: len(reader.lines) == 11, "the next record")
    assert reader.out == numbered(0, 10) + "more\n"


def test_replay_of_an_unknown_or_unreachable_route_says_which(mesh):
    a, b = mesh.up("a", "b")
    unknown = b.spawn("replay", "read.raw.test.lines.typo")
    a.run("pub", ROUTE, "--retain", input="x\n")
    b.await_route(ROUTE)
    near = b.spawn("replay", ROUTE + "l")
    a.kill()
    assert "node a holds" in b.run("replay", ROUTE, status=1).err
    assert "no node has the route" in unknown.wait(1).err
    assert f"did you mean {ROUTE}?" in near.wait(1).err


def test_an_empty_replay_ends_well_though_its_reader_wakes_as_the_answer_comes(mesh):
    """The reload wakes b's reader in the very turn in which a's whole answer is read."""
    text = ('nodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}}\n'
            f"routes: {{{ROUTE}: {{node: a, retain: true, description: old}}}}\n")
    mesh.deploy(text)
    a, b = mesh.up("a", "b")
    b.run("replay", ROUTE)
    a.freeze()
    replay = b.spawn("replay", ROUTE)
    until(lambda: b.rows("subscribers", ROUTE, "--timeout", "200ms", status=None), "the request")
    b.freeze()
    mesh.deploy(text.replace("old", "new"))
    b.process.signal(signal.SIGHUP)
    a.thaw()
    a.run("replay", ROUTE)
    b.thaw()
    assert replay.wait().out == ""
