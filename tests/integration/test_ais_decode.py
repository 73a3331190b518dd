"""ais_decode against gpsd's decoder."""

import json
import math
import re
import shutil
import subprocess

import pytest

from aisfeed import summed
from harness import shared_data, until

FILE = """
nodes: {a: {}}
routes:
  read.raw.a.a.lines: {retain: true}
  read.logical.a.a.decoded: {from: read.raw.a.a.lines, ops: [ais_decode], retain: true}
"""
TYPES = {1, 2, 3, 4, 5, 18, 19, 21, 24}
SAME = ["type", "mmsi", "repeat", "accuracy", "heading", "status", "turn", "second", "callsign",
        "imo", "to_bow", "to_stern", "to_port", "to_starboard", "destination", "epfd", "raim",
        "aid_type", "off_position", "virtual_aid", "mothership_mmsi"]


def packed(*fields):
    """A sentence of (value, width) fields; text is of six-bit letters."""
    bits = "".join("".join(f"{ord(letter) % 64:06b}" for letter in value.ljust(width // 6, "@"))
                   if isinstance(value, str) else f"{value % 2 ** width:0{width}b}"
                   for value, width in fields)
    fill = -len(bits) % 6
    codes = [int((bits + "0" * fill)[at:at + 6], 2) for at in range(0, len(bits), 6)]
    payload = "".join(chr(code + (48 if code < 40 else 56)) for code in codes)
    return "!" + summed(f"AIVDM,1,1,,A,{payload},{fill}") + "\n"


# What the recordings lack: types 19 and 21 with every field set, and a tender's type 24.
SIZE = [(10, 9), (20, 9), (3, 6), (4, 6)]
PLACE = [(1, 1), (-73_500_000, 28), (-20_100_000, 27)]
RARE = (packed((19, 6), (1, 2), (257000001, 30), (0, 8), (123, 10), *PLACE, (2705, 12), (271, 9),
               (42, 6), (0, 4), ("SEA BREEZE", 120), (37, 8), *SIZE, (1, 4), (1, 1), (0, 6))
        + packed((21, 6), (0, 2), (992570001, 30), (14, 5), ("OUTER HARBOUR NORTH ", 120), *PLACE,
                 *SIZE, (7, 4), (61, 6), (1, 1), (0, 8), (0, 1), (1, 1), (0, 2), ("MOLE", 24))
        + packed((24, 6), (0, 2), (982570001, 30), (1, 2), (36, 8), ("ACME", 42), ("LA1234", 42),
                 (257000001, 30), (0, 6)))


def decode(mesh, text):
    mesh.deploy(FILE)
    node = mesh.node("a")
    end = packed((1, 6), (0, 2), (999, 30), (0, 130))
    node.run("pub", "read.raw.a.a.lines", input=text + b"\n" + end.encode())
    reader = node.spawn("sub", "read.logical.a.a.decoded", "--from", "start")
    until(lambda: '"mmsi":999,' in "".join(reader.lines[-1:]).replace(" ", ""))
    return reader.rows[:-1]


def in_our_terms(theirs):
    """The fields of one of gpsdecode's unscaled reports."""
    ours = {name: theirs[name] for name in SAME if name in theirs}
    for name, scale, most in [("lat", 600000, 90), ("lon", 600000, 180), ("speed", 10, 102.2),
                              ("course", 10, 359.9), ("draught", 10, 26)]:
        if name in theirs:
            value = theirs[name] / scale
            ours[name] = pytest.approx(value) if abs(value) <= most else "nan"
    for name, our_name in ("shipname", "name"), ("name", "name"), ("shiptype", "ship_type"):
        if name in theirs:
            ours[our_name] = theirs[name]
    if theirs["type"] == 24 and "callsign" in theirs:
        ours.update(part=1, name="")  # gpsd copies the name from an earlier part A.
    for name, parts in ("timestamp", 6), ("eta", 4):
        if name in theirs:
            numbers = theirs[name].translate(str.maketrans("-T:Z", "    ")).split()
            units = ["year", "month", "day", "hour", "minute", "second"][parts == 4:]
            ours.update(zip(units, map(int, numbers)))
    return ours


def for_gpsd(text):
    """gpsd knows neither of these talkers, loses the sentence after a garbled line, and waits for
    the end of the last."""
    return "".join(
        re.sub(r"^!(?:BY|SS)(VD[^*]*)\*..", lambda found: "!" + summed("AI" + found[1]), line)
        + "\n" for line in text.decode("latin-1").split("\n") if "$" not in line).encode("latin-1")


@pytest.mark.parametrize("name", ["aisparser-sar", "dma-stream", "kystverket-1000", "rare"])
def test_it_agrees_with_gpsdecode(mesh, name):
    if not shutil.which("gpsdecode"):
        pytest.skip("gpsdecode is absent")
    text = RARE.encode() if name == "rare" else shared_data(f"{name}.nmea").read_bytes()
    reports = subprocess.run(["gpsdecode", "--unscaled", "--split24"], input=for_gpsd(text),
                             check=True, capture_output=True).stdout.splitlines()
    expected = [in_our_terms(report) for report in map(json.loads, reports)
                if report.get("type") in TYPES]
    rows = decode(mesh, text)
    assert len(rows) == len(expected) > 2
    for row, wanted in zip(rows, expected):
        assert {field: row[field] for field in wanted} == wanted


def test_the_fields_of_a_known_report(mesh):
    boat, aid, tender = decode(mesh, RARE.encode())
    assert (boat["mmsi"], boat["name"], boat["lat"], boat["lon"], boat["has_position"]) == (
        257000001, "SEA BREEZE", -33.5, -122.5, True)
    assert math.isclose(boat["speed"], 12.3) and aid["name"] == "OUTER HARBOUR NORTH MOLE"
    assert (tender["mothership_mmsi"], tender["has_position"], tender["lat"]) == (
        257000001, False, "nan")
