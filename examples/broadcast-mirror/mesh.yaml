# RFC 23.8: a small table, mirrored on every node that joins with it. Each probe's readings are
# corrected where they are taken, even while the office is away.
mesh: tanks
nodes:
  office: {listen: "127.0.0.1:7640"}
  north: {listen: "127.0.0.1:7650"}
  south: {listen: "127.0.0.1:7660"}
schemas:
  Calibration: {probe: u32, revision: u32, gain: f64}
  Level: {probe: u32, counts: u32}
routes:
  read.logical.office.probes.calibration: {node: office, schema: Calibration, retain: {max: 10MB}}
  read.raw.north.tank.level: {node: north, schema: Level, retain: {max: 10MB}}
  read.raw.south.tank.level: {node: south, schema: Level, retain: {max: 10MB}}
  read.logical.north.tank.level:
    from: read.raw.north.tank.level
    ops:
      - mirror_join:
          with: read.logical.office.probes.calibration
          on: probe
          version: revision
          budget: 1MB
          missing: keep
          select: {probe: left.probe, litres: counts * gain, revision: revision}
    retain: {max: 10MB}
  read.logical.south.tank.level:
    from: read.raw.south.tank.level
    ops:
      - mirror_join:
          with: read.logical.office.probes.calibration
          on: probe
          version: revision
          budget: 1MB
          missing: keep
          select: {probe: left.probe, litres: counts * gain, revision: revision}
    retain: {max: 10MB}
