"""What a server costs while it has nothing to do."""

import time

from localmesh import Mesh
from measure import Bench, cpu_seconds, proc_number
from peers import Mosquitto, Nats, Zenoh, have, have_zenoh

OURS = "WireGraph, among 10"


def run(bench: Bench) -> None:
    with Mesh() as mesh, Mesh() as ten:
        servers = {"WireGraph": [node.process for node in mesh.up("a", "b")],
                   OURS: [node.process for node in ten.up(*(f"n{i}" for i in range(10)))]}
        if have_zenoh(bench):
            servers["Zenoh"] = Zenoh(mesh, 2).servers
        if have(bench, "nats-server"):
            servers["NATS"] = Nats(mesh, 2).servers
        if have(bench, "mosquitto"):
            servers["Mosquitto"] = Mosquitto(mesh, 2).servers
        time.sleep(bench.seconds(3))  # Lets the news of joining die down.
        seconds = bench.seconds(5)
        before = {name: [cpu_seconds(each) for each in group] for name, group in servers.items()}
        time.sleep(seconds)
        busy = bench.record("Processor time of an idle server", "% of a core", {
            name: [(cpu_seconds(each) - was) / seconds * 100
                   for each, was in zip(group, before[name])] for name, group in servers.items()})
        bench.target("per cent of a core, idle among 10 nodes", busy[OURS], at_most=0.5)
        memory = bench.record("Resident memory of an idle server", "MiB", {
            name: [proc_number(each, "status", "VmRSS") / 1024 for each in group]
            for name, group in servers.items()}, headline=True)
        bench.ratio("idle memory", memory, "NATS", at_most=1)
