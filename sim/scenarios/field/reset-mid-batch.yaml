# Connections are reset in the middle of large batches. No hole, and no duplicate.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
  c: {listen: "10.0.0.3:7640"}
routes:
  read.raw.pump.flow.rate: {node: b, retain: {max: 100MB}}

scenario:
  duration: 20s
  publish:
    - {route: read.raw.pump.flow.rate, node: a, every: 100ms, burst: 200, size: 200}
  faults:
    - {bandwidth: all, limit: 1MB}
  weather: {every: 500ms, kinds: reset}
  expect: {faults: {min: 15}, lost: 0, gaps: 0}
