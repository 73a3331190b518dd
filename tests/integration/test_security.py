"""Enrolment, mutual TLS, sealed gossip, revocation and renewal."""

import os
import socket
import ssl
import stat
import subprocess
import time

import pytest

from harness import PATIENCE, WIREGRAPH, clock_at, numbered, until
from secured import Client, SecureWire, await_log, credentials, enrolled, founder, invite, secured
from wire import framed, pb

ROUTE = "read.raw.hold.bilge.level"


def assert_serves(node):
    node.run("pub", "read.raw.test.still.alive", input="yes\n")


def refused_run(mesh, name, *options, status=1):
    return mesh.run("run", "--node", name, "--listen", "127.0.0.1:0", *options,
                    "--data", mesh.folder / f"refused-{len(mesh.processes)}", status=status).err


def test_a_token_can_come_from_a_socket_as_it_does_under_ssh(mesh):
    a, = secured(mesh, "a")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(invite(a, "b").encode())
        ours.shutdown(socket.SHUT_WR)
        subprocess.run([WIREGRAPH, "enrol", "--token-file", "-", "--data", mesh.folder / "b"],
                       stdin=theirs, timeout=PATIENCE, check=True)
    assert (mesh.folder / "b/credentials/identity.pem").exists()


def test_enrolled_nodes_and_a_client_stream_over_tls(mesh):
    a, b = secured(mesh, "a", "b")
    token = mesh.folder / "token"
    token.write_text("\ufeff" + invite(a, "c") + "\r\n")
    c = mesh.node("c", "--listen", "none", "--token-file", token)
    text = numbered(0, 20000, 60) + "x" * 2_000_000 + "\n"
    c.run("pub", ROUTE, "--retain", input=text)
    b.await_route(ROUTE)
    assert Client(mesh, b, "alice", a).run("replay", ROUTE).out == text
    assert "TRUST_UNVERIFIED" not in b.run("sub", ROUTE, "--from", "start", "--count", 1,
                                           "--format", "jsonl", "--envelope").out

    b.stop()
    b.start().await_members(a, c)  # Its command line still has the used token.
    for node in a, b, c:
        keys = [path for path in node.data.rglob("*")
                if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
        assert {path.name for path in keys} == {"identity.pem", *["authority.key"][:node is a]}
        assert all(stat.S_IMODE(path.stat().st_mode) == 0o600 for path in keys)


def test_a_token_is_good_once_in_time_and_for_its_own_mesh(mesh):
    a, other = founder(mesh), founder(mesh, "other")
    token, short = invite(a, "b"), invite(a, "late", "--expires", "1s")
    expired = time.time() + 2
    assert "the token is for b" in refused_run(mesh, "c", "--token", token, status=2)
    assert "cut short" in refused_run(mesh, "b", "--token", token[:-5], status=2)
    assert "not the founder" in mesh.run("enrol", token, "--join", other.address,
                                         "--data", mesh.folder / "astray", status=1).err
    b = mesh.node("b", start=False).start(env={"WIREGRAPH_TOKEN": token})
    assert "has been used" in refused_run(mesh, "b", "--token", token)

    assert "authority is on node a" in b.run("invite", "d", status=1).err
    assert "cannot enrol" in mesh.run("enrol", invite(a, "d"), "--join", b.address,
                                      "--data", mesh.folder / "d", status=1).err
    withdrawn = invite(a, "e")
    a.run("revoke", "e")
    assert "withdrawn" in refused_run(mesh, "e", "--token", withdrawn)
    until(lambda: time.time() > expired)
    assert "has expired" in refused_run(mesh, "late", "--token", short)
    a.await_members(b)
    assert set(a.members()) == {"a", "b"}


def test_no_certificate_and_another_meshs_get_nothing(mesh):
    a, other = founder(mesh), founder(mesh, "other")
    a.run("pub", ROUTE, "--retain", input="secret\n")
    for client in Client(mesh, a, "nobody"), Client(mesh, a, "stranger", other):
        attempt = client.run("replay", ROUTE, status=1)
        assert attempt.out == "" and "cannot reach" in attempt.err

    def refusal_logged(data, reason):
        """The log is rate-limited, so it may take several."""
        with pytest.raises((ssl.SSLError, ConnectionError, StopIteration)):
            SecureWire(a, data).expect("hello")
        return reason in a.log
    until(lambda: refusal_logged(None, "has no certificate"))
    until(lambda: refusal_logged(other.data, "not from this mesh's"))

    plain = mesh.node("plain", join=[a])
    await_log(plain, "cannot join")
    assert set(a.members()) == {"a"} and set(plain.members()) == {"plain"}
    assert_serves(a)


def test_openssl_reads_the_cipher_that_the_program_gives_mbedtls(mesh):
    exported = mesh.start(["nm", "-D", "--defined-only", WIREGRAPH]).wait().out
    assert "mbedtls_chachapoly_encrypt_and_tag" in exported
    assert "mbedtls_chachapoly_auth_decrypt" in exported
    a = founder(mesh)
    wire = SecureWire(a, Client(mesh, a, "alice", a).data, ciphers="ECDHE+CHACHA20")
    assert wire.expect("hello").node == "a"


def test_a_name_comes_from_the_certificate(mesh):
    a, b = secured(mesh, "a", "b")
    alice = Client(mesh, a, "alice", a)
    assert SecureWire(a, alice.data).expect("hello").node == "a"
    for data, claimed in (b.data, "c"), (alice.data, "b"), (alice.data, "alice"):
        hello = framed(hello=pb.Hello(protocol=1, oldest_protocol=1, node=claimed))
        answers = list(SecureWire(a, data, hello).frames())
        assert [frame.error.message for frame in answers] == [
            f"the credentials are not those of node {claimed}"]
    b.stop()
    assert "those of node b" in mesh.run("run", "--node", "c", "--data", b.data, status=2).err
    assert "cannot run a node" in mesh.run("run", "--data", alice.data, status=2).err
    assert_serves(a)


def test_revocation_spreads_and_cuts_live_connections(mesh):
    a, b, c, away = secured(mesh, "a", "b", "c", "away")
    away.stop()
    alice = Client(mesh, b, "alice", a)
    b.run("pub", ROUTE, "--retain", input="before\n")
    readers = [holder.spawn("sub", ROUTE, "--from", "start") for holder in (alice, c)]
    until(lambda: all(reader.lines for reader in readers))

    a.run("revoke", "alice")
    a.run("revoke", "c")
    until(lambda: credentials(b)["revoked"] == ["alice", "c"])
    await_log(b, "has been revoked")
    b.run("pub", ROUTE, input="after\n")
    assert alice.run("replay", ROUTE, status=1).out == ""
    until(lambda: b.members()["c"] != "alive", "the revoked node to drop out")
    assert [reader.lines for reader in readers] == [["before"], ["before"]]
    assert credentials(c)["roll"] < credentials(a)["roll"], "it must not get the new gossip key"

    c.stop()
    away.start()
    until(lambda: credentials(away)["revoked"] == ["alice", "c"])
    mesh.run("enrol", invite(a, "alice", "--client"), "--data", alice.data)
    assert alice.run("replay", ROUTE).out == "before\nafter\n"


def test_renewal_gives_a_new_key_and_certificate(mesh):
    a, b = secured(mesh, "a", "b")
    alice = Client(mesh, a, "alice", a)
    for holder in a, b, alice:
        identity = holder.data / "credentials/identity.pem"
        before, key = credentials(holder), identity.read_text().partition("-----END")[0]
        until(lambda: holder.run("renew", status=None).status == 0)
        assert credentials(holder)["serial"] > before["serial"]
        assert key not in identity.read_text()
    alice.node = b
    alice.run("pub", ROUTE, input="renewed\n")
    assert "authority is on node a" in alice.run("renew", status=1).err


def test_a_node_renews_by_itself_and_an_expired_certificate_is_refused(mesh):
    a = founder(mesh)
    brief = Client(mesh, a, "brief", a, "--valid", "1s")
    expired = time.time() + 3
    b = enrolled(mesh, a, "b", "--valid", "1h")
    b.stop()
    serial = credentials(b)["serial"]
    os.utime(b.data / "credentials/identity.pem", (0, time.time() - 7200))
    a.stop()
    await_log(b.start(), "cannot renew")  # It tries again soon.
    a.start()
    until(lambda: credentials(b)["serial"] > serial, "b to renew")
    until(lambda: time.time() > expired)
    until(lambda: brief.run("members", status=1) and "has expired" in a.log)


def test_a_host_whose_clock_says_1970_joins(mesh):
    a = founder(mesh)
    b = mesh.node("b", "--token", invite(a, "b"), start=False).start(env=clock_at("1970-01-01"))
    assert b.log.startswith("- info")
    b.run("pub", ROUTE, "--retain", input="undated\n")
    a.await_route(ROUTE)
    assert a.run("replay", ROUTE).out == "undated\n"


def test_without_credentials_a_node_keeps_to_loopback_and_taints_what_tcp_brings(mesh):
    refusal = mesh.run("run", "--node", "a", "--listen", "0.0.0.0:0", "--data", mesh.folder / "x",
                       status=2)
    assert "only on loopback" in refusal.err and "--insecure" in refusal.err
    a = mesh.node("a")
    Client(mesh, a, "nobody").run("pub", ROUTE, "--retain", input="remote\n")
    a.run("pub", ROUTE, input="local\n")
    rows = a.run("replay", ROUTE, "--format", "jsonl", "--envelope").lines
    assert ["TRUST_UNVERIFIED" in row for row in rows] == [True, False]


def test_a_key_that_others_can_read_is_refused(mesh):
    a = founder(mesh)
    a.stop()
    assert "already has credentials" in a.run("init", "--node", "a", status=1).err
    (a.data / "credentials/identity.pem").chmod(0o644)
    assert "chmod 600" in mesh.start([WIREGRAPH, "run", "--data", a.data], b"").wait(1).err
