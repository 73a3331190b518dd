"""The mixer's output, rule by rule, through `wiregraph ais simulate`."""

import json

import pytest

from aisfeed import summed, table, tag, vdm
from derived import jsonl
from harness import shared_data

A, B, C = vdm("aaa"), vdm("bbb"), vdm("ccc")
ONE, TWO = vdm("one", 2, 1, 7), vdm("two", 2, 2, 7)
GPS = "$" + summed("GPHDT,10.0,T")
ID = 10 ** 17
HERE, THERE = "192.0.2.1:1", "192.0.2.2:1"


def out(sentence, c=1700000000, s="192_0_2_1", g=None):
    return tag(f"c:{c},s:{s}" + (f",g:1-1-{g}" if g else "")) + sentence + "\r\n"


def both(c=1700000000, s="192_0_2_1", g=ID, first=ONE, second=TWO):
    return [tag(f"c:{c},s:{s},g:1-2-{g}") + first + "\r\n", tag(f"g:2-2-{g}") + second + "\r\n"]


# Settings, datagrams and the output. A datagram is text or bytes, or a tuple of that, its time in
# milliseconds and perhaps its sender.
RULES = {
    "several sentences in a datagram": ({}, [f"{A}{B}\r\n{C}"], [out(A), out(B), out(C)]),
    "a NUL or noise before a sentence": ({}, [f"\0x!{A}trailing"], [out(A)]),
    "only known talkers": ({}, [vdm("a", talker="SA"), GPS, A.lower()], []),
    "more talkers": ({"talkers": ["SA"]}, [vdm("a", talker="SA")], [out(vdm("a", talker="SA"))]),
    "dollar sentences": ({"dollar_sentences": True}, [GPS, f"$GPGGA,cut{A}"], [out(GPS), out(A)]),
    "a truncated sentence": ({}, [A[:-1], A[:9] + "\n" + B], [out(B)]),
    "one without a checksum swallows the next": ({}, [A[:-3] + B], [out(A[:-3] + B)]),
    "a wrong checksum passes": ({}, [A[:-2] + "ff"], [out(A[:-2] + "ff")]),
    "unless it is verified": ({"verify_checksum": True}, [A[:-2] + "00", "\\c:1*00\\" + B],
                              [out(B, 1)]),
    "what is not UTF-8 is deleted": ({}, [A[:9].encode() + b"\xff\xc0\xaf\xed\xa0\x80"
                                          + A[9:].encode()], [out(A)]),
    "a datagram is cut": ({}, ["x" * (8192 - len(A)) + A, "x" * (8193 - len(B)) + B], [out(A)]),
    "fields and numbers": ({}, ["!AIVDM,1,1,,A,x*00", vdm("x", 1, 2), vdm("x", 0, 0),
                                vdm("x", "1_", 1), vdm("x", "+0_1", "\u00a01")],
                           [out(vdm("x", "+0_1", "\u00a01"))]),
    "a TAG gives time and source": ({}, [tag("s:rx,c:007,n:1") + A], [out(A, 7, "rx")]),
    "the last value wins": ({}, ["x" + tag("c:5,c:x,s:a,s:b") + A], [out(A, s="b")]),
    "a lone zero is no time": ({}, [tag("c:0") + A], [out(A)]),
    "65 digits are no time": ({}, [tag("c:" + "1" * 65) + A], [out(A)]),
    "times can be replaced": ({"c_preserve_ingress_c": False}, [(tag("c:5") + A, 2500)],
                              [out(A, 1700000002)]),
    "only the last stacked block counts": ({}, [tag("c:5") + tag("s:rx") + A], [out(A, s="rx")]),
    "unless they are merged": ({"merge_tags": True}, [tag("c:5") + tag("s:rx") + A],
                               [out(A, 5, "rx")]),
    "a leading source serves all": ({}, [tag("s:a,s:b") + " " + A + B],
                                    [out(A, s="a"), out(B, s="a")]),
    "a source is made safe": ({}, [tag("s: r\u00e9-x0123456789abc") + A, tag("s: ") + B],
                              [out(A, s="r__x0123456789a"), out(B, s="")]),
    "anonymous is no source": ({}, ["x" + tag("s:ANONYMOUS") + A], [out(A)]),
    "the station id wins": ({"station_id": "me", "udp_inputs": [{"id": "roof"}]},
                            [tag("s:rx") + A], [out(A, s="me")]),
    "then an alias": ({"udp_alias_map": {"192.0.2.1": "pier"}}, [tag("s:rx") + A],
                      [out(A, s="pier")]),
    "an allow-list": ({"udp_inputs": [{"allow_from": ["192.0.2.2/31"]}]},
                      [A, (B, 0, "[::ffff:192.0.2.3]:1")], [out(B, s="__ffff_192_0_2_")]),
    "singles can be grouped": ({"g_always_tag_single": True, "g_id_digits": 2},
                               [A, tag("g:1-1-07") + B, C],
                               [out(A, g=10), out(B, g="07"), out(C, g=11)]),
    "fragments in any order": ({}, [TWO, ONE], both()),
    "senders never mix": ({}, [ONE, (TWO, 0, "192.0.2.1:2"), (TWO, 0, THERE)], []),
    "nor do channels": ({}, [ONE, vdm("two", 2, 2, 7, "B")], []),
    "a group lasts under a second": ({}, [ONE, (TWO, 999)], both()),
    "a repeat is no progress": ({}, [ONE, (ONE, 900), (TWO, 1000)], []),
    "the timeout is a setting": ({"assembly_timeout": "3s"}, [ONE, (TWO, 2000)], both(1700000002)),
    "an id reused after a loss": ({}, [ONE, vdm("new", 2, 1, 7), TWO], []),
    "a group has its least time": ({}, [tag("c:10") + ONE, tag("c:0") + TWO], both(0)),
    "a group keeps its one id": ({}, [tag("g:1-2-5") + ONE, tag("g:2-2-5") + TWO], both(g=5)),
    "but not two": ({}, [tag("g:1-2-5") + ONE, tag("g:2-2-05") + TWO], both()),
    "ids can be replaced": ({"g_preserve_ingress_gid": False}, [tag("g:1-2-5") + ONE, TWO], both()),
    "a source is remembered with g": ({}, [tag("s:rx,g:1-2-") + ONE, TWO], both(s="rx")),
    "and not without": ({}, [tag("s:rx") + ONE, TWO], both()),
    "duplicates for 30 s": ({}, [A, (tag("s:x") + A, 29999, THERE), (A, 30000)],
                            [out(A), out(A, 1700000030)]),
    "a group is a duplicate as a whole": (
        {}, [ONE, TWO, TWO, ONE, ONE, vdm("2", 2, 2, 7)],
        both() + both(g=ID + 1, second=vdm("2", 2, 2, 7))),
    "the channel tells copies apart": ({}, [A, vdm("aaa", channel="B")],
                                       [out(A), out(vdm("aaa", channel="B"))]),
    "unless payloads decide": ({"dedupe_by_payload": True}, [A, vdm("aaa", channel="B")], [out(A)]),
    "a backlog meets its duplicates": ({"remember": "1h"},
                                       [A, (A, 600_000), (A, 100, THERE), (A, 300_000, THERE)],
                                       [out(A), out(A, 1700000600),
                                        out(A, 1700000300, "192_0_2_2")]),
    "a full table forgets its oldest": (
        {"dedupe_budget": "2kB"}, [(vdm(n), n) for n in range(50)] + [(vdm(49), 50), (vdm(0), 51)],
        [out(vdm(n)) for n in [*range(50), 0]]),
    "full assembly evicts its oldest": (
        {"assembly_budget": "4kB"},
        [ONE] + [(vdm("x", 2, 1, 100 + n), 1) for n in range(50)] + [(TWO, 2), (ONE, 3)], both()),
}


