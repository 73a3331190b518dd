# Five Raft members under mixed faults, with clients that read and write through any of them.
# Small batches and frequent snapshots make the rare paths common.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
  c: {listen: "10.0.0.3:7640"}
  d: {listen: "10.0.0.4:7640"}
  e: {listen: "10.0.0.5:7640"}
raft:
  settings:
    members: [a, b, c, d, e]
    heartbeat: 150ms
    election: 500ms
    snapshot_every: 30
    batch: 1

scenario:
  duration: 40s
  kv: {clients: 4, keys: 2, every: 300ms}
  weather:
    every: 700ms
    for: 5s
    # A kind that is listed more often is drawn more often.
    kinds: [partition, partition, partition, partition, one_way, one_way, crash, crash, power_cut,
            power_cut, stop, pause, pause, reset, delay, jitter, loss, duplicate, reorder,
            bandwidth, drift, step, no_clock, slow_disk, slow_disk, full_disk, flip, wipe]
  expect:
    committed: {min: 2}
    elections: {min: 1}
