"""What the tests share, beside tools/localmesh.py and the `mesh` fixture."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from localmesh import BUILD, PATIENCE, ROOT, WIREGRAPH, Mesh, Node, Process, until

__all__ = ["BUILD", "PATIENCE", "ROOT", "SANITIZED", "WIREGRAPH", "Mesh", "Node", "Process",
           "NO_ROOM", "capped", "clock_at", "example", "limit_disk", "numbered", "shared_data",
           "until"]

SANITIZED = bool(os.environ.get("WIREGRAPH_SANITIZED"))

# As on a full disk, LMDB can still rewrite its two header pages. Failing that is fatal to it.
NO_ROOM = 2 * resource.getpagesize()

# The Python stubs of our .proto files, as `from wiregraph.v1 import link_pb2`.
sys.path.insert(0, str(BUILD / "generated"))


def shared_data(name):
    """The path of a recording; skips the test if it is absent."""
    path = Path(os.environ.get("WIREGRAPH_TEST_DATA", ROOT.parent / "shared/data")) / name
    if not path.exists():
        pytest.skip(f"{name} is absent; set WIREGRAPH_TEST_DATA")
    return path


def capped(mebibytes):
    """The words that run a program in so much address space and 20 s of processor time.

    None under a sanitizer, which reserves terabytes and takes several times as long."""
    return [] if SANITIZED else ["prlimit", f"--as={mebibytes << 20}", "--cpu=20"]


def limit_disk(node, size=resource.RLIM_INFINITY):
    """From now on the node can write only so far into a file; by default, without limit."""
    resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def clock_at(date):
    """The environment of a node whose wall clock starts at that date; may skip the test."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if not library or SANITIZED:
        pytest.skip("needs libfaketime, which cannot be loaded beside a sanitizer")
    return {"LD_PRELOAD": str(library), "FAKETIME": f"@{date} 00:01:00", "TZ": "UTC",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


def numbered(first, end, width=0):
    """Lines that count, padded to a width."""
    return "".join(f"{number:0{width}}\n" for number in range(first, end))


def example(name, *arguments):
    """The output of examples/NAME/run.py, which must succeed."""
    result = subprocess.run(
        [sys.executable, ROOT / "examples" / name / "run.py", *arguments],
        stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=3 * PATIENCE,
        env={**os.environ, "PYTHONPATH": f"{ROOT}/tools:{ROOT}/sdk/python"})
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
