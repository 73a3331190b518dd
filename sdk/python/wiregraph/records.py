"""What a reader gets: envelopes and gaps, as views of the batches that they came in."""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
from typing import Any, Generic, NamedTuple, TypeVar

from . import _wire
from ._link import Link
from ._wire import Message
from .enums import LaneRef, ProducerKinds, Taints, Types
from .identities import ClockDomainRef, PayloadRef, ProducerRef, RuntimeRef
from .ports import RouteRef
from .schemas import Field, Schema

T = TypeVar("T")

_NO_TIME = -1 << 63
_LANES = dict(enumerate(LaneRef, 1))
_GAP_CAUSES = dict(enumerate(["evicted", "stalled", "restarted", "damaged", "overflow", "link",
                              "upstream", "expired", "unretained", "deferred", "late"], 1))


class Start(enum.Enum):
    """Where reading begins. A `Bookmark` or a `datetime` will do too."""

    Now = 0
    First = 1
    Last = 4


class Bookmark(NamedTuple):
    """A place in a route, which a program can store to go on from there in a later run."""

    epoch: int
    offset: int


class Gap(NamedTuple):
    """Records that will not come. `missing` is 0 if their number is unknown."""

    route: RouteRef
    cause: str
    missing: int
    at: Bookmark


@dataclasses.dataclass(frozen=True)
class PortDescriptor:
    """The main settings of a route; `Queries.Describe` gives them all."""

    route: RouteRef
    node: RuntimeRef
    producer: str
    description: str
    fields: tuple[Field, ...]
    lazy: bool
    retained: bool
    ttl_ns: int
    clock: ClockDomainRef
    lane: LaneRef

    @staticmethod
    def decode(data: bytes) -> PortDescriptor:
        blocks = Message(data)
        identity, schema, time = blocks.message(1), blocks.message(2), blocks.message(3)
        fields = tuple(Field(field.text(1), Types(field.number(2)), field.number(3))
                       for field in schema.message(1).each(3))
        node = identity.text(2)
        return PortDescriptor(
            RouteRef.parse(identity.text(1)), RuntimeRef(node), identity.text(3), identity.text(6),
            fields, bool(schema.number(2)), bool(blocks.message(6).number(1)), time.number(7),
            ClockDomainRef(time.text(3) or (node if time.text(1) else "utc")),
            _LANES.get(blocks.message(5).number(1), LaneRef.Metadata))


def _cut(data: bytes, sizes: bytes, count: int) -> list[bytes]:
    if sizes:
        ends = list(itertools.accumulate(sizes if len(sizes) == count else _wire.varints(sizes)))
        return [data[start:end] for start, end in zip([0, *ends], ends)]
    size = len(data) // count
    return [data[at:at + size] for at in range(0, len(data), size)] if size else [b""] * count


class Batch:
    """A `Batch` of link.proto. Its head is relative to the one `before` it in its stream."""

    def __init__(self, head: Message, before: Batch | None, descriptor: PortDescriptor,
                 schema: Schema[Any], link: Link) -> None:
        self.descriptor, self.schema, self.link = descriptor, schema, link
        self.count, self.taints, self.data = head.number(2), head.number(6), head.blob(10)
        epoch, offset = before.end if before else (0, 0)
        self.at = Bookmark(head.numbers.get(7, epoch), offset + _wire.unzigzag(head.number(3)))
        self.end: Bookmark = Bookmark(self.at.epoch, self.at.offset + self.count)
        self.sequence: int = _wire.unzigzag(head.number(4))
        self.ingest_ns: int = _wire.unzigzag(head.number(5))
        self.origin: Message = head.message(8)
        if before:
            self.sequence += before.sequence + before.count
            self.ingest_ns = _wire.signed(self.ingest_ns + before.ingest_ns)
            self.origin = self.origin if 8 in head.blobs else before.origin
        gap = head.message(9)
        self.gap = Gap(descriptor.route, _GAP_CAUSES.get(gap.number(1), "unknown"), gap.number(2),
                       self.at) if gap.number(1) else None

    @functools.cached_property
    def columns(self) -> Message:
        return Message(self.data)

    @functools.cached_property
    def payloads(self) -> list[bytes]:
        return _cut(self.columns.blob(1), self.columns.blob(2), self.count)

    @functools.cached_property
    def keys(self) -> list[bytes]:
        return _cut(self.columns.blob(7), self.columns.blob(6), self.count)

    @functools.cached_property
    def extras(self) -> list[bytes]:
        return _cut(self.columns.blob(9), self.columns.blob(8), self.count)

    @functools.cached_property
    def marks(self) -> list[int]:
        return list(_wire.varints(self.columns.blob(5))) or [0] * self.count

    @functools.cached_property
    def times(self) -> list[list[int]]:
        """Logical, and of the device."""
        steps = [map(_wire.unzigzag, _wire.varints(self.columns.blob(n))) for n in (3, 4)]
        return [list(map(_wire.signed, itertools.accumulate(column))) or [_NO_TIME] * self.count
                for column in steps]


