"""The MQTT bridge, with a real Mosquitto."""

import json
import re
import shutil
import signal
import socket

import pytest

from harness import until

OUT, IN = "read.raw.t.t.out", "read.raw.t.t.in"
MOSQUITTO = shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin:/usr/bin")
pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="there is no mosquitto")


def deploy(mesh, bridge, export="third_party"):
    return mesh.deploy(f"""
        mesh: test
        nodes: {{a: {{}}}}
        routes:
          {OUT}: {{schema: {{n: u32}}, retain: true, export: {export}}}
          {IN}: {{schema: {{n: u32}}, retain: true}}
        mqtt: {{cloud: {{broker: "127.0.0.1:1", {bridge}}}}}
        """)


def start_broker(mesh, more="allow_anonymous true"):
    config = mesh.folder / "mosquitto.conf"
    config.write_text(f"listener {mesh.port(1)} 127.0.0.1\n{more}\nuser root\npersistence true\n"
                      f"persistence_location {mesh.folder}/\nmax_queued_messages 0\nlog_type all\n")
    broker = mesh.start([MOSQUITTO, "-c", config], b"")
    until(lambda: " running" in broker.err, "the broker")
    return broker


def client(mesh, program, *arguments):
    return mesh.start([program, "-h", "127.0.0.1", "-p", mesh.port(1), "-q", 1, *arguments], b"")


def publish(node, first, end):
    node.run("pub", OUT, "--format", "jsonl",
             input="".join(f'{{"n": {n}}}\n' for n in range(first, end)))


def test_every_record_reaches_a_broker_that_was_away(mesh):
    deploy(mesh, f"out: [{{route: {OUT}, topic: boat/n}}]")
    broker = start_broker(mesh)
    reader = client(mesh, "mosquitto_sub", "-t", "boat/#", "-c", "-i", "reader")
    until(lambda: "SUBACK to reader" in broker.err, "the subscriber")
    a = mesh.node("a")
    publish(a, 0, 1000)
    until(lambda: reader.lines, "the first records")
    broker.signal(signal.SIGTERM)
    broker.wait()
    publish(a, 1000, 2000)
    a.stop()
    a.start()
    second = start_broker(mesh)
    until(lambda: len(set(reader.lines)) == 2000, "every record")
    assert sorted({row["n"] for row in reader.rows}) == list(range(2000))
    second.signal(signal.SIGTERM)
    second.wait()
    # Counted at the broker's door: the broker repeats messages to its reader on its own account.
    sent = (broker.err + second.err).count("Received PUBLISH from test-a-cloud")
    assert 2000 <= sent <= 2000 + 16


def test_messages_become_records_and_a_bad_one_a_gap(mesh):
    (mesh.folder / "password").write_text("sesame\n")
    users = mesh.folder / "users"
    mesh.start(["mosquitto_passwd", "-c", "-b", users, "boat", "sesame"]).wait()
    deploy(mesh, f"username: boat, password_file: password, in: [{{topic: t/+, route: {IN}}}]")
    broker = start_broker(mesh, f"password_file {users}")
    a = mesh.node("a")
    until(lambda: "SUBACK" in broker.err, "the bridge to subscribe")
    for topic, text in [("t/x", json.dumps({"n": 1}, indent=1)), ("other", '{"n": 9}'),
                        ("t/x", "{"), ("t/y", '{"n": 2}')]:
        client(mesh, "mosquitto_pub", "-u", "boat", "-P", "sesame", "-t", topic, "-m", text).wait()
    got = a.run("sub", IN, "--from", "start", "--count", 2, "--envelope", status=3)
    assert [(row["n"], row["envelope"]["key"]) for row in got.rows] == [(1, "t/x"), (2, "t/y")]
    assert "1 record missing" in got.err

    (mesh.folder / "password").write_text("wrong\n")
    a.run("reload")
    until(lambda: "not authorised" in a.log, "the refusal")


