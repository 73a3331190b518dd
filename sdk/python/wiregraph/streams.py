"""Streams: what to read and which operators to pass it through. Iterating one subscribes."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import itertools
from datetime import timedelta
from typing import Any, AsyncIterator, Callable, Generic, Iterator, Sequence, TypeVar, overload

from ._link import log
from ._reading import ReadSpec, Subscription
from ._wire import seconds_or_none
from .errors import Invalid, Timeout
from .installing import Installer
from .operators import JoinSpec, Operator, Reshape, settings
from .ports import PortRef, ReadablePort, RouteRef, StatePort, expect
from .records import Batch, ClosedEnvelope, Gap, OpenedEnvelope, Start
from .schemas import Row, Schema, Schemas

T = TypeVar("T")
U = TypeVar("U")
E = TypeVar("E")


def report_gap(gap: Gap) -> None:
    log.warning("gap in %s: %s records missing (%s)", gap.route, gap.missing or "some", gap.cause)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A route, and the steps after it: each an operator, and for a join its right side."""

    installer: Installer
    source: PortRef[Any]
    schema: Schema[Any]
    spec: ReadSpec = ReadSpec()
    on_gap: Callable[[Gap], None] = report_gap
    timeout: timedelta | float | None = None
    steps: tuple[tuple[str, Any, Plan | None], ...] = ()

    def then(self, *operators: Operator | Reshape) -> Plan:
        for operator in operators:
            expect(operator, Operator, Reshape)
        reshaped = any(isinstance(operator, Reshape) for operator in operators)
        return dataclasses.replace(
            self, schema=Schemas.Rows if reshaped else self.schema,
            steps=(*self.steps, *((each.name, each.settings, None) for each in operators)))

    def routes(self, sink: RouteRef, **more: Any) -> dict[str, Any]:
        """The entries of `routes:` that make it the source of `sink`."""
        routes: dict[str, Any] = {}
        operators = []
        for number, (name, given, right) in enumerate(self.steps):
            if right:
                side = right.source.route
                if right.steps:
                    side = RouteRef.parse(f"read.internal.{sink.owner}.{sink.family}."
                                          f"{sink.stream[:36]}-side{number}")
                    routes |= right.routes(side)
                given = {**given, "with": str(side)}
            operators.append({name: given})
        entry = {"node": self.installer.link.node, "from": str(self.source.route), "ops": operators}
        return {**routes, str(sink): entry | more}

    def subscribe(self) -> tuple[Subscription, Callable[[], None]]:
        """The subscription, and what ends it. Operators get a route of their own meanwhile."""
        installer = self.installer
        if self.steps and (self.spec.start is not Start.Now or self.spec.bounded):
            raise Invalid("a pipeline has history only in a retained route; connect it to one")
        route = installer.spare_route() if self.steps else self.source.route
        subscription = Subscription(installer.link, ReadablePort(route, self.schema), self.spec,
                                    installer.name)
        ending = contextlib.ExitStack()
        ending.callback(subscription.close)
        try:
            if self.steps:
                routes = self.routes(route, **self.schema.setting())
                ending.callback(installer.install_for_now(route, {"routes": routes}))
        except BaseException:
            ending.close()
            raise
        return subscription, ending.close


class Records(Generic[E]):
    """A plain and an async iterator. Taking records is what grants their sender credit."""

    def __init__(self, plan: Plan, envelope: Callable[[Batch, int], E]) -> None:
        self._plan, self._envelope = plan, envelope
        self._subscription, self._end = plan.subscribe()
        self._seconds = seconds_or_none(plan.timeout)
        self._batch: Iterator[E] = iter(())

    def __enter__(self) -> Records[E]:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._end()

    def ready(self, timeout: timedelta | float | None = None) -> Records[E]:
        """Waits until the route is found, so that no record written from now on is missed."""
        self._subscription.await_open(seconds_or_none(timeout))
        return self

    def _next_batch(self) -> Iterator[E] | None:
        taken = self._subscription.take(self._seconds)
        if not taken:
            return None
        batch, indices = taken
        if batch.gap:
            self._plan.on_gap(batch.gap)
        self._batch = map(self._envelope, itertools.repeat(batch), indices)
        return self._batch

    def __iter__(self) -> Iterator[E]:
        batch: Iterator[E] | None = self._batch
        while batch is not None:
            yield from batch
            batch = self._next_batch()

    def __next__(self) -> E:
        while (record := next(self._batch, None)) is None:
            if self._next_batch() is None:
                raise StopIteration
        return record

    def __aiter__(self) -> Records[E]:
        return self

    async def __anext__(self) -> E:
        while (record := next(self._batch, None)) is None:
            await self._until_ready()
            if self._next_batch() is None:
                raise StopAsyncIteration
        return record

    async def _until_ready(self) -> None:
        loop, event, subscription = asyncio.get_running_loop(), asyncio.Event(), self._subscription
        with subscription.link.changed:
            subscription.waker = lambda: loop.call_soon_threadsafe(event.set)
            if subscription.ready:
                loop.call_soon(event.set)  # Other tasks get a turn between batches.
        try:
            await asyncio.wait_for(event.wait(), self._seconds)
        except asyncio.TimeoutError:
            raise Timeout(f"gave up waiting for a record of {subscription.port.route}") from None
        finally:
            with subscription.link.changed:
                subscription.waker = None


