"""A retained route outlives a restart, so its producer must tell of whatever it has missed."""

import signal

import pytest

from harness import NO_ROOM, limit_disk, numbered, until

IN, OUT, SYNC = "read.raw.t.t.in", "read.logical.t.t.out", "read.raw.t.t.sync"
INGRESS = "write.internal.box.mailbox.ingress"


def deploy(mesh, text):
    mesh.deploy('nodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}}\n' + text)


def crash_after_accepting(node, route):
    """Restarts the node, whose store has all that came before one last record of the route."""
    node.run("pub", SYNC, "--retain", input="x\n")
    limit_disk(node, NO_ROOM)
    node.run("pub", route, input="lost\n")
    node.kill()
    node.start()


def read(node, count, status=0):
    return node.run("sub", OUT, "--from", "start", "--count", count, status=status)


def await_depth(node, depth):
    until(lambda: depth in (row["depth"] for row in node.rows("buffers", status=None)
                            if row["kind"] in ("mailbox", "schedule")), f"a depth of {depth}")


@pytest.mark.parametrize("source, output, rest", [
    ("", f"from: {IN}", ""),
    ("lazy: true", f"from: {{open: {IN}}}", ""),
    ("", "", f"primitives: {{p: {{kind: fanout, from: {IN}, to: [{OUT}]}}}}"),
], ids=["derived", "opened", "primitive"])
def test_a_crash_that_takes_the_first_records_of_a_source_leaves_a_gap(mesh, source, output, rest):
    deploy(mesh, f"routes: {{{IN}: {{node: a, {source}}},"
                 f" {OUT}: {{retain: true, {output}}}}}\n{rest}")
    a = mesh.node("a")
    crash_after_accepting(a, IN)
    a.run("pub", IN, input="next\n")
    reader = read(a, 1, status=3)
    assert reader.lines == ["next"] and "(upstream)" in reader.err


def test_a_crash_leaves_a_gap_in_a_promoted_route_unless_its_stream_had_ended(mesh):
    a = mesh.node("a")
    streams = {name: f"read.ephemeral.app.request.{name}" for name in ("ended", "stopped", "cut")}

    def promote(name):
        a.run("ephemeral", streams[name], "--ttl", "1h")
        a.run("ephemeral", streams[name], "--promote", f"{OUT}_{name}")
        a.run("pub", streams[name], input="kept\n")

    promote("stopped")
    a.stop()
    a.start()
    promote("ended")
    a.run("ephemeral", streams["ended"], "--end")
    promote("cut")
    crash_after_accepting(a, streams["cut"])
    a.run("pub", SYNC, input="x\n")
    for name in streams:
        assert a.run("replay", f"{OUT}_{name}", status=3 * (name == "cut")).lines == ["kept"]


def test_a_reload_does_not_disturb_a_payload_that_is_being_opened(mesh):
    deploy(mesh, f"routes: {{{IN}: {{node: a, lazy: true}},"
                 f" {OUT}: {{node: b, from: {{open: {IN}}}}}}}")
    a, b = mesh.up("a", "b")
    until(lambda: b.rows("subscribers", IN, status=None) and a.run("pub", IN, input="-\n") and
          b.run("replay", OUT, status=None).lines, "the route to flow")
    (mesh.folder / "file").write_text("served")
    b.freeze()
    server = a.spawn("attach", IN, mesh.folder / "file", "--serve")
    until(lambda: a.run("payload", IN, status=None).out == "served")
    server.signal(signal.SIGSTOP)
    until(lambda: server.state == "T")
    b.thaw()
    reader = b.spawn("sub", OUT, "--from", "start")
    until(lambda: "payload opening" in b.run("credits", status=None).out, "the opening")
    b.run("reload")
    server.signal(signal.SIGCONT)
    a.run("pub", IN, input="last\n")
    until(lambda: "last" in reader.lines)
    assert reader.lines[-2:] == ["served", "last"]


def test_a_clean_stop_keeps_what_a_volatile_mailbox_accepted_past_its_capacity(mesh):
    deploy(mesh, "mailboxes: {box: {node: a, delivery: mpsc_serial, capacity: 4}}")
    a = mesh.node("a")
    a.run("pub", INGRESS, input=numbered(0, 50))
    a.stop()
    a.start()
    more = a.spawn("pub", INGRESS, input="50\n")
    assert a.run("take", "box", "--count", 51).out == numbered(0, 51)
    more.wait()


