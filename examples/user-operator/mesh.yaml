# An operator and a graph in C, from a shared library. run.py builds it beside this file.
mesh: workshop
libraries: [libspikes.so]
nodes:
  lathe: {listen: "127.0.0.1:7640"}
schemas:
  Vibration: {t: f64, spindle: u32, g: f64}
routes:
  read.raw.lathe.spindle.vibration:
    schema: Vibration
    key: spindle
    time: {field: t, unit: s}
    retain: {max: 10MB}
  read.logical.lathe.spindle.spikes:
    from: read.raw.lathe.spindle.vibration
    ops:
      - spikes: {value: abs(g), jump: 2}
    retain: {max: 10MB}
  # The library adds read.logical.lathe.spindle.minute.
