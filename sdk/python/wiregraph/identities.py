"""What envelopes and descriptors name, besides routes. `str` gives each one's display name."""

import dataclasses

from .enums import ProducerKinds


@dataclasses.dataclass(frozen=True)
class _Named:
    name: str

    def __str__(self) -> str:
        return self.name


class RuntimeRef(_Named):
    """A node."""


class ClockDomainRef(_Named):
    """Event times can be compared only within one."""


@dataclasses.dataclass(frozen=True)
class ProducerRef(_Named):
    """One run of a producer. Its records' sequence numbers count within it."""

    kind: ProducerKinds
    incarnation: int


@dataclasses.dataclass(frozen=True)
class PayloadRef:
    """Where a lazy payload is. It can be kept or pickled, and opened later with `Graph.open`."""

    size: int
    encoded: bytes = dataclasses.field(repr=False)  # As in envelope.proto.
