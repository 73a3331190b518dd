# The spool overflows in an outage. Flow resumes, and a gap record counts what was dropped.
nodes:
  mast: {}
  shore: {listen: "10.0.0.1:7640"}
routes:
  read.raw.mast.wind.speed: {node: mast, retain: {max: 1MB}}

scenario:
  duration: 90s
  publish:
    - {route: read.raw.mast.wind.speed, sensor: true, every: 100ms, burst: 10, size: 1kB}
  faults:
    - {at: 10s, for: 60s, partition: mast}
  expect: {gaps_evicted: {min: 1}, inexact_gaps: 0, delivered: {min: 2000}}
