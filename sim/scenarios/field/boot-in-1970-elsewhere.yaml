# A node without a wall clock sends records to their owner. That and its copy both date them later.
nodes:
  mast: {}
  hold: {listen: "10.0.0.1:7640"}
  shore: {listen: "10.0.0.2:7640"}
routes:
  read.raw.mast.wind.speed: {node: hold, retain: {max: 100MB, copies: [shore]}}

scenario:
  duration: 30s
  publish:
    - {route: read.raw.mast.wind.speed, node: mast, sensor: true, every: 100ms}
  subscribe:
    - {route: read.raw.mast.wind.speed, node: hold}
    - {route: read.raw.mast.wind.speed, node: shore}
  faults:
    - {for: 20s, no_clock: mast}
    - {at: 10s, for: 2s, stop: shore}
  expect: {untimed: 0, time_repaired: {min: 380}, utc_error_ms: {max: 1}, gaps: 0}
