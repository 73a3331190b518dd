"""Each query, asked of node c, which owns none of the routes."""

import base64

import pytest

from asking import (FAN, FILE, FUSED, GYRO, MARKUP, MEAN, NOTES, RAW, THIN, WITH_A_FAN, ask, fan,
                    fill, one, samples)
from harness import Mesh, numbered, until
from wire import Wire, pb
from wiregraph.v1 import query_pb2 as qb

PATIENT_MS = 80000


@pytest.fixture(scope="module")
def nodes():
    with Mesh() as mesh:
        yield fill(mesh)


def call(node, **request):
    def answered():
        wire = Wire(node)
        body = qb.QueryRequest(**{"timeout_ms": PATIENT_MS, **request}).SerializeToString()
        wire.send(call=pb.Call(id=1, service="query", body=body))
        reply = wire.expect("reply")
        wire.close()
        assert not reply.HasField("error"), reply.error
        response = qb.QueryResponse.FromString(reply.body)
        return None if response.missing else [response]
    return until(answered, "every node to answer")[0]


def test_what_exists(nodes):
    c = nodes[2]
    assert [(row["name"], row["routes"]) for row in ask(c, "members")] == [
        ("a", 3), ("b", 3), ("c", 0)]
    catalog = ask(c, "catalog")
    assert {row["route"] for row in catalog} == {RAW, GYRO, MEAN, FUSED, THIN, NOTES}
    one(catalog, route=RAW, node="a", schema="Sample", fields=["t:f64", "x:f64"], retained=True)
    assert [row["route"] for row in ask(c, "catalog", "*.gyro.*")] == [GYRO]
    assert len(ask(c, "catalog", "debug.*.a.*")) == 10

    settings = ask(c, "describe", MEAN)
    assert len({row["block"] for row in settings}) == 11
    one(settings, block="lineage", setting="from", value=RAW)
    assert f"did you mean {MEAN}" in c.run("describe", MEAN[:-1], status=1).err

    topology = ask(c, "topology")
    one(topology, type="edge", to=FUSED, kind="join", node="b", **{"from": GYRO})
    one(topology, type="route", route=RAW, node="a")
    assert any(row["type"] == "link" and (row["from"], row["to"]) == ("a", "b") for row in topology)
    for flag, arrow in ("--dot", " -> "), ("--mermaid", "-->"):
        until(lambda: c.run("topology", flag, status=None).out.count(arrow) == 4, "four edges")

    assert {"class", "left", "right"} <= {row["aspect"] for row in ask(c, "explain", FUSED)}
    assert not [row for row in ask(c, "validate") if row["level"] == "violation"]


def test_how_it_moves(nodes):
    a, _, c = nodes
    until(lambda: one(ask(c, "watermarks", MEAN), input=RAW).get("watermark_ns") == 3_400_000_000)
    store = one(ask(c, "buffers", RAW), node="a", kind="store")
    assert store["capacity"] == 10_000_000 and store["depth"] > 35 * 9
    assert one(ask(c, "buffers", MEAN), kind="window")["depth"] > 0

    reader = c.spawn("sub", NOTES, "--name", "diarist", "--from", "start")
    writer = a.spawn("pub", NOTES)
    until(lambda: len(reader.lines) == 2 and any(
        row["state"] == "active" for row in ask(c, "writers", NOTES)))
    one(ask(c, "subscribers", NOTES), node="c", name="diarist", kind="client", records=2, lag=0)
    one(ask(c, "writers", NOTES), node="a", kind="client", state="active")
    assert one(ask(c, "credits", NOTES), name="to diarist", blocked=False)["credit_bytes"] > 0
    one(ask(c, "writers", RAW), node="a", state="recent")
    one(ask(c, "top", RAW, "--interval", "100ms"), role="owner", records=35, records_per_s=0)
    writer.wait()
    reader.kill()

    assert one(ask(c, "counters", "store_commits*"), node="a")["value"] > 0
    taints = ask(c, "taints", THIN)
    one(taints, scope="introduced", origin="sample", taints=["DELIVERY_SAMPLED"])
    assert sum(row["records"] for row in taints
               if row["scope"] == "recent" and "DELIVERY_SAMPLED" in row["taints"]) >= 17
    one(ask(c, "audit", RAW, "--since", "1h"), node="a", what="publishing")
    assert ask(c, "audit", "--since", "2199-01-01") == []


