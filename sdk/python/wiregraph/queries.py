"""The query plane. docs/queries.md says what each query shows, and query.proto its fields."""

from __future__ import annotations

import base64
import dataclasses
import json
from datetime import datetime
from typing import Any

from ._link import CALL_SECONDS, Link
from .ports import NamespaceRef, PortRef, RouteRef, WriteBinding, expect
from .records import ClosedEnvelope
from .schemas import Row

PAGE_ROWS = 10000


@dataclasses.dataclass(frozen=True)
class Query:
    """One of `Queries`, about every route until it is narrowed."""

    name: str
    parameters: tuple[tuple[str, str | int], ...] = ()

    def _with(self, name: str, value: str | int) -> Query:
        return Query(self.name, (*self.parameters, (name, value)))

    def of(self, subject: PortRef[Any] | RouteRef | WriteBinding[Any, Any, Any]
           | NamespaceRef | ClosedEnvelope[Any]) -> Query:
        """About one route or namespace; or, for a trace or a payload, one record."""
        expect(subject, PortRef, RouteRef, WriteBinding, NamespaceRef, ClosedEnvelope)
        if isinstance(subject, NamespaceRef):
            return self.matching(f"{subject}.*")
        if isinstance(subject, ClosedEnvelope):
            return self.by_id(subject.id)
        port = subject.request if isinstance(subject, WriteBinding) else subject
        return self._with("pattern", str(port if isinstance(port, RouteRef) else port.route))

    def matching(self, pattern: str) -> Query:
        """In which `*` stands for any characters."""
        return self._with("pattern", pattern)

    def by_id(self, name: str) -> Query:
        """For a trace: a record's id, or a trace, causality or correlation id."""
        return self._with("id", name)

    def since(self, moment: datetime) -> Query:
        return self._with("since_utc_ns", round(moment.timestamp() * 1e6) * 1000)

    def last(self, records: int) -> Query:
        """For a replay or gaps."""
        return self._with("last", records)

    def after(self, response: Response) -> Query:
        """For a watch: goes on from an earlier response."""
        return self._with("page", response.next_page)


@dataclasses.dataclass(frozen=True)
class Response:
    rows: list[Row]
    missing: dict[str, str]  # The nodes that did not reply, and why.
    next_page: str

    @property
    def routes(self) -> list[RouteRef]:
        texts = dict.fromkeys(row.get("route") for row in self.rows)
        return [RouteRef.parse(text) for text in texts if text]

    @property
    def data(self) -> bytes:
        """Of a payload."""
        return b"".join(base64.b64decode(row.data) for row in self.rows)


def ask(link: Link, query: Query, seconds: float) -> Response:
    """Joins every page, but for a watch, which has no last one."""
    request = {"query": query.name, "limit": PAGE_ROWS, **dict(query.parameters),
               "timeout_ms": max(round(seconds * 1000), 1)}
    rows: list[Row] = []
    missing: dict[str, str] = {}
    while True:
        page = json.loads(link.call("query.json", json.dumps(request).encode(),
                                    seconds + CALL_SECONDS, repeatable=True),
                          object_hook=Row)
        rows += page.rows
        missing |= {entry.node: entry.reason for entry in page.missing}
        if not page.next_page or query.name == "watch" or not page.rows and page.missing:
            return Response(rows, missing, page.next_page)
        request["page"] = page.next_page
