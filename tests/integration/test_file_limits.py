"""A deployment file may reach each limit of docs/limits.md, and is refused clearly past it."""

import re

import pytest

from harness import WIREGRAPH, capped

A, B = "read.raw.a.a.a", "read.raw.a.a.b"
ONE = "nodes: {a: {}}\n"
DEVICE = ONE + "devices: {d: {serial: {path: tty}}}\n"
TIMED = "{node: a, schema: {x: f64, k: u32}, key: k}"
WRITE = "{schema: {x: f64}, to: {device: d, send: 'x{x}'}, fire_and_forget: true}"


def listed(template, count):
    return ", ".join(template.replace("#", str(number)) for number in range(count))


def route(keys, head=ONE):
    return "%sroutes: {%s: {%s}}" % (head, A, keys)


def derived(ops, schema="x: f64"):
    return ONE + "routes: {%s: {schema: {%s}}, %s: {from: %s, ops: [%s]}}" % (A, schema, B, A, ops)


def sources(count):
    return ONE + "routes: {%s}\n" % listed("read.raw.a.a.r#: {}", count)


def nodes(count):
    return "nodes: {a: {listen: '127.0.0.1:1'}, %s}\n" % listed("n#: {}", count)


def mailbox(keys):
    return ONE + "mailboxes: {m: {%s}}" % keys


def loops(count=1, reads=1, writes=1, state=1):
    loop = "{every: 1s, read: {%s}, write: {%s}, state: {%s}, step: {%s}}" % (
        ", ".join(f"i{n}: read.raw.a.a.r{n}" for n in range(reads)),
        ", ".join(f"o{n}: write.raw.a.l#.w{n}" for n in range(writes)),
        listed("s#: 0", state), listed("o#.x: 1", writes))
    return DEVICE + "routes: {%s}\nwrites: {%s}\nloops: {%s}" % (
        listed("read.raw.a.a.r#: {schema: {x: f64}}", reads),
        ", ".join(listed(f"write.raw.a.l{n}.w#: {WRITE}", writes) for n in range(count)),
        listed(f"l#: {loop}", count))


def mixer(inputs=1, targets=1, zones="z0: {include: [udp:i0]}", routes=1):
    return ONE + "ais: {m: {inputs: [%s], targets: [%s], routing: {zones: {%s}, routes: [%s]}}}" % (
        ", ".join(f"{{udp: '[::1]:{n + 1}', id: i{n}}}" for n in range(inputs)),
        listed("{udp: '[::1]:9', id: t#}", targets), zones,
        listed("{name: r#, from_zone: z0, to: [udp:t0]}", routes))


def templates(count):
    more = ", 'read.raw.{x}.b.b': {each: {x: [p]}}"
    return ONE + "templates: {'read.raw.{x}.{y}.a': {each: {x: [%s], y: [%s]}}%s}" % (
        listed("x#", 100), listed("y#", 100), more * (count - 10_000))


def variables(count):
    return ONE + "templates: {'read.raw.a.a.%s': {each: {%s}}}" % (
        listed("{v#}", count).replace(", ", ""), listed("v#: [x]", count))


def binary(keys):
    return route("from: {device: d, binary: {%s}}" % keys, DEVICE)


