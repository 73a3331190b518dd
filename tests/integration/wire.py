"""The link protocol by hand, for tests that need exact or wrong frames."""

import socket
import struct

from harness import PATIENCE
from wiregraph.v1 import link_pb2 as pb


def full(route):
    return f"{route}.meta.v1"


def connect(node, tcp=False):
    if tcp:
        host, _, port = node.address.rpartition(":")
        return socket.create_connection((host, int(port)), PATIENCE)
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(PATIENCE)
    link.connect(str(node.data / "node.sock"))
    return link


def framed(**body):
    data = pb.Frame(**body).SerializeToString()
    return struct.pack("<I", len(data)) + data


HELLO = framed(hello=pb.Hello(protocol=1, oldest_protocol=1))


class Wire:
    def __init__(self, node, tcp=False, greeting=HELLO):
        self.link = connect(node, tcp)
        self.file = self.link.makefile("rb")
        self.link.sendall(greeting)

    def send(self, **body):
        self.link.sendall(framed(**body))

    def frames(self):
        """Until the node closes the connection."""
        while len(length := self.file.read(4)) == 4:
            yield pb.Frame.FromString(self.file.read(struct.unpack("<I", length)[0]))

    def expect(self, kind):
        return getattr(next(frame for frame in self.frames() if frame.HasField(kind)), kind)

    def close(self):
        self.file.close()
        self.link.close()
