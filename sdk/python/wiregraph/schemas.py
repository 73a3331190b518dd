"""Payload types: a dataclass, and the fields of the Protobuf message that stands for it."""

from __future__ import annotations

import dataclasses
import operator
import struct
from datetime import timedelta
from typing import Any, Callable, Generic, NamedTuple, Sequence, TypeVar, cast

from . import _wire
from .enums import RetryModes, Types
from .errors import Conflict

T = TypeVar("T")

_FLOAT, _DOUBLE = struct.Struct("<f"), struct.Struct("<d")
_RANGES = {Types.Bool: range(2), Types.I32: range(-1 << 31, 1 << 31), Types.U32: range(1 << 32),
           Types.I64: range(-1 << 63, 1 << 63), Types.U64: range(1 << 64)}


class Field(NamedTuple):
    name: str
    type: Types
    number: int


class Row(dict[str, Any]):
    """A payload whose type is known only when the program runs: `row.celsius` or `row["x"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"no field {name}; the fields are {', '.join(self)}") from None


def _encode(field: Field, value: Any) -> bytes:
    if field.type in _RANGES:
        value = operator.index(value)
        if value not in _RANGES[field.type]:
            raise ValueError(f"{value} is outside the range of {field.type.name.lower()}")
        return _wire.number(field.number, _wire.zigzag(value)
                            if field.type in (Types.I32, Types.I64) else value)
    if field.type is Types.F32:
        return _wire.varint(field.number << 3 | 5) + _FLOAT.pack(value)
    if field.type is Types.F64:
        return _wire.varint(field.number << 3 | 1) + _DOUBLE.pack(value)
    if field.type is Types.Bytes:
        return _wire.blob(field.number, bytes(memoryview(value)))
    if not isinstance(value, str):
        raise TypeError(f"expected str, not {type(value).__name__}")
    return _wire.blob(field.number, value.encode())


_DECODERS: dict[Types, Callable[[_wire.Message, int], Any]] = {
    Types.Bool: lambda message, n: bool(message.number(n)),
    Types.I32: lambda message, n: _wire.unzigzag(message.number(n)),
    Types.I64: lambda message, n: _wire.unzigzag(message.number(n)),
    Types.U32: _wire.Message.number,
    Types.U64: _wire.Message.number,
    Types.F32: lambda message, n: _FLOAT.unpack(message.number(n).to_bytes(8, "little")[:4])[0],
    Types.F64: lambda message, n: _DOUBLE.unpack(message.number(n).to_bytes(8, "little"))[0],
    Types.String: _wire.Message.text,
    Types.Bytes: _wire.Message.blob,
}


@dataclasses.dataclass(frozen=True)
class Schema(Generic[T]):
    """`kind` is a dataclass whose members are `fields` in order; or `bytes`; or `Row`."""

    kind: type[T]
    fields: tuple[Field, ...] = ()

    def bound_to(self, route: object, actual: Sequence[Field]) -> Schema[T]:
        """For reading or writing a route that has those fields. It may have gained some."""
        if self.kind is bytes:
            return self
        if self.kind is Row:
            return Schema(self.kind, tuple(actual))
        for field in self.fields:
            if field not in actual:
                raise Conflict(f"{route} has no field {field.name}: {field.type.name.lower()} "
                               f"at number {field.number}; run `wiregraph gen python` again")
        return self

    def encode(self, value: T) -> bytes:
        if self.kind is bytes:
            return bytes(memoryview(cast(bytes, value)))
        if not isinstance(value, self.kind):
            raise TypeError(f"expected {self.kind.__name__}, not {type(value).__name__}")
        if not isinstance(value, Row):
            values = [getattr(value, member.name) for member in dataclasses.fields(value)]
        elif value.keys() == {field.name for field in self.fields}:
            values = [value[field.name] for field in self.fields]
        else:
            raise TypeError(f"expected the fields {', '.join(field.name for field in self.fields)}")
        parts = []
        for field, member in zip(self.fields, values, strict=True):
            try:
                parts.append(_encode(field, member))
            except (TypeError, struct.error) as error:
                raise TypeError(f"field {field.name}: {error}") from None
            except (ValueError, OverflowError) as error:
                raise ValueError(f"field {field.name}: {error}") from None
        return b"".join(parts)

    def decode(self, payload: bytes) -> T:
        if self.kind is bytes:
            return cast(T, payload)
        if self.kind is Row and not self.fields:
            return cast(T, Row(payload=payload))
        message = _wire.Message(payload)
        values = [_DECODERS[field.type](message, field.number) for field in self.fields]
        if self.kind is Row:
            return cast(T, Row(zip((field.name for field in self.fields), values)))
        return self.kind(*values)

    def setting(self) -> dict[str, Any]:
        """As the `schema` of a route or mailbox; empty unless it is a dataclass's."""
        return {"schema": {field.name: {"type": field.type.name.lower(), "number": field.number}
                           for field in self.fields}} if self.fields else {}


def schema_of(kind: type[T], *types: Types) -> Schema[T]:
    """For a dataclass of the program's own, with the type of each of its members."""
    names = [member.name for member in dataclasses.fields(kind)]
    pairs = zip(names, types, strict=True)
    return Schema(kind, tuple(Field(name, type_, number)
                              for number, (name, type_) in enumerate(pairs, 1)))


@dataclasses.dataclass(frozen=True)
class WriteAck:
    """What became of a command; docs/writes.md lists each `status`."""

    key: str
    status: str
    version: int
    detail: str


@dataclasses.dataclass(frozen=True)
class RetryPolicy:
    """What is left at zero stays as the deployment file has it."""

    mode: RetryModes
    backoff: timedelta = timedelta()
    max_backoff: timedelta = timedelta()
    max_attempts: int = 0
    jitter: float = 0


@dataclasses.dataclass(frozen=True)
class LifecycleIntent:
    target: str
    retry: str = ""
    max_attempts: int = 0
    backoff_ms: int = 0
    max_backoff_ms: int = 0
    jitter: float = 0
    once: bool = False
    reconnect: bool = False

    def with_retry(self, policy: RetryPolicy) -> LifecycleIntent:
        millisecond = timedelta(milliseconds=1)
        return dataclasses.replace(
            self, retry=policy.mode, max_attempts=policy.max_attempts, jitter=policy.jitter,
            backoff_ms=policy.backoff // millisecond,
            max_backoff_ms=policy.max_backoff // millisecond)


@dataclasses.dataclass(frozen=True)
class LifecycleObservation:
    state: str
    reason: str
    attempt: int
    retry_in_ms: int


class Schemas:
    """Those that every mesh has. `Bytes` and `Rows` fit any route."""

    Bytes = Schema(bytes)
    Rows = Schema(Row)
    WriteAck = schema_of(WriteAck, Types.String, Types.String, Types.U64, Types.String)
    LifecycleIntent = schema_of(LifecycleIntent, Types.String, Types.String, Types.U32, Types.U32,
                                Types.U32, Types.F32, Types.Bool, Types.Bool)
    LifecycleObservation = schema_of(LifecycleObservation, Types.String, Types.String, Types.U32,
                                     Types.U64)
