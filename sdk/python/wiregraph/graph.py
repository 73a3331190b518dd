"""The connection to a node, and everything that begins there."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import os
import re
import time
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Callable, Generic, Iterator, TypeVar, overload

from . import _wire
from ._link import CALL_SECONDS, Link, log
from ._reading import ReadSpec, Subscription
from .control import ControlLoop
from .enums import Overflow
from .errors import Error, Invalid
from .identities import PayloadRef, RuntimeRef
from .installing import Installed, Installer
from .mailboxes import Egress, Ingress, Mailbox, MailboxRef, MailboxSpec
from .operators import settings
from .ports import ReadablePort, WritablePort, WriteBinding, expect
from .queries import Query, Response, ask
from .records import (Batch, Bookmark, ClosedEnvelope, Gap, OpenedEnvelope, PortDescriptor, Start,
                      fetch)
from .schemas import LifecycleIntent, LifecycleObservation, Schema
from .streams import MetaStream, Plan, Stream, report_gap
from .workers import feed
from .writing import WriteIntent, Writer, WriteTicket, now_ns

T = TypeVar("T")
Desired = TypeVar("Desired")
State = TypeVar("State")

SYSTEM_DATA = Path("/var/lib/wiregraph")
PARTING_SECONDS = 5.0


def _data_directory() -> Path:
    """As the `wiregraph` program chooses it."""
    if named := os.environ.get("WIREGRAPH_DATA"):
        return Path(named)
    own = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "wiregraph").expanduser()
    return own if os.geteuid() and (own.exists() or not SYSTEM_DATA.exists()) else SYSTEM_DATA


def _last(plan: Plan) -> contextlib.closing[Subscription]:
    return contextlib.closing(Subscription(plan.installer.link, plan.source,
                                           ReadSpec(Start.Last, bounded=True), plan.installer.name))


class StateView(Generic[T]):
    """A route's last record, whenever it is asked for. It holds nothing open."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def get(self) -> ClosedEnvelope[T] | None:
        """None if the route has no record, or ends with a gap."""
        with _last(self._plan) as subscription:
            taken = subscription.take(CALL_SECONDS)
        return ClosedEnvelope(taken[0], taken[1][0]) if taken and taken[1] else None

    def changes(self) -> MetaStream[T]:
        """The last record, and then each new one. It never slows a publisher."""
        return MetaStream(dataclasses.replace(self._plan, spec=ReadSpec(Start.Last, lossy=True)))


