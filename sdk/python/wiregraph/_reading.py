"""A subscription: batches in order, resumed from its cursor after any reset."""

from __future__ import annotations

import collections
import dataclasses
import time
from datetime import datetime
from typing import Any, Callable

from . import _link, _wire
from ._link import Link, Party
from ._wire import Message
from .errors import Error
from .ports import PortRef
from .records import Batch, Bookmark, PortDescriptor, Start

WINDOW_BYTES, WINDOW_RECORDS, BATCH_COST, PRODUCERS_MAX = 1 << 20, 1 << 32, 256, 256
START_CURSOR, START_TIME = 2, 3


@dataclasses.dataclass(frozen=True)
class ReadSpec:
    start: Start | Bookmark | datetime = Start.Now
    bounded: bool = False
    lossy: bool = False


class Subscription(Party):
    """With a `sink`, batches go to that from the link's thread; otherwise they wait for `take`."""

    def __init__(self, link: Link, port: PortRef[Any], spec: ReadSpec, name: str,
                 sink: Callable[[Batch], None] | None = None) -> None:
        self.link, self.port, self.spec, self.name, self.sink = link, port, spec, name, sink
        self.descriptor: PortDescriptor | None = None
        self.finished = self._owner_away = False
        self.error: Error | None = None
        self.waker: Callable[[], object] | None = None
        self._schema = port.schema
        self._start, self._began_ns = spec.start, time.monotonic_ns()
        self._end: Bookmark | None = None
        self._queue: collections.deque[tuple[Batch, int]] = collections.deque()
        self._before: Batch | None = None
        self._seen: dict[int, int] = {}  # The next sequence number of each incarnation.
        self._queued_bytes = self._received_bytes = self._received_records = self._granted = 0
        with link.changed:
            link.attach(self)

    def open(self) -> None:
        self._before = None
        self._received_bytes = self._received_records = self._granted = 0
        start = self._start
        if isinstance(start, Bookmark):
            where = (_wire.number(3, START_CURSOR) + _wire.fixed(4, start.epoch)
                     + _wire.number(5, start.offset))
        elif isinstance(start, datetime):
            where = (_wire.number(3, START_TIME)
                     + _wire.number(6, _wire.zigzag(round(start.timestamp() * 1e6) * 1000)))
        else:
            waited_ns = time.monotonic_ns() - self._began_ns if start is Start.Now else 0
            where = _wire.number(3, start.value) + _wire.number(10, waited_ns)
        self.link.send(_link.SUBSCRIBE, b"".join([
            _wire.number(1, self.id), _wire.blob(2, self.port.route.full), where,
            _wire.number(7, self.spec.bounded), _wire.number(8, self.spec.lossy),
            _wire.blob(11, self.name), _wire.number(12, self.spec.bounded)]))
        self._grant()

    def _grant(self) -> None:
        granted = self._received_bytes - self._queued_bytes + WINDOW_BYTES
        if granted - self._granted >= WINDOW_BYTES // 4 and not self.finished:
            self._granted = granted
            self.link.send(_link.CREDIT, _wire.number(1, self.id) + _wire.number(3, granted)
                           + _wire.number(2, self._received_records + WINDOW_RECORDS))

    def receive(self, kind: int, body: Message) -> None:
        if kind == _link.OPENED:
            self.descriptor = PortDescriptor.decode(body.blob(2))
            self._schema = self.port.schema.bound_to(self.port.route, self.descriptor.fields)
            if not self._before:
                self._start = Bookmark(body.number(3), body.number(4))
            self._end = self._end or Bookmark(body.number(5), body.number(6))
        elif kind == _link.BATCH and self.descriptor:
            self._add(Batch(body, self._before, self.descriptor, self._schema, self.link))
        elif kind == _link.PRESENCE and self.descriptor and body.number(2) != self._owner_away:
            self._owner_away = bool(body.number(2))
            _link.log.warning("node %s, the owner of %s, is %s", self.descriptor.node,
                              self.port.route, "away" if self._owner_away else "back")
        elif kind == _link.CLOSE:
            self._finish(_link.error_of(body.message(2)) if 2 in body.blobs else None)

    def _repeated(self, batch: Batch) -> int:
        """How many of its records came before, in another epoch."""
        incarnation = batch.origin.number(3)
        if not incarnation or batch.gap:
            return 0
        seen = self._seen.pop(incarnation, 0)
        self._seen[incarnation] = max(seen, batch.sequence + batch.count)
        if len(self._seen) > PRODUCERS_MAX:
            del self._seen[next(iter(self._seen))]
        return min(max(seen - batch.sequence, 0), batch.count)

    def _add(self, batch: Batch) -> None:
        self._before, self._start = batch, batch.end
        cost = len(batch.data) + BATCH_COST
        self._received_bytes += cost
        self._received_records += batch.count or 1
        first = self._repeated(batch)
        if self.sink:
            self.sink(batch)
            self._grant()
            return
        self._queued_bytes += cost
        self._queue.append((batch, first))
        if self.waker:
            self.waker()

    def _finish(self, error: Error | None) -> None:
        self.finished, self.error = True, self.error or error
        self.link.detach(self)
        self.link.changed.notify_all()
        if self.waker:
            self.waker()

    def fail(self, error: Error) -> None:
        self._finish(error)

    def close(self) -> None:
        with self.link.changed:
            self._queue.clear()
            self._finish(None)

    @property
    def ready(self) -> bool:
        """Whether `take` would return at once."""
        return bool(self._queue) or self.finished

    def take(self, seconds: float | None) -> tuple[Batch, range] | None:
        """The next batch and which of its records are new, or None at the end. Grants credit."""
        with self.link.changed:
            self.link.wait(lambda: self.ready, seconds, f"a record of {self.port.route}")
            if not self._queue:
                if self.error:
                    raise self.error
                return None
            batch, first = self._queue.popleft()
            self._queued_bytes -= len(batch.data) + BATCH_COST
            self._grant()
            count = 0 if batch.gap else batch.count
            # After a reset, the node takes the history to end where it does by then.
            if self.spec.bounded and self._end and batch.at.epoch == self._end.epoch \
                    and batch.end.offset >= self._end.offset:
                count = min(count, self._end.offset - batch.at.offset)
                self.close()
            return batch, range(first, count)

    def await_open(self, seconds: float | None) -> PortDescriptor:
        with self.link.changed:
            self.link.wait(lambda: self.descriptor or self.finished, seconds, str(self.port.route))
            if not self.descriptor:
                raise self.error or Error("the stream is closed")
            return self.descriptor
