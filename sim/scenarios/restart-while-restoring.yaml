# A wiped owner crashes while it takes its history back. It must finish that before it records.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
routes:
  read.raw.pump.flow.rate: {node: a, retain: {max: 100MB, copies: [b], acks: 2}}

scenario:
  duration: 30s
  publish:
    - {route: read.raw.pump.flow.rate, every: 50ms, size: 1kB}
  faults:
    - {at: 20s, for: 1s, wipe: a}
    - {at: 20s, for: 4s, bandwidth: a, limit: 50kB}
    - {at: 23s, for: 1s, crash: a}
  expect: {lost: 0}
