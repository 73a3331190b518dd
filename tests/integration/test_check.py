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
  write.raw.engine.fan.speed: {fire_and_forget: true, unsafe: true}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_lists_the_same_routes(mesh, encoding):
    path = mesh.folder / "mesh.yaml"
    path.write_text(FILE, encoding=encoding, newline="\r\n")
    row = mesh.run("check", path, "--json").rows[0]
    assert (row["node"], row["source"], row["max_bytes"]) == ("mast", "engine", 200_000_000)


def test_plans_come_before_the_verdict(mesh):
    assert mesh.run("check", mesh.deploy(FILE)).lines == [
        "device engine on mast: serial, bound directly: ordered",
        f"{mesh.file} is valid: 1 node, 8 routes"]


def test_errors_give_the_place(mesh):
    wrong = mesh.run("check", mesh.deploy(FILE.replace("retain", "retian")), status=2)
    assert wrong.err == f"{mesh.file}:9:5: unknown key 'retian'; did you mean 'retain'?\n"
    assert "the file is empty" in mesh.run("check", mesh.deploy("\n"), status=2).err


def check(mesh, text, refusal):
    run = mesh.run("check", mesh.deploy(text), status=2 if refusal else 0)
    assert refusal in run.err


@pytest.mark.parametrize("text, refusal", [
    ("routes: {write.raw.a.b.c: {}}", "write.raw.a.b.c has no shadow"),
    ("routes: {write.bulk.a.b.c: {fire_and_forget: true}}", "and 'unsafe: true'"),
    ("routes: {write.raw.a.b.c: {}, read.raw.a.b.c: {from: write.raw.a.b.c}}", "has no shadow"),
    ("routes: {read.raw.a.b.c: {}}\nconnect: [{from: read.raw.a.b.c, to: write.raw.a.b.c}]",
     "has no shadow"),
    ("routes: {read.raw.a.b.c: {fire_and_forget: true}}", "unknown key"),
    ("routes: {write.internal.worker.inbox.main: {}}", ""),
    ("routes: {write.raw.a.b.c: {}, write.raw.a.b.c.desired: {}, write.raw.a.b.c.reported: {}, "
     "write.raw.a.b.c.effective: {}}", "")])
def test_a_write_route_needs_a_shadow_or_an_explicit_mark(mesh, text, refusal):
    check(mesh, f"nodes: {{a: {{}}}}\n{text}\n", refusal)


TIMED = """
nodes: {a: {}, b: {}}
routes:
  read.logical.x.x.counts: {from: read.logical.x.x.both,
                            ops: [window: {width: 1s, aggregate: {n: count}}]}
  read.raw.x.x.a: {node: a, schema: {t: f64}, time: {field: t, unit: s}}
  read.raw.x.x.b: {node: b, schema: {t: f64}, time: {field: t, unit: s}}
"""
FANIN = "primitives: {p: {kind: fanin, from: [read.raw.x.x.a, read.raw.x.x.b], " \
        "to: read.logical.x.x.both, order: %s}}"
CONNECT = "connect: [{from: read.raw.x.x.a, to: %s}, {from: read.raw.x.x.b, to: %s}%s]"


@pytest.mark.parametrize("merge", [
    FANIN % "timestamp, watermark: strict", FANIN % "arbitrary",
    CONNECT % ("read.logical.x.x.both", "read.logical.x.x.both", ""),
    "mailboxes: {q: {delivery: mpsc_serial}}\n"
    + CONNECT % ("q", "q", ", {from: q, to: read.logical.x.x.both}")])
def test_times_of_two_clocks_are_not_compared_however_the_records_meet(mesh, merge):
    check(mesh, TIMED + merge, "clock")
    check(mesh, TIMED.replace("unit: s}", "unit: s}, clock: gps") + merge, "")


@pytest.mark.parametrize("way, refusal", [
    ("connect: [{from: SOURCE, to: SINK}]", "gets times of clock 'a'"),
    ("connect: [{from: SOURCE, to: q}, {from: q, to: SINK}]\n"
     "mailboxes: {q: {delivery: mpsc_serial}}", "gets times of clock 'a'"),
    ("primitives: {p: {kind: fanout, from: SOURCE, to: SINK}}", "gets times of clock 'a'"),
    ("connect: [{from: SOURCE, to: SINK, middleware: [affine_clock_repair: gps]}]", "")])
