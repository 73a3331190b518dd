nodes: {a: {}}
routes:
  read.raw.engine.coolant.temp: {schema: {celsius: f32}, retain: true}
  read.logical.engine.coolant.temp: {from: read.raw.engine.coolant.temp, retain: true}
