# Every kind of fault, drawn from the seed, on retained, replicated and live routes.
# Two of the nodes only dial out, so some streams pass through a relay.
nodes:
  mast: {}
  buoy: {sync: 200ms}
  shore: {listen: "10.0.0.1:7640"}
  office: {listen: "10.0.0.2:7640"}
  cloud: {listen: "10.0.0.3:7640"}
routes:
  read.raw.mast.wind.speed: {node: mast, retain: {max: 100MB, copies: [shore]}}
  read.raw.buoy.wave.height: {node: buoy, retain: {max: 100MB}}
  read.raw.shore.gate.log: {node: shore, retain: {max: 100MB, copies: [office, cloud], acks: 2}}
  read.raw.office.radar.sweep: {node: office}

scenario:
  duration: 60s
  publish:
    - {route: read.raw.mast.wind.speed, sensor: true, every: 200ms}
    - {route: read.raw.buoy.wave.height, every: 200ms, burst: 3}
    - {route: read.raw.shore.gate.log, every: 100ms}
    - {route: read.raw.shore.gate.log, node: mast, every: 300ms}
    - {route: read.raw.office.radar.sweep, node: cloud, every: 200ms, size: 2kB}
  subscribe:
    - {route: read.raw.mast.wind.speed, node: buoy}
    - {route: read.raw.mast.wind.speed, node: shore}
    - {route: read.raw.buoy.wave.height, node: cloud}
    - {route: read.raw.shore.gate.log, node: office}
    - {route: read.raw.shore.gate.log, node: mast, every: 500ms}
    - {route: read.raw.office.radar.sweep, node: shore}
  weather: {every: 2s, for: 15s}
