# A sensor's records cross three nodes through a partition and a crash, with none lost.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
  c: {listen: "10.0.0.3:7640"}
routes:
  read.raw.engine.coolant.temp: {node: a, retain: {max: 100MB}}

scenario:
  duration: 30s
  publish:
    - {route: read.raw.engine.coolant.temp, node: b, every: 50ms}
  subscribe:
    - {route: read.raw.engine.coolant.temp, node: c}
  faults:
    - {at: 5s, for: 8s, partition: c}
    - {at: 18s, for: 4s, crash: a}
  expect:
    published: {min: 300}
    gaps: 0
    lost: 0
