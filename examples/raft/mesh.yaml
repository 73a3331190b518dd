# Five nodes agree on one set of keys, and go on while any three can reach each other.
mesh: council
nodes:
  a: {listen: "127.0.0.1:7640"}
  b: {listen: "127.0.0.1:7641"}
  c: {listen: "127.0.0.1:7642"}
  d: {listen: "127.0.0.1:7643"}
  e: {listen: "127.0.0.1:7644"}
raft:
  settings:
    members: [a, b, c, d, e]
    snapshot_every: 50
