"""Control loops, which run in the node with sealed epochs."""

from __future__ import annotations

import dataclasses
from datetime import timedelta
from typing import Any, Mapping

from .errors import Invalid
from .operators import settings
from .ports import ReadablePort, WritablePort, expect


@dataclasses.dataclass(frozen=True)
class Tick:
    """A clock that begins epochs."""

    period: timedelta


@dataclasses.dataclass(frozen=True)
class Pid:
    """`measured` and `setpoint` are expressions, and `output` a field such as "request.pwm"."""

    measured: str
    setpoint: str
    output: str
    min: float
    max: float
    kp: float = 0
    ki: float = 0
    kd: float = 0


@dataclasses.dataclass(frozen=True)
class ControlLoop:
    """In its expressions the routes are `input`, `feedback` and `request`, beside `state`, `epoch`
    and `dt`. `step` sets the fields of the request that the PID does not, and the state."""

    name: str
    pid: Pid | None = None
    step: Mapping[str, str] | None = None
    state: Mapping[str, float] | None = None
    when: str | None = None
    tick: Tick | ReadablePort[Any] = Tick(timedelta(milliseconds=100))
    expires: timedelta | None = None
    await_writes: bool | None = None
    reads: Mapping[str, ReadablePort[Any]] = dataclasses.field(default_factory=dict)
    request: WritablePort[Any] | None = None

    def with_routes(self, read_state: ReadablePort[Any], write_request: WritablePort[Any],
                    read_feedback: ReadablePort[Any] | None = None,
                    tick: Tick | ReadablePort[Any] | None = None) -> ControlLoop:
        reads = {"input": read_state} | ({"feedback": read_feedback} if read_feedback else {})
        for port in reads.values():
            expect(port, ReadablePort)
        expect(write_request, WritablePort)
        return dataclasses.replace(self, reads=reads, request=write_request, tick=tick or self.tick)

    def addition(self, node: str) -> dict[str, Any]:
        if not self.request:
            raise Invalid(f"loop {self.name} has no routes; call with_routes")
        tick = self.tick
        return {"loops": {self.name: settings(
            node=node, read={name: str(port.route) for name, port in self.reads.items()},
            write={"request": str(self.request.route)}, step=self.step, state=self.state,
            pid=self.pid and dataclasses.asdict(self.pid), when=self.when, expires=self.expires,
            every=tick.period if isinstance(tick, Tick) else None,
            tick=None if isinstance(tick, Tick) else str(tick.route),
            await_writes=self.await_writes)}}
