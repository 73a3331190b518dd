# RFC 23.2: an interval join of two sensors on different clocks, and a materialized pose.
mesh: imu
nodes:
  rig: {listen: "127.0.0.1:7640"}
  bench: {listen: "127.0.0.1:7650"}
schemas:
  Accel: {t: f64, y: f64, z: f64}   # g
  Gyro: {ticks: u64, rate: f64}     # degrees per second, about the x axis
routes:
  read.raw.imu.accel.sample:
    node: rig
    schema: Accel
    time: {field: t, unit: s}
    clock: accel
    retain: {max: 50MB}
  read.raw.imu.gyro.sample:
    node: rig
    schema: Gyro
    time: {field: ticks, unit: us}
    clock: gyro
    retain: {max: 50MB}

  # The gyroscope was powered 2.5 s before the accelerometer. Without this, `check` refuses the join.
  read.logical.imu.gyro.aligned:
    from: read.raw.imu.gyro.sample
    ops:
      - affine_clock_repair: {to: accel, offset: -2.5s}
    retain: {max: 50MB}

  state.logical.imu.pose.estimate:
    node: bench
    from: read.raw.imu.accel.sample
    ops:
      - interval_join:
          with: read.logical.imu.gyro.aligned
          before: 4ms
          after: 4ms
          lateness: 20ms
          select:
            t: left.t
            tilt: degrees(atan2(y, z))
            rate: right.rate
      # A complementary filter: the gyroscope in the short term, gravity in the long.
      - scan:
          state: {roll: tilt, at: t}
          update:
            roll: 0.98 * (roll + rate * (t - at)) + 0.02 * tilt
            at: t
      - materialize
