"""Five nodes take writes while their leader is killed, and lose none that they acknowledged."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from localmesh import Mesh, Node, say, until


def role(node: Node) -> str:
    return str(node.rows("kv", "settings", "status")[0]["role"])


def leader(nodes: list[Node]) -> Node | None:
    return next((node for node in nodes if role(node) == "leader"), None)


def key_count(node: Node) -> int:
    return int(node.rows("kv", "settings", "status")[0]["keys"])


def write(node: Node, acknowledged: list[str], stop: Event) -> None:
    for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
        key = f"{node.name}{number}"
        with Mesh() as client:  # Each thread keeps its processes apart.
            put = client.run("kv", "settings", "put", key, f"value of {key}", "--data", node.data,
                             status=None)
        if put.status == 0:
            acknowledged.append(key)


def read(node: Node, key: str) -> str:
    """Asks again while there is no leader."""
    get = node.run("kv", "settings", "get", key, status=None)
    assert "no such key" not in get.err, f"the acknowledged write of {key} was lost"
    return get.out.strip()


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        say("Five nodes elect a leader")
        nodes = mesh.up(*"abcde")
        # A member votes only once it has heard from every other, so none may die before that.
        until(lambda: all(role(node) != "new" for node in nodes), "the members to meet")
        first = until(lambda: leader(nodes), "a leader")
        print(first.run("kv", "settings", "status").out, end="")

        say(f"Three clients write, and node {first.name} is killed under them")
        others = [node for node in nodes if node is not first]
        acknowledged: list[str] = []
        stop = Event()
        with ThreadPoolExecutor() as pool:
            writers = [pool.submit(write, node, acknowledged, stop) for node in others[:3]]
            try:
                until(lambda: len(acknowledged) >= 20, "writes")
                first.kill()
                before = len(acknowledged)
                until(lambda: len(acknowledged) >= before + 30, "writes under a new leader")
            finally:
                stop.set()
            for writer in writers:
                writer.result()
        print(until(lambda: leader(others), "a leader").run("kv", "settings", "status").out, end="")

        say(f"Node {first.name} returns and catches up")
        first.start()
        until(lambda: key_count(first) >= len(acknowledged), "it to catch up")
        print(first.run("kv", "settings", "status").out, end="")
        for key in acknowledged:
            assert until(lambda: read(first, key), f"a read of {key}") == f"value of {key}"
        print(f"All {len(acknowledged)} acknowledged writes are there.")


if __name__ == "__main__":
    main()
