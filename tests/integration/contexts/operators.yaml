nodes: {a: {}}
routes:
  read.raw.engine.coolant.temp: {schema: {celsius: f32}}
  read.raw.bilge.pumps.flow: {schema: {pump: u32, flow: f64}}
  read.logical.fleet.boats.fix: {schema: {boat: u32, lat: f64}, retain: true}
