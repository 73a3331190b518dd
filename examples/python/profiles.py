"""The application's own named settings. Its programs use these and the ports, and no strings."""

from dataclasses import dataclass
from datetime import timedelta

from wiregraph import (ControlLoop, JoinSpec, Operator, Pid, RouteRef, StatePort, Types,
                       WorkerGroup, ewma, filter_by, schema_of)


@dataclass(frozen=True)
class Pose:
    speed: float
    turn: float


class StatePorts:
    """This view is not in the deployment file: pose.py installs it."""

    class PoseEstimate:
        V1 = StatePort(RouteRef.parse("state.logical.rover.pose.estimate"),
                       schema_of(Pose, Types.F64, Types.F64))


class JoinSpecs:
    class Interval:
        ImuFusion20ms = JoinSpec.interval(timedelta(milliseconds=20), timedelta(milliseconds=20),
                                          select={"speed": "left.speed", "turn": "right.turn"})


class LidarProfiles:
    ForwardArcOnly = range(-30, 31)


class ConfidenceThresholds:
    High = 0.75


class Filters:
    class LowPass:
        ImuV3 = ewma("speed", alpha=0.3)

    @staticmethod
    def FrameWithinFoV(arc: range) -> Operator:
        return filter_by(f"bearing >= {arc.start} and bearing < {arc.stop}")

    @staticmethod
    def FrameConfidenceAtLeast(threshold: float) -> Operator:
        return filter_by(f"confidence >= {threshold}")


class ControlLoops:
    SpeedPid = ControlLoop("speed", Pid(measured="input.speed", setpoint="10", output="request.pwm",
                                        min=0, max=100, kp=5))
    CounterAccumulate = ControlLoop("counter", step={"request.total": "input.total + 1"},
                                    when="input.total < 5")


class WorkerGroups:
    Control = WorkerGroup("control")
