# A store with no copy is damaged while its node is off. The node runs, and gaps say what was lost.
nodes:
  mast: {}
  shore: {listen: "10.0.0.1:7640"}
routes:
  read.raw.mast.wind.speed: {node: mast, retain: {max: 100MB}}

scenario:
  duration: 40s
  publish:
    - {route: read.raw.mast.wind.speed, sensor: true, every: 50ms, burst: 20, size: 200}
  faults:
    - {at: 20s, for: 2s, power_cut: mast}
    - {at: 21s, flip: mast, bits: 20}
  expect: {gaps: {min: 1}, delivered: {min: 15000}}
