"""Starts the systems that we compare with, on loopback only, and runs the driver."""

import itertools
import json
import shutil
import socket
from typing import Any, Callable

from localmesh import BUILD, Mesh, Node, Process, until

TOPICS = (f"t{number}" for number in itertools.count())


def drive(mesh: Mesh, client: str, mode: str, ends: list[str], size: int, count: int,
          topic: str = "", readers: int = 1) -> float:
    """One run of tests/bench/clients/driver.c, between the first and the last of `ends`."""
    argv = [BUILD / "bench" / f"bench_{client}", mode, ends[0], ends[-1], topic or next(TOPICS),
            size, count, readers]
    return float(mesh.start(argv, b"").wait(patience=400).out)


def scaled(measure: Callable[[], float], factor: float) -> Callable[[], float]:
    return lambda: measure() * factor


def sockets(nodes: list[Node]) -> list[str]:
    return [str(node.data / "node.sock") for node in nodes]


class Nats:
    """A cluster of Debian's nats-server."""

    def __init__(self, mesh: Mesh, count: int, jetstream: bool = False) -> None:
        self.addresses = [f"127.0.0.1:{mesh.free_port()}" for _ in range(count)]
        routes = [f"127.0.0.1:{mesh.free_port()}" for _ in range(count)]
        self.servers: list[Process] = []
        for address, route in zip(self.addresses, routes):
            name = f"nats{address.partition(':')[2]}"
            config: dict[str, Any] = {"server_name": name, "listen": address,
                                      "max_payload": 4 << 20, "max_pending": 256 << 20}
            if count > 1:
                config["cluster"] = {"name": "bench", "listen": route, "routes": [
                    f"nats://{other}" for other in routes if other != route]}
            if jetstream:
                config["jetstream"] = {"store_dir": str(mesh.folder / name)}
            path = mesh.folder / f"{name}.conf"
            path.write_text("".join(f"{key}: {json.dumps(value, indent=1)}\n"
                                    for key, value in config.items()))
            program = shutil.which("nats-server") or "/usr/sbin/nats-server"
            self.servers.append(mesh.start([program, "-c", path], b""))
        until(lambda: all("Server is ready" in server.err for server in self.servers), "NATS")

    def request(self, subject: str, body: dict[str, Any]) -> dict[str, Any]:
        """The reply of JetStream's API; empty if none comes."""
        host, _, port = self.addresses[0].partition(":")
        text = json.dumps(body)
        with socket.create_connection((host, int(port)), timeout=3) as link:
            link.sendall(f'CONNECT {{"verbose":false}}\r\nSUB reply 1\r\n'
                         f"PUB $JS.API.{subject} reply {len(text)}\r\n{text}\r\n".encode())
            try:
                reply = next(line for line in link.makefile() if line.startswith("{"))
            except TimeoutError:
                return {}
        return dict(json.loads(reply))

    def create_stream(self, replicas: int) -> str:
        """Returns its subject."""
        name = next(TOPICS)
        config = {"name": name, "subjects": [name], "storage": "file", "num_replicas": replicas}
        until(lambda: "state" in self.request(f"STREAM.CREATE.{name}", config), "a stream")
        return name

    def count(self, stream: str) -> int:
        return int(self.request(f"STREAM.INFO.{stream}", {})["state"]["messages"])
