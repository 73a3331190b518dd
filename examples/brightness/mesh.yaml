mesh: house
nodes:
  hall: {}
schemas:
  Brightness: {level: f32}
  DutyCycle: {duty: u32}
devices:
  lamp: {serial: {path: ttyLAMP, baud: 115200}}
writes:
  write.logical.hall.light.brightness:
    schema: Brightness
    clamp: {level: [0, 1]}
    to:
      write: write.raw.hall.light.pwm
      map: {duty: level * 250}
      back: {level: duty / 250.0}
    expires: never
  write.raw.hall.light.pwm:
    schema: DutyCycle
    to: {device: lamp, send: "PWM,{duty}\n", reported: "P,{duty}"}
    confirm: report                    # the lamp may limit the duty
    retry: none
    expires: never
