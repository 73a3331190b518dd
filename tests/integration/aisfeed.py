"""Sentences, sockets and a control client for the tests of the AIS mixer."""

import functools
import json
import operator
import socket

from harness import PATIENCE


def summed(body):
    return f"{body}*{functools.reduce(operator.xor, body.encode(), 0):02X}"


def vdm(payload, total=1, ordinal=1, sequence="", channel="A", talker="AI"):
    return "!" + summed(f"{talker}VDM,{total},{ordinal},{sequence},{channel},{payload},0")


def tag(body):
    return f"\\{summed(body)}\\"


class Udp:
    """A loopback socket, as a station or as a target."""

    def __init__(self, host="127.0.0.1"):
        self.socket = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET,
                                    socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        self.socket.bind((host, 0))
        self.socket.settimeout(PATIENCE)
        self.host, self.port = "::1" if ":" in host else "127.0.0.1", self.socket.getsockname()[1]

    def __del__(self):
        self.socket.close()

    def send(self, port, *datagrams):
        for data in datagrams:
            self.socket.sendto(data.encode() if isinstance(data, str) else data, (self.host, port))

    def take(self, count=1):
        return [self.socket.recv(65536).decode() for _ in range(count)]

    def sentences(self, count=1):
        return [datagram.rpartition("\\")[2].rstrip() for datagram in self.take(count)]


class Control:
    """What aismixerctl does."""

    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        self.socket.connect(str(path))
        self.replies = self.socket.makefile("rb")

    def __del__(self):
        self.replies.close()
        self.socket.close()

    def raw(self, line):
        self.socket.sendall(line.encode() + b"\n")
        return self.replies.readline().decode()

    def call(self, method, **params):
        request = {"version": 1, "request_id": "r", "method": method}
        if params:
            request["params"] = params
        return json.loads(self.raw(json.dumps(request)))


def table(**sources_by_target):
    return {"zones": {name: {"include": sources} for name, sources in sources_by_target.items()},
            "routes": [{"name": name, "from_zone": name, "to": [f"udp:{name}"]}
                       for name in sources_by_target]}


def statistics(node, *part):
    return node.rows("ais", "statistics", *part)
