# One node of three is cut off. The tests repeat this on real processes, in network namespaces.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
  c: {listen: "10.0.0.3:7640"}
routes:
  read.raw.engine.coolant.temp: {node: a, retain: {max: 100MB}}
raft:
  settings: {members: [a, b, c]}

scenario:
  duration: 30s
  publish:
    - {route: read.raw.engine.coolant.temp, every: 50ms}
  subscribe:
    - {route: read.raw.engine.coolant.temp, node: c}
  faults:
    - {at: 5s, for: 20s, partition: c}
