"""How soon ten nodes see a death, beside Serf."""

import time

from localmesh import Mesh, Process, until
from measure import Bench
from peers import have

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


def run(bench: Bench) -> None:
    contenders = {"WireGraph": ours, **({"Serf": serf} if have(bench, "serf") else {})}
    times = bench.compare(f"A killed node is seen by all of {NODES}", "s", contenders)
    bench.ratio("time to see a death", times, "Serf", at_most=0.5)
