mesh: rover
nodes:
  rover: {}
schemas:
  Speed: {rpm: f32}
devices:
  motor: {serial: {path: ttyMOTOR, baud: 115200}}
routes:
  read.raw.motor.left.speed:
    schema: Speed
    from: {device: motor, match: "S,{rpm}"}
  read.logical.motor.left.target:      # clients publish the setpoint
    schema: Speed
    retain: {max: 1MB}
writes:
  write.raw.motor.left.pwm:
    schema: {duty: f32}
    to: {device: motor, send: "D,{duty:.4}\n", reported: "P,{duty}"}
loops:
  left-speed:
    every: 10ms
    read:
      speed: read.raw.motor.left.speed
      target: {route: read.logical.motor.left.target, max_age: any}
    write: {motor: write.raw.motor.left.pwm}
    pid: {measured: speed.rpm, setpoint: target.rpm, output: motor.duty,
          kp: 0.0002, ki: 0.004, min: 0, max: 1}
