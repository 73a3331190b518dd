"""Gossip and the catalog on real processes."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from harness import BUILD, ROOT, SANITIZED, numbered, until
from lan import Lan

ROUTE = "read.raw.engine.coolant.temp"


def test_fifty_nodes_converge(mesh):
    nodes = [mesh.node("n0")]
    for number in range(1, 12 if SANITIZED else 50):
        nodes.append(mesh.node(f"n{number}", join=[nodes[number // 2]]))
    nodes[-1].run("pub", ROUTE, input="1\n")
    for node in nodes:
        node.await_members(*nodes)
    for node in nodes[::10]:
        node.await_route(ROUTE)


def test_a_mesh_works_where_udp_is_blocked(mesh):
    with Lan() as lan:
        hosts, nodes = [lan.host(name) for name in "abc"], []
        for number, (name, host) in enumerate(zip("abc", hosts), 1):
            subprocess.run([*host, "ip", "rule", "add", "ipproto", "udp", "blackhole"], check=True)
            nodes.append(mesh.node(name, "--listen", f"10.77.0.{number}:7640", "--insecure",
                                   join=nodes[:1], start=False).start(wrapper=host))
        a, b, c = nodes
        b.await_members(*nodes)
        sub = b.spawn("sub", ROUTE, "--from", "start", "--count", 200)
        c.run("pub", ROUTE, "--retain", input=numbered(0, 100))
        until(lambda: len(sub.lines) == 100)
        c.kill()
        a.await_members(c, state="dead")
        c.start(wrapper=hosts[2]).run("pub", ROUTE, input=numbered(100, 200))
        assert sub.wait().out == numbered(0, 200)
        b.await_members(*nodes)


def test_a_clean_stop_is_told_from_a_death_and_peers_are_remembered(mesh):
    a, b, c = mesh.up("a", "b", "c")
    c.stop()
    a.await_members(c, state="left")
    b.kill()
    a.await_members(b, state="dead")
    a.stop()
    c.arguments = c.arguments[:2] + ["--node", "c"]
    a.start()
    c.start()
    a.await_members(c)
    c.await_members(a)


def test_a_clean_stop_is_remembered_until_the_node_returns(mesh):
    a, b = mesh.up("a", "b")
    b.stop()
    a.await_members(b, state="left")
    a.stop()
    assert a.start().members()["b"] == "left"
    a.run("counters")
    b.start()
    a.await_members(b)
    b.kill()
    a.stop()
    assert a.start().members()["b"] == "dead"


def test_a_dead_node_is_forgotten_with_its_routes(mesh):
    a, b, c = mesh.up("a", "b", "c")
    c.run("pub", ROUTE, "--retain", input="1\n")  # So that its declaration survives the kill.
    b.await_route(ROUTE)
    assert "stop it first" in a.run("forget", "a", status=1).err
    assert "no node z" in a.run("forget", "z", status=1).err
    c.kill()
    until(lambda: a.run("forget", "c", status=None).status == 0, "c to be forgotten")
    b.await_members(c, state="left")
    until(lambda: ROUTE not in b.run("catalog", status=None).out, "its route to go")
    c.start()
    b.await_members(c)
    b.await_route(ROUTE)


def test_both_twins_report_a_cloned_identity(mesh):
    a, b = mesh.up("a", "b")
    b.stop()
    twin = mesh.node("b", join=[a], start=False)
    shutil.copytree(b.data, twin.data, ignore=shutil.ignore_patterns("*.sock"))
    b.start()
    twin.start()
    for node in b, twin:
        until(lambda: "identity conflict" in node.log, "the conflict to be reported")


def test_both_claimants_report_a_rival_route(mesh):
    a, b = mesh.node("a"), mesh.node("b")
    for node in a, b:
        node.run("pub", ROUTE, "--retain", input=f"{node.name}\n")
    mesh.node("c", join=[a, b])
    for node in a, b:
        until(lambda: f"route conflict: {ROUTE}" in node.log, "the conflict to be reported")
        assert node.run("replay", ROUTE).out == f"{node.name}\n"


def test_stray_datagrams_change_nothing(mesh):
    a, b = mesh.up("a", "b")
    host, port = a.address.split(":")
    with socket.socket(type=socket.SOCK_DGRAM) as stray:
        for datagram in b"", b"\xff" * 50, b"\x32\x7f", b"\x32\x03\x0a\x01z", bytes(9000):
            stray.sendto(datagram, (host, int(port)))
    b.stop()
    a.await_members(b, state="left")
    assert set(a.members()) == {"a", "b"}


class Namespaces:
    """A host for each node, all on one bridge in a namespace of its own."""

    def __init__(self, names):
        self.prefix = f"wg{os.getpid()}"
        self.names, self.made = names, []

    def run(self, name, *command, input=None):
        subprocess.run([*self.wrapper(name), *command], input=input, text=True, check=True)

    def wrapper(self, name):
        return ["ip", "netns", "exec", f"{self.prefix}{name}"]

    def build(self):
        for name in "hub", *self.names:
            subprocess.run(["ip", "netns", "add", f"{self.prefix}{name}"], check=True)
            self.made.append(f"{self.prefix}{name}")
        self.run("hub", "ip", "link", "add", "switch", "up", "type", "bridge")
        for number, name in enumerate(self.names, 1):
            self.run("hub", "ip", "link", "add", f"to{name}", "up", "master", "switch",
                     "type", "veth", "peer", "name", "wire", "netns", f"{self.prefix}{name}")
            self.run(name, "ip", "-batch", "-", input=f"address add 10.0.0.{number}/24 dev wire\n"
                                                      "link set wire up\nlink set lo up\n")
        self.cut(self.names[0])
        self.heal(self.names[0])

    def cut(self, name):
        self.run(name, "nft", "-f", "-", input="table inet cut {\n" + "".join(
            f'chain {hook} {{ type filter hook {hook} priority 0; {way} "wire" drop; }}\n'
            for hook, way in (("input", "iifname"), ("output", "oifname"))) + "}\n")

    def heal(self, name):
        self.run(name, "nft", "delete", "table", "inet", "cut")

    def remove(self):
        for name in self.made:
            subprocess.run(["ip", "netns", "delete", name], check=True)


@pytest.fixture
def hosts():
    namespaces = Namespaces("abc")
    try:
        try:
            namespaces.build()
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"real partitions need root, network namespaces and nftables: {error}")
        yield namespaces
    finally:
        namespaces.remove()


def test_a_real_partition_ends_as_the_simulator_predicts(mesh, hosts):
    scenario = ROOT / "sim/scenarios/partition.yaml"
    run = subprocess.run([BUILD / "wiregraph-sim", scenario, "--timeline"], check=True,
                         capture_output=True, text=True)
    predicted = json.loads(run.stdout)
    deaths = {(words[1], words[3]) for words in map(str.split, run.stderr.splitlines())
              if words[-2:] == ["is", "dead"]}
    assert deaths == {("a", "c"), ("b", "c"), ("c", "a"), ("c", "b")}

    mesh.deploy(scenario.read_text().split("scenario:")[0])
    nodes = {name: mesh.node(name, "--insecure", start=False).start(wrapper=hosts.wrapper(name))
             for name in "abc"}
    a, c = nodes["a"], nodes["c"]

    def put(node, value):
        return node.run("kv", "settings", "put", "mode", value, status=None).status == 0
    reader = c.spawn("sub", ROUTE, "--from", "start")
    a.run("pub", ROUTE, input=numbered(0, 100))
    until(lambda: len(reader.lines) == 100 and put(c, "before"), "the mesh to work")
    until(lambda: all(node.rows("kv", "settings", "status")[0]["keys"] for node in nodes.values()))

    hosts.cut("c")
    for observer, other in deaths:
        nodes[observer].await_members(nodes[other], state="dead")
    a.run("pub", ROUTE, input=numbered(100, predicted["published"]))
    until(lambda: put(a, "during"), "the majority to take a write")
    assert len(reader.lines) == 100

    hosts.heal("c")
    for node in nodes.values():
        node.await_members(*nodes.values())
    until(lambda: len(reader.lines) >= predicted["delivered"], "the backlog")
    assert reader.out == numbered(0, predicted["delivered"])
    assert reader.err.count("gap") == predicted["gaps"]
    assert until(lambda: c.run("kv", "settings", "get", "mode", status=None).out) == "during\n"