def test_a_mailbox_above_its_capacity_takes_no_more(mesh):
    text = (f"routes: {{{IN}: {{node: a, retain: true}}}}\nconnect: [{{from: {IN}, to: box}}]\n"
            "mailboxes: {box: {delivery: mpsc_serial, capacity: 40}}")
    deploy(mesh, text)
    a = mesh.node("a")
    a.run("pub", IN, input=numbered(0, 500))
    await_depth(a, 40)
    deploy(mesh, text.replace("40", "4"))
    a.run("reload")
    assert a.run("take", "box", "--count", 10).out == numbered(0, 10)
    await_depth(a, 30)
    assert a.run("take", "box", "--count", 490).out == numbered(10, 500)


def test_a_clean_stop_leaves_a_gap_for_what_waited_in_the_source_of_a_mailbox(mesh):
    deploy(mesh, f"routes: {{{IN}: {{node: a}}}}\nconnect: [{{from: {IN}, to: box}}]\n"
                 "mailboxes: {box: {delivery: mpsc_serial, capacity: 4}}")
    a = mesh.node("a")
    a.run("pub", IN, input=numbered(0, 10))
    a.stop()
    a.start()
    a.run("pub", IN, input="next\n")
    taken = a.run("take", "box", "--count", 5, status=3)
    assert taken.out == numbered(0, 4) + "next\n" and "(upstream)" in taken.err


def schedule(settings):
    return (f"routes: {{{IN}: {{node: a}},"
            f" {OUT}: {{from: {{schedule: {IN}{settings}}}, retain: true}}}}")


def test_a_changed_schedule_drops_only_what_it_held(mesh):
    deploy(mesh, schedule(", capacity: 2, delay: 1h"))
    a = mesh.node("a")
    a.run("pub", IN, input=numbered(0, 5))
    await_depth(a, 2)
    deploy(mesh, schedule(""))
    a.run("reload")
    a.run("pub", IN, input=numbered(5, 8))
    reader = read(a, 3, status=3)
    assert reader.out == numbered(2, 5) and "2 records" in reader.err


@pytest.mark.parametrize("how", ["comes back", "became retained"])
def test_a_schedule_tells_of_the_time_that_it_did_not_run(mesh, how):
    deploy(mesh, schedule("").replace("true", str(how == "comes back").lower()))
    a = mesh.node("a")
    if how == "comes back":
        deploy(mesh, f"routes: {{{IN}: {{node: a}}}}")
        a.run("reload")
        a.run("pub", IN, input="lost\n")
    deploy(mesh, schedule(""))
    a.run("reload")
    if how == "became retained":
        crash_after_accepting(a, IN)
    a.run("pub", IN, input="next\n")
    assert read(a, 1, status=3).lines == ["next"]


def test_a_replay_after_a_restore_ends_with_its_gap_even_if_the_store_cannot_write(mesh):
    a, backup = mesh.node("a"), mesh.folder / "backup"
    a.run("pub", OUT, "--retain", input="kept\n")
    a.run("store", "backup", backup)
    a.run("pub", OUT, input="lost\n")
    a.stop()
    a.run("store", "restore", backup)
    a.start(wrapper=["prlimit", f"--fsize={NO_ROOM}:unlimited"])
    b = mesh.node("b", join=[a])
    b.await_route(OUT)
    for node in a, b:
        replay = node.run("replay", OUT, status=3)
        assert replay.lines == ["kept"] and "(restarted)" in replay.err
    assert a.counter("store_commit_failures_total")


@pytest.mark.parametrize("meanwhile", ["node: a", "node: b, retain: true"])
def test_a_history_that_is_taken_up_again_has_a_gap(mesh, meanwhile):
    def become(settings):
        deploy(mesh, f"routes: {{{OUT}: {{{settings}}}}}")
        for node in mesh.nodes:
            node.run("reload")

    become("node: a, retain: true")
    a, b = mesh.up("a", "b")
    a.run("pub", OUT, input="before\n")
    become(meanwhile)
    (b if "node: b" in meanwhile else a).run("pub", OUT, input="elsewhere\n")
    become("node: a, retain: true")
    a.run("pub", OUT, input="after\n")
    assert a.run("replay", OUT, status=3).lines == ["before", "after"]


def test_a_copy_that_is_made_the_owner_leaves_a_gap_for_what_it_may_lack(mesh):
    deploy(mesh, f"routes: {{{OUT}: {{node: a, retain: {{copies: [b], acks: 2}}}}}}")
    a, b = mesh.up("a", "b")
    a.run("pub", OUT, input="copied\n")
    b.stop()
    a.spawn("pub", OUT, input="lost\n")
    assert read(a, 2).lines == ["copied", "lost"]
    a.kill()
    deploy(mesh, f"routes: {{{OUT}: {{node: b, retain: true}}}}")
    b.start()
    b.run("pub", OUT, input="after\n")
    assert b.run("replay", OUT, status=3).lines == ["copied", "after"]
