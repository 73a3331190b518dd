"""The installed C library, from outside the checkout."""

import shutil
import subprocess

import pytest

from harness import BUILD, ROOT, SANITIZED

ROUTE = "read.raw.engine.coolant.temp"
CLIENT = BUILD / "example_client"


def test_a_client_publishes_typed_records_and_reads_them_back(mesh):
    a = mesh.node("a")
    out = mesh.start([CLIENT, a.data]).wait().out
    assert "read 100000 records in order" in out and ROUTE in out
    assert a.run("replay", ROUTE, "--count", 1).rows == [{"n": 0, "celsius": 80.5}]


def test_a_client_is_told_of_a_missing_node_and_of_other_fields(mesh):
    assert "cannot reach a node" in mesh.start([CLIENT, mesh.folder]).wait(1).err
    a = mesh.node("a")
    a.run("pub", ROUTE, input="text\n")
    assert "other fields" in mesh.start([CLIENT, a.data]).wait(1).err
    assert "another node is running" in mesh.start([CLIENT, a.data, "a"]).wait(1).err


def test_an_embedded_node_keeps_its_records_from_run_to_run(mesh):
    for total in 100_000, 200_000:
        run = mesh.start([CLIENT, mesh.folder / "data", "inside"]).wait()
        assert f"read {total} records in order" in run.out and "has stopped" in run.err


@pytest.mark.skipif(SANITIZED, reason="a plain program cannot load a sanitized library")
def test_programs_build_against_the_installed_library(mesh):
    prefix, source = mesh.folder / "prefix", mesh.folder / "source"
    shutil.copytree(ROOT / "examples/c-client", source)
    mesh.start(["cmake", "--install", BUILD, "--prefix", prefix]).wait()
    library, = prefix.rglob("libwiregraph.so")
    env = {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig"),
           "LD_LIBRARY_PATH": str(library.parent)}
    mesh.start(["sh", "-ec", f"""
        cd {source}
        cc -std=c11 -Wall -Wextra -Werror client.c $(pkg-config --cflags --libs wiregraph) -o one
        cmake -S . -B two -DCMAKE_PREFIX_PATH={prefix} && cmake --build two
        for header in {prefix}/include/wiregraph/*.h; do
            cc -std=c11 -fsyntax-only -I{prefix}/include -x c "$header"
            echo "#include <$header>"
        done > all.cc
        echo 'int main() {{ wg_disconnect(nullptr); return !wg_op_filter.name; }}' >> all.cc
        c++ -Wall -Werror all.cc $(pkg-config --cflags --libs wiregraph) -o three
        ./three"""], env=env).wait()
    for name in "one", "two/client":
        data = mesh.folder / name.replace("/", "-")
        assert "read 100000" in mesh.start([source / name, data, "n"], env=env).wait().out
    symbols = subprocess.check_output(["nm", "-Dj", "--defined-only", library], text=True).split()
    assert "wg_connect" in symbols and "wg_graph_create" in symbols
    assert [symbol for symbol in symbols if not symbol.startswith("wg_")] == []
