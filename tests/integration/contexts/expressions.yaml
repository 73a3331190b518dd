nodes: {a: {}}
routes:
  read.raw.boat.log.sample: {schema: {celsius: f32, vx: f64, vy: f64}}