class ClosedEnvelope(Generic[T]):
    """A record's metadata. Nothing is decoded, and no lazy payload fetched, until it is used."""

    __slots__ = ("_batch", "_index")

    def __init__(self, batch: Batch, index: int) -> None:
        self._batch = batch
        self._index = index

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.route} at {self.offset}>"

    def _time(self, column: int) -> int | None:
        time = self._batch.times[column][self._index]
        return None if time == _NO_TIME else time

    @property
    def _extra(self) -> Message:
        return Message(self._batch.extras[self._index])

    @property
    def route(self) -> RouteRef:
        return self._batch.descriptor.route

    @property
    def offset(self) -> int:
        return self._batch.at.offset + self._index

    @property
    def next(self) -> Bookmark:
        """The place just after it."""
        return Bookmark(self._batch.at.epoch, self.offset + 1)

    @property
    def id(self) -> str:
        """As `Queries.Trace` and `wiregraph trace` take it."""
        route_id = self._batch.link.route_id(self.route.full)
        return f"{route_id}-{self._batch.at.epoch:016x}-{self.offset}"

    @property
    def producer(self) -> ProducerRef:
        origin = self._batch.origin
        return ProducerRef(origin.text(1), ProducerKinds(origin.number(2)), origin.number(3))

    @property
    def emitter(self) -> RuntimeRef:
        """The node that first took it."""
        return RuntimeRef(self._batch.origin.text(4))

    @property
    def sequence(self) -> int:
        return self._batch.sequence + self._index

    @property
    def utc_ns(self) -> int | None:
        """When it entered the route."""
        anchor = self._batch.origin.numbers.get(6)
        return None if anchor is None else self._batch.ingest_ns + _wire.unzigzag(anchor)

    @property
    def logical_ns(self) -> int | None:
        return self._time(0)

    @property
    def device_ns(self) -> int | None:
        return self._time(1)

    @property
    def key(self) -> bytes:
        return self._batch.keys[self._index]

    @property
    def taints(self) -> Taints:
        return Taints(self._batch.taints | self._batch.marks[self._index])

    @property
    def correlation_id(self) -> bytes:
        return self._extra.blob(3)

    @property
    def control_epoch(self) -> int | None:
        return self._extra.numbers.get(5)

    @property
    def size(self) -> int:
        """Of the payload, be it lazy or not."""
        return self._extra.message(7).number(2) or len(self._batch.payloads[self._index])

    @property
    def payload_ref(self) -> PayloadRef | None:
        """None unless its payload is lazy."""
        if not self._batch.extras[self._index] or not self._extra.message(7).blob(1):
            return None
        return PayloadRef(self.size, self._extra.blob(7))

    @property
    def header(self) -> T:
        """The typed fields that travel beside a lazy payload; on other routes, the value."""
        value: T = self._batch.schema.decode(self._batch.payloads[self._index])
        return value

    def open(self) -> OpenedEnvelope[T]:
        return OpenedEnvelope(self._batch, self._index)


class OpenedEnvelope(ClosedEnvelope[T]):
    """A record with its payload."""

    __slots__ = ()

    @property
    def value(self) -> T:
        return self.header

    @property
    def payload(self) -> bytes:
        """Its bytes. Each use fetches a lazy payload, and raises `Gone` if that has lapsed."""
        ref = self.payload_ref
        return fetch(self._batch.link, ref) if ref else self._batch.payloads[self._index]


def fetch(link: Link, ref: PayloadRef) -> bytes:
    return link.call("payload.open", ref.encoded, repeatable=True)
