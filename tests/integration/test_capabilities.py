"""Roles, export levels, redaction, the audit trail and rate limits."""

import os
import socket
import ssl
import subprocess
import sys

import pytest

from harness import PATIENCE, until
from secured import Client, SecureWire, founder, secured
from wire import HELLO, connect, framed, full, pb

FILE = """
nodes:
  a: {listen: "127.0.0.1:1"}
  b: {listen: "127.0.0.1:2"}
  c: {listen: "127.0.0.1:3"}
schemas:
  Fix: {vessel: string, speed: u32}
security:
  roles:
    reader: {read: "read.raw.*"}
    historian: {replay: "*"}
    opener: {open: "*"}
    writer: {write: [read.raw.boat.gps.fix, "write.*"]}
    debugger: {debug: true}
    validator: {validate: true}
    crew: {read: "*", replay: "*"}
  clients:
    nothing: []
    reader: reader
    all: [reader, historian, opener, writer, debugger, validator]
    crew: crew
    viewer: [crew, opener]
routes:
  read.raw.boat.gps.fix:
    node: a
    schema: Fix
    key: vessel
    retain: {copies: [b], acks: 2}
    security: {redact: [vessel]}
  read.raw.boat.log.crew: {node: a, retain: true, security: {read: [crew]}}
  read.raw.boat.log.private: {node: a, retain: true, export: private}
  read.raw.boat.log.local: {node: a, retain: true, export: runtime}
  read.bulk.boat.camera.frame:
    {node: a, schema: {n: u32}, lazy: true, retain: true, security: {open: [opener]}}
  write.logical.boat.pump.power: {node: a, fire_and_forget: true, unsafe: true}
"""
FIX, PUMP = "read.raw.boat.gps.fix", "write.logical.boat.pump.power"
RECORD = '{"vessel":"Skarven","speed":7}\n'


def denied(holder, *arguments, input=b""):
    attempt = holder.run(*arguments, input=input, status=1)
    assert attempt.out == "" and "lacks the capability" in attempt.err
    return attempt.err


def test_each_operation_needs_its_capability_on_any_node(mesh):
    mesh.deploy(FILE)
    a, b, c = secured(mesh, "a", "b", "c")
    a.run("pub", FIX, "--format", "jsonl", input=RECORD)
    c.await_route(FIX)
    nothing, reader, everything, unlisted = (
        Client(mesh, c, name, a) for name in ("nothing", "reader", "all", "unlisted"))
    refusal = denied(nothing, "sub", FIX)
    assert "`read`" in refusal
    asked_twice = "waiting for the owner" in refusal  # After 3 s, whether the route exists.
    for capability, arguments in [
            ("read", ["members"]), ("write", ["pub", PUMP]),
            ("debug", ["subscribers"]), ("debug", ["audit"]), ("validate", ["validate"]),
            ("administer", ["reload"])]:
        assert f"`{capability}`" in denied(nothing, *arguments, input="on\n")
    assert "`replay`" in denied(reader, "replay", FIX)
    assert "`write`" in denied(reader, "pub", "read.raw.boat.new.route", input="x\n")
    assert "`write`" in denied(unlisted, "pub", PUMP, input="on\n")
    assert "`administer`" in denied(everything, "reload")

    everything.run("pub", PUMP, input="on\n")
    for query in "subscribers", "validate":
        assert "lacks the" not in everything.run(query, status=None).err
    assert everything.run("replay", FIX, "--format", "jsonl").out == RECORD
    trail = [row for row in c.rows("audit", status=None) if "denied" in row.values()]
    assert sum(row["count"] for row in trail) in (11, 11 + asked_twice)
    assert "denied: reader lacks the capability `replay`" in c.log

    a.stop()  # The copy on b serves from now on, under the same rules.
    assert "`replay`" in denied(reader, "replay", FIX)
    redacted = unlisted.run("replay", FIX, "--format", "jsonl", "--envelope").out
    assert '"speed":7' in redacted and "Skarven" not in redacted
    assert "Skarven" not in unlisted.run("latest", FIX, status=None).out


def test_headers_and_payloads_are_granted_apart(mesh):
    mesh.deploy(FILE)
    a, b = secured(mesh, "a", "b")
    frames = "read.bulk.boat.camera.frame"
    a.run("attach", frames, "-", "n=1", input="picture")
    b.await_route(frames + ".payload")
    unlisted, crew = Client(mesh, b, "unlisted", a), Client(mesh, b, "crew", a)
    header, = unlisted.run("replay", frames, "--envelope").rows
    wanted = header["envelope"]["id"], "--timeout", "25s"
    for client in unlisted, crew:
        assert "`open`" in denied(client, "payload", *wanted)
        assert "`open`" in denied(client, "replay", frames + ".payload.v1")
    assert Client(mesh, b, "viewer", a).run("payload", *wanted).out == "picture"


