"""The `check` command. tests/unit/deployment_test.c has the mistakes that it finds."""

import pytest

FILE = """\
nodes:
  mast: {}
devices:
  engine: {serial: {path: /nowhere}}
routes:
  read.raw.engine.coolant.temp:
    schema: {celsius: f32}
    from: {device: engine, match: "T,{celsius}"}
    retain: {max: 200MB}
  write.raw.engine.fan.speed: {}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_lists_the_same_routes(mesh, encoding):
    path = mesh.folder / "mesh.yaml"
    path.write_text(FILE, encoding=encoding, newline="\r\n")
    row = mesh.run("check", path, "--json").rows[0]
    assert (row["node"], row["source"], row["max_bytes"]) == ("mast", "engine", 200_000_000)


def test_plans_and_warnings_come_before_the_verdict(mesh):
    assert mesh.run("check", mesh.deploy(FILE)).lines == [
        "device engine on mast: serial, bound directly: ordered",
        "warning: write.raw.engine.fan.speed is not under 'writes:', so it has no shadow and its "
        "commands never expire",
        f"{mesh.file} is valid: 1 node, 8 routes"]


def test_errors_give_the_place(mesh):
    wrong = mesh.run("check", mesh.deploy(FILE.replace("retain", "retian")), status=2)
    assert wrong.err == f"{mesh.file}:9:5: unknown key 'retian'; did you mean 'retain'?\n"
    assert "the file is empty" in mesh.run("check", mesh.deploy("\n"), status=2).err
