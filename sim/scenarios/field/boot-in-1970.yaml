# A node boots without a wall clock. It joins, and its records get their UTC time afterwards.
nodes:
  mast: {}
  shore: {listen: "10.0.0.1:7640"}
routes:
  read.raw.mast.wind.speed: {node: mast, retain: {max: 100MB}}

scenario:
  duration: 30s
  publish:
    - {route: read.raw.mast.wind.speed, sensor: true, every: 100ms}
  subscribe:
    - {route: read.raw.mast.wind.speed, node: shore, within: 1s}
  faults:
    - {for: 20s, no_clock: mast}
  expect: {untimed: 0, time_repaired: {min: 190}, utc_error_ms: {max: 1}, gaps: 0}
