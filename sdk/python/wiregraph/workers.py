"""Python functions in a pipeline. Each runs on a thread of this program, behind a mailbox, so that
the node never waits for Python and a crash here loses nothing."""

from __future__ import annotations

import threading
from typing import Any, Callable, Generic, TypeVar

from . import _wire
from ._link import log
from .enums import Taints
from .errors import Error
from .installing import Installed
from .mailboxes import Letter, Mailbox, MailboxSpec
from .ports import PortRef, RouteRef, WritablePort, expect
from .records import Gap
from .streams import Plan, Stream
from .writing import WriteIntent, Writer

T = TypeVar("T")
U = TypeVar("U")

GAP_UPSTREAM, LETTERS = 7, 64


def feed(mailbox: Mailbox[Any], plan: Plan) -> Installed:
    """Connects a stream to a mailbox, through a route of its own if it has operators."""
    if not plan.steps:
        return mailbox._connect(plan.source, True)
    route = RouteRef.parse(f"read.internal.{mailbox.name}.mailbox.feed{len(mailbox._routes)}")
    return mailbox._connect(PortRef(route, plan.schema), True,
                            plan.routes(route, **plan.schema.setting()))


class Worker(Generic[T, U]):
    """Runs until it is stopped or its graph closes. `error` says why if it ended by itself."""

    def __init__(self, stream: Stream[T], function: Callable[[T], U | None], spec: MailboxSpec,
                 into: WritablePort[U], taints: Taints) -> None:
        installer = stream.plan.installer
        self.error: Error | None = None
        self.mailbox: Mailbox[T] = Mailbox(installer, spec)
        feed(self.mailbox, stream.plan)
        self._function, self._taints = function, taints
        self._writer = Writer(installer.link, into, spec.name, retain=False)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name=spec.name, daemon=True)
        self._thread.start()
        installer.closers.append(self.stop)

    def stop(self) -> None:
        """Finishes the records in hand. Later ones wait in the mailbox."""
        self._stop.set()
        self._thread.join(30)
        self._writer._detach()

    def _work(self, letter: Letter[T]) -> None:
        source = letter.envelope
        try:
            value = self._function(letter.value)
            payload = b"" if value is None else self._writer._schema.encode(value)
        except Exception:
            log.exception("the function behind mailbox %s failed", self.mailbox.name)
            return  # Not done, so it is offered again, and at last set aside.
        if value is not None:
            lineage = b"".join(_wire.blob(n, source._batch.columns.blob(n)) for n in (10, 11))
            self._writer._write(WriteIntent(value, source.logical_ns, source.key,
                                            source.taints | self._taints, source.correlation_id),
                                payload, lineage=lineage)
        letter._done = True

    def _pass_on(self, gap: Gap) -> None:
        self._writer._write_gap(GAP_UPSTREAM, gap.missing)

    def _run(self) -> None:
        try:
            for letters in self.mailbox._rounds(None, LETTERS, self._pass_on, self._stop):
                try:
                    for letter in letters:
                        self._work(letter)
                    self._writer.flush()  # Before the next round acknowledges them.
                except Error:
                    for letter in letters:
                        letter._done = False
                    raise
        except Error as error:
            if not self._stop.is_set():
                self.error = error
                log.error("the worker of mailbox %s has ended: %s", self.mailbox.name, error)


def apply(function: Callable[[T], U | None], behind: MailboxSpec, into: WritablePort[U],
          taints: Taints = Taints.DET_NONREPLAYABLE) -> Callable[[Stream[T]], Worker[T, U]]:
    """A step that writes `function(value)` to `into`, or nothing for None. A result has the time,
    key, lineage and taints of its input, and `taints`: pass `Taints.NONE` for a pure function."""
    expect(into, WritablePort)
    return lambda stream: Worker(stream, function, behind, into, taints)
