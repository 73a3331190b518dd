mesh: panel
nodes:
  panel: {}
devices:
  counter: {serial: {path: ttyCOUNTER, baud: 115200}}
writes:
  write.logical.panel.counter.value:
    mode: action                       # each request is applied once
    schema: {by: i64}
    state: {value: i64}
    desired: {value: state.value + by}
    to: {device: counter, send: "INC,{@id},{by}\n", ack: "OK,{@id}", reported: "C,{value}"}
    retry: {mode: fixed_backoff, backoff: 50ms}
    expires: 5m
loops:
  count-to-five:
    every: 20ms
    read: {counter: write.logical.panel.counter.value.effective}
    write: {increment: write.logical.panel.counter.value}
    await_writes: true
    expires: 5m
    when: counter.value < 5
    step: {increment.by: 1}
