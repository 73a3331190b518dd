"""Generated symbols under mypy and the C compiler, the examples, and the package as installed."""

import builtins
import json
import keyword
import os
import re
import shutil
import subprocess
import sys

from harness import PATIENCE, ROOT, example

EXAMPLES = ROOT / "examples/python"

PYTHON_MISUSES = """\
from ports import Accel, Gyro, Ports, WriteBindings
from wiregraph import Graph
graph = Graph()
graph.write(Ports.Read.Raw.ImuLeft.Accel.V1, Accel(t=0, speed=1))
graph.write(WriteBindings.Logical.Counter.effective)
graph.write(Ports.Read.Raw.ImuLeft.Accel.V1).send(Gyro(t=0, turn=1))
graph.write(Ports.Read.Raw.ImuLeft.Accel.V1, Gyro(t=0, turn=1))
graph.read("read.raw.imu_left.accel.main")
graph.connect(Ports.Read.Raw.ImuLeft.Accel.V1, Ports.Read.Raw.ImuLeft.Gyro.V1)
"""

C_PROGRAM = """\
#include "ports.h"
wg_status_t use(wg_connection_t *connection, wg_error_t *error)
{
    Counter_sender_t sender;
    Counter_receiver_t receiver;
    Counter_t value = {.total = 1};
    const wg_received_t *record;
    LifecycleIntent_t intent = {.target = LifecycleTargets_Connected, .retry = RetryModes_None};
    return Counter_open_sender(connection, WriteBindings.Logical.Counter.request, NULL, 0, &sender,
                               error) ||
           Counter_send(sender, value, error) ||
           Counter_open_receiver(connection, Ports.Write.Logical.Counter.Reported.V1.read, NULL,
                                 &receiver, error) ||
           Counter_receive(receiver, 0, &value, &record, error) || intent.once;
}
"""


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, timeout=3 * PATIENCE, **options)


def test_the_programs_of_the_rfc_run():
    out = example("python")
    for line in ["at speed 4.0 the motor is set to 30.0", "opened 100000 bytes at 20; loaded [20]",
                 "the worker got [0, 1, 2]", "the workers handled 20 different events",
                 "the panel has counted to 5", "the IMU is connected",
                 "Python made 144, tainted DET_NONREPLAYABLE", "state.logical.rover.pose.estimate"]:
        assert line in out


def test_mypy_accepts_the_package_and_examples_and_rejects_each_misuse(mesh):
    file = mesh.deploy(EXAMPLES / "mesh.yaml")
    (mesh.folder / "ports.py").write_text(mesh.run("gen", "python", file).out)
    (mesh.folder / "misuses.py").write_text(PYTHON_MISUSES)
    programs = [path.name for path in mesh.folder.glob("*.py") if path.name != "run.py"]
    result = run(sys.executable, "-m", "mypy", "--strict", "--cache-dir", os.devnull, *programs,
                 cwd=mesh.folder, env={**os.environ, "MYPYPATH": str(ROOT / "sdk/python")})
    assert set(re.findall(r"^(\S+:\d+): error", result.stdout, re.MULTILINE)) == {
        f"misuses.py:{line}" for line in range(5, 10)}, result.stdout + result.stderr


def test_the_c_compiler_rejects_each_misuse(mesh):
    (mesh.folder / "ports.h").write_text(mesh.run("gen", "c", EXAMPLES / "mesh.yaml").out)

    def compiled(text, *flags):
        return run("cc", "-std=c11", "-fsyntax-only", *flags, "-I", mesh.folder, "-I",
                   ROOT / "core/include", "-I", ROOT / "sdk/c/include", "-xc", "-", input=text)
    assert compiled(C_PROGRAM, "-Wall", "-Wextra", "-Wconversion", "-Werror").stderr == ""
    for good, bad in [("Counter.request", "Counter.effective"),
                      ("(sender, value,", "(sender, (Motor_t){0},"),
                      ("WriteBindings.Logical.Counter.request", '"write.logical.counter.a.b"')]:
        result = compiled(C_PROGRAM.replace(good, bad), "-w")
        assert result.returncode == 1 and "incompatible type" in result.stderr, bad


