# Second nodes boot from copies of two cards. Each side says so, and their streams do not mix.
nodes:
  mast: {}
  shore: {listen: "10.0.0.1:7640"}
  office: {listen: "10.0.0.2:7640"}
  cloud: {listen: "10.0.0.3:7640"}
routes:
  read.raw.mast.wind.speed: {node: mast, retain: {max: 100MB}}
  read.raw.shore.tide.level: {node: shore, retain: {max: 100MB}}

scenario:
  duration: 40s
  publish:
    - {route: read.raw.mast.wind.speed, sensor: true, every: 100ms}
    - {route: read.raw.shore.tide.level, sensor: true, every: 100ms}
  subscribe:
    - {route: read.raw.mast.wind.speed, node: office, within: 1s}
    - {route: read.raw.shore.tide.level, node: office, within: 1s}
  faults:
    - {at: 5s, for: 10s, clone: shore}
    - {at: 20s, for: 10s, clone: mast}
  expect: {identity_conflicts_total: 4, gaps: 0, lost: 0}
