nodes: {a: {}}
schemas: {T: {celsius: f32}, F: {percent: u32}}
devices:
  engine: {serial: {path: /dev/null, baud: 9600}}
  buoy: {udp: {listen: "127.0.0.1:1", mtu: 200}, protocol: agent, needs: [ordered]}
routes:
  read.raw.a.a.temp: {schema: T, from: {device: engine, match: "T,{celsius}"}}
writes:
  write.logical.a.a.fan:
    schema: F
    to: {device: engine, send: "FAN,{percent}\n", reported: "F,{percent}"}
    expires: 10s