def datagram(entry):
    data, at_ms, source = (*entry, HERE)[:3] if isinstance(entry, tuple) else (entry, 0, HERE)
    return {"source": source, "at_ms": at_ms,
            **({"hex": data.hex()} if isinstance(data, bytes) else {"text": data})}


def simulate(mesh, *cases):
    return mesh.run("ais", "simulate", input=jsonl(cases)).rows


def test_each_rule(mesh):
    results = simulate(mesh, *[
        {"name": name, "settings": {"forwarders": ["a"], **settings},
         "inputs": [datagram(entry) for entry in entries]}
        for name, (settings, entries, _) in RULES.items()])
    assert {result["name"]: result["outputs"]["a"] for result in results} == {
        name: expected for name, (_, _, expected) in RULES.items()}


def test_zones_and_the_scopes_of_duplicates(mesh):
    zones = {"here": {"include": ["udp:192.0.2.1"]}, "there": {"include": ["udp:192.0.2.2"]},
             "all": {"union": ["here", "there"]}, "rest": {"difference": ["all", "here"]},
             "same": {"intersection": ["all", "here"]}}
    routing = {"zones": zones, "routes": [{"name": "r", "from_zone": "same", "to": ["udp:a"]},
                                          {"name": "r", "from_zone": "rest",
                                           "to": ["udp:a", "udp:b"]}]}
    result, = simulate(mesh, {
        "name": "zones",
        "settings": {"station_id": "s", "forwarders": ["a", "b"], "routing": routing},
        "inputs": [datagram(A), datagram((A, 0, THERE)), datagram((B, 0, "192.0.2.9:1")),
                   {"at_ms": 0, "set_routing": None}, datagram(A), datagram(A)]})
    assert result["outputs"] == {"a": [out(A, s="s")] * 2, "b": [out(A, s="s")] * 2}


