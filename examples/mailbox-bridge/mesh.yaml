# A fast camera and a slow inspector, with a mailbox between them. It holds eight jobs, and then
# keeps the newest: the camera never waits, and the inspector is told how many it missed.
mesh: line
nodes:
  camera: {listen: "127.0.0.1:7640"}
  inspector: {listen: "127.0.0.1:7642"}
schemas:
  Part: {serial: u32}
routes:
  read.raw.camera.belt.part: {node: camera, schema: Part}
mailboxes:
  inspection:
    node: inspector
    delivery: mpsc_serial
    capacity: 8
    overflow: drop_oldest
connect:
  - {from: read.raw.camera.belt.part, to: inspection}
