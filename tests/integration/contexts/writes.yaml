nodes: {a: {}}
devices:
  engine: {serial: {path: engine}}
  counter: {serial: {path: counter}}
writes:
  write.raw.hall.light.pwm:
    {schema: {duty: u32}, to: {device: counter, send: "L,{duty}\n", reported: "L,{duty}"}}
