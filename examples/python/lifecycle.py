"""RFC C.5: a device is detached, and then asked to connect and to keep trying."""

from ports import DeviceBindings
from wiregraph import Graph, LifecycleIntents, LifecycleStates, RetryPolicies, Start

with Graph() as graph:
    imu_lifecycle = graph.lifecycle(DeviceBindings.Raw.ImuLeft)
    imu_lifecycle.write(LifecycleIntents.Detached).wait()

    graph.write(
        imu_lifecycle.request,
        LifecycleIntents.Connected.with_retry(RetryPolicies.ExponentialFast),
    ).wait()

    watch = graph.read(imu_lifecycle.effective, Start.Last).open()

    for observation in watch:
        if observation.value.state == LifecycleStates.Connected:
            print("the IMU is", observation.value.state)
            break
