"""Five secured nodes under load and random faults, with every record accounted for."""

import argparse
import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Callable

from lan import Lan, ip
from ledger import Ledger, record
from localmesh import WIREGRAPH, Mesh, Node, until

NAMES = "abcde"
WITNESS = "a"  # It is never restarted, so that a leak can show.


def route_of(name: str) -> str:
    return f"read.raw.soak.{name}.load"


def deployment() -> str:
    text = "mesh: soak\nnodes:\n" + "".join(
        f"  {name}: {{listen: '10.77.0.{i + 1}:7640'}}\n" for i, name in enumerate(NAMES))
    text += "routes:\n"
    for i, name in enumerate(NAMES):
        # Unretained, retained alone, and with a copy that is waited for or is not.
        copy = f"copies: [{NAMES[i - 1]}], acks: {1 + i % 2}" if i != 2 else "copies: []"
        retain = f", retain: {{max: 8MB, {copy}}}" if i != 4 else ""
        text += f"  {route_of(name)}: {{node: {name}{retain}}}\n"
    return text


class Stream:
    """One route, with a publisher on one node and a subscriber on another."""

    def __init__(self, route: str, source: Node, sink: Node, rate: int) -> None:
        self.route, self.rate, self.ledger = route, rate, Ledger()
        self.sent, self.stopping = 0, threading.Event()
        self.subscriber = subprocess.Popen(
            [WIREGRAPH, "sub", route, "--from", "start", "--data", sink.data],
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.publisher = source.spawn("pub", route, "--timeout", "1h")
        for work in self.publish, self.account:
            threading.Thread(target=work, daemon=True).start()

    def publish(self) -> None:
        while not self.stopping.wait(0.05):
            count = self.rate // 20
            self.publisher.send(b"".join(record(self.sent + i) + b"\n" for i in range(count)))
            self.sent += count
        self.publisher.wait(None, patience=600)

    def account(self) -> None:
        assert self.subscriber.stdout
        for line in self.subscriber.stdout:
            self.ledger.take(line.removesuffix(b"\n"))

    def finish(self) -> list[str]:
        self.stopping.set()
        try:
            until(lambda: not self.publisher.running and self.ledger.expected == self.sent)
        except TimeoutError:
            self.ledger.faults.append(f"it stopped at {self.ledger.expected} of {self.sent}")
        if self.publisher.popen.poll():
            self.ledger.faults.append(f"the publisher failed: {self.publisher.err[-300:]}")
        if self.route == route_of(WITNESS) and set(self.ledger.causes) - {"evicted"}:
            self.ledger.faults.append("it has a gap that none of its owner's faults explains")
        print(f"{self.route}: {self.sent} sent, {self.ledger.delivered} delivered, "
              f"{self.ledger.named} named in gaps {self.ledger.causes}")
        return [f"{self.route}: {fault}" for fault in self.ledger.faults[:5]]


class Faults:
    """Each lasts for as long as `wait` does, and leaves the node running."""

    def __init__(self, mesh: Mesh, lan: Lan, hosts: dict[str, list[str]], seed: int) -> None:
        self.mesh, self.lan, self.hosts, self.random = mesh, lan, hosts, random.Random(seed)

    def wait(self) -> None:
        time.sleep(self.random.choice([0.2, 1, 3, 12]))

    def kill(self, node: Node) -> None:
        node.kill()
        self.wait()
        node.start(wrapper=self.hosts[node.name])

    def freeze(self, node: Node) -> None:
        node.freeze()
        self.wait()
        node.thaw()

    def partition(self, node: Node) -> None:
        port = f"port{NAMES.index(node.name) + 1}"
        ip("-n", self.lan.switch, "link", "set", port, "nomaster")
        self.wait()
        ip("-n", self.lan.switch, "link", "set", port, "master", "lan")

    def fill_disk(self, node: Node) -> None:
        """A limit on the size of files, a little short of the store's."""
        size = (node.data / "store/data.mdb").stat().st_size * 9 // 10
        before = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (size, before[1]))
        self.wait()
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, before)

    def fail_syncs(self, node: Node) -> None:
        tracer = self.mesh.start(["strace", "-f", "-o", os.devnull, "-e", "trace=fdatasync", "-e",
                                  "inject=fdatasync:error=EIO", "-p", node.process.pid], b"")
        until(lambda: "attached" in tracer.err, "strace to attach")
        self.wait()
        tracer.signal(signal.SIGINT)
        tracer.wait(None)

    def damage(self, node: Node) -> None:
        node.kill()
        with open(node.data / "store/data.mdb", "r+b") as file:
            size = file.seek(0, os.SEEK_END)
            for _ in range(self.random.choice([1, 5, 20])):
                file.seek(self.random.randrange(size))
                file.write(self.random.randbytes(self.random.choice([1, 512])))
        node.start(wrapper=self.hosts[node.name])

    def strike(self, nodes: list[Node]) -> str:
        node = self.random.choice(nodes)
        kinds: list[Callable[[Node], None]] = [self.freeze, self.partition, self.fill_disk,
                                               self.fail_syncs]
        fault = self.random.choice(kinds + [self.kill, self.damage] * (node.name != WITNESS))
        print(f"{time.strftime('%T', time.gmtime())} {fault.__name__} {node.name}", flush=True)
        fault(node)
        return fault.__name__


