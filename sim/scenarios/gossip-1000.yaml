# Nodes that are told of one other reach one membership and catalog, and again after a partition.
scenario:
  fleet: {nodes: 1000, routes: 5}
  duration: 30s
  settle: 30s
  faults:
    - {at: 10s, for: 20s, partition: half}
  expect:
    routes: 5000
    false_deaths: {min: 1}  # Each side does take the other for dead.
