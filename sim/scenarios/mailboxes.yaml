# Connections, a durable mailbox, compression and a link budget under every kind of fault.
nodes:
  mast: {}
  shore: {listen: "10.0.0.1:7640"}
  office: {listen: "10.0.0.2:7640"}
links: [{between: [mast, shore], budget: 100kB}]
routes:
  read.raw.mast.wind.speed: {node: mast, retain: true, middleware: [{compress: zstd}]}
  read.logical.shore.wind.speed: {node: shore, retain: true}
  read.logical.office.wind.jobs: {node: office, retain: true}
mailboxes:
  jobs: {node: office, delivery: mpsc_serial, capacity: 4, overflow: spill_to_store}
connect:
  - {from: read.raw.mast.wind.speed, to: read.logical.shore.wind.speed}
  - {from: read.logical.shore.wind.speed, to: jobs}
  - {from: jobs, to: read.logical.office.wind.jobs}

scenario:
  duration: 60s
  publish:
    - {route: read.raw.mast.wind.speed, every: 200ms, burst: 8, size: 200B}
  subscribe:
    - {route: read.raw.mast.wind.speed, node: office}
    - {route: read.logical.shore.wind.speed, node: mast}
    - {route: read.logical.office.wind.jobs, node: shore}
  weather: {every: 2s, for: 15s}