def test_what_routes_hold(nodes):
    c = nodes[2]
    latest = ask(c, "latest", "read.raw.*")
    assert [(row["route"], row["fields"]) for row in latest] == [
        (NOTES, {"payload": MARKUP}), (RAW, {"t": 3.4, "x": 34}), (GYRO, {"t": 3.4, "x": -34})]
    assert base64.b64decode(ask(c, "payload", latest[0]["id"])[0]["data"]) == MARKUP.encode()
    assert ask(c, "gaps", RAW) == []

    route = call(c, pattern=RAW, catalog={}).catalog.routes[0]
    envelope = call(c, latest={"route": route}).latest.latest
    assert (envelope.seq_source, envelope.producer.producer_id) == (34, b"imu")
    assert call(c, trace={"trace_id": envelope.trace_id}).trace.rows[0].route == RAW

    pages = [call(c, replay={"route": route}, limit=10)]
    while pages[-1].next_page:
        pages.append(call(c, replay={"route": route}, limit=10, page=pages[-1].next_page))
    assert [len(page.replay.items) for page in pages] == [10, 10, 10, 5]
    assert [item.seq_source for page in pages for item in page.replay.items] == list(range(35))
    assert call(c, watch={"route": route}, page=pages[2].next_page).watch.rows[0].offset == 30
    assert [row.offset for row in call(c, pattern=RAW, replay={"last": 2}).replay.rows] == [33, 34]


def test_pages_give_every_row_once(nodes):
    c = nodes[2]
    whole = list(call(c, describe_route={}, pattern="*.accel.*").describe_route.rows)
    rows, page = [], ""
    while not rows or page:
        response = call(c, describe_route={}, pattern="*.accel.*", limit=17, page=page)
        rows, page = [*rows, *response.describe_route.rows], response.next_page
    assert len(whole) > 3 * 17 and rows == whole


def test_a_trace_crosses_windows_joins_and_nodes(nodes):
    c = nodes[2]
    window, readings = ask(c, "trace", MEAN, "--last")
    assert (window["route"], window["node"], window["fields"]["mean_x"]) == (MEAN, "b", 24.5)
    assert (readings["route"], readings["node"], readings["count"]) == (RAW, "a", 10)
    assert readings["id"].endswith("-20") and readings["via"] == window["hop"]
    assert "delay_ns" in readings

    pair = c.run("replay", FUSED, "--envelope").rows[12]
    hops = ask(c, "trace", pair["envelope"]["id"])
    one(hops, route=RAW, direction="upstream", fields={"t": 1.2, "x": 12})
    one(hops, route=GYRO, direction="upstream", fields={"t": 1.2, "x": -12})

    thinned = c.run("replay", THIN, "--envelope").rows[6]
    hops = ask(c, "trace", thinned["envelope"]["trace_id"])
    one(hops, route=RAW, direction="start", producer="imu")
    assert one(hops, route=MEAN, direction="downstream")["fields"]["mean_x"] == 14.5
    assert one(hops, route=FUSED)["fields"] == {"x": thinned["x"], "turn": -thinned["x"]}
    assert "DELIVERY_SAMPLED" in one(hops, route=THIN, id=thinned["envelope"]["id"])["taints"]
    until(lambda: f"└─ from {RAW} on a  10 records"
          in c.run("trace", MEAN, "--last", "--tree", status=None).out, "a tree")


