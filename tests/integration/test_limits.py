"""Past each limit of docs/limits.md, the refusal is clear and needs little memory or processor."""

import pytest

from harness import SANITIZED, WIREGRAPH
from wire import Wire, full, pb

# A sanitizer reserves terabytes of addresses, and takes several times as long.
CAPPED = [] if SANITIZED else ["prlimit", f"--as={400 << 20}", "--cpu=10"]
ROUTE = "read.raw.a.a.a"
ONE = "nodes: {a: {}}\n"


def listed(template, count):
    return ", ".join(template.replace("#", str(number)) for number in range(count))


def derived(ops):
    return (f"{ONE}routes:\n  {ROUTE}: {{schema: {{x: f64}}}}\n"
            f"  read.raw.a.a.b: {{from: {ROUTE}, ops: [{ops}]}}")


FILES = {
    "size": (lambda: "#" * (5 << 20), "4 MiB"),
    "depth": (lambda: "a: " + "[" * 100_000, "32"),
    "values": (lambda: "a: [" + "1," * 300_000 + "]", "250000"),
    "aliases": (lambda: "a: &a [1]\nb: [*a, *a]", "alias"),
    "nodes": (lambda: "nodes: {%s}" % listed("n#: {}", 4097), "4096"),
    "schemas": (lambda: "schemas: {%s}" % listed("S#: {x: u32}", 4097), "4096"),
    "routes": (lambda: ONE + "routes: {%s}" % listed("read.raw.a.a.r#: {}", 20001), "20000"),
    "name": (lambda: "nodes: {%s: {}}" % ("n" * 48), "47"),
    "fields": (lambda: "schemas: {S: {%s}}" % listed("f#: u32", 129), "128"),
    "copies": (lambda: "nodes: {a: {}, %s}\nroutes: {%s: {node: a, retain: {copies: [%s]}}}"
               % (listed("n#: {}", 9), ROUTE, listed("n#", 9)), "at most 8"),
    "chain": (lambda: ONE + "routes:\n" + "".join(
        f"  read.raw.a.a.r{n}: {{from: read.raw.a.a.r{n + 1}}}\n" for n in range(5000))
        + "  read.raw.a.a.r5000: {}", "256"),
    "operators": (lambda: derived(listed("filter: x > #", 65)), "64"),
    "expression": (lambda: derived("filter: x > 0" + " + 0" * 2000), "4096"),
    "brackets": (lambda: derived("filter: " + "(" * 1000 + "x > 0" + ")" * 1000), "64"),
    "roles": (lambda: ONE + "security: {roles: {%s}}\nroutes: {%s: {security: {read: [%s]}}}"
              % (listed("r#: {}", 9), ROUTE, listed("r#", 9)), "at most 8"),
    "raft": (lambda: "nodes: {%s}\nraft: {g: {members: [%s]}}"
             % (listed("n#: {}", 10), listed("n#", 10)), "9"),
}


@pytest.mark.parametrize("limit", FILES)
def test_a_deployment_file_past_a_limit(mesh, limit):
    text, number = FILES[limit]
    check = mesh.start([*CAPPED, WIREGRAPH, "check", mesh.deploy(text())], b"").wait(2)
    assert number in check.err.replace(",", "").rpartition(".yaml")[2].partition(" ")[2]


INPUTS = [
    ("lines", lambda: b"x" * (20 << 20), "8 MiB"),
    ("jsonl", lambda: b'{"a":"' + b"x" * (20 << 20), "1 MiB"),
    ("jsonl", lambda: b"[" * 500_000 + b"\n", "depth"),
    ("csv", lambda: b'a,b\n"' + b"x\n" * (10 << 20), "1 MiB"),
    ("csv", lambda: f"{listed('c#', 2000)}\n{listed('#', 2000)}\n", "1024"),
]


def test_input_past_a_limit(mesh):
    a = mesh.node("a")
    for form, data, number in INPUTS:
        refusal = mesh.start([*CAPPED, WIREGRAPH, "pub", ROUTE, "--format", form,
                              "--data", a.data], data()).wait(2)
        assert number in refusal.err.replace(",", "")


def test_a_connection_past_a_limit(mesh):
    a = mesh.node("a")
    wire = Wire(a)
    for stream in range(1, 16386):
        wire.send(subscribe=pb.Subscribe(stream=stream, route=full(ROUTE)))
    refusal = wire.expect("close")
    assert refusal.stream == 16385 and "16384 streams" in refusal.error.message
    assert SANITIZED or a.memory() < 100 << 20
    wire.close()
    a.run("pub", ROUTE, input="still here\n")
