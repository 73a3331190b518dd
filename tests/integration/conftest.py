import pytest

from harness import Mesh


@pytest.fixture
def mesh(tmp_path):
    """Real nodes in a folder of the test's own. Their logs are shown if it fails."""
    with Mesh(tmp_path) as mesh:
        yield mesh
        for node in mesh.nodes:
            for run in node.runs:
                print(f"--- node {node.name}\n{run.err[-3000:]}")