def test_a_reading_is_traced_to_the_command_that_it_caused(mesh):
    wish = "read.logical.engine.fan.wish"
    mesh.deploy(WITH_A_FAN.replace("routes:", f"""connect: [{{from: {wish}, to: {FAN}}}]
routes:
  {wish}: {{node: b, from: {RAW}, ops: [map: {{percent: u32(x)}}], retain: true}}"""))
    with fan(mesh):
        a, _, c = mesh.up("a", "b", "c")
        a.run("pub", RAW, "--format", "jsonl", input=samples(42, 43))
        until(lambda: call(c, pattern=FAN, shadow={}).shadow.rows[0].effective.json
              == '{"percent":42}', "the fan to obey")
    reading = ask(c, "latest", RAW)[0]["id"]
    one(ask(c, "trace", reading), route=FAN, direction="downstream", fields={"percent": 42})
    assert [hop["route"] for hop in ask(c, "trace", FAN, "--last")
            if hop["direction"] == "upstream"] == [wish, RAW]
    one(ask(c, "catalog", f"{FAN}.desired"), binding=FAN)
    one(ask(c, "topology"), type="edge", kind="device", label="engine", **{"from": FAN})


def test_requests_and_responses_are_records_of_query_routes(mesh):
    a, = mesh.up("a")
    routes = [row["route"] for row in ask(a, "catalog", "query.*")]
    reader = a.spawn("sub", routes[1], "--format", "jsonl", "--envelope", "--from", "start",
                     "--count", "3")
    until(lambda: any(row["kind"] == "client" for row in ask(a, "subscribers", routes[1])))
    requests = [qb.QueryRequest(correlation_id=b"who", members={}),
                qb.QueryRequest(correlation_id=b"bad", why={})]
    wire = Wire(a)
    wire.send(publish=pb.Publish(stream=1, route=f"{routes[0]}.v1"))
    wire.expect("credit")
    payloads = [request.SerializeToString() for request in requests] + [b"\xff"]
    columns = pb.Columns(payloads=b"".join(payloads), sizes=map(len, payloads))
    wire.send(batch=pb.Batch(stream=1, count=3, columns=columns.SerializeToString(),
                             origin=pb.Origin(producer="asker", kind=7, incarnation=5)))
    rows = reader.wait().rows
    wire.close()
    responses = {row["envelope"].get("correlation_id"): qb.QueryResponse.FromString(
        row["payload"].encode() if "payload" in row else base64.b64decode(row["payload_base64"]))
        for row in rows}
    assert responses["who"].correlation_id == b"who"
    assert [row.name for row in responses["who"].members.rows] == ["a"]
    assert "needs one route" in responses["bad"].error
    assert "not a QueryRequest" in responses[None].error
    assert one(ask(a, "trace", "who", "--since", "1h"), direction="start")["route"] == routes[1]


def test_a_frozen_node_is_named_and_the_others_answer(mesh):
    a, b, c = fill(mesh)
    queries = ["catalog", "describe", "topology", "latest", "watermarks", "buffers", "credits",
               "subscribers", "writers", "taints", "audit", "gaps", "explain", "validate"]
    a.spawn("sub", RAW)
    until(lambda: any(row["kind"] == "client" for row in ask(c, "subscribers", RAW)))
    b.freeze()

    def start(query):
        return c.spawn(query, "read.*", "--json", "--timeout", "2s")

    def names_only_b(process):
        assert "node b did not reply" in process.wait(3).err
        return process.err.count("did not reply") == 1 and process

    for query, first in [(query, start(query)) for query in queries]:
        answer = names_only_b(first) or until(lambda: names_only_b(start(query)), query)
        if query not in ("gaps", "explain", "validate"):  # Node a has nothing to say to those.
            assert "a" in {row["node"] for row in answer.rows}, query
    assert MEAN in c.run("catalog", "--timeout", "1s", status=3).out

    def unreached():
        last = ask(c, "latest", RAW)[0]["id"]
        hops = c.run("trace", last, "--timeout", "1s", status=3).rows
        return {hop["route"] for hop in hops if hop["state"] == "unreachable"}
    until(lambda: unreached() == {MEAN, FUSED, THIN}, "the hops on b to be named")


def test_validate_finds_a_node_with_another_file(mesh):
    mesh.deploy(FILE)
    a, b = mesh.up("a", "b")
    one(ask(a, "validate"), check="absent_node", node="c")
    mesh.deploy(FILE.replace("200ms", "300ms"))
    mesh.node("c")
    until(lambda: a.members() == dict.fromkeys("abc", "alive"))
    one(ask(a, "validate", status=1), level="violation", check="deployment", node="c")


