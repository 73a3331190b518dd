"""Each fuzz target on its seeds, on what once broke it, and on fixed mutations of both."""

import sys

import pytest

from harness import BUILD, ROOT

FOLDER = ROOT / "tests/fuzz"
TARGETS = sorted(path.name.removesuffix("_fuzz.c") for path in FOLDER.glob("*_fuzz.c"))
WHOLE_NODE = {"frames", "gossip"}


@pytest.mark.parametrize("target", TARGETS)
def test_seeded_mutations_break_nothing(mesh, target):
    mesh.start([sys.executable, FOLDER / "seeds.py", mesh.folder], b"",
               {"PYTHONPATH": str(BUILD / "generated")}).wait()
    seeds = sorted((mesh.folder / target).iterdir())
    run = mesh.start([BUILD / "fuzz" / target, 25 if target in WHOLE_NODE else 500, *seeds], b"")
    assert run.wait().lines == [str(seed) for seed in seeds]
