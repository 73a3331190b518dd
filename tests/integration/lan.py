"""Hosts in network namespaces of their own, on a switch that leads nowhere else."""

import contextlib
import ctypes
import os
import secrets
import socket
import struct
import subprocess
import threading

import pytest

CLONE_NEWNET, EVERY_PROTOCOL = 0x40000000, 3


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


class Lan:
    def __init__(self):
        self.prefix, self.namespaces = f"wg-{secrets.token_hex(4)}", []

    def __enter__(self):
        try:
            self.switch = self.namespace("switch")
            ip("-n", self.switch, "link", "add", "lan", "type", "bridge")
        except (OSError, subprocess.CalledProcessError):
            self.__exit__()
            pytest.skip("cannot make network namespaces here")
        ip("-n", self.switch, "address", "add", "10.77.0.254/24", "dev", "lan")
        ip("-n", self.switch, "link", "set", "lan", "up")
        return self

    def __exit__(self, *exception):
        for name in self.namespaces:
            ip("netns", "delete", name)

    def namespace(self, name):
        ip("netns", "add", f"{self.prefix}-{name}")
        self.namespaces.append(f"{self.prefix}-{name}")
        return self.namespaces[-1]

    def host(self, name):
        """The words that run a command on a new host."""
        number, host = len(self.namespaces), self.namespace(name)
        ip("-n", self.switch, "link", "add", f"port{number}", "type", "veth",
           "peer", "name", "eth0", "netns", host)
        ip("-n", self.switch, "link", "set", f"port{number}", "master", "lan", "up")
        ip("-n", host, "address", "add", f"10.77.0.{number}/24", "broadcast", "+", "dev", "eth0")
        for device in "eth0", "lo":
            ip("-n", host, "link", "set", device, "up")
        return ["ip", "netns", "exec", host]

    def socket(self, *arguments):
        """One on the switch. A thread makes it, so that the test itself stays where it is."""
        made = []

        def make():
            with open(f"/run/netns/{self.switch}") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            made.append(socket.socket(*arguments))

        thread = threading.Thread(target=make)
        thread.start()
        thread.join()
        return made[0]

    @contextlib.contextmanager
    def capture(self):
        """A list that gains each frame that crosses the switch."""
        frames, done = [], threading.Event()
        tap = self.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL))
        tap.settimeout(0.05)

        def record():
            while not done.is_set():
                with contextlib.suppress(TimeoutError):
                    frames.append(tap.recv(1 << 17))

        thread = threading.Thread(target=record)
        thread.start()
        try:
            yield frames
        finally:
            done.set()
            thread.join()
            tap.close()


def datagrams(frames, host, port):
    """The UDP payloads in those frames that were sent to an address."""
    return [frame[42:] for frame in list(frames)
            if frame[12:15] == b"\x08\x00\x45" and frame[23] == socket.IPPROTO_UDP
            and frame[30:34] == socket.inet_aton(host) and frame[36:38] == struct.pack(">H", port)]
