mesh: demo
nodes:
  boat: {listen: "127.0.0.1:7640"}
  shore: {listen: "127.0.0.1:7642"}
  office: {listen: "127.0.0.1:7644", http: "127.0.0.1:7645"}
schemas:
  Temperature: {n: u32, celsius: f32}
routes:
  read.raw.engine.coolant.temp:
    node: boat
    schema: Temperature
    retain: {max: 10MB}
  read.logical.engine.coolant.temp:
    node: shore
    from: read.raw.engine.coolant.temp
    ops:
      - filter: celsius > -40
      - ewma: {field: celsius, alpha: 0.2}
    retain: {max: 10MB}