def test_gaps_lists_what_is_gone_and_payload_comes_in_chunks(mesh):
    a, b = mesh.up("a", "b")
    large = bytes(range(11, 256)) * 10000
    a.run("pub", NOTES, "--retain", input=large)
    b.await_route(NOTES)
    until(lambda: b.run("payload", NOTES, "--timeout", "80s", status=None).data == large)
    a.run("pub", RAW, input=numbered(0, 12000, 1000))
    b.await_route(RAW)
    gap = ask(b, "gaps", RAW)[0]
    assert (gap["cause"], gap["offset"]) == ("unretained", 0) and 0 < gap["missing"] < 12000
    assert "gone" in a.run("payload", gap["id"], status=1).err


def test_debug_streams_carry_events_only_while_they_are_read(mesh):
    mesh.deploy("""
nodes: {a: {listen: "127.0.0.1:1"}, b: {listen: "127.0.0.1:2"}}
mailboxes: {jobs: {node: a, delivery: mpsc_serial, attempts: 1}}
""")
    a, b = mesh.up("a", "b")
    a.run("pub", NOTES, "--retain", input="before\n")
    assert all(row["records"] == 0 for row in ask(b, "top", "debug.*", "--interval", "100ms"))

    until(lambda: len(b.rows("catalog", "debug.*.a.*", status=None)) == 10)
    watch = b.spawn("watch", "debug.*.a.*", "--json")
    until(lambda: sum(row["role"] == "owner" and row["writers"]
                      for row in ask(b, "top", "debug.*.a.*", "--interval", "100ms")) == 10)
    a.run("pub", RAW, "--retain", input="1\n")
    a.run("replay", RAW)
    a.run("payload", RAW)
    mesh.run("pub", RAW, "--at", a.address, "--data", mesh.folder / "client", input="2\n")
    a.run("pub", "write.internal.jobs.mailbox.ingress", input="job\n")
    a.spawn("take", "jobs", "--exec", "false")
    wanted = {("audit", "publishing"), ("replay", "replaying"), ("payload", "opened"),
              ("link", "connected"), ("metrics", "store_commits_total"), ("scheduler", "timers"),
              ("topology", "declared"), ("taint", "tainted"), ("ack", "durable"),
              ("mailbox", "poisoned")}
    until(lambda: wanted <= {(row["route"].split(".")[-1], row["fields"]["what"])
                             for row in watch.rows}, "an event of each topic")


def test_a_route_can_be_hidden_from_queries(mesh):
    mesh.deploy(f"""
nodes: {{a: {{listen: "127.0.0.1:1"}}}}
routes:
  {RAW}: {{visible: {{query: false}}}}
  {NOTES}: {{retain: true, debug: {{peek: false, trace: false, audit: false, metrics: false}}}}
""")
    a, = mesh.up("a")
    a.run("pub", NOTES, input="secret\n")
    assert [row["route"] for row in ask(a, "catalog")] == [NOTES]
    assert "hidden" in a.run("describe", RAW, status=1).err
    assert ask(a, "latest", NOTES)[0]["fields"] is None
    assert ask(a, "trace", NOTES, "--last", status=3)[0]["state"] == "hidden"
    assert ask(a, "audit", NOTES) == ask(a, "top", "--interval", "100ms") == []


def test_watch_says_when_it_has_nothing_to_watch(nodes):
    route, pattern = (nodes[2].spawn("watch", typo) for typo in (RAW + "x", "raed.*"))
    until(lambda: f"waiting for {RAW}x to open" in route.err, "a note on the route")
    until(lambda: "no route matches raed.*" in pattern.err, "a note on the pattern")


def test_a_since_in_the_future_is_pointed_out(nodes):
    future = nodes[2].run("replay", RAW, "--since", "2199-01-01 02:00 +0200")
    assert not future.out
    assert "2199-01-01T00:00:00.000Z, which has not come yet" in future.err
    assert "not come yet" not in nodes[2].run("replay", RAW, "--since", "0s").err
