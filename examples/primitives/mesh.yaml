# Parcels are shared between two workers and collected again, and three scales vote on a weight.
mesh: depot
nodes:
  gate: {listen: "127.0.0.1:7640"}
  left: {listen: "127.0.0.1:7641"}
  right: {listen: "127.0.0.1:7642"}
schemas:
  Parcel: {t: u64, lane: u32, grams: u32}
  Weighing: {parcel: u32, grams: u32}
routes:
  read.raw.gate.parcel.scan:
    node: gate
    schema: Parcel
    time: {field: t, unit: ms}
    key: lane
    retain: {max: 100MB}
  read.logical.left.parcel.packed:
    node: left
    from: read.logical.left.parcel.scan
    ops: [{filter: grams > 0}]
    retain: {max: 100MB}
  read.logical.right.parcel.packed:
    node: right
    from: read.logical.right.parcel.scan
    ops: [{filter: grams > 0}]
    retain: {max: 100MB}
  read.raw.gate.scale.grams: {node: gate, schema: Weighing, retain: {max: 10MB}}
  read.raw.left.scale.grams: {node: left, schema: Weighing, retain: {max: 10MB}}
  read.raw.right.scale.grams: {node: right, schema: Weighing, retain: {max: 10MB}}
primitives:
  share:
    kind: scatter
    from: read.raw.gate.parcel.scan
    to: [read.logical.left.parcel.scan, read.logical.right.parcel.scan]
    partition: {function: range, field: lane, bounds: [2]}
  collect:
    kind: gather
    from: [read.logical.left.parcel.packed, read.logical.right.parcel.packed]
    to: read.logical.gate.parcel.packed
    node: gate
    order: timestamp
    watermark: {idle: 1s}
    budget: 1MB
    skew: block
  weigh:
    kind: quorum
    members: [read.raw.gate.scale.grams, read.raw.left.scale.grams, read.raw.right.scale.grams]
    to: read.logical.gate.scale.grams
    round: parcel
    vote: grams
    threshold: majority
    timeout: 10m
    duplicates: first
    ties: report
    order: opened