def test_long_topics_stay_apart_as_keys(mesh):
    deploy(mesh, f"in: [{{topic: t/+, route: {IN}}}]")
    broker = start_broker(mesh)
    a = mesh.node("a")
    until(lambda: "SUBACK" in broker.err, "the bridge to subscribe")
    for last in "ab":
        client(mesh, "mosquitto_pub", "-t", "t/" + "x" * 2000 + last, "-m", '{"n": 1}').wait()
    rows = a.run("sub", IN, "--from", "start", "--count", 2, "--envelope").rows
    assert len({row["envelope"]["key"] for row in rows}) == 2


def send(mesh, n, *more):
    client(mesh, "mosquitto_pub", "-t", "t", "-m", json.dumps({"n": n}), *more).wait()


def history(node, count):
    """The numbers of the inbound route's records, and the causes of its gaps, in order."""
    got = node.run("sub", IN, "--from", "start", "--count", count, "--envelope", status=None)
    rows, gaps = {row["envelope"]["offset"]: row["n"] for row in got.rows}, got.err.splitlines()
    return [rows.get(offset) or re.search("restarted|link", gaps.pop(0))[0]
            for offset in range(max(rows) + 1)]


def test_a_gap_marks_wherever_inbound_messages_may_have_been_lost(mesh):
    deploy(mesh, f"in: [{{topic: t, route: {IN}}}]")
    broker = start_broker(mesh)
    a = mesh.node("a")
    until(lambda: "SUBACK" in broker.err, "the bridge to subscribe")
    send(mesh, 1)
    until(lambda: "Received PUBACK from test-a-cloud" in broker.err, "the message to arrive")
    a.stop()
    send(mesh, 2)
    assert history(a.start(), 2) == [1, 2]

    until(lambda: broker.err.count("Received PUBACK from test-a-cloud") == 2, "its receipt")
    a.kill()
    send(mesh, 3)
    assert history(a.start(), 3) == [1, 2, "restarted", 3]

    broker.kill()
    forgetful = start_broker(mesh)
    until(lambda: "SUBACK" in forgetful.err, "the bridge to subscribe again")
    send(mesh, 4)
    assert history(a, 4) == [1, 2, "restarted", 3, "link", 4]


def test_a_retained_message_comes_once_unless_it_has_changed_or_may_be_lost(mesh):
    deploy(mesh, f"in: [{{topic: t, route: {IN}}}]")
    broker = start_broker(mesh)
    send(mesh, 1, "-r")
    a = mesh.node("a")
    expected, connections = [], []

    def connected(*news):
        """Marks the end of what a connection has brought with a retained 1, published live."""
        connections.append(news)
        until(lambda: broker.err.count("SUBACK") == len(connections), "the bridge to subscribe")
        send(mesh, 7)
        send(mesh, 1, "-r")
        expected.extend([*news, 7, 1])
        assert history(a, len(expected) - expected.count("restarted")) == expected
        until(lambda: broker.err.count("Received PUBACK from test-a-cloud")
              == broker.err.count("Sending PUBLISH to test-a-cloud (d0, q1"), "the receipts")

    connected(1)
    a.run("reload")
    connected()
    a.stop()
    a.start()
    connected()
    a.stop()
    send(mesh, 2, "-r", "-q", 0)  # The broker queues no such message for a client that is away.
    until(lambda: "(d0, q0, r1" in broker.err, "the broker to have it")
    a.start()
    connected(2)
    a.kill()
    a.start()
    connected("restarted", 1)


def test_past_the_limit_of_topics_only_the_forgotten_come_again(mesh):
    deploy(mesh, f"in: [{{topic: t/+, route: {IN}}}]")
    broker = start_broker(mesh)
    a = mesh.node("a")
    until(lambda: "SUBACK" in broker.err, "the bridge to subscribe")
    with socket.create_connection(("127.0.0.1", mesh.port(1))) as source:
        source.sendall(b"\x10\x0d\0\4MQTT\4\2\0\0\0\1x")  # CONNECT, then retained PUBLISHes.
        source.sendall(b"".join(b'\x31\x10\0\7t/%05d{"n":1}' % n for n in range(10_005)))
        a.run("sub", IN, "--from", "start", "--count", 10_005)
    a.run("reload")
    until(lambda: broker.err.count("SUBACK") == 2, "the bridge to subscribe again")
    client(mesh, "mosquitto_pub", "-t", "t/end", "-m", '{"n": 2}').wait()
    rows = a.run("sub", IN, "--from", "start", "--count", 10_011, "--envelope").rows[10_005:]
    assert sorted(row["envelope"]["key"] for row in rows) == [
        *(f"t/{n:05}" for n in range(5)), "t/end"]


