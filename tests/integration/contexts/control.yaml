nodes: {a: {}}
schemas:
  Speed: {rpm: f64}
  Valve: {open: bool}
devices:
  motor: {serial: {path: motor}}
routes:
  read.raw.motor.left.speed: {schema: Speed}
  read.logical.motor.left.target: {schema: Speed}
  read.raw.pump.tank.level: {schema: {level: f64}}
writes:
  write.raw.motor.left.pwm:
    {schema: {duty: f64}, to: {device: motor, send: "D,{duty}\n"}, fire_and_forget: true}
  write.raw.pump.inlet.open:
    {schema: Valve, to: {device: motor, send: "I,{open}\n"}, fire_and_forget: true}