def test_a_sink_cannot_rename_the_clock_of_its_records(mesh, way, refusal):
    text = ("nodes: {a: {}}\nroutes:\n  SINK: {clock: gps}\n"
            f"  SOURCE: {{schema: {{t: f64}}, time: {{field: t, unit: s}}}}\n{way}\n")
    text = text.replace("SOURCE", "read.raw.x.x.a").replace("SINK", "read.raw.x.x.b")
    check(mesh, text, refusal)
    check(mesh, text.replace("unit: s}", "unit: s}, clock: gps"), "")


def test_a_cycle_through_a_mailbox_keeps_the_clock_of_what_enters_it(mesh):
    mesh.deploy("""
nodes: {a: {}}
routes:
  read.logical.x.x.again: {from: read.logical.x.x.tried, ops: [filter: t < 0]}
  read.logical.x.x.tried: {from: read.internal.q.mailbox.egress, ops: [set: {t: t + 1}]}
  read.raw.x.x.new: {schema: {t: f64}, time: {field: t, unit: s}, clock: gps}
mailboxes: {q: {delivery: mpsc_serial, overflow: drop_oldest}}
connect: [{from: read.raw.x.x.new, to: q}, {from: read.logical.x.x.again, to: q}]
""")
    described = mesh.node("a").run("describe", "read.logical.x.x.again").lines
    assert [line.split()[-1] for line in described if "clock_domain" in line] == ["gps"]


@pytest.mark.parametrize("settings, refusal", [
    ("ops: [{filter: x > 1 AND x < 3}]", "write 'and' in lower case"),
    ("ops: [{filter: x ** 2 > 1}]", "pow(x, y)"),
    ("ops: [{filter: k == “x”}]", "straight quotation marks"),
    ("ops: [{filter: y > 1}]", "no field 'y'; the input has k, x"),
    ("ops: [{window: {width: 1s, aggregate: {n: count(*)}}}]", "write count alone"),
    ("ops: [{ewma: {field: x, alpha: 1,0}}]", "decimal point"),
    ("ops: [{join: {with: read.raw.a.b.d, within: 1s, on: x}}]", "right side: there is no field"),
    ("middleware: [{compress: gzip}]", "takes zstd"),
])
def test_habits_from_elsewhere_get_their_remedy(mesh, settings, refusal):
    check(mesh, f"""
        nodes: {{a: {{}}}}
        routes:
          read.raw.a.b.c: {{schema: {{k: string, x: f64}}, key: k}}
          read.raw.a.b.d: {{schema: {{k: string}}, key: k}}
          read.logical.a.b.c: {{from: read.raw.a.b.c, {settings}}}
        """, refusal)


def test_likely_mistakes_are_warned_of_and_leave_the_file_valid(mesh):
    path = mesh.deploy(FILE + """\
security:
  roles:
    pilot: {read: [read.raw.*, read.row.*, debug.*], write: write.raw.engine.fan.sped, debug: true}
  users: {root: pilot, 54321: pilot, no-such-user: pilot}
writes:
  write.raw.engine.ecu.reset:
    {schema: {now: bool}, mode: action, to: {device: engine, send: RESET, ack: OK}}
""")
    for options in [], ["--json"]:
        assert mesh.run("check", path, *options).err.splitlines() == [
            f"{path}:17:68: warning: the device never gets 'now'",
            f"{path}:13:32: warning: 'read.row.*' matches no route of this file",
            f"{path}:13:61: warning: 'write.raw.engine.fan.sped' matches no route of this file",
            f"{path}:14:52: warning: this host has no user 'no-such-user'"]
    users = ", ".join(f"no-such-user-{number}: default" for number in range(101))
    path = mesh.deploy(FILE + f"security: {{users: {{{users}}}}}")
    assert mesh.run("check", path).err.count("warning") == 100
