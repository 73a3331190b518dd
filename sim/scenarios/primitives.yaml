# Records pass through the mesh primitives under mixed faults, each once and in its key's order.
nodes:
  gate: {listen: "10.0.0.1:7640"}
  left: {listen: "10.0.0.2:7640"}
  right: {}
  office: {listen: "10.0.0.4:7640"}
routes:
  read.raw.gate.parcel.scan: {node: gate, retain: {max: 100MB}}
  read.raw.dock.parcel.scan: {node: right, retain: {max: 100MB}}
  read.logical.left.parcel.scan: {node: left}
  read.logical.right.parcel.scan: {node: right}
  read.logical.left.parcel.copy: {node: left}
primitives:
  safety: {kind: replicate, from: read.raw.gate.parcel.scan, to: [left, office], acks: 2}
  share:
    kind: scatter
    from: read.raw.gate.parcel.scan
    to: [read.logical.left.parcel.scan, read.logical.right.parcel.scan]
    partition: {function: hash}
  collect:
    kind: gather
    from: [read.logical.left.parcel.scan, read.logical.right.parcel.scan]
    to: read.logical.office.parcel.sorted
    node: office
    order: timestamp
    watermark: {idle: 2s}
    budget: 64kB
    skew: release
  both:
    kind: fanin
    from: [read.raw.gate.parcel.scan, read.raw.dock.parcel.scan]
    to: read.logical.office.parcel.all
    node: office
    order: priority
  copies:
    kind: fanout
    from: read.logical.office.parcel.all
    to: [read.logical.left.parcel.copy, read.logical.office.parcel.copy]
  nearby: {kind: mirror, from: read.raw.dock.parcel.scan, to: read.logical.gate.parcel.dock, node: gate}

scenario:
  duration: 60s
  publish:
    - {route: read.raw.gate.parcel.scan, every: 100ms, burst: 3, keys: 7}
    - {route: read.raw.dock.parcel.scan, every: 200ms}
  subscribe:
    - {route: read.logical.office.parcel.sorted, carries: read.raw.gate.parcel.scan, by_key: true}
    - route: read.logical.left.parcel.copy
      node: gate
      carries: [read.raw.gate.parcel.scan, read.raw.dock.parcel.scan]
    - {route: read.logical.gate.parcel.dock, carries: read.raw.dock.parcel.scan}
  weather:
    every: 2s
    for: 10s
    kinds: [partition, one_way, crash, power_cut, stop, pause, reset, delay, loss, bandwidth, slow_disk]
  expect:
    lost: 0
