"""Starts the systems that we compare with, on loopback only, and runs the driver."""

import functools
import itertools
import json
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any, Callable, NamedTuple

from localmesh import BUILD, Mesh, Node, Process, until
from measure import Bench

TOPICS = (f"t{number}" for number in itertools.count())
ENDLESS = 1 << 40  # A count that is never reached, for a run that ends by the clock.


class System(NamedTuple):
    """One client of tests/bench/clients, and the servers that it publishes to and reads from."""

    mesh: Mesh
    client: str
    ends: list[str]

    def start(self, mode: str, size: int, count: int, topic: str = "", readers: int = 1,
              seconds: float = 0) -> Process:
        """tests/bench/clients/driver.c explains the modes and what they print."""
        return self.mesh.start([program(self.client), mode, self.ends[0], self.ends[-1],
                                topic or next(TOPICS), size, count, readers, seconds], b"")

    def figures(self, mode: str, size: int, count: int, topic: str = "", readers: int = 1,
                seconds: float = 0) -> list[float]:
        # A run by the clock that takes this long is stuck, and the next should have its turn.
        patience = seconds + 30 if seconds else 130
        driver = self.start(mode, size, count, topic, readers, seconds)
        try:
            return [float(word) for word in driver.wait(patience=patience).out.split()]
        finally:
            driver.kill()

    def rate(self, size: int, seconds: float, factor: float, readers: int = 1) -> float:
        """Records a second that reach every reader, times `factor`."""
        return self.figures("stream", size, ENDLESS, readers=readers, seconds=seconds)[0] * factor


def program(name: str) -> Path:
    return BUILD / "bench" / f"bench_{name}"


def drive(mesh: Mesh, client: str, mode: str, ends: list[str], size: int, count: int,
          topic: str = "") -> float:
    """The first figure of one run, between the first and the last of `ends`."""
    return System(mesh, client, ends).figures(mode, size, count, topic)[0]


def scaled(measure: Callable[[], float], factor: float) -> Callable[[], float]:
    return lambda: measure() * factor


def sockets(nodes: list[Node]) -> list[str]:
    return [str(node.data / "node.sock") for node in nodes]


def daemon(name: str) -> str:
    """Its path, or nothing. Debian keeps some outside an ordinary user's PATH."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or ""


def pairs(bench: Bench, mesh: Mesh, low_latency: bool = False) -> dict[str, System]:
    """Two joined servers of each system that is installed, by the name of the contender."""
    systems = {"WireGraph": System(mesh, "wiregraph", sockets(mesh.up("a", "b")))}
    if have_zenoh(bench):
        systems["Zenoh"] = System(mesh, "zenoh", Zenoh(mesh, 2).clients)
        if low_latency:
            systems["Zenoh, low-latency mode"] = System(
                mesh, "zenoh", Zenoh(mesh, 2, low_latency=True).clients)
    if have(bench, "nats-server", "nats_library"):
        addresses = Nats(mesh, 2).addresses
        systems["NATS, minimal client"] = System(mesh, "nats_minimal", addresses)
        systems["NATS, libnats"] = System(mesh, "nats_library", addresses)
    if have(bench, "mosquitto", "mosquitto"):
        systems["Mosquitto"] = System(mesh, "mosquitto", Mosquitto(mesh, 2).addresses)
    return systems


def have(bench: Bench, server: str, client: str = "") -> bool:
    found = bool(daemon(server)) and (not client or program(client).exists())
    if not found:
        bench.skip(server, "it, or its client library, is not installed")
    return found


@functools.cache
def install_zenoh() -> str:
    """Puts conda-forge's libzenohc in the build folder and builds on it. Returns what failed."""
    commands: list[list[str | Path]] = [
        ["cmake", BUILD], ["cmake", "--build", BUILD, "-t", "bench_zenoh", "bench_zenoh_router"]]
    if not (BUILD / "zenoh/lib/libzenohc.so").exists():
        if not shutil.which("micromamba"):
            return "it is installed with micromamba, which is absent"
        print(f"installing libzenohc in {BUILD / 'zenoh'}", flush=True)
        commands.insert(0, ["micromamba", "create", "-y", "-q", "-p", BUILD / "zenoh",
                            "--override-channels", "-c", "conda-forge", "libzenohc=1.7.2"])
    elif program("zenoh").exists() and program("zenoh_router").exists():
        return ""
    for command in commands:
        try:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=120)
        except subprocess.SubprocessError:
            return f"{command[0]} failed"
    return ""