class _Source(Generic[E]):
    _envelope: Callable[[Batch, int], Any]

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def subscribe(self) -> Records[E]:
        """Begins now, and goes on until it is closed; use it in a `with`."""
        return Records(self.plan, type(self)._envelope)

    def __iter__(self) -> Iterator[E]:
        with self.subscribe() as records:
            yield from records

    async def __aiter__(self) -> AsyncIterator[E]:
        records = await asyncio.to_thread(self.subscribe)
        try:
            async for record in records:
                yield record
        finally:
            records.close()


@dataclasses.dataclass(frozen=True)
class Materialize(Generic[U]):
    port: StatePort[U]
    key: Sequence[str] | None


class OpenPayload:
    """See `open_payload`."""


class Stream(_Source[OpenedEnvelope[T]]):
    """Records with their payloads."""

    _envelope = OpenedEnvelope

    @overload
    def pipe(self, *steps: Operator) -> Stream[T]: ...
    @overload
    def pipe(self, step: Materialize[U], /) -> Stream[U]: ...
    @overload
    def pipe(self, step: Callable[[Stream[T]], U], /) -> U: ...
    @overload
    def pipe(self, *steps: Operator | Reshape) -> Stream[Any]: ...

    def pipe(self, *steps: Any) -> Any:
        """Operators are installed in the node when the stream is read or connected."""
        if len(steps) == 1 and isinstance(steps[0], Materialize):
            port = steps[0].port
            view = self.plan.then(Operator("materialize", settings(key=steps[0].key)))
            view.installer.install(str(port.route),
                                   {"routes": view.routes(port.route, **port.schema.setting())})
            return Stream(dataclasses.replace(self.plan, source=port, schema=port.schema, steps=()))
        if len(steps) == 1 and callable(steps[0]):
            return steps[0](self)
        return Stream(self.plan.then(*steps))

    def typed(self, like: PortRef[U] | Schema[U]) -> Stream[U]:
        """Gives reshaped records a type, which is checked when they are read or connected."""
        schema = like if isinstance(like, Schema) else like.schema
        return Stream(dataclasses.replace(self.plan, schema=schema))


class MetaStream(_Source[ClosedEnvelope[T]]):
    """Records without their lazy payloads. Operators see the headers."""

    _envelope = ClosedEnvelope

    @overload
    def pipe(self, *steps: Operator) -> MetaStream[T]: ...
    @overload
    def pipe(self, step: OpenPayload, /) -> Stream[T]: ...

    def pipe(self, *steps: Any) -> Any:
        if len(steps) == 1 and isinstance(steps[0], OpenPayload):
            return Stream(self.plan)
        return MetaStream(self.plan.then(*steps))


def join(left: Stream[Any], right: Stream[Any], spec: JoinSpec) -> Stream[Row]:
    expect(left, Stream)
    expect(right, Stream)
    return Stream(dataclasses.replace(
        left.plan, schema=Schemas.Rows,
        steps=(*left.plan.steps, (spec.name, spec.settings, right.plan))))


def materialize(port: StatePort[U], key: Sequence[str] | None = None) -> Materialize[U]:
    """Piping through this installs the pipeline at once, as the source of that view."""
    expect(port, StatePort)
    return Materialize(port, key)


def open_payload() -> OpenPayload:
    """From here on, records can give their payloads."""
    return OpenPayload()
