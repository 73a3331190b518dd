# Three hosts on one LAN; docs/deployment.md takes them from enrolment to a rolling upgrade.
# No address is written down: each listens on all interfaces and finds the others by beacon.
mesh: harbour
nodes:
  shore: {listen: "0.0.0.0:7640"}
  mast: {listen: "0.0.0.0:7640", sync: 1s}
  engine: {listen: "0.0.0.0:7640"}
schemas:
  Temperature: {celsius: f32}
routes:
  read.raw.engine.coolant.temp:
    node: engine
    schema: Temperature
    retain: {max: 200MB, copies: [shore]}
  read.logical.engine.coolant.temp:
    node: shore
    from: read.raw.engine.coolant.temp
    ops:
      - ewma: {field: celsius, alpha: 0.2}
    retain: {max: 1GB, for: 30d}
security:
  roles:
    viewer: {read: "read.logical.*", replay: "read.logical.*"}
  clients:
    office: [viewer]
