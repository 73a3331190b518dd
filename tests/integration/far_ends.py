"""The device's end of a link of each class, behind one interface.

`link` is its part of the deployment file. `attach` and `detach` come and go, `send` takes a few
bytes, and `receive` returns what has come since the last call."""

import fcntl
import mmap
import os
import select
import socket
import struct
import sys
from pathlib import Path

from emulated import Port
from harness import until

FEND, FESC = b"\xc0", b"\xdb"


def kiss(datagram):
    return FEND + b"\0" + datagram.replace(FESC, b"\xdb\xdd").replace(FEND, b"\xdb\xdc") + FEND


def unkiss(frame):
    return frame[1:].replace(b"\xdb\xdc", FEND).replace(b"\xdb\xdd", FESC)


def readable(source):
    return bool(select.select([source], [], [], 0)[0])


class FarEnd:
    more, env = {}, None
    notices_loss = True

    def __init__(self, mesh):
        self.mesh = mesh

    def close(self):
        self.detach()


class Serial(FarEnd):
    link = "serial: {path: tty, baud: 115200, parity: even}"
    capabilities = "ordered"

    def attach(self, node):
        self.port = Port(self.mesh.folder / "tty")

    def detach(self):
        self.port.unplug()

    def send(self, data):
        self.port.send(data)

    def receive(self):
        return self.port.receive()


class UsbCdc(Serial):
    link = 'usb_cdc: {path: "usb-Acme_Pump_*-if00"}'
    plugs = 0

    def attach(self, node):
        self.plugs += 1
        self.port = Port(self.mesh.folder / f"usb-Acme_Pump_{self.plugs}-if00")


class Radio(Serial):
    link = "radio: {path: tty, baud: 115200, bitrate: 50000}"
    capabilities = "mtu_bound"
    rest = b""

    def send(self, data):
        self.port.send(kiss(data))

    def receive(self):
        *frames, self.rest = (self.rest + self.port.receive()).split(FEND)
        return b"".join(map(unkiss, frames))


class TcpClient(FarEnd):
    link = 'tcp: {listen: "127.0.0.1:9000"}'
    capabilities = "ordered, reliable"

    def attach(self, node):
        self.socket = socket.create_connection(("127.0.0.1", self.mesh.port(9000)))

    def detach(self):
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def receive(self):
        return self.socket.recv(65536) if readable(self.socket) else b""


class TcpServer(TcpClient):
    link = 'tcp: {connect: "127.0.0.1:9000"}'

    def attach(self, node):
        with socket.create_server(("127.0.0.1", self.mesh.port(9000))) as server:
            until(lambda: readable(server), "the node to dial")
            self.socket = server.accept()[0]


class Udp(TcpClient):
    link = 'udp: {listen: "127.0.0.1:9000"}'
    capabilities = "mtu_bound"
    notices_loss = False

    def attach(self, node):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.connect(("127.0.0.1", self.mesh.port(9000)))


class SharedMemory(TcpClient):
    """Written from the protocol in docs/devices.md."""

    link = "shared_memory: {path: ring}"
    capabilities = "ordered, reliable, zero_copy, authenticated, clock_sync_support, mtu_bound"
    RING, FRAME, RELEASE = 1, 2, 3
    SIZE = 4 << 20

    def attach(self, node, seals=fcntl.F_SEAL_SHRINK):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.connect(str(self.mesh.folder / "ring"))
        memory = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
        os.ftruncate(memory, self.SIZE)
        fcntl.fcntl(memory, fcntl.F_ADD_SEALS, seals)
        self.own, self.end, self.in_flight, self.received = mmap.mmap(memory, self.SIZE), 0, 0, b""
        socket.send_fds(self.socket, [struct.pack("III", self.RING, 0, self.SIZE)], [memory])
        os.close(memory)

    def take_note(self):
        note, fds, _, _ = socket.recv_fds(self.socket, 12, 1)
        kind, offset, size = struct.unpack("III", note)
        if kind == self.RING:
            self.other = mmap.mmap(fds[0], size, prot=mmap.PROT_READ)
            os.close(fds[0])
        elif kind == self.FRAME:
            self.received += self.other[offset:offset + size]
            self.socket.send(struct.pack("III", self.RELEASE, 0, 0))
        else:
            self.in_flight -= 1

    def send(self, data):
        while self.in_flight == 64:
            self.take_note()
        self.own[self.end:self.end + len(data)] = data
        self.socket.send(struct.pack("III", self.FRAME, self.end, len(data)))
        self.end += len(data)
        self.in_flight += 1

    def receive(self):
        while readable(self.socket):
            self.take_note()
        received, self.received = self.received, b""
        return received


class Ble(FarEnd):
    link = 'ble: {address: "c4:7c:8d:6a:3e:01"}'
    capabilities = "ordered, mtu_bound"
    attached = seen = 0

    def __init__(self, mesh):
        super().__init__(mesh)
        address = f"unix:path={mesh.folder}/bus"
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": address}
        (mesh.folder / "bus.conf").write_text(
            f'<busconfig><listen>{address}</listen><policy context="default"><allow own="*"/>'
            '<allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>')
        bus = mesh.start(["dbus-daemon", "--config-file", mesh.folder / "bus.conf", "--nofork",
                          "--print-address"])
        until(lambda: bus.out, "the private bus")
        self.bluez = mesh.start(
            [sys.executable, Path(__file__).with_name("mock_bluez.py"), address])
        until(lambda: self.bluez.out, "the mock of BlueZ")

    def attach(self, node):
        self.attached += 1
        until(lambda: self.bluez.lines.count("subscribed") == self.attached, "a subscription")

    def detach(self):
        self.bluez.send("disconnect\n")

    def send(self, data):
        for start in range(0, len(data), 20):
            self.bluez.send(f"notify {data[start:start + 20].hex()}\n")

    def receive(self):
        lines = self.bluez.lines[self.seen:]
        self.seen += len(lines)
        return b"".join(bytes.fromhex(line[6:]) for line in lines if line.startswith("wrote"))


class InProcess(FarEnd):
    """Another device of the same node."""

    link = "in_process: {channel: pair}"
    capabilities = "ordered, reliable, authenticated, clock_sync_support"
    more = {"devices": "  far: {in_process: {channel: pair}, target: detached}\n",
            "routes": "  read.raw.far.end.lines: {from: {device: far}}\n",
            "writes": "  write.raw.far.end.bytes: {schema: {data: bytes}, mode: action,\n"
                      "    expires: 10m, to: {device: far, send: '{data}'},\n"
                      "    fire_and_forget: true}\n"}
    seen = 0
    node = None

    def attach(self, node):
        if not self.node:
            self.lines = node.spawn("sub", "read.raw.far.end.lines", "--from", "start")
        self.node = node
        node.run("write", "write.raw.device.far.lifecycle", "target=connected", "--wait")

    def detach(self):
        self.node.run("write", "write.raw.device.far.lifecycle", "target=detached", "--wait")

    def send(self, data):
        self.node.run("write", "write.raw.far.end.bytes", "data=" + data.decode(), "--wait")

    def receive(self):
        lines = self.lines.lines[self.seen:]
        self.seen += len(lines)
        return "".join(line + "\n" for line in lines).encode()


ALL = [InProcess, SharedMemory, Serial, UsbCdc, Ble, Radio, TcpClient, TcpServer, Udp]
