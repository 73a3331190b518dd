# RFC 23.7: two streams that are partitioned by different keys, joined on a third.
mesh: factory
nodes:
  press: {listen: "127.0.0.1:7640"}
  gauge: {listen: "127.0.0.1:7650"}
  office: {listen: "127.0.0.1:7660"}
schemas:
  Stroke: {t: u64, machine: u32, die: string, force: f32}
  Check: {t: u64, station: u32, die: string, burr: f32}
routes:
  read.raw.line.press.stroke:
    node: press
    schema: Stroke
    key: machine
    time: {field: t, unit: ms}
    clock: plant
    retain: {max: 50MB}
  read.raw.line.gauge.check:
    node: gauge
    schema: Check
    key: station
    time: {field: t, unit: ms}
    clock: plant
    retain: {max: 50MB}
  read.logical.line.parts.quality:
    node: office
    from: read.raw.line.press.stroke
    ops:
      - join:
          with: read.raw.line.gauge.check
          on: die
          within: 400ms
          repartition: [press, gauge]   # Without this, `check` refuses the join.
          budget: 8MB
          select: {die: left.die, force: force, burr: burr}
    retain: {max: 50MB}
