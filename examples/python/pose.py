"""RFC 24: two sensors are joined into a pose, from which a loop drives a motor."""

import itertools
import time

from ports import Accel, Gyro, Ports, WriteBindings
from profiles import ControlLoops, Filters, JoinSpecs, StatePorts
from wiregraph import Graph, join, materialize

with Graph() as graph:
    accel = graph.read(Ports.Read.Raw.ImuLeft.Accel.V1)
    gyro = graph.read(Ports.Read.Raw.ImuLeft.Gyro.V1)

    pose = (
        join(
            left=accel.open(),
            right=gyro.open(),
            spec=JoinSpecs.Interval.ImuFusion20ms,
        )
        .pipe(Filters.LowPass.ImuV3)
        .pipe(materialize(StatePorts.PoseEstimate.V1))
    )

    motor = graph.write(WriteBindings.Logical.MotorSpeed)

    loop = ControlLoops.SpeedPid.with_routes(
        read_state=StatePorts.PoseEstimate.V1,
        read_feedback=motor.effective,
        write_request=motor.request,
    )

    graph.install(loop)

    # All of that now runs in the node. Here the sensors say that the rover is too slow.
    for n in itertools.count():
        graph.write(Ports.Read.Raw.ImuLeft.Accel.V1, Accel(t=n / 20, speed=4))
        graph.write(Ports.Read.Raw.ImuLeft.Gyro.V1, Gyro(t=n / 20, turn=0.5))
        effective = graph.read(motor.effective).latest().get()
        pwm = effective.open().value.pwm if effective else 0
        if pwm:
            break
        time.sleep(0.05)
    for row in graph.read(StatePorts.PoseEstimate.V1).rows():
        print(f"at speed {row.value.speed:.1f} the motor is set to {pwm:.1f}")
