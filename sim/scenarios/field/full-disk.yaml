# The disk fills under a slow reader. Eviction goes on, writes resume, and gaps name what went.
nodes:
  mast: {}
  shore: {listen: "10.0.0.1:7640"}
routes:
  read.raw.mast.wind.speed: {node: mast, retain: {max: 1GB}}

scenario:
  duration: 60s
  publish:
    - {route: read.raw.mast.wind.speed, sensor: true, every: 50ms, burst: 20, size: 1kB}
  subscribe:
    - {route: read.raw.mast.wind.speed, node: shore, every: 1s}
  faults:
    - {at: 10s, for: 45s, full_disk: mast}
  expect: {gaps_evicted: {min: 1}, inexact_gaps: 0, published: {min: 23000}}
