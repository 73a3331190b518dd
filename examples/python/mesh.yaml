mesh: rover
nodes:
  rover: {}
schemas:
  Accel: {t: f64, speed: f64}
  Gyro: {t: f64, turn: f64}
  Motor: {pwm: f64}
  Counter: {total: u32}
  Frame: {bearing: i32, confidence: f32}
  Event: {n: u32}
devices:
  motor: {serial: {path: motor, baud: 115200}}
  panel: {serial: {path: panel, baud: 115200}}
  imu_left: {serial: {path: imu, baud: 115200}}
# A trailing `main` is left out of the generated names.
routes:
  read.raw.imu_left.accel.main: {schema: Accel, time: {field: t, unit: s}}
  read.raw.imu_left.gyro.main: {schema: Gyro, time: {field: t, unit: s}}
  read.bulk.lidar_left.frame_meta.main: {schema: Frame, lazy: true}
  read.logical.control_events.main.main: {schema: Event, retain: true}
  read.logical.override_events.main.main: {schema: Event, retain: true}
  read.logical.squares.main.main: {schema: Event, retain: true}
  write.internal.control_worker_inbox.main.main: {schema: Event}
  write.internal.control_worker_a.inbox.main: {schema: Event}
  write.internal.control_worker_b.inbox.main: {schema: Event}
writes:
  write.logical.motor_speed.main.main:
    schema: Motor
    to: {device: motor, send: "SET,{pwm}\n", reported: "IS,{pwm}"}
  write.logical.counter.main.main:
    schema: Counter
    to: {device: panel, send: "SET,{total}\n", reported: "IS,{total}"}
