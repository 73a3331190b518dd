"""Queries, event streams, health and metrics over HTTP, and who may have them."""

import http.client
import json
import re
import shutil
import subprocess
from urllib.parse import quote

import pytest

from asking import MARKUP, MEAN, NOTES, RAW, ask, fill, one
from harness import PATIENCE, until

TOKEN = "a-token-for-this-test"


def request(port, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    connection.request(method, path, headers={"Connection": "close", **headers})
    return connection.getresponse()


def rows(port, path, **headers):
    def answered():
        with request(port, f"/api/v1/{path}&timeout_ms=80000", **headers) as response:
            answer = json.load(response)
        assert response.status == 200, answer
        return not answer["missing"] and answer
    return until(answered, path)["rows"]


def status(port, path, method="GET", **headers):
    with request(port, path, method, **headers) as response:
        return response.status


def events(response):
    event = {}
    for line in response:
        name, _, value = line.decode().rstrip("\n").partition(": ")
        event[name] = value
        if name == "data":
            yield {**event, "data": json.loads(value)}


def test_queries_and_streams(mesh):
    a, _, c = fill(mesh)
    port = mesh.port(13)
    one(rows(port, "catalog?pattern=*.crew.*"), route=NOTES, description=MARKUP)
    assert rows(port, f"latest?route={MEAN}")[0]["fields"]["mean_x"] == 24.5
    assert len(rows(port, f"replay?route={RAW}&since=1d&limit=7")) == 7
    assert [hop["route"] for hop in rows(port, f"trace?route={MEAN}")] == [MEAN, RAW]
    for path, expected in [("/api/v1/catalog?patern=x", 400), ("/api/v1/replay?limit=x", 400),
                           ("/api/v1/nothing", 404), ("/api/v1/trace_step", 404),
                           (f"/api/v1/stream?route={RAW}x", 404), ("/api/v1/stream", 400),
                           ("/../mesh.yaml", 404), ("/healthz", 200), ("/", 200)]:
        assert status(port, path) == expected, path
    assert status(port, "/api/v1/members", "POST") == 405

    path = f"/api/v1/stream?route={NOTES}&from=start"
    with request(port, path) as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        stream = events(response)
        first, second = next(stream), next(stream)
        a.run("pub", NOTES, input="third\n")
        assert [event["data"]["fields"]["payload"] for event in (first, second, next(stream))] == [
            "first", MARKUP, "third"]
    assert status(port, f"/api/v1/stream?from={second['id']}&route={RAW}") == 400
    assert status(port, f"/api/v1/stream?route={RAW}", **{"Last-Event-ID": second["id"]}) == 400
    with request(port, path, **{"Last-Event-ID": second["id"]}) as response:
        assert next(events(response))["data"]["offset"] == 2
        c.stop()


def test_a_stream_is_read_and_resumed_by_an_alias(mesh):
    mesh.deploy('nodes: {a: {http: "127.0.0.1:13"}}\n'
                "routes: {read.raw.x.x.new: {retain: true, aliases: [read.raw.x.x.old]}}\n")
    mesh.node("a").run("pub", "read.raw.x.x.new", input="first\nsecond\n")
    path = "/api/v1/stream?route=read.raw.x.x.old&from=start"
    with request(mesh.port(13), path) as response:
        first = next(events(response))
    with request(mesh.port(13), path, **{"Last-Event-ID": first["id"]}) as response:
        assert next(events(response))["data"]["fields"]["payload"] == "second"


def test_a_stream_that_breaks_before_its_first_event_resumes_in_place(mesh):
    mesh.deploy(f'nodes: {{a: {{http: "127.0.0.1:13"}}}}\nroutes: {{{NOTES}: {{retain: true}}}}')
    a, path = mesh.node("a"), f"/api/v1/stream?route={NOTES}"
    a.run("pub", NOTES, input="earlier\n")
    with request(mesh.port(13), path) as response:
        place = until(lambda: re.match(rb"id: (\S+)", response.readline()), "an id")[1]
        a.kill()
    a.start().run("pub", NOTES, input="meanwhile\n")
    with request(mesh.port(13), path, **{"Last-Event-ID": place}) as response:
        assert next(events(response))["data"]["fields"]["payload"] == "meanwhile"


def test_a_page_is_one_that_the_query_gave(mesh):
    routes = ["read.raw.x.x.a", "read.raw.x.x.b"]
    mesh.deploy('nodes: {a: {http: "127.0.0.1:13"}}\n'
                "routes: {read.raw.x.x.a: {retain: true}, read.raw.x.x.b: {retain: true}}\n")
    node = mesh.node("a")
    for route in routes:
        node.run("pub", route, input="first\n")

    def get(path, expected):
        with request(mesh.port(13), f"/api/v1/{path}&timeout_ms=80000") as response:
            assert response.status == expected, path
            return json.load(response)

    for query in "catalog", "latest":
        page = get(f"{query}?pattern=read.*&limit=1", 200)["next_page"]
        [row] = get(f"{query}?pattern=read.*&page={quote(page)}", 200)["rows"]
        assert row["route"] == routes[1]
    for query in "catalog", "latest", "members", "gaps", "replay", "payload", "trace", "why":
        for junk in "junk", "7", "1:junk", "0:x ", "-1:x ", "9" * 20 + ":x ", page.strip():
            error = get(f"{query}?route={routes[0]}&page={quote(junk)}", 400)["error"]
            assert f"'{junk}' is no page of" in error
    for name in "limit", "timeout_ms", "last":
        for junk in "", "-1", "1.5", "1x", "9" * 20:
            assert name in get(f"replay?route={routes[0]}&{name}={junk}", 400)["error"]


def test_promtool_accepts_the_metrics(mesh):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    fill(mesh)
    for port in mesh.port(11), mesh.port(12):
        with request(port, "/metrics") as response:
            text = response.read().decode()
        check = subprocess.run(["promtool", "check", "metrics"], input=text, text=True,
                               capture_output=True, timeout=PATIENCE)
        assert (check.returncode, check.stdout + check.stderr) == (0, "")
    assert f'wiregraph_route_records_total{{route="{MEAN}",role="owner"}} 3\n' in text


def test_without_a_token_only_loopback_is_served(mesh):
    port = mesh.free_port()
    mesh.node("a", "--http", f"127.0.0.1:{port}")
    for host, expected in [("localhost", 200), (f"[::1]:{port}", 200), ("example.org", 403),
                           ("127.0.0.1.example.org", 403), ("localhost.example.org:80", 403)]:
        assert status(port, "/api/v1/members", Host=host) == expected, host
    for address, code, message in [(f"0.0.0.0:{port}", 2, "set a token"),
                                   (f"127.0.0.1:{port}", 1, "already in use")]:
        assert message in mesh.run("run", "--node", "b", "--data", mesh.folder / "b", "--listen",
                                   f"127.0.0.1:{mesh.free_port()}", "--http", address,
                                   status=code).err


def test_a_token_has_the_rights_of_the_client_named_console(mesh):
    (mesh.folder / "token").write_text(f"{TOKEN}\r\n")
    mesh.deploy(f"""
nodes:
  a: {{listen: "127.0.0.1:1", http: {{listen: "127.0.0.1:11", token_file: token}}}}
security:
  roles: {{viewer: {{read: "*.imu.*", debug: "*.imu.*"}}}}
  clients: {{console: viewer}}
routes:
  {RAW}: {{schema: {{t: f64, x: f64}}, retain: true, security: {{redact: [x]}}}}
  {NOTES}: {{retain: true}}
""")
    a, = mesh.up("a")
    a.run("pub", RAW, "--format", "jsonl", input='{"t": 1, "x": 2}')
    a.run("pub", NOTES, input="private")
    port, bearer = mesh.port(11), {"Authorization": f"Bearer {TOKEN}"}
    for path in "/api/v1/members", "/metrics", f"/api/v1/stream?route={RAW}":
        assert status(port, path) == status(port, path, Authorization=f"Bearer {TOKEN}x") == 401
    assert status(port, "/api/v1/members", Host="example.org", **bearer) == 200

    for query in "catalog", "describe", "topology", "stats", "buffers", "latest", "audit":
        assert {row["route"] for row in rows(port, f"{query}?pattern=read.*", **bearer)} == {RAW}
    for query in "latest", "trace":
        assert rows(port, f"{query}?route={RAW}", **bearer)[0]["fields"] == {"t": 1, "x": 0}
    with request(port, f"/api/v1/stream?route={RAW}&from=last", **bearer) as response:
        assert next(events(response))["data"]["fields"] == {"t": 1, "x": 0}
    with request(port, f"/api/v1/stream?route={RAW}&from=start", **bearer) as response:
        assert [event["event"] for event in events(response)] == ["end"]
    with request(port, "/metrics", **bearer) as response:
        assert NOTES.encode() not in response.read()
    for path in (f"latest?route={NOTES}", f"stream?route={NOTES}", f"why?route={NOTES}",
                 f"trace?route={NOTES}", f"replay?route={RAW}", f"payload?route={RAW}", "validate"):
        assert status(port, f"/api/v1/{path}", **bearer) == 403, path
    assert ("denied", "console") in {(row["what"], row["who"]) for row in ask(a, "audit", NOTES)}
