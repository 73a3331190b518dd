"""Typed addresses. A port says what may be done with a route; a `Graph` does it."""

from __future__ import annotations

import dataclasses
import re
from typing import Generic, TypeVar

from .enums import Layers, Planes, Variants
from .errors import Invalid
from .schemas import Schema, WriteAck

T = TypeVar("T")
Desired = TypeVar("Desired")
State = TypeVar("State")

_ROUTE = re.compile(r"(\w+)\.(\w+)((?:\.[\w-]{1,47}){3})(?:\.([a-z_]+))?(?:\.v([1-9]\d*))?", re.A)


@dataclasses.dataclass(frozen=True)
class NamespaceRef:
    """The routes of one plane and layer."""

    plane: Planes
    layer: Layers

    def __str__(self) -> str:
        return f"{self.plane}.{self.layer}"


@dataclasses.dataclass(frozen=True)
class RouteRef:
    plane: Planes
    layer: Layers
    owner: str
    family: str
    stream: str
    variant: Variants
    version: int = 1

    @staticmethod
    def parse(text: str) -> RouteRef:
        """For a route that is known only when the program runs."""
        found = _ROUTE.fullmatch(text)
        try:
            if not found:
                raise ValueError("write one as read.raw.engine.coolant.temp")
            plane, (_, owner, family, stream) = Planes(found[1]), found[3].split(".")
            return RouteRef(plane, Layers(found[2]), owner, family, stream,
                            Variants(found[4] or _usual_variant(plane)), int(found[5] or 1))
        except ValueError as error:
            raise Invalid(f"{text!r} is not a route: {error}") from None

    @property
    def namespace(self) -> NamespaceRef:
        return NamespaceRef(self.plane, self.layer)

    @property
    def full(self) -> str:
        """All seven parts."""
        return ".".join([self.plane, self.layer, self.owner, self.family, self.stream, self.variant,
                         f"v{self.version}"])

    def __str__(self) -> str:
        text = self.full.removesuffix(".v1")
        usual = self.version == 1 and self.variant is _usual_variant(self.plane)
        return text.rpartition(".")[0] if usual else text


def _usual_variant(plane: Planes) -> Variants:
    return Variants.Request if plane is Planes.Write else Variants.Meta


@dataclasses.dataclass(frozen=True)
class PortRef(Generic[T]):
    """A route and its payload type, which can neither be read nor written."""

    route: RouteRef
    schema: Schema[T]

    def __post_init__(self) -> None:
        expect(self.route, RouteRef)


class ReadablePort(PortRef[T]):
    """A route that can be read."""


class WritablePort(PortRef[T]):
    """A route that can be written."""


class OpenPort(ReadablePort[T], WritablePort[T]):
    """A route with no source in the mesh: clients write it, and anyone reads it."""


class RequestPort(WritablePort[T]):
    """The commands of a write binding, each of which is answered by a `WriteAck`."""


class StatePort(ReadablePort[T]):
    """A materialized view."""


@dataclasses.dataclass(frozen=True)
class WriteBinding(Generic[T, Desired, State]):
    request: WritablePort[T]
    desired: ReadablePort[Desired]
    reported: ReadablePort[State]
    effective: ReadablePort[State]
    ack: ReadablePort[WriteAck] | None = None


def expect(value: object, *kinds: type) -> None:
    """For programs that no type checker has seen."""
    if not isinstance(value, kinds):
        wants_port = any(issubclass(kind, PortRef) for kind in kinds)
        hint = ("; a port ends with its version, as `.V1`" if isinstance(value, type)
                else "; `wiregraph gen python` makes typed ports") if wants_port else ""
        raise TypeError(f"expected a {' or '.join(kind.__name__ for kind in kinds)}, not "
                        f"{type(value).__name__}{hint}")
