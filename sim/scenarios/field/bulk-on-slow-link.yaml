# Someone watches a bulk route that saturates a 10 Mbit/s link. Control records stay prompt.
nodes:
  robot: {listen: "10.0.0.1:7640"}
  desk: {listen: "10.0.0.2:7640"}
routes:
  read.raw.robot.wheel.speed: {node: robot, lane: control}
  read.raw.robot.camera.frame: {node: robot, lane: payload}

scenario:
  duration: 15s
  publish:
    - {route: read.raw.robot.wheel.speed, sensor: true, every: 10ms}
    - {route: read.raw.robot.camera.frame, every: 100ms, size: 500kB}
  subscribe:
    - {route: read.raw.robot.wheel.speed, node: desk, within: 50ms}
    - {route: read.raw.robot.camera.frame, node: desk}
  faults:
    - {bandwidth: robot, limit: 1250kB}
  expect: {false_deaths: 0, latency_ms: {min: 1000}}
