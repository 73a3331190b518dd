# The planner looks at every frame's header, and fetches only the point clouds that lie ahead.
mesh: rover
nodes:
  mast: {listen: "127.0.0.1:7640"}
  planner: {listen: "127.0.0.1:7642"}
schemas:
  Frame: {bearing: i32, confidence: f32}
routes:
  read.bulk.lidar.left.frame:
    node: mast
    schema: Frame
    lazy: {lease: 10m}
    retain: {max: 10MB}
  read.logical.lidar.left.ahead:
    node: planner
    from: read.bulk.lidar.left.frame
    ops:
      - filter: abs(bearing) <= 30 && confidence >= 0.8
    retain: {max: 10MB}
  read.bulk.lidar.left.points:
    from: {open: read.logical.lidar.left.ahead}
    retain: {max: 100MB}
