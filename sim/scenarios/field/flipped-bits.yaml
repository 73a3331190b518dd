# Bits flip in one of three copies. The damage is found, repaired from the others and never served.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
  c: {listen: "10.0.0.3:7640"}
routes:
  read.raw.pump.flow.rate: {node: a, retain: {max: 100MB, copies: [b, c], acks: 3}}

scenario:
  duration: 30s
  publish:
    - {route: read.raw.pump.flow.rate, every: 50ms, burst: 20, size: 200}
  faults:
    - {at: 20s, flip: a, bits: 5}
  expect: {lost: 0, gaps: 0, records_repaired_total: {min: 1}}
