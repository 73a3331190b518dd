"""The MQTT bridge, with a real Mosquitto."""

import json
import re
import shutil
import signal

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


@pytest.mark.parametrize("bridge, export, cause", [
    (f"out: [{{route: {OUT}, topic: t}}]", "application", "export: third_party"),
    (f"out: [{{route: {OUT}, topic: t/+}}]", "third_party", "without + or #"),
    (f"in: [{{route: {IN}, topic: 't/#/x'}}]", "third_party", "whole level"),
    ("in: [{route: write.raw.t.t.x, topic: t}]", "third_party", "only a read route"),
    ("", "third_party", "'out', 'in' or both"),
])
def test_check_refuses(mesh, bridge, export, cause):
    err = mesh.run("check", deploy(mesh, bridge, export), status=2).err
    assert cause in err and re.search(r"mesh\.yaml:\d+:\d+: ", err)
