"""The simulator, its scenarios, and proof that its checkers can fail."""

import json
import os
import shlex
import subprocess

import pytest

from harness import BUILD, PATIENCE, ROOT, SANITIZED

SCENARIOS = ROOT / "sim/scenarios"
THREE = SCENARIOS / "three-nodes.yaml"


def simulate(*arguments, status=0, plant=None):
    program = BUILD / ("wiregraph-sim-planted" if plant else "wiregraph-sim")
    result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True,
                            timeout=5 * PATIENCE, env={**os.environ, "WG_PLANT": plant or ""})
    assert status is None or result.returncode == status, result.stderr[-6000:]
    result.rows = [json.loads(line) for line in result.stdout.splitlines()]
    return result


def seeds(count):
    return max(count // 10, 1) if SANITIZED else count


def test_one_seed_always_gives_one_digest():
    both = simulate(SCENARIOS / "weather.yaml", "--seed", 4, "--seeds", 2).rows
    assert simulate(SCENARIOS / "weather.yaml", "--seed", 5).rows == both[1:]
    assert both[0]["digest"] != both[1]["digest"]


def test_raft_commits_and_stays_safe_under_mixed_faults():
    rows = simulate(SCENARIOS / "raft.yaml", "--seeds", seeds(200)).rows
    assert len(rows) == seeds(200)
    assert all(row["ok"] and row["committed"] and row["elections"] for row in rows)


@pytest.mark.parametrize("name, count", [
    ("three-nodes", 10), ("mailboxes", 10),
    ("weather", 100), ("primitives", 30), ("gossip-100", 1),
    ("raft-stale-leader", 10), ("restart-while-restoring", 2)])
def test_scenario(name, count):
    simulate(SCENARIOS / f"{name}.yaml", "--seeds", seeds(count))


@pytest.mark.parametrize("path", sorted(SCENARIOS.glob("field/*.yaml")), ids=lambda path: path.stem)
def test_fault_from_the_field(path):
    simulate(path, "--seeds", seeds(3))


def test_ten_nodes_see_a_death_in_half_of_serfs_time():
    rows = simulate(SCENARIOS / "death.yaml", "--seeds", 100).rows
    assert sorted(row["death_seen_ms"] for row in rows)[94] <= 2900


def test_primitives_repeat_nothing_after_losing_a_disk(tmp_path):
    path = tmp_path / "disks.yaml"
    text = (SCENARIOS / "primitives.yaml").read_text().split("  expect:")[0]
    path.write_text(text.replace("slow_disk]", "slow_disk, wipe, flip, full_disk]"))
    simulate(path, "--seeds", seeds(20))


def test_packet_loss_kills_nobody():
    simulate(SCENARIOS / "lossy-day.yaml", "--duration", "1h")


@pytest.mark.parametrize("plant, scenario, checker", [
    ("ack-before-sync", "weather", "delivery"),
    ("deduplication-off", "weather", "delivery"),
    ("gap-not-reported", "weather", "convergence"),
    ("credit-ignored", "weather", "credits"),
    ("vote-not-persisted", "raft", "election_safety"),
    ("commit-by-count", "raft", "leader_completeness"),
    ("vote-for-stale-log", "raft", "leader_completeness"),
    ("read-without-quorum", "raft-stale-leader", "linearizability")])
def test_a_planted_fault_is_caught_within_200_seeds(plant, scenario, checker):
    rows = (row for first in range(1, 201, 5)
            for row in simulate(SCENARIOS / f"{scenario}.yaml", "--seed", first, "--seeds", 5,
                                "--no-shrink", plant=plant, status=None).rows)
    assert any(row.get("checker") == checker for row in rows)


def test_a_failure_is_shrunk_to_a_command_that_repeats_it(tmp_path):
    path = tmp_path / "it's.yaml"
    path.write_text("""
nodes: {a: {listen: "10.0.0.1:7640"}, b: {listen: "10.0.0.2:7640"}}
routes: {read.raw.a.b.c: {node: a}}
scenario:
  duration: 20s
  faults:
    - {at: 1s, for: 1s, delay: all, by: 20ms}
    - {at: 3s, reset: b}
    - {at: 8s, for: 1s, crash: a}
    - {at: 12s, for: 2s, drift: b, rate: 0.1}
  expect: {gaps: 0}
""")
    failed = simulate(path, status=1)
    assert failed.rows[0]["failure"] == "gaps is 1, and should be at most 0"
    assert "  - {at: 8s, for: 1s, crash: a}\n" in failed.stderr
    assert "gets a gap: restarted" in failed.stderr
    command = shlex.split(failed.stderr.split("with 1 of its 4 faults: ")[1].splitlines()[0])
    assert command[-2:] == ["--faults", "2"]
    assert simulate(*command[1:], status=1).rows[0]["faults"] == 1
    simulate(path, "--faults", "0-1,3")


def test_the_memory_and_convergence_checkers_can_fail(tmp_path):
    path = tmp_path / "strict.yaml"
    path.write_text(THREE.read_text() + "  memory: 1kB\n")
    assert simulate(path, "--no-shrink", status=1).rows[0]["checker"] == "memory"
    path.write_text("nodes: {a: {}, b: {}}\nscenario: {duration: 5s, settle: 5s}\n")
    assert "a does not see b" in simulate(path, status=1).rows[0]["failure"]


def test_a_plain_deployment_file_gets_a_workload_and_weather(tmp_path):
    [row] = simulate(ROOT / "examples/demo/mesh.yaml", "--duration", "10m").rows
    assert row["faults"] > 20 and row["delivered"] > row["published"] > 100
    path = tmp_path / "calm.yaml"
    path.write_text(f"scenario:\n  deployment: {ROOT}/examples/demo/mesh.yaml\n")
    [row] = simulate(path).rows
    assert row["faults"] == 0 and row["delivered"] > row["published"] > 100


def test_a_scenario_saved_on_windows_runs_alike(tmp_path):
    path = tmp_path / "windows.yaml"
    path.write_bytes(b"\xef\xbb\xbf" + THREE.read_bytes().replace(b"\n", b"\r\n"))
    assert simulate(path).rows == simulate(THREE).rows


def test_the_report_is_one_page_that_keeps_text_as_text(tmp_path):
    path, page = tmp_path / "<script>.yaml", tmp_path / "report.html"
    path.write_text((SCENARIOS / "raft.yaml").read_text().replace(
        "scenario:", "routes:\n  read.raw.a.b.c: {node: a, retain: {max: 1MB}}\nscenario:"))
    assert simulate(path, "--report", page).rows == simulate(path).rows
    html = page.read_text()
    for drawn in "<h2>Topology", "<h2>Faults", "<title>{at: ", "<title>term ", "<polyline":
        assert drawn in html
    assert "<script" not in html and "http" not in html


@pytest.mark.parametrize("old, new, message", [
    ("crash: a", "crash: z", ":17:33: there is no node 'z'"),
    ("crash: a", "crsh: a", "names no fault"),
    ("crash: a", "crash: a, rate: 1", "unknown key 'rate'"),
    ("crash: a", "loss: a, rate: 5", "'rate' must be from 0 to 1"),
    ("at: 18s", "at: 18m", "after the scenario's 'duration'"),
    ("temp, node: c", "tmp, node: c", "did you mean"),
    ("{node: a, retain", "{node: a, retian", ":7:")])
def test_a_bad_scenario_is_refused_with_its_place(tmp_path, old, new, message):
    path = tmp_path / "bad.yaml"
    path.write_text(THREE.read_text().replace(old, new))
    assert message in simulate(path, status=2).stderr


@pytest.mark.parametrize("arguments", [
    [], [THREE, "--seeds", "0"], [THREE, "--seed", "-1"], [THREE, "--faults", "9"],
    [THREE, "--duration", "soon"], [THREE, "--fast"], ["absent.yaml"]])
def test_bad_usage_exits_with_2(arguments):
    assert simulate(*arguments, status=2).stderr.count("\n") == 1
