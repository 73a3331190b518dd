"""How soon ten nodes see a death, beside Serf, and what they cost while idle."""

import os
import shutil
import time
from pathlib import Path

from localmesh import Mesh, Process, until
from measure import Bench

NODES = 10


def seen_by_all(victim: Process, others: list[Process], words: str) -> float:
    time.sleep(2)  # Lets the news of joining die down.
    began = time.monotonic()
    victim.kill()
    while not all(words in other.err + other.out for other in others):
        assert time.monotonic() - began < 60, "the death went unseen"
        time.sleep(0.01)
    return time.monotonic() - began


def ours() -> float:
    with Mesh() as mesh:
        victim, *others = mesh.up(*(f"n{number}" for number in range(NODES)))
        return seen_by_all(victim.process, [node.process for node in others], "node n0 is dead")


def serf() -> float:
    with Mesh() as mesh:
        agents: list[Process] = []
        addresses = [f"127.0.0.1:{mesh.free_port()}" for _ in range(NODES)]
        for number, address in enumerate(addresses):
            agents.append(mesh.start(["serf", "agent", f"-node=n{number}", f"-bind={address}",
                                      f"-rpc-addr=127.0.0.1:{mesh.free_port()}",
                                      *([f"-join={addresses[0]}"] if number else [])]))
            until(lambda: "EventMemberJoin" in agents[-1].out, "a Serf agent")
        until(lambda: all(agent.out.count("EventMemberJoin") >= NODES for agent in agents), "Serf")
        return seen_by_all(agents[0], agents[1:], "EventMemberFailed: n0")


def cpu_seconds(process: Process) -> float:
    tasks = Path(f"/proc/{process.pid}/task")
    return sum(int((tasks / task / "schedstat").read_text().split()[0])
               for task in os.listdir(tasks)) / 1e9


def idle_percent(seconds: int) -> float:
    with Mesh() as mesh:
        processes = [node.process for node in mesh.up(*(f"n{number}" for number in range(NODES)))]
        time.sleep(2)
        before = sum(map(cpu_seconds, processes))
        time.sleep(seconds)
        return (sum(map(cpu_seconds, processes)) - before) / NODES / seconds * 100


def run(bench: Bench) -> None:
    contenders = {"WireGraph": ours, **({"Serf": serf} if shutil.which("serf") else {})}
    times = bench.compare(f"a killed node is seen by all of {NODES}", "s", contenders)
    if "Serf" in times:
        bench.target("our time over Serf's", times["WireGraph"] / times["Serf"], at_most=0.5)
    else:
        bench.skip("Serf", "it is not installed")
    idle = bench.compare(f"an idle node among {NODES}", "% of a core",
                         {"WireGraph": lambda: idle_percent(2 if bench.quick else 5)})
    bench.target("idle per cent of a core", idle["WireGraph"], at_most=0.5)
