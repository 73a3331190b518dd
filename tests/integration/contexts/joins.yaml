nodes: {a: {}}
routes:
  read.raw.imu.accel.sample: {schema: {t: f64, x: f64}, time: {field: t, unit: s}}
  read.raw.imu.gyro.sample: {schema: {t: f64, x: f64}, time: {field: t, unit: s}}