# The most, and a file with so many.
LIMITS = {
    "nodes": (4096, lambda n: "nodes: {%s}" % listed("n#: {}", n)),
    "schemas": (4096, lambda n: "schemas: {%s}" % listed("S#: {x: u32}", n)),
    "routes": (20_000, sources),
    "name": (47, lambda n: "nodes: {%s: {}}" % ("n" * n)),
    "part of a route": (47, lambda n: ONE + "routes: {read.raw.a.a.%s: {}}" % ("n" * n)),
    "description": (199, lambda n: route("description: " + "x" * n)),
    "fields": (128, lambda n: "schemas: {S: {%s}}" % listed("f#: u32", n)),
    "copies": (8, lambda n: route("node: a, retain: {copies: [%s]}" % listed("n#", n), nodes(n))),
    "aliases": (4, lambda n: route("aliases: [%s]" % listed("read.raw.a.a.r#", n))),
    "roles": (8, lambda n: route("security: {read: [%s]}" % listed("r#", n),
                                 ONE + "security: {roles: {%s}}\n" % listed("r#: {}", n))),
    "rate": (1_000_000, lambda n: "security: {limits: {queries: %d}}" % n),
    "template variables": (4, variables),
    "template routes": (10_000, templates),
    "chain": (256, lambda n: ONE + "routes:\n" + "".join(
        f"  read.raw.a.a.r{at}: {{from: read.raw.a.a.r{at + 1}}}\n" for at in range(1, n))
        + f"  read.raw.a.a.r{n}: {{}}"),
    "operators": (64, lambda n: derived(listed("filter: x > #", n))),
    "inputs": (128, lambda n: ONE + "routes: {%s, %s: {from: [%s]}}" % (
        listed("read.raw.a.a.r#: {}", n), B, listed("read.raw.a.a.r#", n))),
    "made fields": (128, lambda n: derived("set: {%s}" % listed("f#: x", n - 1))),
    "key fields": (4, lambda n: derived("sample: {one_in: 2, key: [%s]}" % listed("k#", n),
                                        listed("k#: u32", n))),
    "windows": (1000, lambda n: derived("window: {width: %ds, slide: 1s, aggregate: {n: count}}"
                                        % n)),
    "partitions": (16, lambda n: nodes(n) + "routes: {%s: %s, %s: %s, read.raw.a.a.c: {from: %s, "
                   "ops: [join: {with: %s, within: 1s, on: k, repartition: [%s]}]}}"
                   % (A, TIMED, B, TIMED, A, B, listed("n#", n))),
    "expression": (4096, lambda n: derived("filter: x >" + "0".rjust(n - 3))),
    "nesting": (64, lambda n: derived("filter: " + "(" * (n - 1) + "true" + ")" * (n - 1))),
    "operations": (256, lambda n: derived("map: {y: x%s}" % ("+x" * n))),
    "middleware": (16, lambda n: route("middleware: [%s]" % listed("metric: m#", n))),
    "idempotence": (1_000_000, lambda n: route(
        "middleware: [idempotent: {key: payload, window: %d}]" % n)),
    "groups": (16, lambda n: mailbox("delivery: mpmc_replicated, groups: [%s]" % listed("g#", n))),
    "capacity": (100_000_000, lambda n: mailbox(f"delivery: mpsc_serial, capacity: {n}")),
    "compression": (19, lambda n: route(f"middleware: [compress: {n}]")),
    "lease": (365, lambda n: mailbox(f"delivery: mpsc_serial, lease: {n}d")),
    "primitive": (32, lambda n: sources(n) + "primitives: {p: {kind: fanin, order: arbitrary, "
                  "from: [%s], to: %s}}" % (listed("read.raw.a.a.r#", n), B)),
    "raft": (9, lambda n: nodes(n) + "raft: {g: {members: [%s]}}" % listed("n#", n)),
    "devices": (4096, lambda n: ONE + "devices: {%s}" % listed("d#: {serial: {path: t#}}", n)),
    "writes": (4096, lambda n: DEVICE + "writes: {%s}" % listed(f"write.raw.a.a.w#: {WRITE}", n)),
    "wires": (4096, lambda n: nodes(100) + "wires: {%s}" % ", ".join(
        f"w{at}: {{ends: {{n{x}: {{serial: {{path: t{y}}}}}, "
        f"n{y}: {{serial: {{path: t{x}}}}}}}}}" for at, (x, y) in zip(
            range(n), ((x, y) for x in range(100) for y in range(x))))),
    "pattern": (1024, lambda n: route("from: {device: d, match: %s}" % ("x" * n), DEVICE)),
    "columns": (256, lambda n: route("schema: {x: f64}, from: {device: d, format: csv, "
                                     "columns: [x, %s]}" % listed("_", n - 1), DEVICE)),
    "sync": (8, lambda n: binary("sync: %s, fields: {x: u8}" % ("AA" * n))),
    "frame": (1024, lambda n: binary("sync: %s, fields: {x: u32, %s}"
                                     % ("AA" * (n - 1020), listed("_p#: u64", 127)))),
    "loops": (1024, loops),
    "loop reads": (16, lambda n: loops(reads=n)),
    "loop writes": (16, lambda n: loops(writes=n)),
    "loop numbers": (128, lambda n: loops(state=n - 3)),
    "topic": (1000, lambda n: route("export: third_party") + "\nmqtt: {m: {broker: '[::1]:1', "
              "out: [{route: %s, topic: %s}]}}" % (A, "t" * n)),
    "mixer inputs": (128, lambda n: mixer(inputs=n)),
    "mixer targets": (64, lambda n: mixer(targets=n)),
    "mixer zones": (2048, lambda n: mixer(zones=listed("z#: {include: [udp:i0]}", n))),
    "mixer routes": (2048, lambda n: mixer(routes=n)),
    "mixer sources": (8192, lambda n: mixer(zones="z0: {include: [%s]}" % listed("udp:i#", n))),
    "mixer depth": (64, lambda n: mixer(zones=", ".join(
        [*(f"z{at}: {{union: [z{at + 1}]}}" for at in range(n)), f"z{n}: {{include: [udp:i0]}}"]))),
}

# What the refusal says, and a file far past the limit or one whose edge is not a count.
EXCESSES = {
    "size": ("4 MiB", lambda: "#" * (5 << 20)),
    "depth": ("32", lambda: "a: " + "[" * 100_000),
    "values": ("250000", lambda: "a: [" + "1," * 300_000 + "]"),
    "aliases": ("alias", lambda: "a: &a [1]\nb: [*a, *a]"),
    "chain": ("256", lambda: LIMITS["chain"][1](5000)),
    "brackets": ("64", lambda: LIMITS["nesting"][1](2000)),
    "templates": ("10000", lambda: ONE + "templates: {'read.raw.{x}.{y}.{z}': {each: {%s}}}"
                  % ", ".join(f"{name}: [{listed('v#', 5000)}]" for name in "xyz")),
    "duration": ("10 years", lambda: derived("debounce: 4000d")),
    "gossip": ("exactly one node",
               lambda: LIMITS["wires"][1](1).replace("ends", "gossip: no, ends")),
    "libraries": ("32", lambda: "libraries: [%s]" % listed("l#.so", 33)),
}


def check(mesh, text, status):
    """What it says, after the name of the file."""
    process = mesh.start([*capped(400), WIREGRAPH, "check", mesh.deploy(text)], b"").wait(status)
    return process.err.rpartition(".yaml")[2].partition(" ")[2]


@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_exact_and_named_in_the_refusal(mesh, limit):
    most, file = LIMITS[limit]
    said = check(mesh, file(most + 1), 2)
    assert re.search(rf"(?<!\d){most}(?!\d)", said)
    check(mesh, file(most), 0)


@pytest.mark.parametrize("limit", EXCESSES)
def test_a_file_far_past_a_limit(mesh, limit):
    words, file = EXCESSES[limit]
    assert words in check(mesh, file(), 2)