def generate_with_names(mesh, language, names):
    """Each name is a field; those that follow them also name a schema and the parts of a route."""
    names = sorted(name for name in set(names) if len(name) < 48)
    schemas = {f"S{at}": dict.fromkeys(names[at:at + 128], "i32")
               for at in range(0, len(names), 128)}
    routes = {f"read.raw.all.fields.{name}": {"schema": name} for name in schemas}
    for name in "EOF NULL I errno linux class None Exception __init__ _".split():
        schemas[name] = {"int": "i32", "int_": "i32", "__x": "i32", "n__x": "i32", "EOF": "i32"}
        routes[f"read.raw.{name}.{name}.{name}"] = {"schema": name}
    file = mesh.deploy(json.dumps({"nodes": {"a": {}}, "schemas": schemas, "routes": routes}))
    return mesh.run("gen", language, file).out


def test_a_header_compiles_whatever_macros_its_names_are(mesh):
    includes = "".join(f"#include <{name}.h>\n" for name in (
        "assert complex errno float inttypes iso646 limits math signal stdalign stdio stdlib "
        "stdnoreturn sys/stat threads time wiregraph/client").split())
    cc = "cc", "-I", ROOT / "core/include", "-I", ROOT / "sdk/c/include", "-xc", "-std=gnu11"
    macros = re.findall(r"^#define (\w+) ", run(*cc, "-dM", "-E", "-", input=includes).stdout, re.M)
    assert {"EOF", "errno", "linux", "PRId64", "__STDC__"} < set(macros)
    header = generate_with_names(mesh, "c", [*macros, "_Bool", "asm", "Overflow_Block"])
    result = run(*cc, "-fsyntax-only", "-Wall", "-Werror", "-", input=includes + header.replace(
        "#pragma once", "") + """
        EOF_t value = {.int__ = 1, .int_ = 2, .n__x_ = 3, .n__x = 4, .EOF_ = 5};
        const void *port = &Ports.Read.Raw.NULL_.NULL_.NULL_.V1.read;""")
    assert result.stderr == ""


def test_a_module_works_whatever_words_of_python_its_names_are(mesh):
    names = [*keyword.kwlist, *keyword.softkwlist, *dir(builtins), *dir(type), "self", "wg",
             "dataclasses", "__slots__", "__post_init__", "__private"]
    module = {}
    exec(generate_with_names(mesh, "python", names), module)
    schemas = [value for name, value in module.items() if re.fullmatch(r"_S\d+", name)]
    assert sum(len(schema.fields) for schema in schemas) == len(set(names))
    for schema in schemas:
        value = schema.kind(*range(len(schema.fields)))
        assert schema.decode(schema.encode(value)) == value
    assert module["EOF"](int__=1, int_=2, n__x_=3, n__x=4, EOF=5) == module["EOF"](1, 2, 3, 4, 5)


def test_two_routes_with_one_name_are_refused(mesh):
    file = mesh.deploy("nodes: {a: {}}\nroutes: {read.raw.a_b.c.d: {}, read.raw.a-b.c.d: {}}")
    assert "would have the same name" in mesh.run("gen", "python", file, status=2).err


def test_a_wheel_and_a_git_url_both_install_a_working_package(mesh):
    a, = mesh.up("a")
    checkout = mesh.folder / "checkout"
    shutil.copytree(ROOT / "sdk/python", checkout / "sdk/python",
                    ignore=shutil.ignore_patterns("__pycache__", "build", "*.egg-info"))
    env = {"PATH": os.environ["PATH"], "HOME": str(mesh.folder), "WIREGRAPH_DATA": str(a.data),
           "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    for words in ["init"], ["add", "."], ["commit", "-m", "SDK"]:
        run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *words,
            cwd=checkout, env=env, check=True)

    def pip(*words):
        result = run(sys.executable, "-m", "pip", *words, "--no-index", "--no-build-isolation",
                     "--no-deps", cwd=mesh.folder, env=env)
        assert result.returncode == 0, result.stdout + result.stderr
    pip("wheel", checkout / "sdk/python")
    wheel, = mesh.folder.glob("wiregraph-*-py3-none-any.whl")
    sources = {"wheel": wheel, "git": f"git+file://{checkout}#subdirectory=sdk/python"}
    for name, source in sources.items():
        pip("install", "--no-compile", "--target", name, source)
        assert (mesh.folder / name / "wiregraph/py.typed").exists()
        result = run(sys.executable, "-S", "-c", f"""
import wiregraph as wg
port = wg.OpenPort(wg.RouteRef.parse("read.raw.test.installed.{name}"), wg.Schemas.Bytes)
with wg.Graph() as graph:
    graph.write(port, b"hello").wait()
    print(graph.read(port).latest().get().open().payload.decode(), wg.__file__)
""", cwd=mesh.folder / name, env=env)
        assert result.stdout == f"hello {mesh.folder}/{name}/wiregraph/__init__.py\n", result.stderr
