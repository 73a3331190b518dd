# The sender restarts in the middle of an outage. Its backlog arrives, with its original times.
nodes:
  mast: {}
  shore: {listen: "10.0.0.1:7640"}
routes:
  read.raw.mast.wind.speed: {node: mast, retain: {max: 100MB}}

scenario:
  duration: 90s
  publish:
    - {route: read.raw.mast.wind.speed, sensor: true, every: 100ms}
  faults:
    - {at: 10s, for: 60s, partition: mast}
    - {at: 40s, for: 2s, crash: mast}
  expect: {latency_ms: {min: 59000}, lost: 0, gaps: 0, utc_error_ms: {max: 1}, untimed: 0}