class Readable(Generic[T]):
    """A route that is being read."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def meta(self) -> MetaStream[T]:
        return MetaStream(self._plan)

    def open(self) -> Stream[T]:
        return Stream(self._plan)

    def latest(self) -> StateView[T]:
        return StateView(self._plan)

    def describe(self) -> PortDescriptor:
        with _last(self._plan) as subscription:
            return subscription.await_open(CALL_SECONDS)

    def rows(self) -> Iterator[OpenedEnvelope[T]]:
        """Of a materialized view: the last record of each key."""
        link, port, after = self._plan.installer.link, self._plan.source, b""
        while True:
            reply = _wire.Message(link.call("state", _wire.blob(1, port.route.full) + after,
                                            repeatable=True))
            if reply.blob(2):
                descriptor = PortDescriptor.decode(reply.blob(1))
                batch = Batch(reply.message(2), None, descriptor,
                              port.schema.bound_to(port.route, descriptor.fields), link)
                for index in range(batch.count):
                    yield OpenedEnvelope(batch, index)
            if not reply.number(3):
                return
            after = _wire.nested(3, reply.blob(4))


class Binding(Generic[T, Desired, State]):
    """The ports of a write binding, on a graph."""

    def __init__(self, graph: Graph, binding: WriteBinding[T, Desired, State]) -> None:
        self.request, self.desired, self.ack = binding.request, binding.desired, binding.ack
        self.reported, self.effective = binding.reported, binding.effective
        self._graph = graph

    def write(self, intent: WriteIntent[T] | T) -> WriteTicket:
        return self._graph.write(self.request, intent)


class Graph:
    """A client of the node whose directory is `data`, or of the one `at` HOST:PORT with the
    credentials in `data`. It reconnects and resumes by itself. Use it in a `with`."""

    def __init__(self, data: Path | str | None = None, at: str | None = None,
                 name: str = "python") -> None:
        if not re.fullmatch(r"[\w-]{1,47}", name, re.ASCII):
            raise Invalid("a name has 1 to 47 letters, digits, '_' and '-'")
        self._link = Link(Path(data) if data else _data_directory(), at)
        self._installer = Installer(self._link, name)
        self._writers: dict[tuple[object, ...], Writer[Any]] = {}
        self._mailboxes: dict[object, Mailbox[Any]] = {}
        self._process = os.getpid()
        atexit.register(self._part)

    def __enter__(self) -> Graph:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        orderly = kind is None or kind is SystemExit
        try:
            if not orderly:
                self._part()
        finally:
            self.close(flush=orderly)

    def _part(self) -> None:
        """For a program that ends without `close`, where an exception would be lost or hide one."""
        deadline = time.monotonic() + PARTING_SECONDS
        for writer in list(self._writers.values()) if os.getpid() == self._process else ():
            try:
                writer._report_failure()
                if not writer.closed:
                    writer.flush(deadline - time.monotonic())
            except Error as error:
                log.error("%d records of %s may be lost: %s", writer.unconfirmed,
                          writer.port.route, error)

    def close(self, flush: bool = True) -> None:
        """Waits for what was written to be acknowledged, and raises if any of it may be lost."""
        atexit.unregister(self._part)
        with contextlib.ExitStack() as closing:
            closing.callback(self._link.close)
            for closer in self._installer.closers:
                closing.callback(closer)
            for writer in self._writers.values() if flush else ():
                if not writer.closed or writer.unconfirmed:
                    closing.callback(writer.close)
            self._writers.clear()

    @property
    def node(self) -> RuntimeRef:
        return RuntimeRef(self._link.node)

    def open(self, payload: PayloadRef) -> bytes:
        """Fetches a lazy payload, and raises `Gone` if it has lapsed."""
        expect(payload, PayloadRef)
        return fetch(self._link, payload)

    def read(self, port: ReadablePort[T], start: Start | Bookmark | datetime = Start.Now, *,
             history: bool = False, lossy: bool = False, timeout: timedelta | float | None = None,
             on_gap: Callable[[Gap], None] = report_gap) -> Readable[T]:
        """With `history`, reading ends where the route ends now. A `lossy` reader takes gaps
        instead of slowing a publisher. `timeout` is the longest wait for a record."""
        expect(port, ReadablePort)
        expect(start, Start, Bookmark, datetime)
        start = Start.First if history and start is Start.Now else start
        return Readable(Plan(self._installer, port, port.schema, ReadSpec(start, history, lossy),
                             on_gap, timeout))

    @overload
    def write(self, target: WritablePort[T], *, retain: bool = False) -> Writer[T]: ...
    @overload
    def write(self, target: WritablePort[T], intent: WriteIntent[T] | T) -> WriteTicket: ...
    @overload
    def write(self, target: WriteBinding[T, Desired, State]) -> Binding[T, Desired, State]: ...

    def write(self, target: Any, intent: Any = None, *, retain: bool = False) -> Any:
        """The graph's writer of a port, or one write through it; or a binding's ports. An unknown
        route is declared on this node, and with `retain` keeps its history."""
        expect(target, WritablePort, WriteBinding)
        if isinstance(target, WriteBinding):
            return Binding(self, target)
        given_ns = now_ns()  # Opening the writer may take long, and a command ages meanwhile.
        key = type(target), target.route, target.schema
        writer = self._writers.get(key)
        if not writer or writer.closed:
            if writer:
                writer._report_failure()
            writer = self._writers[key] = Writer(self._link, target, self._installer.name, retain)
        return writer if intent is None else writer._write_given(intent, given_ns)

    def lifecycle(self, device: WriteBinding[LifecycleIntent, Desired, LifecycleObservation]
                  ) -> Binding[LifecycleIntent, Desired, LifecycleObservation]:
        return self.write(device)

    def mailbox(self, what: MailboxSpec | MailboxRef[T], of: Schema[T] | None = None) -> Mailbox[T]:
        """A spec is installed at once if `of` gives its type, else when it is first connected."""
        expect(what, MailboxSpec, MailboxRef)
        if what not in self._mailboxes:
            self._mailboxes[what] = Mailbox(self._installer, what, of)
        return self._mailboxes[what]

    def connect(self, source: ReadablePort[T] | Stream[T] | MetaStream[T] | Mailbox[T],
                sink: WritablePort[T] | Mailbox[T], *, pressure: Overflow | None = None,
                capacity: int | None = None) -> Installed:
        """Installs a connection in the node. `pressure` and `capacity` are for one between ports;
        they override the defaults of the sink, the source and the file."""
        expect(source, ReadablePort, Stream, MetaStream, Mailbox)
        expect(sink, WritablePort, Mailbox)
        start = source.mailbox if isinstance(source, Egress) else source
        end = sink.mailbox if isinstance(sink, Ingress) else sink
        edge = settings(pressure=pressure, capacity=capacity)
        if edge and (isinstance(start, Mailbox) or isinstance(end, Mailbox)):
            raise Invalid("a mailbox has its own overflow and capacity")
        if isinstance(start, Mailbox):
            return start._connect(end.ingress if isinstance(end, Mailbox) else end, False)
        plan = (self.read(start).open() if isinstance(start, ReadablePort) else start).plan
        if isinstance(end, Mailbox):
            return feed(end, plan)
        if plan.steps:
            routes = plan.routes(end.route, **edge)
            return self._installer.install(str(end.route), {"routes": routes})
        ends = {"from": str(plan.source.route), "to": str(end.route)}
        return self._installer.install(" to ".join(ends.values()), {"connect": [ends | edge]})

    def install(self, loop: ControlLoop) -> Installed:
        expect(loop, ControlLoop)
        return self._installer.install(f"loop {loop.name}", loop.addition(self.node.name))

    def query(self, query: Query, timeout: timedelta | float = 5) -> Response:
        """`timeout` is how long the node waits for the others; see `Response.missing`."""
        expect(query, Query)
        return ask(self._link, query, _wire.seconds(timeout))
