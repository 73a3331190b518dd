"""The session with a node. One thread does all the I/O, dials again when it must, and tells each
stream. Everything that it shares with other threads is guarded by `Link.changed`."""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import selectors
import socket
import ssl
import threading
import time
from pathlib import Path
from typing import Callable

from . import _wire
from ._credentials import Credentials
from ._wire import Message
from .errors import Error, Invalid, Timeout, Unavailable, of_status

log = logging.getLogger("wiregraph")

# The fields of a Frame.
BATCH, CREDIT, ACK, HELLO, SUBSCRIBE, PUBLISH = range(1, 7)
OPENED, CLOSE, CALL, REPLY, PING, ERROR = range(7, 13)
PRESENCE = 15
FRAME_MAX_BYTES = 10 << 20
PING_SECONDS, SILENCE_SECONDS, CALL_SECONDS, LINGER_SECONDS = 2.0, 30.0, 60.0, 0.001
RENEW_CALL_SECONDS, RENEW_RETRY_SECONDS, RENEW_CHECK_SECONDS = 10.0, 60.0, 3600.0


def error_of(message: Message) -> Error:
    return of_status(message.number(1), message.text(2))


class Party:
    """A stream of the session. The link calls these with its lock held."""

    id = 0

    def open(self) -> None:
        """Asks for the stream, in each new session."""

    def receive(self, kind: int, body: Message) -> None:
        """A frame for it has come."""

    def fail(self, error: Error) -> None:
        """It has ended for good."""

    def linger(self) -> None:
        """The moment asked for with `Link.linger` has passed."""


