# A leader with a slow clock is cut off, and still thinks it leads after the others have moved on.
# Many clients try to catch it answering reads.
nodes:
  a: {listen: "10.0.0.1:7640"}
  b: {listen: "10.0.0.2:7640"}
  c: {listen: "10.0.0.3:7640"}
raft:
  settings: {members: [a, b, c]}

scenario:
  duration: 12s
  kv: {clients: 24, keys: 1, every: 200ms}
  faults:
    - {at: 4s, for: 6s, drift: leader, rate: -0.5}
    - {at: 4s, for: 6s, partition: leader}
  expect:
    elections: {min: 2}