def have_zenoh(bench: Bench) -> bool:
    if why := install_zenoh():
        bench.skip("Zenoh", why)
    return not why


class Zenoh:
    """A chain of tuned routers. `clients` has the configuration file for a client of each."""

    def __init__(self, mesh: Mesh, count: int, tls: bool = False,
                 low_latency: bool = False) -> None:
        link = {"tx": {"queue": {"size": {"data": 16}}}, "rx": {"buffer_size": 16 << 20},
                **({"tls": self.certificates(mesh)} if tls else {})}
        common = {
            "scouting": {"multicast": {"enabled": False}, "gossip": {"enabled": False}},
            "timestamping": {"enabled": False},
            "transport": {"link": link, "shared_memory": {"enabled": False}, "unicast": {
                "lowlatency": low_latency, "qos": {"enabled": not low_latency}}}}

        def config(mode: str, listen: list[str], connect: list[str]) -> str:
            path = mesh.folder / f"zenoh-{next(TOPICS)}.json5"
            path.write_text(json.dumps({**common, "mode": mode, "listen": {"endpoints": listen},
                                        "connect": {"endpoints": connect}}))
            return str(path)

        self.servers: list[Process] = []
        self.clients: list[str] = []
        previous: list[str] = []
        for _ in range(count):
            local = f"tcp/127.0.0.1:{mesh.free_port()}"
            trunk = f"{'tls' if tls else 'tcp'}/127.0.0.1:{mesh.free_port()}"
            router = mesh.start([program("zenoh_router"),
                                 config("router", [local, trunk], previous)], b"")
            until(lambda: "ready" in router.err or not router.running, "a Zenoh router")
            assert router.running, router.out + router.err
            self.servers.append(router)
            self.clients.append(config("client", [], [local]))
            previous = [trunk]

    @staticmethod
    def certificates(mesh: Mesh) -> dict[str, str]:
        authority, router = mesh.folder / "authority", mesh.folder / "router"
        signed = ["-CA", f"{authority}.pem", "-CAkey", f"{authority}.key", "-addext",
                  "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        for stem in authority, router:
            more = signed if stem == router else []
            mesh.start(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", f"/CN={stem.name}",
                        "-keyout", f"{stem}.key", "-out", f"{stem}.pem", *more], b"").wait()
        return {"root_ca_certificate": f"{authority}.pem", "listen_private_key": f"{router}.key",
                "listen_certificate": f"{router}.pem"}


class Mosquitto:
    """A chain of Debian's brokers, each bridged to the one before."""

    def __init__(self, mesh: Mesh, count: int) -> None:
        self.addresses: list[str] = []
        self.servers: list[Process] = []
        for _ in range(count):
            port = mesh.free_port()
            lines = [f"listener {port} 127.0.0.1", "allow_anonymous true", "set_tcp_nodelay true",
                     "max_queued_messages 0"]
            for address in self.addresses[-1:]:
                lines += ["connection trunk", f"address {address}", "topic # both 0"]
            path = mesh.folder / f"mosquitto-{port}.conf"
            path.write_text("\n".join(lines) + "\n")
            broker = mesh.start([daemon("mosquitto"), "-c", path], b"")
            until(lambda: " running" in broker.err, "Mosquitto")
            self.servers.append(broker)
            self.addresses.append(f"127.0.0.1:{port}")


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
            self.servers.append(mesh.start([daemon("nats-server"), "-c", path], b""))
        until(lambda: all("Server is ready" in server.err for server in self.servers), "NATS")

    def request(self, subject: str, body: dict[str, Any]) -> dict[str, Any]:
        """The reply of JetStream's API; empty if none comes."""
        host, _, port = self.addresses[0].partition(":")
        text = json.dumps(body)
        with socket.create_connection((host, int(port)), timeout=1) as link:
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