def _dial_local(data: Path) -> socket.socket:
    # A socket's path is limited to 107 bytes, and one through a descriptor is always short.
    folder = os.open(data, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as link:
            link.settimeout(SILENCE_SECONDS)
            link.connect(f"/proc/self/fd/{folder}/node.sock")
            return link.dup()
    finally:
        os.close(folder)


def _dial_remote(address: str, credentials: Credentials) -> socket.socket:
    host, _, port = address.rpartition(":")
    if not port.isdigit():
        raise Invalid(f"{address!r} is not HOST:PORT")
    link = socket.create_connection((host.strip("[]"), int(port)), SILENCE_SECONDS)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not credentials.exist():
        return link
    with link:
        return credentials.secure(link)


class Link:
    def __init__(self, data: Path, at: str | None) -> None:
        self.data, self.at = data, at
        self.changed = threading.Condition()
        self.node = ""
        self.connected = self.closed = False
        self.standing: list[tuple[str, bytes]] = []  # Calls that begin each new session.
        self._credentials = Credentials(data)
        self._ended = threading.Event()
        self._parties: dict[int, Party] = {}
        self._calls: dict[int, bytes | Error | None] = {}
        self._route_ids: dict[str, str] = {}
        self._ids = itertools.count(1)
        self._outbox = bytearray()
        self._lingering: list[Party] = []
        self._linger_due = 0.0
        self._trouble: Error | None = None
        self._bell, self._rope = socket.socketpair()
        self._rope.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="wiregraph", daemon=True)
        self._thread.start()
        with self.changed:
            self.changed.wait_for(lambda: self.node or self._trouble)
        if not self.node:
            self.close()
            raise Unavailable(f"cannot reach a node at {at or data}: {self._trouble}")
        if at and self._credentials.exist():
            # The first look is made here, so that a program which runs briefly renews too.
            threading.Thread(target=self._keep_certified, args=[self._renew_if_due()],
                             name="wiregraph renewal", daemon=True).start()

    def _ask_founder(self, application: bytes) -> bytes:
        with self.changed:  # So that it is this session which carries the call.
            if not (self.connected and self._credentials.peer_is_founder):
                raise Unavailable("the graph is not connected to the founder")
            return self.call("security.certify", application, RENEW_CALL_SECONDS)

    def _renew_if_due(self) -> float:
        """Returns the seconds until it should look again."""
        try:
            if self._credentials.seconds_to_renewal() <= 0:
                self._credentials.renew(self._ask_founder)
            return min(max(self._credentials.seconds_to_renewal(), 1), RENEW_CHECK_SECONDS)
        except (OSError, ValueError, LookupError, Error) as error:
            if not self.closed:
                log.warning("cannot renew the certificate in %s: %s; run `wiregraph renew --at "
                            "FOUNDER` before it expires", self.data, error)
            return RENEW_RETRY_SECONDS if self._credentials.peer_is_founder else RENEW_CHECK_SECONDS

    def _keep_certified(self, seconds: float) -> None:
        while not self._ended.wait(seconds):
            seconds = self._renew_if_due()

    def close(self) -> None:
        self._ended.set()
        with self.changed:
            self.closed = True
            self._ring()
            self.changed.notify_all()
        self._thread.join()
        with self.changed:
            for party in list(self._parties.values()):
                party.fail(Unavailable("the graph is closed"))
        self._bell.close()
        self._rope.close()

    def _ring(self) -> None:
        if threading.current_thread() is not self._thread:
            with contextlib.suppress(OSError):  # It is ringing already.
                self._rope.send(b"!")

    # The caller of each of the next five holds the lock.

    def send(self, kind: int, body: bytes) -> None:
        """Between sessions this does nothing: each stream says it all again in the next."""
        if self.connected:
            head = _wire.varint(kind << 3 | 2) + _wire.varint(len(body))
            if not self._outbox:
                self._ring()
            self._outbox += (len(head) + len(body)).to_bytes(4, "little") + head
            self._outbox += body

    def attach(self, party: Party) -> None:
        if self.closed:
            raise Unavailable("the graph is closed")
        party.id = next(self._ids)
        self._parties[party.id] = party
        if self.connected:
            party.open()

    def detach(self, party: Party) -> None:
        if self._parties.pop(party.id, None):
            self.send(CLOSE, _wire.number(1, party.id))

    def linger(self, party: Party) -> None:
        if not self._lingering:
            self._linger_due = time.monotonic() + LINGER_SECONDS
            self._ring()
        self._lingering.append(party)

    def wait(self, ready: Callable[[], object], seconds: float | None, what: str) -> None:
        if not self.changed.wait_for(lambda: ready() or self.closed, seconds):
            raise Timeout(f"gave up waiting for {what}")
        if not ready():
            raise Unavailable("the graph is closed")

    def call(self, service: str, body: bytes, seconds: float = CALL_SECONDS,
             repeatable: bool = False, sent: threading.Event | None = None) -> bytes:
        """Waits for a session. Only a `repeatable` call is made again if that ends under it."""
        deadline = time.monotonic() + seconds
        with self.changed:
            while True:
                self.wait(lambda: self.connected, deadline - time.monotonic(), "the node")
                call = next(self._ids)
                self._calls[call] = None
                self._send_call(call, service, body)
                if sent:
                    sent.set()
                try:
                    self.wait(lambda: self._calls[call] is not None, deadline - time.monotonic(),
                              f"the reply to {service}")
                finally:
                    reply = self._calls.pop(call)
                if isinstance(reply, bytes):
                    return reply
                assert reply
                if not (repeatable and isinstance(reply, _Lost)):
                    raise reply

    def _send_call(self, call: int, service: str, body: bytes) -> None:
        self.send(CALL, _wire.number(1, call) + _wire.blob(2, service) + _wire.blob(3, body))

    def route_id(self, route: str) -> str:
        if route not in self._route_ids:
            self._route_ids[route] = self.call("query.route_id", route.encode(),
                                               repeatable=True).decode()
        return self._route_ids[route]

    def _run(self) -> None:
        pause = 0.0
        while not self.closed:
            try:
                with (_dial_remote(self.at, self._credentials) if self.at
                      else _dial_local(self.data)) as link:
                    self._converse(link)
            except (OSError, ValueError, Error) as error:
                self._trouble = _Lost(str(error))
            with self.changed:
                if self.connected and not self.closed:
                    log.warning("lost node %s: %s", self.node, self._trouble)
                pause = 0.02 if self.connected else min(2 * pause + 0.02, 1)
                self.connected = False
                for call, reply in self._calls.items():
                    self._calls[call] = _Lost("lost the node") if reply is None else reply
                self.changed.notify_all()
                self.changed.wait_for(lambda: self.closed, pause)

    def _converse(self, link: socket.socket) -> None:
        hello = _wire.nested(HELLO, _wire.number(1, 1) + _wire.number(2, 1))
        link.sendall(len(hello).to_bytes(4, "little") + hello)
        link.setblocking(False)
        self._outbox.clear()
        inbox, leaving = bytearray(), memoryview(b"")
        heard = spoke = time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(self._bell, selectors.EVENT_READ)
            selector.register(link, selectors.EVENT_READ)
            while not self.closed:
                now = time.monotonic()
                with self.changed:
                    if self._lingering and now >= self._linger_due:
                        parties, self._lingering = self._lingering, []
                        for party in parties:
                            party.linger()
                    if self.at and now - spoke >= PING_SECONDS:
                        self.send(PING, b"")
                    if self._outbox and not leaving:
                        leaving, self._outbox, spoke = memoryview(self._outbox), bytearray(), now
                leaving = _send_some(link, leaving)
                with self.changed:
                    pause = (0 if self._outbox and not leaving else self._linger_due - now
                             if self._lingering else PING_SECONDS / 2 if self.at else None)
                selector.modify(link, selectors.EVENT_READ | selectors.EVENT_WRITE * bool(leaving))
                if any(key.fileobj is self._bell for key, _ in selector.select(pause)):
                    self._bell.recv(4096)
                if self._receive_some(link, inbox):
                    heard = time.monotonic()
                elif self.at and now - heard > SILENCE_SECONDS:
                    raise OSError("it has gone silent")

    def _receive_some(self, link: socket.socket, inbox: bytearray) -> bool:
        """Whether anything came."""
        for reads in itertools.count():
            try:
                data = link.recv(1 << 18)
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                return reads > 0
            if not data:
                raise OSError("it closed the connection")
            inbox += data
            with self.changed:
                while len(inbox) >= 4:
                    end = 4 + int.from_bytes(inbox[:4], "little")
                    if end > FRAME_MAX_BYTES:
                        raise OSError("it does not speak this protocol; does it need credentials?")
                    if len(inbox) < end:
                        break
                    for kind, bodies in Message(bytes(inbox[4:end])).blobs.items():
                        self._dispatch(kind, Message(bodies[-1]))
                    del inbox[:end]
                self.changed.notify_all()
        return True

    def _dispatch(self, kind: int, body: Message) -> None:
        if kind == ERROR:
            raise error_of(body)
        if kind == HELLO:
            self.node, self.connected = body.text(4), True
            for party in list(self._parties.values()):
                party.open()
            for service, request in self.standing:
                self._send_call(next(self._ids), service, request)
        elif kind == REPLY and body.number(1) in self._calls:
            failed = 2 in body.blobs
            self._calls[body.number(1)] = error_of(body.message(2)) if failed else body.blob(3)
        elif (kind in (BATCH, CREDIT, ACK, OPENED, CLOSE, PRESENCE)
              and body.number(1) in self._parties):
            party = self._parties[body.number(1)]
            try:
                party.receive(kind, body)
            except Error as error:
                self.detach(party)
                party.fail(error)


class _Lost(Unavailable):
    """The session ended."""


def _send_some(link: socket.socket, data: memoryview) -> memoryview:
    """What is left."""
    with contextlib.suppress(BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        while data:
            data = data[link.send(data):]
    return data
