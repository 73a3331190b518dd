nodes: {a: {}}
routes:
  read.raw.imu.accel.sample: {schema: {t: f64, x: f64}, retain: true}
