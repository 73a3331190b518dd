nodes: {a: {}}
schemas:
  Accel: {t: f64, x: f64}