def usage(node: Node) -> dict[str, int]:
    return {"memory": node.memory(), "descriptors": len(os.listdir(f"/proc/{node.process.pid}/fd")),
            "store": (node.data / "store/data.mdb").stat().st_size}


def growth(name: str, samples: list[dict[str, int]]) -> list[str]:
    """Compares the medians of the run's middle and last thirds."""
    faults, third = [], max(len(samples) // 3, 1)
    for what, slack in ("memory", 8 << 20), ("descriptors", 16), ("store", 4 << 20):
        middle, last = (sorted(sample[what] for sample in part)[len(part) // 2]
                        for part in (samples[-2 * third:][:third], samples[-third:]))
        print(f"{name} {what}: {middle}, then {last}")
        if last > middle * 1.25 + slack:
            faults.append(f"{name}'s {what} grew from {middle} to {last}")
    return faults


def start(mesh: Mesh, hosts: dict[str, list[str]]) -> list[Node]:
    mesh.deploy(deployment())
    nodes = [mesh.node(name, start=False) for name in NAMES]
    nodes[0].run("init", "--node", NAMES[0])
    nodes[0].start(wrapper=hosts[NAMES[0]])
    for node in nodes[1:]:
        node.start("--token", nodes[0].run("invite", node.name).out.strip(),
                   wrapper=hosts[node.name])
    for node in nodes:
        node.await_members(*nodes)
    return nodes


def soak(mesh: Mesh, lan: Lan, minutes: float, seed: int, rate: int) -> list[str]:
    hosts = {name: lan.host(name) for name in NAMES}
    nodes = start(mesh, hosts)
    streams = [Stream(route_of(name), nodes[i - 1 - i % 2], nodes[i - 3], rate)
               for i, name in enumerate(NAMES)]
    faults, struck = Faults(mesh, lan, hosts, seed), []
    samples: dict[str, list[dict[str, int]]] = {name: [] for name in NAMES}
    try:
        until(lambda: all(stream.ledger.delivered for stream in streams), "the first records")
        end = time.monotonic() + 60 * minutes
        while time.monotonic() < end and not any(stream.ledger.faults for stream in streams):
            struck.append(faults.strike(nodes))
            time.sleep(faults.random.uniform(0, 4))
            if dead := [node for node in nodes if not node.process.running]:
                return [f"node {node.name} died:\n{node.log[-2000:]}" for node in dead]
            for node in nodes:
                samples[node.name].append(usage(node))
        time.sleep(20)  # So that the last record of an unretained route meets no fault.
        print({kind: struck.count(kind) for kind in sorted(set(struck))})
        found = [fault for stream in streams for fault in stream.finish()]
    finally:
        for stream in streams:
            stream.stopping.set()
            stream.subscriber.kill()
    grown = [fault for name in NAMES for fault in growth(name, samples[name])]
    return found + (grown if minutes >= 10 else [])  # Before that, the stores are still filling.


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1, help="chooses the faults")
    parser.add_argument("--rate", type=int, default=1000, help="records a second on each route")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the logs and stores")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True)
    with Lan() as lan, Mesh(options.keep) as mesh:
        faults = soak(mesh, lan, options.minutes, options.seed, options.rate)
    print("\n".join(faults) or "Every record was delivered once or named in a gap.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
