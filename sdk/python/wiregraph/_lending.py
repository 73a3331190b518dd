"""Lazy payloads that stay in this program until somebody opens them."""

from __future__ import annotations

import itertools
import secrets
import threading
from typing import Callable

from . import _wire
from ._link import Link, log
from .errors import Error
from .ports import RouteRef

OFFERS_MAX = 4096


class Lender:
    def __init__(self, link: Link, route: RouteRef) -> None:
        self.link, self.route = link, route
        self.stopped = threading.Event()
        self.serving = threading.Event()  # The node hears of it before what is sent from now on.
        self._secret = secrets.token_hex(16)
        self._keys = itertools.count()
        self._loaders: dict[str, Callable[[], bytes]] = {}
        threading.Thread(target=self._serve, name="wiregraph payloads", daemon=True).start()

    def offer(self, size: int, load: Callable[[], bytes]) -> bytes:
        """The payload's PayloadRef."""
        key = next(self._keys)
        self._loaders[str(key)] = load
        self._loaders.pop(str(key - OFFERS_MAX), None)
        return _wire.blob(1, f"{self._secret}/{key}") + _wire.number(2, size)

    def _answer(self, demand: _wire.Message) -> bytes:
        if not demand.number(1):
            return b""
        load = self._loaders.get(demand.text(2))
        try:
            found = _wire.blob(3, load()) if load else _wire.number(4, True)
        except Exception:
            log.exception("cannot load a payload of %s", self.route)
            found = _wire.number(4, True)
        return _wire.number(2, demand.number(1)) + found

    def _serve(self) -> None:
        head, answer = _wire.blob(1, self._secret) + _wire.blob(5, self.route.full), b""
        while not self.stopped.is_set() and not self.link.closed:
            try:
                demand = self.link.call("payload.serve", head + answer, sent=self.serving)
                answer = self._answer(_wire.Message(demand))
            except Error as error:
                log.debug("serving the payloads of %s: %s", self.route, error)
                answer = b""
                self.stopped.wait(0.2)
