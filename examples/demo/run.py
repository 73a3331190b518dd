"""Three nodes carry a smoothed sensor through a crash, and say where a value came from."""

import itertools
import json
import math
import random
import sys
import time
from pathlib import Path

from localmesh import WIREGRAPH, Mesh, Process, say, until

RAW = "read.raw.engine.coolant.temp"
SMOOTH = "read.logical.engine.coolant.temp"


def measure(sensor: Process, first: int, end: int) -> None:
    for n in range(first, end):
        celsius = 80 + 5 * math.sin(n / 40) + random.gauss(0, 1)
        sensor.send(json.dumps({"n": n, "celsius": round(celsius, 2)}) + "\n")


def keep_measuring(sensor: Process, first: int) -> None:
    print("The sensor goes on until you press Ctrl-C.", flush=True)
    try:
        for n in itertools.count(first):
            measure(sensor, n, n + 1)
            time.sleep(0.1)
    except KeyboardInterrupt:
        print()


def main() -> None:
    with Mesh() as mesh:
        mesh.deploy(Path(__file__).with_name("mesh.yaml"))
        say("Three nodes find each other")
        boat, shore, office = mesh.up("boat", "shore", "office")
        print(office.run("members").out, end="")

        say("A sensor on the boat is smoothed on shore and read in the office")
        reader = office.spawn("sub", SMOOTH, "--from", "start", "--format", "jsonl")
        sensor = boat.spawn("pub", RAW, "--format", "jsonl")
        measure(sensor, 0, 100)
        until(lambda: len(reader.lines) >= 100, "the smoothed readings")
        print("\n".join(reader.lines[-3:]))

        say("Shore is killed while the sensor goes on")
        measure(sensor, 100, 200)
        shore.kill()
        measure(sensor, 200, 300)
        sensor.wait()
        office.await_members(shore, state="dead")
        print(office.run("members", status=None).out, end="")

        say("Shore restarts and catches up")
        shore.start()
        until(lambda: len(reader.lines) >= 300, "the backlog")
        if [row["n"] for row in reader.rows] != list(range(300)):
            raise SystemExit("readings were lost, repeated or reordered")
        print("the office has readings 0 to 299, each once and in order")

        office.await_members(boat, shore)
        say("The catalog, asked of the office")
        print(office.report("catalog").out, end="")
        say("Where the last value came from")
        print(office.report("trace", SMOOTH, "--last", "--tree").out, end="")

        say(f"The console is at http://127.0.0.1:{mesh.port(7645)}/")
        if sys.stdin.isatty() and sys.stdout.isatty():
            print(f"Ask from another terminal: {WIREGRAPH} top --data {office.data}")
            keep_measuring(boat.spawn("pub", RAW, "--format", "jsonl"), 300)


if __name__ == "__main__":
    main()
