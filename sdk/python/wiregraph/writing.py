"""Publishing records, and sending commands."""

from __future__ import annotations

import dataclasses
import secrets
import time
import weakref
from datetime import timedelta
from typing import Any, Callable, Generic, TypeVar

from . import _wire
from ._lending import Lender
from ._link import CALL_SECONDS, Link
from ._publishing import BATCH_BYTES, Publication, check_size
from ._reading import ReadSpec, Subscription
from ._wire import seconds_or_none
from .enums import Planes, Taints, Variants
from .errors import Conflict, Gone, Invalid, Timeout, Unavailable
from .ports import ReadablePort, RequestPort, WritablePort
from .records import Batch, PortDescriptor
from .schemas import Schemas, WriteAck

T = TypeVar("T")

KEY_MAX_BYTES = 1024
ACK_GRACE_SECONDS = 10.0


def now_ns() -> int:
    """On a clock that runs on while the host is suspended."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


@dataclasses.dataclass(frozen=True)
class WriteIntent(Generic[T]):
    """A value, with the parts of its envelope that a producer may set."""

    value: T
    logical_ns: int | None = None
    key: bytes = b""
    taints: Taints = Taints.NONE
    correlation_id: bytes = b""
    priority: int = 0
    expires: timedelta | None = None  # A command is never applied later than this.
    if_version: int | None = None  # It is refused if the shadow is at another version.
    idempotency_key: str = ""  # Commands with one key are applied once.


class WriteTicket:
    """Says what became of one write."""

    def __init__(self, publication: Publication, key: str, life_seconds: float | None) -> None:
        self.idempotency_key = key
        self.ack: WriteAck | None = None  # The latest, for a command.
        self._publication, self._sequence = publication, 0
        self._deadline = life_seconds and time.monotonic() + life_seconds + ACK_GRACE_SECONDS

    def wait(self, timeout: timedelta | float | None = None) -> WriteAck | None:
        """Waits until a record is acknowledged, durably if its route is retained; or until a
        command is applied. Raises `Gone` if that expired, and `Conflict` if it was refused."""
        publication, seconds = self._publication, seconds_or_none(timeout)
        if seconds is None and self._deadline:
            seconds = self._deadline - time.monotonic()
        with publication.link.changed:
            if not self.idempotency_key:
                publication.await_settled(self._sequence, seconds)
                return None
            publication.link.wait(
                lambda: publication.error or self.ack and self.ack.status != "accepted", seconds,
                f"the command {self.idempotency_key} to be confirmed; it may have been applied")
            if not self.ack or self.ack.status == "accepted":
                publication.check()
                raise Unavailable()
        if self.ack.status not in ("applied", "sent"):
            kind = {"expired": Gone, "unconfirmed": Timeout}.get(self.ack.status, Conflict)
            raise kind(f"the command is {self.ack.status}: {self.ack.detail}".rstrip(": "))
        return self.ack


def _declaration(port: WritablePort[Any], retain: bool) -> bytes:
    fields = b"".join(_wire.nested(3, _wire.blob(1, field.name) + _wire.number(2, field.type)
                                   + _wire.number(3, field.number)) for field in port.schema.fields)
    schema = fields and _wire.blob(1, port.schema.kind.__name__) + _wire.number(2, 1) + fields
    return (_wire.nested(1, _wire.blob(1, port.route.full)) + _wire.blob(2, _wire.blob(1, schema))
            + _wire.blob(6, _wire.number(1, retain)))


class Writer(Generic[T]):
    """Writes one route. Any thread may use it; it waits while 8 MiB are unacknowledged."""

    def __init__(self, link: Link, port: WritablePort[T], name: str, retain: bool) -> None:
        self.port = port
        self._link, self._name = link, name
        self._publication = Publication(link, port.route, _declaration(port, retain), name)
        self._pending, self._room = self._publication.pending, 0
        self._lender: Lender | None = None
        self._acks: Subscription | None = None
        self._tickets: weakref.WeakValueDictionary[str, WriteTicket] = weakref.WeakValueDictionary()
        try:
            descriptor = self.describe()
            self._schema = port.schema.bound_to(port.route, descriptor.fields)
            if retain and not descriptor.retained:
                raise Conflict(f"{port.route} exists and is not retained")
        except BaseException:
            self._detach()
            raise
        self._plain = port.route.plane is not Planes.Write
        self._raw = self._plain and self._schema.kind is bytes

    def __enter__(self) -> Writer[T]:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind:
            self._detach()
        else:
            self.close()

    def describe(self) -> PortDescriptor:
        publication = self._publication
        with self._link.changed:
            self._link.wait(lambda: publication.descriptor or publication.error, CALL_SECONDS,
                            f"the owner of {self.port.route}")
            publication.check()
            assert publication.descriptor
            return publication.descriptor

    def send(self, value: T) -> None:
        """The fast way: records leave in batches, within a millisecond. `flush` confirms them."""
        if self._raw and type(value) is bytes:
            payload: bytes = value
        elif self._plain or not (isinstance(self.port, RequestPort) or self.describe().ttl_ns):
            payload = self._schema.encode(value)
        else:
            self.write(value)
            return
        room = self._room = self._room - len(payload) - 1
        if room < 0:
            self._send_with_lock(payload)
            return
        self._pending.append(payload)
        if not self._publication.armed:
            self._send_with_lock(None)

    def _send_with_lock(self, payload: bytes | None) -> None:
        publication = self._publication
        with self._link.changed:
            if payload is not None:
                check_size(payload)
                publication.seal()
                publication.await_room()
                self._pending.append(payload)
                self._room = BATCH_BYTES - len(payload)
            publication.check()
            if not publication.armed:
                publication.armed = True
                self._link.linger(publication)

    def write(self, intent: WriteIntent[T] | T) -> WriteTicket:
        """Sends one record or command at once."""
        return self._write_given(intent, now_ns())

    def _write_given(self, intent: WriteIntent[T] | T, given_ns: int) -> WriteTicket:
        given = intent if isinstance(intent, WriteIntent) else WriteIntent(intent)
        return self._write(given, self._schema.encode(given.value), given_ns=given_ns)

    def attach(self, header: T, payload: bytes) -> WriteTicket:
        """On a lazy route with a schema: the node keeps the payload until it is opened."""
        head = self._header(header)
        return self._write(WriteIntent(header), b"\0" + _wire.varint(len(head)) + head + payload)

    def offer(self, header: T, size: int, load: Callable[[], bytes]) -> WriteTicket:
        """The same, but only the header leaves. Another thread calls `load` for each opening."""
        head = self._header(header)
        with self._link.changed:
            self._lender = self._lender or Lender(self._link, self.port.route)
        self._lender.serving.wait(CALL_SECONDS)
        reference = self._lender.offer(size, load)
        return self._write(WriteIntent(header), head, _wire.nested(7, reference))

    def _header(self, header: T) -> bytes:
        if not self.describe().lazy or not self.describe().fields:
            raise Invalid(f"{self.port.route} needs a schema and `lazy: true`")
        return self._schema.encode(header)

    def _expiry(self, given_ns: int, life_ns: int) -> bytes:
        """On the node's clock, and counted from `given_ns`, however long the node has taken."""
        reading = _wire.Message(self._link.call("clock", b"", life_ns / 1e9, repeatable=True))
        due_ns = max(reading.number(2) + life_ns - (now_ns() - given_ns), 1)
        clock = _wire.nested(1, _wire.blob(1, reading.number(1).to_bytes(8, "little")))
        return _wire.nested(6, _wire.nested(10, clock + _wire.number(2, due_ns)))

    def _take_acks(self, batch: Batch) -> None:
        for payload in [] if batch.gap else batch.payloads:
            ack = Schemas.WriteAck.decode(payload)
            ticket = self._tickets.get(ack.key)
            if ticket and (not ticket.ack or ticket.ack.status == "accepted"):
                ticket.ack = ack

    def _await_acks(self) -> None:
        route = dataclasses.replace(self.describe().route, variant=Variants.Ack)  # Not an alias's.
        with self._link.changed:
            self._acks = self._acks or Subscription(
                self._link, ReadablePort(route, Schemas.Bytes), ReadSpec(), self._name,
                self._take_acks)
            self._acks.await_open(CALL_SECONDS)

    def _write(self, intent: WriteIntent[T], payload: bytes, extra: bytes = b"",
               lineage: bytes = b"", given_ns: int | None = None) -> WriteTicket:
        given_ns = given_ns or now_ns()
        check_size(payload)
        if max(len(intent.key), len(intent.correlation_id)) > KEY_MAX_BYTES:
            raise Invalid(f"a key or a correlation id holds at most {KEY_MAX_BYTES} bytes")
        lives = [] if intent.expires is None else [max(_wire.nanoseconds(intent.expires), 1)]
        lives += [self.describe().ttl_ns] if not self._plain and self.describe().ttl_ns else []
        answered = isinstance(self.port, RequestPort)
        key = intent.idempotency_key or (secrets.token_hex(8) if answered else "")
        ticket = WriteTicket(self._publication, key if answered else "",
                             min(lives) / 1e9 if lives else None)
        extra += self._expiry(given_ns, min(lives)) if lives else b""
        if answered:
            self._await_acks()
        extra += (_wire.blob(3, intent.correlation_id) + _wire.blob(20, key)
                  + _wire.number(23, intent.priority))
        if intent.if_version is not None:
            extra += _wire.varint(21 << 3) + _wire.varint(intent.if_version)
        columns = _wire.blob(1, payload) + lineage
        if intent.logical_ns is not None:
            columns += _wire.nested(3, _wire.varint(_wire.zigzag(intent.logical_ns)))
        for field, data in (6, intent.key), (8, extra):
            if data:
                columns += _wire.blob(field, _wire.varint(len(data))) + _wire.blob(field + 1, data)
        with self._link.changed:
            self._publication.await_room()
            self._publication.seal()
            self._publication.add(1, _wire.number(6, intent.taints), columns)
            ticket._sequence = self._publication.written
            if answered:
                self._tickets[key] = ticket
        return ticket

    def _write_gap(self, cause: int, missing: int) -> None:
        with self._link.changed:
            self._publication.seal()
            gap = _wire.number(1, cause) + _wire.number(2, missing)
            self._publication.add(1, _wire.nested(9, gap), b"")

    def flush(self, timeout: timedelta | float | None = None) -> None:
        """Waits until all so far is acknowledged, durably if the route is retained."""
        with self._link.changed:
            self._publication.seal()
            self._publication.await_settled(self._publication.written, seconds_or_none(timeout))

    def _detach(self) -> None:
        if self._lender:
            self._lender.stopped.set()
        if self._acks:
            self._acks.close()
        with self._link.changed:
            self._link.detach(self._publication)
            self._publication.fail(Unavailable(f"the writer of {self.port.route} is closed"))
            self._publication.reported = True

    def _report_failure(self) -> None:
        """Raises what has cost it records, unless the program has seen that."""
        if self.unconfirmed and not self._publication.reported:
            self._publication.check()

    @property
    def closed(self) -> bool:
        return self._publication.error is not None

    @property
    def unconfirmed(self) -> int:
        """How many records are not acknowledged yet."""
        return self._publication.written + len(self._pending) - self._publication.settled

    def close(self, timeout: timedelta | float | None = CALL_SECONDS) -> None:
        """Flushes first, and raises if any record may be lost."""
        try:
            self.flush(timeout)
        finally:
            self._detach()
