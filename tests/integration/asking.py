"""What the tests of the query plane share: a mesh with something to ask about."""

import json

from emulated import LineDevice
from harness import Mesh, until

RAW = "read.raw.imu.accel.sample"
GYRO = "read.raw.imu.gyro.sample"
MEAN = "read.logical.imu.accel.second"
FUSED = "read.logical.imu.fused.sample"
THIN = "read.logical.imu.accel.thinned"
NOTES = "read.raw.crew.log.notes"
FAN = "write.logical.engine.fan.speed"
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

FILE = f"""
nodes:
  a: {{listen: "127.0.0.1:1", http: "127.0.0.1:11"}}
  b: {{listen: "127.0.0.1:2", http: "127.0.0.1:12"}}
  c: {{listen: "127.0.0.1:3", http: "127.0.0.1:13"}}
schemas:
  Sample: {{t: f64, x: f64}}
routes:
  {RAW}: {{node: a, schema: Sample, time: {{field: t, unit: s}}, retain: {{max: 10MB}}}}
  {GYRO}: {{node: a, schema: Sample, time: {{field: t, unit: s}}, retain: {{max: 10MB}}}}
  {NOTES}: {{node: a, retain: {{max: 10MB}}, description: "{MARKUP}"}}
  {MEAN}:
    node: b
    from: {RAW}
    ops: [window: {{width: 1s, aggregate: {{n: count, mean_x: mean(x)}}}}]
    retain: {{max: 10MB}}
  {FUSED}:
    node: b
    from: {RAW}
    ops:
      - interval_join:
          {{with: {GYRO}, before: 10ms, after: 10ms, select: {{x: left.x, turn: right.x}}}}
    retain: {{max: 10MB}}
  {THIN}:
    node: b
    from: {RAW}
    ops: [sample: {{every: 200ms}}]
    retain: {{max: 10MB}}
"""
WITH_A_FAN = f"""{FILE}
devices:
  engine: {{node: a, serial: {{path: tty, baud: 115200}}}}
writes:
  {FAN}:
    schema: {{percent: u32}}
    to: {{device: engine, send: "FAN,{{percent}}\\n", reported: "F,{{percent}}"}}
    retry: {{mode: fixed_backoff, backoff: 50ms}}
    expires: 10m
"""


def fan(mesh):
    """The device of WITH_A_FAN; use it in a `with`."""
    return LineDevice(mesh.folder / "tty", lambda line: f"F,{line[4:]}\n")


def samples(first, end, sign=1):
    """Ten a second."""
    return "".join(json.dumps({"t": n / 10, "x": sign * n}) + "\n" for n in range(first, end))


def ask(node, *words, status=0):
    """The rows of a query that has all the time it needs, once no node is suspected of death."""
    def answered():
        process = node.run(*words, "--json", "--timeout", "80s", status=None)
        return process if status == 3 or "did not reply" not in process.err else None
    return until(answered, f"every node to answer {words}").wait(status).rows


def one(rows, **wanted):
    found = [row for row in rows if wanted.items() <= row.items()]
    assert len(found) == 1, (wanted, rows)
    return found[0]


def fill(mesh: Mesh, file=FILE):
    """Starts a, b and c, and returns them when the first three seconds have been derived."""
    mesh.deploy(file)
    a, b, c = mesh.up("a", "b", "c")
    a.run("pub", RAW, "--format", "jsonl", "--name", "imu", input=samples(0, 35))
    a.run("pub", GYRO, "--format", "jsonl", input=samples(0, 35, -1))
    a.run("pub", NOTES, input=f"first\n{MARKUP}\n")
    for route, count in (MEAN, 3), (FUSED, 30), (THIN, 17):
        c.run("sub", route, "--from", "start", "--count", count)
    return a, b, c
