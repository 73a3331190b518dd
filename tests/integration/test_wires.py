"""Nodes joined by a serial line, UDP or a radio that loses, damages and reorders."""

import os
import random
import select
import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest

from emulated import Port
from far_ends import FEND
from harness import numbered, until
from secured import secured

ROUTE = "read.raw.buoy.wave.height"
LINKS = {
    "tcp": ('tcp: {connect: "127.0.0.1:9000"}', 'tcp: {listen: "127.0.0.1:9000"}'),
    "serial": ("serial: {path: tty0, baud: 2000000}", "serial: {path: tty1, baud: 2000000}"),
    "radio": ("radio: {path: tty0, baud: 2000000, bitrate: 1000000, mtu: 48}",
              "radio: {path: tty1, baud: 2000000, bitrate: 1000000, mtu: 48}"),
    "udp":
    ('udp: {connect: "127.0.0.1:9000", mtu: 200}', 'udp: {connect: "127.0.0.1:9001", mtu: 200}'),
}


class Weather:
    """Loses a tenth of the frames, damages a tenth, and lets a tenth be overtaken."""

    def __init__(self, seed, rate):
        self.random, self.rate, self.held, self.harmed = random.Random(seed), rate, [], 0
        self.seen = bytearray()

    def pass_on(self, frame):
        self.seen += frame
        fate = self.random.random() / self.rate if self.rate else 3
        self.harmed += fate < 3
        if fate < 1:
            return []
        if fate < 2:
            frame = bytearray(frame)
            frame[self.random.randrange(len(frame))] ^= 1 << self.random.randrange(8)
        elif fate < 3:
            self.held.append(frame)
            return []
        frames, self.held = [bytes(frame), *self.held], []
        return frames


class LineEnd(Port):
    def __init__(self, path, delimiter):
        super().__init__(path)
        os.set_blocking(self.master, False)
        self.delimiter, self.rest = delimiter, b""

    def frames(self):
        *frames, self.rest = (self.rest + self.receive()).split(self.delimiter)
        return [frame + self.delimiter for frame in frames if frame]

    def forward(self, frame):
        try:
            self.send(frame)
        except BlockingIOError:
            pass


class UdpEnd(socket.socket):
    def __init__(self, port):
        super().__init__(type=socket.SOCK_DGRAM)
        self.bind(("127.0.0.1", port))
        self.node = None

    def frames(self):
        frame, self.node = self.recvfrom(65536)
        return [frame]

    def forward(self, frame):
        if self.node:
            self.sendto(frame, self.node)


@contextmanager
def medium(mesh, kind, rate):
    with ExitStack() as stack:
        ends = [
            stack.enter_context(
                UdpEnd(mesh.port(9000 + i)) if kind ==
                "udp" else LineEnd(mesh.folder / f"tty{i}", FEND if kind == "radio" else b"\0"))
            for i in range(2)
        ]
        weathers, stop = [Weather(1, rate), Weather(2, rate)], threading.Event()

        def run():
            while not stop.is_set():
                for end in select.select(ends, [], [], 0.05)[0]:
                    side = ends.index(end)
                    for frame in end.frames():
                        for passed in weathers[side].pass_on(frame):
                            ends[1 - side].forward(passed)

        thread = threading.Thread(target=run)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set)
        yield weathers


def deploy(mesh, kind, nodes="{buoy: {}, shore: {}}"):
    mesh.deploy(f"""
nodes: {nodes}
wires:
  uplink:
    ends:
      buoy: {{{LINKS[kind][0]}, timeout: 10s, needs: [reliable, ordered]}}
      shore: {{{LINKS[kind][1]}, timeout: 10s}}
routes:
  {ROUTE}: {{node: buoy, retain: true}}
""")


@pytest.mark.parametrize("kind", ["serial", "udp", "radio"])
def test_everything_arrives_once_and_in_order_over_a_bad_link(mesh, kind):
    deploy(mesh, kind)
    with medium(mesh, kind, 0.1) as weathers:
        buoy, shore = mesh.node("buoy"), mesh.node("shore")
        reader = shore.spawn("sub", ROUTE, "--from", "start", "--count", 3000)
        buoy.run("pub", ROUTE, input=numbered(0, 1500, 8))
        until(lambda: reader.lines, "the first records")
        buoy.kill()
        buoy.start()
        buoy.run("pub", ROUTE, input=numbered(1500, 3000, 8))
        assert reader.wait().out == numbered(0, 3000, 8)
        assert weathers[0].harmed > 20


def test_a_node_on_a_serial_line_is_a_member_that_others_reach(mesh):
    deploy(mesh, "serial", '{buoy: {}, shore: {listen: "127.0.0.1:7640"}, office: {}}')
    with medium(mesh, "serial", 0):
        _, buoy, office = mesh.up("shore", "buoy", "office")
        lines = numbered(0, 2000, 100)  # More than a pipe's credit.
        buoy.run("pub", "read.raw.buoy.new.route", "--retain", input=lines)
        assert office.run("sub", "read.raw.buoy.new.route", "--from", "start", "--count",
                          2000).out == lines


def test_a_secured_mesh_runs_tls_over_the_wire(mesh):
    deploy(mesh, "serial", '{buoy: {}, shore: {listen: "127.0.0.1:7640"}}')
    with medium(mesh, "serial", 0) as weathers:
        shore, buoy = secured(mesh, "shore", "buoy")
        buoy.run("pub", ROUTE, input="confidential\n")
        assert shore.run("sub", ROUTE, "--from", "start", "--count", 1).out == "confidential\n"
        assert len(weathers[0].seen) > 1000 and b"confidential" not in weathers[0].seen


def test_a_wire_over_tcp_needs_only_framing_and_outlives_its_connection(mesh):
    deploy(mesh, "tcp")
    assert "wire uplink on buoy: tcp, with framing only" in mesh.run("check", mesh.file).out
    buoy, shore = mesh.node("buoy"), mesh.node("shore")
    reader = shore.spawn("sub", ROUTE, "--from", "start", "--count", 2000)
    buoy.run("pub", ROUTE, input=numbered(0, 1000))
    until(lambda: reader.lines, "the first records")
    buoy.kill()
    buoy.start()
    buoy.run("pub", ROUTE, input=numbered(1000, 2000))
    assert reader.wait().out == numbered(0, 2000)
