"""Windows and a join over a real IMU recording, against the same sums done plainly here."""

import bisect
import csv
import math
import random
import statistics
from collections import defaultdict

import pytest

from derived import first, jsonl, publish
from harness import shared_data

FILE = """
nodes:
  rig: {listen: "127.0.0.1:7640"}
  bench: {listen: "127.0.0.1:7650"}
schemas:
  Sample: {t: f64, row: u32, x: f64}
routes:
  read.raw.imu.accel.x: {node: rig, schema: Sample, time: {field: t, unit: s}, lateness: 200ms,
                         retain: {max: 50MB}}
  read.raw.imu.gyro.x: {node: rig, schema: Sample, time: {field: t, unit: s}, lateness: 200ms,
                        retain: {max: 50MB}}
  read.logical.imu.fused.pairs:
    node: bench
    from: read.raw.imu.accel.x
    ops:
      - interval_join: {with: read.raw.imu.gyro.x, before: 15ms, after: 5ms,
                        select: {accel: left.row, gyro: right.row, product: left.x * right.x}}
    retain: {max: 50MB}
""" + "".join(f"""
  read.logical.imu.accel.{name}:
    node: bench
    from: read.raw.imu.accel.x
    ops:
      - filter: {condition}
      - window:
          {extent}
          aggregate: {{n: count, sum: sum(x), mean: mean(x), min: min(x), max: max(x),
                      stddev: stddev(x), first: first(x), last: last(x)}}
    retain: {{max: 50MB}}
""" for name, condition, extent in [("tumbling", "true", "width: 1s"),
                                    ("sliding", "true", "width: 2s\n          slide: 500ms"),
                                    ("sessions", "abs(x) > 0.1", "gap: 300ms")])
ACCEL, GYRO = "read.raw.imu.accel.x", "read.raw.imu.gyro.x"
MS = 1_000_000


def ns(sample):
    return round(sample["t"] * 1e9)


def recording(column, variant):
    with open(shared_data("imu-fusion.csv"), newline="") as file:
        samples = [{"t": float(row["Time (s)"]), "row": number, "x": float(row[column])}
                   for number, row in enumerate(csv.DictReader(file))]
    if variant == "repeated":
        for sample in samples:
            sample["t"] = math.floor(sample["t"] * 40) / 40
    if variant != "in order":
        chance = random.Random(column)
        samples.sort(key=lambda sample: sample["t"] + chance.uniform(0, 0.199))
    return samples


def summary(start, end, samples):
    values = [sample["x"] for sample in sorted(samples, key=ns)]
    return {"window_start": start / 1e9, "window_end": end / 1e9, "n": len(values),
            "sum": math.fsum(values), "mean": statistics.fmean(values), "min": min(values),
            "max": max(values), "stddev": statistics.pstdev(values), "first": values[0],
            "last": values[-1]}


def fixed_windows(samples, width, slide):
    windows = defaultdict(list)
    for sample in samples:
        for start in range(ns(sample) // slide * slide, ns(sample) - width, -slide):
            windows[start].append(sample)
    return [summary(start, start + width, windows[start]) for start in sorted(windows)]


def sessions(samples, gap):
    runs = []
    for sample in sorted(samples, key=ns):
        if not runs or ns(sample) - ns(runs[-1][-1]) >= gap:
            runs.append([])
        runs[-1].append(sample)
    return [summary(ns(run[0]), ns(run[-1]) + gap, run) for run in runs]


def pairs(accel, gyro):
    gyro = sorted(gyro, key=ns)
    times = [ns(sample) for sample in gyro]
    return sorted((a["row"], g["row"], a["x"] * g["x"]) for a in accel
                  for g in gyro[bisect.bisect_left(times, ns(a) - 15 * MS):
                                bisect.bisect_right(times, ns(a) + 5 * MS)])


@pytest.mark.parametrize("variant", ["in order", "shuffled", "repeated", "killed"])
def test_windows_and_the_join_equal_a_plain_computation(mesh, variant):
    accel = recording("Accelerometer X (g)", variant)
    gyro = recording("Gyroscope X (deg/s)", variant)
    mesh.deploy(FILE)
    rig, bench = mesh.up("rig", "bench")
    sent = 0
    if variant == "killed":
        publish(rig, ACCEL, accel[:5000])
        publish(rig, GYRO, gyro[:5000])
        first(bench, "read.logical.imu.accel.tumbling", 40)
        sent = 9000
        senders = [rig.spawn("pub", route, "--format", "jsonl", input=jsonl(samples[5000:sent]))
                   for route, samples in [(ACCEL, accel), (GYRO, gyro)]]
        first(bench, "read.logical.imu.accel.tumbling", 51)
        bench.kill()
        for sender in senders:
            sender.wait()
        rig.kill()
        rig.start()
        bench.start()

    # A marker far in the future closes everything, and shows by its own results that nothing more
    # came before it.
    marker = {"t": 1000, "row": 99999, "x": 1}
    for route, samples in (ACCEL, accel), (GYRO, gyro):
        samples.append(marker)
        publish(rig, route, samples[sent:] + [{**marker, "t": 2000}])

    for name, expected in [
            ("tumbling", fixed_windows(accel, 1000 * MS, 1000 * MS)),
            ("sliding", fixed_windows(accel, 2000 * MS, 500 * MS)),
            ("sessions", sessions([s for s in accel if abs(s["x"]) > 0.1], 300 * MS))]:
        assert len(expected) > 5
        got = first(bench, f"read.logical.imu.accel.{name}", len(expected))
        assert got == [pytest.approx(row, rel=1e-9, abs=1e-12) for row in expected]

    expected = pairs(accel, gyro)
    got = first(bench, "read.logical.imu.fused.pairs", len(expected))
    assert len(expected) > 20000
    assert sorted((row["accel"], row["gyro"], row["product"]) for row in got) == expected
