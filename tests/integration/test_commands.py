"""The command frame, and pub, sub and replay in each format."""

import csv
import io
import os
import pty
import re
import select
import signal
import subprocess

from harness import PATIENCE, WIREGRAPH, numbered, shared_data, until

ROUTE = "read.raw.test.data.rows"
WAITING = f"wiregraph: waiting for the owner of {ROUTE}\n"


class Terminal:
    """A command whose output and errors go to a pseudo-terminal."""

    def __init__(self, node, *arguments):
        self.master, slave = pty.openpty()
        self.popen = subprocess.Popen([WIREGRAPH, *arguments, "--data", node.data],
                                      stdin=subprocess.PIPE, stdout=slave, stderr=slave)
        os.close(slave)
        self.seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.popen.kill()
        self.popen.communicate()
        os.close(self.master)

    def shows(self, text, wait=PATIENCE):
        while text not in self.seen and select.select([self.master], [], [], wait)[0]:
            self.seen += os.read(self.master, 65536)
        return text in self.seen


def test_every_command_has_help_with_an_example(mesh):
    names = re.findall(r"^  ([a-z]+) ", mesh.run("--help").out, re.MULTILINE)
    assert {"run", "pub", "sub", "trace", "why"} <= set(names)
    for name in names:
        example = mesh.run(name, "--help").out.partition("Example:")[2]
        assert re.search(rf"wiregraph {name}\b", example), name
    assert re.fullmatch(r"wiregraph \d+\.\d+\.\d+\n", mesh.run("--version").out)


def test_bad_usage_exits_with_2_and_names_the_remedy(mesh):
    data = ["--data", mesh.folder / "absent"]
    for words, remedy in [(["membres"], "did you mean 'members'"),
                          (["sub", ROUTE, "--formt", "csv"], "did you mean --format"),
                          (["sub", ROUTE, "--format", "xml"], "lines, jsonl or csv"),
                          (["sub", ROUTE, "--count", "-1"], "whole number"),
                          (["sub", ROUTE, "--count"], "needs a value"),
                          (["sub"], "needs ROUTE"),
                          (["replay", ROUTE, "--since", "soon"], "neither a duration"),
                          (["pub", ROUTE, "absent.csv"], "cannot open absent.csv"),
                          (["members", "\x1b[2J"], r"'\x1b[2J'")]:
        assert remedy in mesh.run(*data, *words, status=2).err
    assert "wiregraph run" in mesh.run("members", *data, status=1).err


def test_the_imu_recording_goes_in_and_comes_out_as_csv(mesh):
    path = shared_data("imu-fusion.csv")
    header, *rows = csv.reader(path.read_text().splitlines())
    a, b = mesh.up("a", "b")
    others = [re.sub(r" \(.*", "", name).lower().replace(" ", "_") for name in header[2:]]
    names = ["t", "gx", *others]
    a.run("pub", ROUTE, path, "--retain", "--format", "csv",
          "--schema", ",".join(f"{name}:f64" for name in names),
          "--map", "Time (s)=t", "--map", "Gyroscope X (deg/s)=gx")
    b.await_route(ROUTE)
    out_header, *out = csv.reader(b.run("replay", ROUTE, "--format", "csv").lines)
    assert out_header == names
    assert [list(map(float, row)) for row in out] == [list(map(float, row)) for row in rows]


def test_a_bad_row_stops_pub_after_the_good_ones_or_is_skipped(mesh):
    a, = mesh.up("a")
    text, options = "n\n1\n2\nthree\n4\n", ["--retain", "--format", "csv", "--schema", "n:u32"]
    error = a.run("pub", ROUTE, *options, input=text, status=2).err
    assert "line 4, field n" in error and "published: 2" in error
    assert "line 4" in a.run("pub", ROUTE, *options, "--skip-bad", input=text, status=3).err
    assert [row["n"] for row in a.run("replay", ROUTE).rows] == [1, 2, 1, 2, 4]
    assert "jsonl or csv" in a.run("pub", ROUTE, input="5\n", status=2).err
    assert "another schema" in a.run("pub", ROUTE, "--format", "csv", "--schema", "m:u32",
                                     status=1).err


def test_a_route_without_a_schema_keeps_bytes_and_rows(mesh):
    a, = mesh.up("a")
    data = b"\xef\xbb\xbfone\r\n\n\x00\xff\n"
    a.run("pub", ROUTE, "--retain", input=data)
    assert a.run("replay", ROUTE).data == data
    assert a.run("replay", ROUTE, "--format", "jsonl").rows == [
        {"payload": "\ufeffone\r"}, {"payload": ""}, {"payload_base64": "AP8="}]

    a.run("pub", f"{ROUTE}2", "--retain", "--format", "csv", input="id;note\n007;=1+1\n8;a,b\n")
    assert a.run("replay", f"{ROUTE}2", "--format", "jsonl").rows == [
        {"id": "007", "note": "=1+1"}, {"id": 8, "note": "a,b"}]
    assert list(csv.reader(io.StringIO(a.run("replay", f"{ROUTE}2", "--format", "csv").out))) == [
        ["id", "note"], ["007", "'=1+1"], ["8", "a,b"]]


