"""The control lane's delay while bulk fills a 10 Mbit/s link between two network namespaces."""

import json
import time
from functools import partial
from pathlib import Path

from localmesh import Mesh, Process, until
from measure import FAULTS, Bench
from peers import ENDLESS, System, daemon, sockets

FILE = """
mesh: bench
nodes:
  a: {listen: "10.77.0.1:7640"}
  b: {listen: "10.77.0.2:7640"}
routes:
  read.raw.bench.load.urgent: {node: a, lane: control}
  read.raw.bench.load.bulk: {node: a, lane: payload, stall: 60s}
"""
BUDGET = "links: [{between: [a, b], budget: 1100kB}]\n"
IDLE, SHORT, DEEP = "no bulk", "bulk, 25 ms queue", "bulk, 250 ms queue"
BUDGETED = "bulk, 250 ms queue, link budget"


def namespace(mesh: Mesh, *command: str) -> tuple[Process, list[str]]:
    """The process that holds a new namespace, and the words that run a command in it."""
    holder = mesh.start([*command, "cat"])
    until(lambda: not holder.running or Path(f"/proc/{holder.pid}/comm").read_text() == "cat\n")
    assert holder.running, holder.err
    return holder, ["nsenter", "-t", str(holder.pid), "-U", "-n", "--preserve-credentials"]


def link(mesh: Mesh, queue_ms: int) -> list[list[str]]:
    """Two hosts, joined only to each other."""
    _, near = namespace(mesh, "unshare", "--map-root-user", "--net")
    holder, far = namespace(mesh, *near, "unshare", "--net")
    mesh.start([*near, daemon("ip"), *"link add wire type veth peer name wire netns".split(),
                holder.pid], b"").wait()
    for number, host in enumerate([near, far], 1):
        for line in [f"ip address add 10.77.0.{number}/24 dev wire", "ip link set wire up",
                     f"tc qdisc add dev wire root tbf rate 10mbit burst 4k latency {queue_ms}ms"]:
            name, *words = line.split()
            mesh.start([*host, daemon(name), *words], b"").wait()
    return [near, far]


def sent_bytes(mesh: Mesh, host: list[str]) -> int:
    shown = mesh.start([*host, daemon("tc"), *"-s -j qdisc show dev wire".split()], b"").wait()
    return int(json.loads(shown.out)[0]["bytes"])


def delay(seconds: float, queue_ms: int, bulk: bool, links: str = "") -> list[float]:
    """The 99th percentile of 200 records a second, and the link's load meanwhile."""
    with Mesh() as mesh:
        mesh.deploy(FILE + links)
        hosts = link(mesh, queue_ms)
        a, b = (mesh.node(name, "--insecure", start=False).start(wrapper=host)
                for name, host in zip("ab", hosts))
        a.await_members(b)
        b.await_members(a)
        system = System(mesh, "wiregraph", sockets([a, b]))
        if bulk:
            load = system.start("stream", 16 << 10, ENDLESS, "bulk")
            until(lambda: sent_bytes(mesh, hosts[0]) > 1_200_000, "the bulk to flow", 20)
        before, began = sent_bytes(mesh, hosts[0]), time.monotonic()
        _, p99 = system.figures("paced", 64, int(200 * seconds), "urgent", seconds=seconds)
        rate = (sent_bytes(mesh, hosts[0]) - before) * 8e-6 / (time.monotonic() - began)
        assert not bulk or load.running, load.err
        return [p99 / 1000, rate]


def run(bench: Bench) -> None:
    try:
        with Mesh() as mesh:
            link(mesh, 25)
    except FAULTS:
        return bench.skip("the control lane", "cannot shape a link between network namespaces here")
    measure = partial(delay, bench.seconds(1.5))
    delays, _ = bench.compare_several(
        [("Control lane's delay on a 10 Mbit/s link, 99th percentile", "ms"),
         ("That link's load meanwhile", "Mbit/s")],
        {IDLE: partial(measure, 25, False), SHORT: partial(measure, 25, True),
         DEEP: partial(measure, 250, True), BUDGETED: partial(measure, 250, True, BUDGET)})
    for name in SHORT, BUDGETED:
        bench.target(f"control lane's ms over idle: {name}", delays[name] - delays[IDLE],
                     at_most=50)
