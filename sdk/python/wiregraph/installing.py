"""Adding to the running deployment of the node that a graph is connected to."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import secrets
from typing import Any, Callable

from ._link import Link
from .errors import Error
from .ports import RouteRef


@dataclasses.dataclass(frozen=True)
class Installed:
    """It stays in the node, through restarts and reloads, until it is removed."""

    name: str
    _link: Link = dataclasses.field(repr=False)

    def remove(self) -> None:
        self._link.call("install", json.dumps({"name": self.name}).encode())


class Installer:
    def __init__(self, link: Link, name: str) -> None:
        self.link, self.name = link, name
        self.closers: list[Callable[[], None]] = []  # Run in reverse when the graph closes.

    def install(self, name: str, addition: dict[str, Any]) -> Installed:
        """Replaces what had that name. Installing the same again changes nothing."""
        request = {"name": name, "add": addition, "keep": True}
        self.link.call("install", json.dumps(request, allow_nan=False).encode(), repeatable=True)
        return Installed(name, self.link)

    def spare_route(self) -> RouteRef:
        return RouteRef.parse(f"read.internal.{self.name}.pipe.p{secrets.token_hex(6)}")

    def install_for_now(self, route: RouteRef, addition: dict[str, Any]) -> Callable[[], None]:
        """Returns what removes it, which closing the graph does too. A node that restarts
        forgets it, and is told again."""
        request = json.dumps({"name": str(route), "add": addition}, allow_nan=False)
        call = "install", request.encode()
        self.link.call(*call, repeatable=True)

        def remove() -> None:
            with self.link.changed:
                if remove not in self.closers:
                    return
                self.closers.remove(remove)
                self.link.standing.remove(call)
            if self.link.connected:
                with contextlib.suppress(Error):
                    Installed(str(route), self.link).remove()
        with self.link.changed:
            self.link.standing.append(call)
            self.closers.append(remove)
        return remove
