"""Mailboxes: bounded queues that keep each record until a consumer is done with it."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import secrets
import threading
from datetime import timedelta
from typing import Any, Callable, Generator, Generic, Iterator, TypeVar

from . import _wire
from .enums import CreditLanes, MailboxDeliveries, MailboxOrdering, Overflow
from .errors import Error, Timeout, Unavailable
from .installing import Installed, Installer
from .operators import settings
from .ports import PortRef, ReadablePort, RouteRef, WritablePort
from .records import Batch, Gap, OpenedEnvelope, PortDescriptor
from .schemas import Schema, Schemas
from .streams import report_gap

T = TypeVar("T")

WAIT_NS, LEAVE_SECONDS = 500_000_000, 5.0


@dataclasses.dataclass(frozen=True)
class WorkerGroup:
    name: str


@dataclasses.dataclass(frozen=True)
class MailboxSpec:
    """A mailbox to install. Two specs of one name are one mailbox."""

    name: str
    delivery: MailboxDeliveries
    ordering: MailboxOrdering = MailboxOrdering.Fifo
    overflow: Overflow = Overflow.Block
    lane: CreditLanes = CreditLanes.Metadata
    capacity: int = 1024
    durable: bool | None = None
    lease: timedelta | None = None
    attempts: int | None = None
    deadline: timedelta | None = None
    key: str | None = None
    priority: str | None = None
    groups: tuple[str, ...] | None = None

    def named(self, name: str) -> MailboxSpec:
        return dataclasses.replace(self, name=name)

    def with_consumers(self, *groups: WorkerGroup) -> MailboxSpec:
        """Several need `MpmcReplicated`. Their names become part of the mailbox's."""
        names = tuple(group.name for group in groups)
        return dataclasses.replace(self, name="_".join([self.name, *names]), groups=names)


@dataclasses.dataclass(frozen=True)
class MailboxRef(Generic[T]):
    """A mailbox of the deployment file."""

    name: str
    schema: Schema[T]


@dataclasses.dataclass(frozen=True)
class Ingress(WritablePort[T]):
    mailbox: Mailbox[T]


@dataclasses.dataclass(frozen=True)
class Egress(ReadablePort[T]):
    mailbox: Mailbox[T]


class Letter(Generic[T]):
    """A record on lease. It is done with when the next is taken, unless it is put back."""

    def __init__(self, number: int, attempt: int, envelope: OpenedEnvelope[T]) -> None:
        self.envelope, self.attempt = envelope, attempt
        self._number, self._returned, self._done = number, False, False

    @property
    def value(self) -> T:
        return self.envelope.value

    def put_back(self) -> None:
        """Has it offered again, until its attempts are used up."""
        self._returned = True


class Mailbox(Generic[T]):
    def __init__(self, installer: Installer, what: MailboxSpec | MailboxRef[T],
                 schema: Schema[T] | None = None) -> None:
        self.name = what.name
        self._installer, self._what = installer, what
        self._schema: Schema[Any] | None = what.schema if isinstance(what, MailboxRef) else schema
        self._connections: list[dict[str, str]] = []
        self._routes: dict[str, Any] = {}
        if self._schema and isinstance(what, MailboxSpec):
            self._install()

    @property
    def ingress(self) -> WritablePort[T]:
        route = RouteRef.parse(f"write.internal.{self.name}.mailbox.ingress")
        return Ingress(route, self._payloads, self)

    @property
    def egress(self) -> ReadablePort[T]:
        route = RouteRef.parse(f"read.internal.{self.name}.mailbox.egress")
        return Egress(route, self._payloads, self)

    @property
    def _payloads(self) -> Schema[Any]:
        return self._schema or Schemas.Rows

    def _install(self) -> Installed:
        addition: dict[str, Any] = {"routes": self._routes, "connect": self._connections}
        if isinstance(self._what, MailboxSpec):
            entry = settings(**dataclasses.asdict(self._what) | {"name": None},
                             node=self._installer.link.node, **self._payloads.setting())
            addition["mailboxes"] = {self.name: entry}
        return self._installer.install(f"mailbox {self.name}", addition)

    def _connect(self, other: PortRef[Any], inward: bool,
                 routes: dict[str, Any] | None = None) -> Installed:
        ends = [str(other.route), self.name]
        connection = dict(zip(["from", "to"], ends if inward else reversed(ends)))
        before = self._schema, self._connections, self._routes
        self._schema = self._schema or other.schema
        self._routes = self._routes | (routes or {})
        if connection not in self._connections:
            self._connections = [*self._connections, connection]
        try:
            return self._install()
        except Error:
            self._schema, self._connections, self._routes = before
            raise

    def take(self, group: WorkerGroup | None = None, most: int = 16,
             on_gap: Callable[[Gap], None] = report_gap,
             stop: threading.Event | None = None) -> Iterator[Letter[T]]:
        """Joins the consumers until the loop ends or `stop` is set. The letter in hand at a
        `break` or an exception is offered again, as are those not yet handed out."""
        rounds = self._rounds(group, most, on_gap, stop or threading.Event())
        with contextlib.closing(rounds):
            for letter in itertools.chain.from_iterable(rounds):
                yield letter
                letter._done = not letter._returned

    def _rounds(self, group: WorkerGroup | None, most: int, on_gap: Callable[[Gap], None],
                stop: threading.Event) -> Generator[list[Letter[T]], None, None]:
        link = self._installer.link
        head = (_wire.blob(1, self.name) + _wire.blob(2, group.name if group else "")
                + _wire.fixed(3, secrets.randbits(64) | 1))
        letters: list[Letter[T]] = []

        def verdicts() -> bytes:
            return b"".join(_wire.blob(4 if letter._done else 5, _wire.varint(letter._number))
                            for letter in letters)
        try:
            while not stop.is_set():
                try:
                    taken = _wire.Message(link.call(
                        "mailbox.take",
                        head + verdicts() + _wire.number(6, most) + _wire.number(7, WAIT_NS)))
                except (Unavailable, Timeout):
                    if link.closed:
                        raise
                    stop.wait(0.1)
                    continue
                letters = list(self._letters(taken, on_gap))
                yield letters
        finally:
            if link.connected:
                with contextlib.suppress(Error):  # Then the leases run out.
                    link.call("mailbox.take", head + verdicts(), LEAVE_SECONDS)

    def _letters(self, taken: _wire.Message, on_gap: Callable[[Gap], None]) -> Iterator[Letter[T]]:
        if not taken.each(1):
            return
        descriptor = PortDescriptor.decode(taken.blob(2))
        schema = self._payloads.bound_to(descriptor.route, descriptor.fields)
        for letter in taken.each(1):
            batch = Batch(letter.message(3), None, descriptor, schema, self._installer.link)
            if batch.gap:
                on_gap(batch.gap)
            else:
                yield Letter(letter.number(1), letter.number(2), OpenedEnvelope(batch, 0))
