nodes: {gate: {listen: "127.0.0.1:7640"}, office: {}}
routes:
  read.raw.gate.parcel.scan: {node: gate, schema: {lane: u32}}
  read.raw.dock.crane.load: {node: gate, retain: true}
