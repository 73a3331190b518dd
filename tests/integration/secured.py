"""Meshes with credentials, made as the manual says."""

import json
import socket
import ssl

from harness import PATIENCE, WIREGRAPH, until
from wire import HELLO, Wire


def founder(mesh, name="a"):
    node = mesh.node(name, start=False)
    node.run("init", "--node", name)
    return node.start()


def invite(first, name, *options):
    return first.run("invite", name, *options).out.strip()


def enrolled(mesh, first, name, *options):
    return mesh.node(name, "--token", invite(first, name, *options))


def secured(mesh, *names):
    first = founder(mesh, names[0])
    nodes = [first, *(enrolled(mesh, first, name) for name in names[1:])]
    for node in nodes:
        node.await_members(*nodes)
    return nodes


def credentials(holder):
    return json.loads(holder.run("credentials", "--json").out)


class Client:
    """A remote client of one node. Without `first` it has no certificate."""

    def __init__(self, mesh, node, name, first=None, *options):
        self.mesh, self.node, self.data = mesh, node, mesh.folder / f"client-{name}"
        if first:
            self.token = invite(first, name, "--client", *options)
            mesh.run("enrol", self.token, "--data", self.data)

    def spawn(self, command, *arguments, input=None):
        at = [] if command == "credentials" else ["--at", self.node.address]
        return self.mesh.start([WIREGRAPH, command, *arguments, *at, "--data", self.data], input)

    def run(self, *arguments, input=b"", status=0):
        return self.spawn(*arguments, input=input).wait(status)


class SecureWire(Wire):
    """The link protocol through Python's own TLS, with the certificate in `data` or with none."""

    def __init__(self, node, data=None, greeting=HELLO, ciphers="DEFAULT"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.set_ciphers(ciphers)
        context.load_verify_locations(node.data / "credentials/authority.pem")
        if data:
            context.load_cert_chain(data / "credentials/identity.pem")
        host, _, port = node.address.rpartition(":")
        self.link = context.wrap_socket(socket.create_connection((host, int(port)), PATIENCE))
        self.file = self.link.makefile("rb")
        self.link.sendall(greeting)


def await_log(node, text):
    until(lambda: text in node.log, f"{node.name} to log {text!r}")