def test_an_envelope_names_a_place_to_replay_from(mesh):
    a, = mesh.up("a")
    a.run("pub", ROUTE, "--retain", "--name", "counter", input=numbered(0, 5))
    envelope = a.run("replay", ROUTE, "--envelope").rows[3]["envelope"]
    assert {"route": ROUTE, "node": "a", "producer": "counter", "sequence": 3, "offset": 3,
            "trace_id": envelope["id"]}.items() <= envelope.items()
    assert a.run("replay", ROUTE, "--from", envelope["id"]).out == "3\n4\n"
    assert a.run("replay", ROUTE, "--since", "1d", "--count", "2").out == "0\n1\n"
    assert a.run("replay", ROUTE, "--since", "2199-01-01").out == ""
    assert a.run("replay", ROUTE, "--until", "2001-01-01").out == ""
    a.run("pub", f"{ROUTE}2", input="brief\n")
    assert "is not retained" in a.run("replay", f"{ROUTE}2").err


def test_sub_ends_quietly_when_its_reader_does(mesh):
    a, = mesh.up("a")
    a.run("pub", ROUTE, "--retain", input=numbered(0, 100000))
    with subprocess.Popen([WIREGRAPH, "sub", ROUTE, "--from", "start", "--data", a.data],
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as sub:
        assert sub.stdout.readline() == b"0\n"
        sub.stdout.close()
        assert sub.wait(PATIENCE) == 0
        assert sub.stderr.read().decode() in ("", WAITING)  # The latter on a slow machine.


def test_pub_and_sub_say_that_the_owner_is_away(mesh):
    a = mesh.node("a")
    b = mesh.node("b", join=[a])
    a.run("pub", ROUTE, "--retain", input="0\n")
    b.await_route(ROUTE)
    a.stop()
    writer = b.spawn("pub", ROUTE, input="1\n")
    reader = b.spawn("sub", ROUTE, "--from", "start", "--count", "2")
    until(lambda: writer.err and reader.err, "a word from both")
    a.start()
    assert (writer.wait().err, reader.wait().out) == (WAITING, "0\n1\n")
    # The stream may open before gossip tells b that a is back.
    owner = f"wiregraph: node a, the owner of {ROUTE}, is"
    away, back = f"{owner} away; waiting for it\n", f"{owner} back\n"
    assert reader.err in (WAITING, WAITING + away, WAITING + away + back)


def test_a_mapping_from_an_absent_column_names_it(mesh):
    a, = mesh.up("a")
    assert "no column 'yy'" in a.run("pub", ROUTE, "--format", "csv", "--schema", "x:f64",
                                     "--map", "yy=x", input="x,y\n1,2\n", status=2).err


def test_a_terminal_gets_progress_a_live_view_and_no_control_characters(mesh):
    a, = mesh.up("a")
    with Terminal(a, "pub", ROUTE, "--retain") as pub:
        def progress_after_a_line():
            os.write(pub.popen.stdin.fileno(), b"\x1b[2Jhello\n")
            return pub.shows(b"a second", wait=0.1)
        until(progress_after_a_line, "progress")
        assert re.search(rb"published \d+ records", pub.seen)
        until(lambda: a.run("replay", ROUTE).lines, "a record to be stored")
    with Terminal(a, "sub", ROUTE, "--from", "start") as sub:
        assert sub.shows(rb"\x1b[2Jhello") and b"\x1b" not in sub.seen
    with Terminal(a, "top", "--timeout", "60s") as top:
        assert top.shows(ROUTE.encode())
        top.popen.send_signal(signal.SIGINT)
        assert top.shows(b"\x1b[?1049l") and top.popen.wait(PATIENCE) == 0


def test_an_interrupted_pub_says_how_many_records_were_acknowledged(mesh):
    a, = mesh.up("a")
    with Terminal(a, "pub", ROUTE, "--retain") as pub:
        def progress_after_a_line():
            os.write(pub.popen.stdin.fileno(), b"hello\n")
            pub.shows(b"never", wait=0.1)
            return re.search(rb"published ([1-9]\d*) record", pub.seen)
        shown = int(until(progress_after_a_line, "progress")[1])
        pub.popen.send_signal(signal.SIGINT)
        assert pub.shows(b")\r\n") and pub.popen.wait(PATIENCE) == 3
        count = int(re.search(rb"interrupted \(records published: (\d+)\)", pub.seen)[1])
    assert shown <= count <= len(a.run("replay", ROUTE).lines)


def test_an_open_sub_says_when_the_owner_goes_and_when_it_is_back(mesh):
    route = "read.raw.mast.wind.speed"
    a, b = mesh.up("a", "b")
    a.run("pub", route, "--retain", input="0\n")
    sub = b.spawn("sub", route, "--from", "start")
    until(lambda: sub.lines)
    away, back = (f"wiregraph: node a, the owner of {route}, is {state}\n"
                  for state in ("away; waiting for it", "back"))
    for number, leave in enumerate([a.stop, a.kill], 1):
        leave()
        until(lambda: sub.err.endswith(away))
        a.start().run("pub", route, input=f"{number}\n")
        until(lambda: sub.err.endswith(back) and len(sub.lines) > number)
    assert sub.lines == ["0", "1", "2"]


def test_a_mistyped_route_is_pointed_out(mesh):
    a = mesh.node("a")
    assert "declared" not in a.run("pub", ROUTE, "--retain", input="1\n").err
    reader = a.spawn("sub", ROUTE + "s")
    until(lambda: f"has the route {ROUTE}s; did you mean {ROUTE}?" in reader.err, "the hint")
    assert "it is declared now, and not retained" in a.run("pub", ROUTE + "s", input="2\n").err
    assert "declared" not in a.run("pub", ROUTE + "s", input="3\n").err
    assert reader.running


def test_options_that_can_give_nothing_are_refused(mesh):
    assert "after --until" in mesh.run("replay", ROUTE, "--since", "1h", "--until", "2h",
                                       status=2).err
    assert "use `wiregraph replay`" in mesh.run("sub", ROUTE, "--format", "mcap", status=2).err