def certificate(mesh, name, host, signer=None):
    key, pem = mesh.folder / f"{name}.key", mesh.folder / f"{name}.pem"
    signed = ["-CA", mesh.folder / f"{signer}.pem", "-CAkey", mesh.folder / f"{signer}.key",
              "-addext", f"subjectAltName=IP:{host}"] if signer else []
    mesh.start(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-subj", f"/CN={name}", "-keyout", key, "-out", pem, *signed], b"").wait()


def secure_settings(mesh, host="127.0.0.1", signer="ca"):
    for authority in {"ca", signer}:
        certificate(mesh, authority, "")
    certificate(mesh, "broker", host, signer)
    certificate(mesh, "boat", "127.0.0.1", "ca")
    return f"""allow_anonymous true
require_certificate true
cafile {mesh.folder}/ca.pem
certfile {mesh.folder}/broker.pem
keyfile {mesh.folder}/broker.key"""


TLS = "tls: {ca: ca.pem, certificate: boat.pem, key: boat.key}"
LOOP = f"out: [{{route: {OUT}, topic: t}}], in: [{{topic: t, route: {IN}}}]"


def test_records_pass_both_ways_over_mutual_tls(mesh):
    settings = secure_settings(mesh)
    deploy(mesh, f"{TLS}, {LOOP}")
    a = mesh.node("a")
    until(lambda: "no connection" in a.log, "the bridge to miss its broker")
    assert "MQTT bridge cloud has no connection" in a.run("why", IN).out
    broker = start_broker(mesh, settings)
    until(lambda: "SUBACK" in broker.err, "the bridge to subscribe")
    assert "no connection" not in a.run("why", IN).out
    publish(a, 0, 500)
    got = a.run("sub", IN, "--from", "start", "--count", 500, "--envelope")
    assert [row["n"] for row in got.rows] == list(range(500))
    assert "UNVERIFIED" not in got.out


@pytest.mark.parametrize("host, signer, tls, cause", [
    ("127.0.0.2", "ca", TLS, "host name"),
    ("127.0.0.1", "stranger", TLS, "certificate verify failed"),
    ("127.0.0.1", "ca", "tls: {ca: ca.pem}", "no connection"),
    ("127.0.0.1", "ca", "tls: {ca: absent.pem}", "absent.pem"),
])
def test_a_failure_of_tls_sends_nothing_and_is_explained(mesh, host, signer, tls, cause):
    broker = start_broker(mesh, secure_settings(mesh, host, signer))
    deploy(mesh, f"{tls}, {LOOP}")
    a = mesh.node("a")
    publish(a, 0, 1)
    until(lambda: "no connection" in a.log, "the complaint")
    assert cause in a.log and "test-a-cloud" not in broker.err


@pytest.mark.parametrize("bridge, export, cause", [
    (f"out: [{{route: {OUT}, topic: t}}]", "application", "export: third_party"),
    (f"out: [{{route: {OUT}, topic: t/+}}]", "third_party", "without + or #"),
    (f"in: [{{route: {IN}, topic: 't/#/x'}}]", "third_party", "whole level"),
    ("in: [{route: write.raw.t.t.x, topic: t}]", "third_party", "only a read route"),
    ("password: sesame", "third_party", "'username' and 'password_file'"),
    ("", "third_party", "'out', 'in' or both"),
])
def test_check_refuses(mesh, bridge, export, cause):
    err = mesh.run("check", deploy(mesh, bridge, export), status=2).err
    assert cause in err and re.search(r"mesh\.yaml:\d+:\d+: ", err)
