mesh: boat
nodes:
  mast: {}
schemas:
  Temperature: {celsius: f32}
devices:
  engine: {serial: {path: ttyENGINE, baud: 9600}}
routes:
  read.raw.engine.coolant.temp:
    schema: Temperature
    from: {device: engine, match: "T,{celsius}"}
    retain: {max: 10MB}
  read.logical.engine.coolant.temp:
    from: read.raw.engine.coolant.temp
    ops:
      - filter: celsius > -40          # a loose probe reads -127
      - ewma: {field: celsius, alpha: 0.5}
    retain: {max: 10MB}
