"""Built-in operators, which run in the node. Conditions and values are its expressions."""

from __future__ import annotations

import dataclasses
from datetime import timedelta
from typing import Any, Mapping, Sequence

from ._wire import duration_text
from .ports import expect


def settings(**given: Any) -> dict[str, Any]:
    """As the deployment file writes them, without those that are None."""
    return {name.rstrip("_"): duration_text(value) if isinstance(value, timedelta)
            else dict(value) if isinstance(value, Mapping) else value
            for name, value in given.items() if value is not None}


@dataclasses.dataclass(frozen=True)
class Operator:
    """One that keeps the payload type. `Operator.of` names any that has no function here."""

    name: str
    settings: Any

    @staticmethod
    def of(name: str, **given: Any) -> Operator:
        return Operator(name, settings(**given))


@dataclasses.dataclass(frozen=True)
class Reshape:
    """One that gives other fields. The node checks them; `Stream.typed` names their type."""

    name: str
    settings: Any

    @staticmethod
    def of(name: str, **given: Any) -> Reshape:
        return Reshape(name, settings(**given))


@dataclasses.dataclass(frozen=True)
class WindowSpec:
    """Tumbling with `width`, sliding with `slide` too, and sessions with `gap` alone."""

    width: timedelta | None = None
    slide: timedelta | None = None
    gap: timedelta | None = None
    lateness: timedelta | None = None
    idle: timedelta | None = None
    key: Sequence[str] | None = None


@dataclasses.dataclass(frozen=True)
class JoinSpec:
    """Make one with a method below. Their further keywords are the settings of any join."""

    name: str
    settings: Mapping[str, Any]

    @staticmethod
    def interval(before: timedelta, after: timedelta, **more: Any) -> JoinSpec:
        return JoinSpec("interval_join", settings(before=before, after=after, **more))

    @staticmethod
    def keyed(within: timedelta, on: Sequence[str], **more: Any) -> JoinSpec:
        return JoinSpec("join", settings(within=within, on=on, **more))

    @staticmethod
    def lookup(on: Sequence[str], **more: Any) -> JoinSpec:
        return JoinSpec("lookup_join", settings(on=on, **more))

    @staticmethod
    def mirror(on: Sequence[str], version: str, budget_bytes: int, **more: Any) -> JoinSpec:
        given = settings(on=on, version=version, budget=budget_bytes, **more)
        return JoinSpec("mirror_join", given)


def filter_by(condition: str) -> Operator:
    if callable(condition):
        raise TypeError('a condition is text, such as "x > 0"; a function goes in `apply`')
    return Operator("filter", condition)


def ewma(field: str, alpha: float, key: Sequence[str] | None = None) -> Operator:
    return Operator.of("ewma", field=field, alpha=alpha, key=key)


def debounce(quiet: timedelta, key: Sequence[str] | None = None) -> Operator:
    return Operator.of("debounce", for_=quiet, key=key)


def throttle(every: timedelta, count: int = 1, key: Sequence[str] | None = None) -> Operator:
    return Operator.of("throttle", every=every, count=count, key=key)


def sample(every: timedelta, key: Sequence[str] | None = None) -> Operator:
    return Operator.of("sample", every=every, key=key)


def map_to(**fields: str) -> Reshape:
    return Reshape("map", fields)


def set_fields(**fields: str) -> Reshape:
    return Reshape("set", fields)


def window(spec: WindowSpec, **aggregates: str) -> Reshape:
    expect(spec, WindowSpec)
    return Reshape.of("window", aggregate=aggregates, **dataclasses.asdict(spec))
