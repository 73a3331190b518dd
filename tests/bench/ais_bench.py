"""The AIS processor on a recording: instructions for each sentence, and sentences a CPU-second."""

import os
import re
import resource
import shutil
from pathlib import Path

from localmesh import ROOT, WIREGRAPH, Mesh
from measure import Bench

# AISMixer's own processor, in sentences per CPU-second. It was measured on another machine.
ORIGINAL = 39_000


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(bench: Bench) -> None:
    data = os.environ.get("WIREGRAPH_TEST_DATA", ROOT.parent / "shared/data")
    log = Path(data, "aisparser-sar.nmea")
    if not log.exists():
        bench.skip("the AIS processor", "aisparser-sar.nmea is absent; set WIREGRAPH_TEST_DATA")
        return
    sentences, copies = log.read_bytes().count(b"!AIVD"), bench.size(100)
    with Mesh() as mesh:
        # The recording lasts longer than a duplicate is remembered, so each copy is new.
        long = mesh.folder / "long.nmea"
        long.write_bytes(log.read_bytes() * copies)
        simulate = [WIREGRAPH, "ais", "simulate", "--log", "--target", "out"]

        def rate() -> float:
            before = processor_seconds()
            mesh.start([*simulate, long], b"").wait().out_path.unlink()
            return sentences * copies / (processor_seconds() - before) / 1e6

        rates = bench.compare("Mixing a recording, with its reading and writing",
                              "M sentences per CPU-second", {"WireGraph": rate})
        print(f"  {rates['WireGraph'] * 1e6 / ORIGINAL:.0f} times AISMixer's {ORIGINAL:,}")
        if not shutil.which("valgrind"):
            bench.skip("the count of instructions", "valgrind is absent")
            return
        counted = mesh.start(["valgrind", "--tool=callgrind", "--toggle-collect=wg_ais_process",
                              f"--callgrind-out-file={mesh.folder}/callgrind", *simulate, log], b"")
        total = re.findall(r"Collected : (\d+)", counted.wait().err)[0]
        bench.target("instructions for each sentence", int(total) / sentences, at_most=2000)
