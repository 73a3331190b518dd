"""Real nodes on loopback, in a temporary folder: for the examples, tests and benchmarks."""

from __future__ import annotations

import fcntl
import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import IO, Any, Callable, Iterable, Mapping, Sequence, TypeVar

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WIREGRAPH_BUILD", ROOT / "build"))
WIREGRAPH = BUILD / "wiregraph"
# Seconds. It only catches a hang, so it is long.
PATIENCE = float(os.environ.get("WIREGRAPH_TEST_PATIENCE", 90))
SANITIZER_STATUS = 66

T = TypeVar("T")
Input = bytes | str | Path | None


def until(condition: Callable[[], T | None], what: str = "", patience: float = PATIENCE) -> T:
    """Returns the first true result of `condition`."""
    deadline, pause = time.monotonic() + patience, 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what or 'a condition'}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return result


class Process:
    """A child whose output goes to files, so that it never blocks on it."""

    def __init__(self, argv: Sequence[object], stem: Path, input: Input = None,
                 env: Mapping[str, str] | None = None) -> None:
        self.argv = [str(word) for word in argv]
        self.out_path, self.err_path = stem.with_suffix(".out"), stem.with_suffix(".err")
        if isinstance(input, (bytes, str)):
            stem.with_suffix(".in").write_bytes(input.encode() if isinstance(input, str) else input)
            input = stem.with_suffix(".in")
        with open(self.out_path, "wb") as out, open(self.err_path, "wb") as err, \
                open(input or os.devnull, "rb") as source:
            self.popen = subprocess.Popen(self.argv, stdin=source if input else subprocess.PIPE,
                                          stdout=out, stderr=err, env={**os.environ, **(env or {})})
        self.pid = self.popen.pid

    @property
    def data(self) -> bytes:
        return self.out_path.read_bytes()

    @property
    def out(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def err(self) -> str:
        return self.err_path.read_text(errors="replace")

    @property
    def lines(self) -> list[str]:
        """The whole lines of its output so far."""
        return self.out.split("\n")[:-1]

    @property
    def rows(self) -> list[Any]:
        """Those lines, as JSON."""
        return [json.loads(line) for line in self.lines]

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    @property
    def state(self) -> str:
        """The kernel's letter for it: S while it waits for an event, T while it is stopped."""
        return Path(f"/proc/{self.pid}/stat").read_text().rpartition(") ")[2][0]

    def send(self, data: bytes | str) -> None:
        """Writes to the standard input of one that was started without `input`."""
        assert self.popen.stdin
        self.popen.stdin.write(data.encode() if isinstance(data, str) else data)
        self.popen.stdin.flush()

    def wait(self, status: int | None = 0, patience: float = PATIENCE) -> Process:
        """Ends its input and waits for that exit status, or with None for any."""
        if self.popen.stdin:
            try:
                self.popen.stdin.close()
            except BrokenPipeError:
                pass
        self.status = self.popen.wait(patience)
        if status is not None and self.status != status:
            raise AssertionError(f"{' '.join(self.argv)} exited with {self.status}, not {status}:\n"
                                 f"{self.err[-3000:]}")
        return self

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def kill(self) -> None:
        self.popen.kill()
        self.wait(None)


class Node:
    """One `wiregraph run`, which keeps its address and data from one start to the next."""

    process: Process

    def __init__(self, mesh: Mesh, name: str, data: Path, arguments: Sequence[object]) -> None:
        self.mesh, self.name, self.data, self.arguments = mesh, name, data, list(arguments)
        self.address = ""  # Where it listens, once started.
        self.runs: list[Process] = []

    def start(self, *more: object, wrapper: Sequence[object] = (),
              env: Mapping[str, str] | None = None) -> Node:
        process = self.process = self.mesh.start(
            [*wrapper, WIREGRAPH, "run", *self.arguments, "--data", self.data, *more], env=env)
        self.runs.append(process)
        until(lambda: " is running" in process.err or not process.running, f"{self.name} to start")
        if not process.running:
            raise AssertionError(f"node {self.name} did not start:\n{process.err}")
        listens = re.search(r"listens on ([^\s\"]+)", process.err)
        self.address = listens[1] if listens else ""
        return self

    @property
    def log(self) -> str:
        """Of the present run."""
        return self.process.err

    def stop(self) -> None:
        self.process.signal(signal.SIGTERM)
        self.process.wait()

    def kill(self) -> None:
        self.process.kill()

    def freeze(self) -> None:
        self.process.signal(signal.SIGSTOP)
        until(lambda: self.process.state == "T", f"{self.name} to freeze")

    def thaw(self) -> None:
        self.process.signal(signal.SIGCONT)

    def spawn(self, *arguments: object, input: Input = None) -> Process:
        """Starts a command as a client of this node."""
        return self.mesh.start([WIREGRAPH, *arguments, "--data", self.data], input)

    def run(self, *arguments: object, input: Input = b"", status: int | None = 0) -> Process:
        return self.spawn(*arguments, input=input).wait(status)

    def rows(self, *arguments: object, status: int | None = 0) -> list[Any]:
        """The rows of a report."""
        return self.run(*arguments, "--json", status=status).rows

    def report(self, *arguments: object) -> Process:
        """A query that every node has answered: one that stalls is taken for dead for a while."""
        def attempt() -> Process | None:
            asked = self.run(*arguments, status=None)
            return None if "did not reply" in asked.err else asked.wait()
        return until(attempt, f"every node to answer {arguments}")

    def members(self) -> dict[str, str]:
        return {row["name"]: row["state"] for row in self.rows("members", status=None)}

    def await_members(self, *nodes: Node, state: str = "alive") -> None:
        """One that only dials out is alive a moment before its relay is known; that is awaited."""
        wanted = {node.name: state for node in nodes}

        def seen() -> bool:
            rows = self.rows("members", status=None)
            relayed = state == "alive" and any(row["address"] for row in rows)
            return wanted.items() <= {row["name"]: row["state"] for row in rows if not relayed
                                      or row["address"] or row["via"] or row["local"]}.items()
        until(seen, f"{self.name} to see {wanted}")

    def await_route(self, route: str) -> None:
        """A listing may show a route before gossip has brought it, but a query by name does not."""
        until(lambda: any(f"{row['route']}.".startswith(f"{route}.")
                          and self.rows("catalog", row["route"], status=None)
                          for row in self.rows("catalog", status=None)),
              f"{self.name} to hear of {route}")

    def counter(self, name: str) -> int:
        """The sum of this node's counters of that name, whatever their labels."""
        return sum(row["value"] for row in self.rows("counters", status=None)
                   if row["node"] == self.name and row["name"].partition("{")[0] == name)

    def memory(self) -> int:
        """Its resident bytes, without the mapped store."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024


class Mesh:
    """Owns a folder, ports and processes; use it in a `with`."""

    def __init__(self, folder: Path | None = None) -> None:
        self.temporary = folder is None
        self.folder = folder or Path(tempfile.mkdtemp(prefix="wiregraph-"))
        self.file: Path | None = None
        self.nodes: list[Node] = []
        self.processes: list[Process] = []
        self.ports: dict[int, int] = {}
        self.locks: list[IO[bytes]] = []

    def __enter__(self) -> Mesh:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def free_port(self) -> int:
        """One below the kernel's own range, locked against other meshes until this one closes."""
        locks = Path(tempfile.gettempdir(), f"wiregraph-ports-{os.getuid()}")
        locks.mkdir(exist_ok=True)
        while True:
            port = random.SystemRandom().randrange(20000, 30000)
            lock = open(locks / str(port), "wb")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
                    with socket.socket(type=kind) as probe:
                        probe.bind(("127.0.0.1", port))
            except OSError:
                lock.close()
                continue
            self.locks.append(lock)
            return port

    def port(self, written: int) -> int:
        """The port that stands for 127.0.0.1:`written` in the deployment."""
        if written not in self.ports:
            self.ports[written] = self.free_port()
        return self.ports[written]

    def deploy(self, source: str | Path) -> Path:
        """Writes the deployment file, from text or from an example with the files beside it.

        Each loopback port in it is replaced by a free one."""
        if isinstance(source, Path):
            shutil.copytree(source.parent, self.folder, dirs_exist_ok=True)
            source = source.read_text()
        self.file = self.folder / "mesh.yaml"
        self.file.write_text(re.sub(r"(?<=127\.0\.0\.1:)\d+",
                                    lambda found: str(self.port(int(found[0]))), source))
        return self.file

    def start(self, argv: Sequence[object], input: Input = None,
              env: Mapping[str, str] | None = None) -> Process:
        """Starts any program. Without `input`, its standard input is open for `send`."""
        stem = self.folder / f"process-{len(self.processes)}"
        self.processes.append(Process(argv, stem, input, env))
        return self.processes[-1]

    def run(self, *arguments: object, input: Input = b"", status: int | None = 0) -> Process:
        """Runs a `wiregraph` command that needs no node."""
        return self.start([WIREGRAPH, *arguments], input).wait(status)

    def node(self, name: str, *more: object, join: Iterable[Node] = (), start: bool = True) -> Node:
        """A node of the deployment or, if there is none, one that listens on a free port."""
        arguments: list[object] = [self.file] if self.file else []
        if not self.file and "--listen" not in more:
            arguments += ["--listen", f"127.0.0.1:{self.free_port()}"]
        for other in join:
            arguments += ["--join", other.address]
        data = self.folder / f"data-{len(self.nodes)}-{name}"
        node = Node(self, name, data, [*arguments, "--node", name, *more])
        self.nodes.append(node)
        return node.start() if start else node

    def up(self, *names: str) -> list[Node]:
        """Starts those nodes and waits until each sees the others."""
        nodes: list[Node] = []
        for name in names:
            nodes.append(self.node(name, join=[] if self.file else nodes[-1:]))
        for node in nodes if len(nodes) > 1 else []:
            node.await_members(*nodes)
        return nodes

    def close(self) -> None:
        """Stops everything, and fails if a `wiregraph` crashed or a sanitizer complained."""
        runs = [run for node in self.nodes for run in node.runs]
        for process in self.processes:
            process.signal(signal.SIGTERM if process in runs else signal.SIGKILL)
            process.signal(signal.SIGCONT)
        faults = []
        for process in self.processes:
            try:
                process.wait(None)
            except subprocess.TimeoutExpired:
                process.kill()
                faults.append(f"{process.argv} did not stop")
            if str(WIREGRAPH) in process.argv and process.status in (
                    SANITIZER_STATUS, -signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS):
                faults.append(f"{process.argv} crashed:\n{process.err[-6000:]}")
        for lock in self.locks:
            lock.close()
        if self.temporary:
            shutil.rmtree(self.folder)
        if faults:
            raise AssertionError("\n".join(faults))


def say(text: str) -> None:
    """A heading in an example's output."""
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n== {text}", flush=True)
