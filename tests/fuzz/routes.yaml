mesh: m
nodes: {a: {listen: "127.0.0.1:1", sync: 1s}, b: {}}
schemas: {T: {t: f64, x: f32, k: string}}
security: {roles: {r: {read: "read.*", validate: true}}, clients: {c: r}, limits: {queries: 5}}
routes:
  read.raw.a.a.in: {node: a, schema: T, time: {field: t, unit: s}, key: k}
  read.raw.a.a.steps:
    node: a
    schema: T
    time: {field: t, unit: s}
    taints: [TIME_UNKNOWN, DELIVERY_DROPPED]
    middleware: [{max_jump: {by: 1h, confirm: 2}}, {set: {x: x * 2}}, {validate: {that: x > 0, else: drop}}]
  read.logical.a.a.out:
    from: read.raw.a.a.in
    export: runtime
    security: {read: [r], redact: [m]}
    retain: {max: 1MB, for: 1d, copies: [b], acks: 2}
    ops:
      - filter: x > -40
      - ewma: {field: x, alpha: 0.2}
      - window: {width: 1s, aggregate: {n: count, m: mean(x)}}
  read.bulk.a.a.big: {node: a, lazy: {max: 5MB}, retain: true}
mailboxes: {box: {node: b, delivery: mpsc_serial, capacity: 8, overflow: drop_oldest}}
connect: [{from: read.raw.a.a.in, to: box}]
raft: {kv: {members: [a], snapshot_every: 50}}
