"""Holds the golden vectors against Python's protobuf; tests/unit/envelope_test.c does so for C."""

import pytest
from google.protobuf import text_format

from harness import ROOT
from wiregraph.v1.envelope_pb2 import ClosedEnvelope


@pytest.mark.parametrize("name", ["plain", "foreign"])
def test_python_reads_and_writes_the_same_bytes(name):
    vectors = ROOT / "proto/vectors"
    message = text_format.Parse((vectors / f"{name}.txtpb").read_text(), ClosedEnvelope())
    golden = bytes.fromhex((vectors / f"{name}.hex").read_text())
    assert ClosedEnvelope.FromString(golden) == message
    assert message.SerializeToString() == golden
