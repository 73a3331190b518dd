nodes: {a: {}}
schemas:
  Temperature: {celsius: f32}
routes:
  read.raw.engine.coolant.temp: {schema: Temperature, retain: true}
  read.logical.engine.coolant.temp: {schema: Temperature, retain: true}
  read.logical.engine.coolant.level: {retain: true}
