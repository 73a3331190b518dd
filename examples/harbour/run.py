"""Three receivers hear three vessels, and the shore mixes what they hear through an outage."""

import functools
import itertools
import json
import operator
import socket
from pathlib import Path
from typing import Any, Iterable

from localmesh import PATIENCE, Mesh, Node, say, until

FEED, VESSELS = "read.logical.ais.harbour.feed", "state.logical.ais.harbour.vessels"
PORTS = {"north": 10101, "east": 10102, "west": 10103}
# Which receivers each vessel is in range of.
RANGES = {257000001: ["north"], 257000002: ["north", "east"], 257000003: ["north", "east", "west"]}
STEPS = 20


def report(mmsi: int, step: int) -> str:
    """A position report of type 1, from a vessel that sails north."""
    fields = [(1, 6), (0, 2), (mmsi, 30), (0, 12), (85, 10), (1, 1),
              (3_190_000 + mmsi % 10 * 900, 28), (36_240_000 + step * 60, 27), (0, 21),
              (step % 60, 6), (0, 25)]
    bits = "".join(f"{value:0{width}b}" for value, width in fields)
    codes = (int(bits[at:at + 6], 2) for at in range(0, len(bits), 6))
    body = f"AIVDM,1,1,,A,{''.join(chr(code + (48 if code < 40 else 56)) for code in codes)},0"
    return f"!{body}*{functools.reduce(operator.xor, body.encode()):02X}"


def sail(mesh: Mesh, steps: range, vessels: Iterable[int] = RANGES) -> list[str]:
    sentences = []
    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        for step, mmsi in itertools.product(steps, vessels):
            sentences.append(report(mmsi, step))
            for receiver in RANGES[mmsi]:
                radio.sendto(sentences[-1].encode(), ("127.0.0.1", mesh.port(PORTS[receiver])))
    return sentences


def hearers(shore: Node) -> list[str]:
    hops = shore.rows("trace", FEED, "--last", status=None)
    return sorted({hop["node"] for hop in hops if hop["route"].startswith("read.raw.")})


def positions(node: Node) -> list[Any]:
    """The view, once it has every vessel."""
    rows = node.run("state", VESSELS, status=None).rows
    return rows if len(rows) == len(RANGES) else []


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        shore, north, east, west = mesh.up("shore", "north", "east", "west")

        say("A chart plotter connects, and the vessels sail")
        with socket.create_connection(("127.0.0.1", mesh.port(10110)), PATIENCE) as plotter:
            until(lambda: "connections" in shore.rows("ais", "statistics", "outputs")[0])
            sent = sail(mesh, range(STEPS))
            with plotter.makefile() as lines:
                got = [lines.readline().rstrip() for _ in sent]
        if sorted(line.rpartition("\\")[2] for line in got) != sorted(sent):
            raise SystemExit("reports were lost or repeated")
        print(f"{got[-1]}\nthe plotter got all {len(sent)} reports, each once")

        say("The shore is away while they sail on")
        shore.run("sub", FEED, "--from", "start", "--count", len(sent))
        shore.kill()
        sent += sail(mesh, range(STEPS, 2 * STEPS))
        shore.start()
        feed = shore.run("sub", FEED, "--from", "start", "--count", len(sent)).lines
        if sorted(line.rpartition("\\")[2] for line in feed) != sorted(sent):
            raise SystemExit("the feed lost or repeated reports")
        print(f"the feed has all {len(sent)} reports, with the times at which they were heard")

        say("Who heard the last report?")
        for step in itertools.count(2 * STEPS):
            sent += sail(mesh, range(step, step + 1), [257000003])
            shore.run("sub", FEED, "--from", "start", "--count", len(sent))
            # A receiver that is still reconnecting comes too late to be named.
            if len(names := hearers(shore)) == 3 or step > 2 * STEPS + PATIENCE:
                break
        print("heard by:", ", ".join(names))

        say("The latest position of each vessel, asked of a receiver")
        for row in until(lambda: positions(west)):
            print(json.dumps(row))


if __name__ == "__main__":
    main()
