# Every node loses power at once, three times. Every record acknowledged as durable is there.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
  c: {listen: "10.0.0.3:7640"}
routes:
  read.raw.pump.flow.rate: {node: a, retain: {max: 100MB, copies: [b, c], acks: 2}}
  read.raw.tank.fuel.level: {node: b, retain: {max: 100MB}}

scenario:
  duration: 20s
  publish:
    - {route: read.raw.pump.flow.rate, node: c, every: 7ms}
    - {route: read.raw.tank.fuel.level, sensor: true, every: 7ms}
  faults:
    - {slow_disk: all, by: 50ms}
    - {at: 5s, for: 1s, power_cut: all}
    - {at: 6100ms, for: 1s, power_cut: all}
    - {at: 15s, for: 3s, power_cut: all}
  expect: {published: {min: 2000}, lost: 0, gaps: 0}
