# The wall clock steps by years, both ways. Membership, credits and retention hold.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
  c: {listen: "10.0.0.3:7640"}
routes:
  read.raw.pump.flow.rate: {node: a, retain: {max: 100MB, for: 30d, copies: [b]}}

scenario:
  duration: 5m
  publish:
    - {route: read.raw.pump.flow.rate, sensor: true, every: 100ms}
  subscribe:
    - {route: read.raw.pump.flow.rate, node: c, within: 1s}
  faults:
    - {at: 30s, for: 90s, step: a, by: 3650d}
    - {at: 150s, for: 90s, step: [a, b], by: -3650d}
  expect: {false_deaths: 0, lost: 0, gaps: 0}