def test_history_cannot_be_had_by_claiming_to_have_waited(mesh):
    mesh.deploy(FILE.replace("copies: [b], acks: 2", "max: 1MB"))
    a = founder(mesh)
    a.run("pub", FIX, "--format", "jsonl", input=RECORD)
    link = SecureWire(a, Client(mesh, a, "reader", a).data)
    link.send(subscribe=pb.Subscribe(stream=1, route=full(FIX), waited_ns=10**18))
    answer = next(frame for frame in link.frames()
                  if frame.HasField("opened") or frame.HasField("close"))
    assert answer.HasField("opened") and answer.opened.offset == 1


def test_export_levels_and_a_routes_own_roles(mesh):
    mesh.deploy(FILE)
    a, b = secured(mesh, "a", "b")
    log = "read.raw.boat.log."
    for name in "crew", "local":
        a.run("pub", log + name, input="entry\n")
    b.await_route(log + "crew")
    everything, crew = Client(mesh, b, "all", a), Client(mesh, b, "crew", a)
    assert crew.run("replay", log + "crew").out == "entry\n"
    denied(everything, "replay", log + "crew")
    assert a.run("replay", log + "local").out == "entry\n"
    for holder in b, crew:
        assert "only for local clients" in denied(holder, "replay", log + "local")
    assert "private" in denied(a, "replay", log + "private")
    assert "denied" in {row["what"] for row in a.rows("audit", log + "private", status=None)}
    listed = until(lambda: FIX in (out := everything.run("catalog", status=None).out) and out)
    assert log not in listed


@pytest.mark.skipif(os.getuid() != 0, reason="acts as another user")
def test_a_unix_user_is_known_by_the_kernel_and_not_by_its_own_word(mesh):
    text = ('nodes: {a: {}}\nroutes: {%s: {fire_and_forget: true, unsafe: true}}\n'
            'security: {roles: {pump: {write: "*"}}, users: {%s}}')
    mesh.deploy(text % (PUMP, ""))
    a = mesh.node("a")
    request = HELLO + framed(publish=pb.Publish(stream=1, route=PUMP + ".request.v1"))
    as_user = ("import os, socket, sys; os.chdir(sys.argv[1]); os.setuid(54321);"
               "link = socket.socket(fileno=os.dup(int(sys.argv[2]))); link.connect('node.sock')")

    def first_answer():
        with socket.socket(socket.AF_UNIX) as link:
            subprocess.run([sys.executable, "-c", as_user, a.data, str(link.fileno())],
                           pass_fds=[link.fileno()], check=True)
            link.settimeout(PATIENCE)
            link.sendall(request)
            with link.makefile("rb") as file:
                for _ in "hello", "answer":
                    frame = pb.Frame.FromString(file.read(int.from_bytes(file.read(4), "little")))
            return frame

    assert "54321 lacks the capability `write`" in first_answer().close.error.message
    mesh.deploy(text % (PUMP, "54321: pump"))
    a.run("reload")
    assert first_answer().HasField("opened")


def test_handshakes_and_queries_are_rate_limited(mesh):
    mesh.deploy('nodes: {a: {listen: "127.0.0.1:1"}}\nsecurity: {limits: {queries: 1}}')
    a = founder(mesh)
    alice = Client(mesh, a, "alice", a)
    until(lambda: any("may make 1 queries a second" in attempt.wait(None).err
                      for attempt in [alice.spawn("members") for _ in range(8)]))

    mesh.deploy('nodes: {a: {listen: "127.0.0.1:1"}}\nsecurity: {limits: {handshakes: 1}}')
    a.run("reload")

    def turned_away():
        for _ in range(8):
            connect(a, tcp=True).close()
        try:
            SecureWire(a, alice.data).close()
        except (ssl.SSLError, ConnectionError):
            return True
    until(turned_away)
    assert a.members() == {"a": "alive"}


@pytest.mark.parametrize("text, message", [
    ("security: {clients: {al: [raeder]}, roles: {reader: {read: true}}}", "did you mean 'reader'"),
    ("security: {roles: {r: {reed: true}}}", "did you mean 'read'"),
    ("security: {roles: {r: {read: read.raw}}}", "mesh.yaml:2:30"),
    ("security: {roles: {r: {validate: 'read.*'}}}", "write true or false"),
    ("routes: {read.raw.a.b.c: {security: {read: []}}}", "at least one role"),
    ("routes: {read.raw.a.b.c: {schema: {x: u32}, security: {redact: y}}}", "no field 'y'"),
    ("routes: {read.raw.a.b.c: {export: public}}", "third_party")])
def test_a_mistaken_policy_is_refused(mesh, text, message):
    assert message in mesh.run("check", mesh.deploy("nodes: {a: {}}\n" + text), status=2).err
