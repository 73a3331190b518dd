"""A publication: batches are kept until they are settled, and sent again after any reset."""

from __future__ import annotations

import collections
import operator
import secrets
from typing import NamedTuple

from . import _link, _wire
from ._link import Link, Party
from ._wire import Message
from .errors import Error, Invalid
from .ports import RouteRef
from .records import PortDescriptor

RECORD_MAX_BYTES = UNSETTLED_MAX_BYTES = 8 << 20
BATCH_BYTES, BATCH_RECORDS = 64 << 10, 65536
BATCH_COST, APPLICATION = 256, 7


class _Sealed(NamedTuple):
    sequence: int
    records: int
    head: bytes  # Its taints or its gap.
    columns: bytes


class Publication(Party):
    """`pending` and `armed` are touched without the lock, which is what makes `send` cheap."""

    def __init__(self, link: Link, route: RouteRef, declaration: bytes, name: str) -> None:
        self.link, self.route, self.declaration = link, route, declaration
        self.descriptor: PortDescriptor | None = None
        self.error: Error | None = None
        self.reported = False  # The program has been given `error`.
        self.pending: list[bytes] = []
        self.armed = False  # The link's thread will seal what is pending in a moment.
        self.written = self.settled = 0
        self._origin = _wire.nested(8, _wire.blob(1, name) + _wire.number(2, APPLICATION)
                                    + _wire.fixed(3, secrets.randbits(64) | 1))
        self._unsent: collections.deque[_Sealed] = collections.deque()
        self._sent: collections.deque[_Sealed] = collections.deque()
        self._unsettled_bytes = 0
        self._granted, self._used = (0, 0), (0, 0)  # Records and bytes, in this session.
        self._next = 0
        with link.changed:
            link.attach(self)

    def open(self) -> None:
        self._unsent.extendleft(reversed(self._sent))
        self._sent.clear()
        self._granted, self._used, self._next = (0, 0), (0, 0), 0
        self.link.send(_link.PUBLISH, _wire.number(1, self.id) + _wire.blob(2, self.route.full)
                       + _wire.blob(3, self.declaration))

    def receive(self, kind: int, body: Message) -> None:
        if kind == _link.OPENED:
            self.descriptor = PortDescriptor.decode(body.blob(2))
            if self.descriptor.node.name != self.link.node:
                self.declaration = b""  # Or a restarted node could make itself the owner's rival.
        elif kind == _link.CREDIT:
            self._granted = body.number(2), body.number(3)
            self._pump()
        elif kind == _link.ACK:
            self.settled = max(self.settled, body.number(5))
            while self._sent and self._sent[0].sequence + self._sent[0].records <= self.settled:
                self._unsettled_bytes -= len(self._sent.popleft().columns) + BATCH_COST
        elif kind == _link.CLOSE:
            raise _link.error_of(body.message(2))

    def fail(self, error: Error) -> None:
        self.error, self.armed = self.error or error, False
        self.link.changed.notify_all()

    def _pump(self) -> None:
        while self._unsent and all(map(operator.lt, self._used, self._granted)):
            batch = self._unsent.popleft()
            self.link.send(_link.BATCH, b"".join([
                _wire.number(1, self.id), _wire.number(2, batch.records),
                _wire.number(4, _wire.zigzag(batch.sequence - self._next)),
                b"" if self._used[0] else self._origin, batch.head, _wire.blob(10, batch.columns)]))
            self._next = batch.sequence + batch.records
            self._used = (self._used[0] + batch.records,
                          self._used[1] + len(batch.columns) + BATCH_COST)
            self._sent.append(batch)

    def linger(self) -> None:
        self.armed = False  # First, so that a record added from here on asks again.
        self.seal()

    # The caller of each of the rest holds the lock.

    def add(self, records: int, head: bytes, columns: bytes) -> None:
        self._unsent.append(_Sealed(self.written, records, head, columns))
        self.written += records
        self._unsettled_bytes += len(columns) + BATCH_COST
        self._pump()

    def _add_payloads(self, payloads: list[bytes]) -> None:
        data, sizes = b"".join(payloads), list(map(len, payloads))
        if len(payloads) > 1 and (len(data) > 2 * BATCH_BYTES or len(payloads) > BATCH_RECORDS):
            self._add_payloads(payloads[:len(payloads) // 2])
            self._add_payloads(payloads[len(payloads) // 2:])
            return
        column = (b"" if min(sizes) == max(sizes) else bytes(sizes) if max(sizes) < 0x80
                  else b"".join(map(_wire.varint, sizes)))
        self.add(len(payloads), b"", _wire.blob(1, data) + _wire.blob(2, column))

    def seal(self) -> None:
        """Makes batches of what is pending."""
        payloads = self.pending[:]
        if payloads:
            del self.pending[:len(payloads)]
            self._add_payloads(payloads)

    def check(self) -> None:
        if self.error:
            self.reported = True
            raise self.error

    def await_room(self, seconds: float | None = None) -> None:
        self.link.wait(lambda: self._unsettled_bytes < UNSETTLED_MAX_BYTES or self.error, seconds,
                       f"credit on {self.route}")
        self.check()

    def await_settled(self, sequence: int, seconds: float | None) -> None:
        self.link.wait(lambda: self.settled >= sequence or self.error, seconds,
                       f"{self.route} to acknowledge")
        if self.settled < sequence:
            self.check()


def check_size(payload: bytes) -> None:
    if len(payload) > RECORD_MAX_BYTES:
        raise Invalid(f"a record holds at most {RECORD_MAX_BYTES} bytes, not {len(payload)}")
