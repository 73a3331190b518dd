"""Protobuf's encoding, which is all of it that the link protocol needs."""

from __future__ import annotations

from datetime import timedelta
from typing import Iterator

from .errors import Invalid

MASK = (1 << 64) - 1


def varint(value: int) -> bytes:
    out = bytearray()
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)
    return bytes(out)


def zigzag(value: int) -> int:
    return (value << 1 ^ value >> 63) & MASK


def unzigzag(value: int) -> int:
    return value >> 1 ^ -(value & 1)


def signed(value: int) -> int:
    """Wraps as a 64-bit sum does."""
    return (value + (1 << 63) & MASK) - (1 << 63)


def number(field: int, value: int) -> bytes:
    """Nothing for 0, as with `fixed` and, for no bytes, `blob`."""
    return varint(field << 3) + varint(value) if value else b""


def fixed(field: int, value: int) -> bytes:
    return varint(field << 3 | 1) + value.to_bytes(8, "little") if value else b""


def nested(field: int, data: bytes) -> bytes:
    return varint(field << 3 | 2) + varint(len(data)) + data


def blob(field: int, data: bytes | str) -> bytes:
    return nested(field, data.encode() if isinstance(data, str) else data) if data else b""


def take_varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value & MASK, at
    raise IndexError


def varints(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        value, at = take_varint(data, at)
        yield value


class Message:
    """The fields of a message by number; an absent one is zero or empty."""

    __slots__ = ("numbers", "blobs")

    def __init__(self, data: bytes) -> None:
        self.numbers: dict[int, int] = {}
        self.blobs: dict[int, list[bytes]] = {}
        at = 0
        try:
            while at < len(data):
                tag, at = take_varint(data, at)
                if tag & 7 == 0:
                    self.numbers[tag >> 3], at = take_varint(data, at)
                elif tag & 7 == 2:
                    size, at = take_varint(data, at)
                    self.blobs.setdefault(tag >> 3, []).append(data[at:at + size])
                    at += size
                else:
                    size = {1: 8, 5: 4}[tag & 7]
                    self.numbers[tag >> 3] = int.from_bytes(data[at:at + size], "little")
                    at += size
        except LookupError:
            at = -1
        if at != len(data):
            raise Invalid("a message is malformed")

    def number(self, field: int) -> int:
        return self.numbers.get(field, 0)

    def blob(self, field: int) -> bytes:
        return self.blobs.get(field, [b""])[-1]

    def text(self, field: int) -> str:
        return self.blob(field).decode(errors="replace")

    def message(self, field: int) -> Message:
        return Message(self.blob(field))

    def each(self, field: int) -> list[Message]:
        return [Message(data) for data in self.blobs.get(field, ())]


def seconds(wait: timedelta | float) -> float:
    return wait.total_seconds() if isinstance(wait, timedelta) else float(wait)


def seconds_or_none(wait: timedelta | float | None) -> float | None:
    return None if wait is None else seconds(wait)


def nanoseconds(duration: timedelta) -> int:
    return duration // timedelta(microseconds=1) * 1000


def duration_text(duration: timedelta) -> str:
    """As the deployment file takes it."""
    return f"{duration // timedelta(microseconds=1)}us"