@pytest.mark.parametrize("routing, complaint", [
    ({"zones": {}}, "just two keys"),
    ({"zones": {"z": {"union": ["z"]}}, "routes": []}, "in terms of itself"),
    ({"zones": {"z": {"include": [], "union": []}}, "routes": []}, "one list of names"),
    ({"zones": {"zone": {"union": ["zome"]}}, "routes": []}, "did you mean 'zone'"),
    (table(b=[]), "no target 'udp:b'")])
def test_a_bad_table_is_refused(mesh, routing, complaint):
    case = {"settings": {"forwarders": ["a"], "routing": routing}, "inputs": []}
    assert complaint in mesh.run("ais", "simulate", input=json.dumps(case), status=2).err


def test_a_table_is_tried_on_a_log(mesh):
    path = mesh.folder / "table.yaml"
    path.write_text(json.dumps({"routing": table(roof=["udp:roof"], pier=["udp:pier"])}))
    result, = mesh.run("ais", "simulate", "--log", "--routing", path, "--input", "roof",
                       input=f"{A}\r\n{A}\r\n").rows
    assert result["outputs"] == {"roof": [out(A, s="roof")], "pier": []}


def test_a_log_that_gives_nothing_says_why(mesh):
    path = mesh.folder / "table.yaml"
    path.write_text('zones: {z: {include: ["udp:roof"]}}\n'
                    'routes: [{name: r, from_zone: z, to: ["udp:hub"]}]')
    simulate = "ais", "simulate", "--log", "--routing", path
    assert mesh.run(*simulate, "--input", "roof", input=A).err == ""
    assert "takes the source udp:192.0.2.1;" in mesh.run(*simulate, input=A).err
    assert "no AIS sentence" in mesh.run(*simulate, input=A.encode("utf-16")).err


def test_the_reference_cases(mesh):
    path = shared_data("ais-cases.jsonl")
    cases = [json.loads(line) for line in path.read_text().split("\n") if line]
    assert mesh.run("ais", "simulate", input=path).rows == [
        {"name": case["name"], "outputs": case["expected"]} for case in cases]


@pytest.mark.parametrize("name", ["aisparser-sar", "dma-stream", "kystverket-1000"])
def test_a_recording_gives_the_reference_output(mesh, name):
    output = mesh.run("ais", "simulate", shared_data(f"{name}.nmea"), "--log", "--target", "out")
    assert output.data == shared_data(f"{name}.expected").read_bytes()
