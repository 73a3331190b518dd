# The whole mesh goes dark, and boots in another order without being told of any peer.
scenario:
  fleet: {nodes: 6, routes: 2}
  duration: 60s
  faults:
    - {at: 5s, for: 50s, power_cut: n1}
    - {at: 5s, for: 12s, power_cut: n2}
    - {at: 5s, for: 40s, power_cut: n3}
    - {at: 5s, for: 3s, power_cut: n4}
    - {at: 5s, for: 25s, power_cut: [n5, n6]}
  expect: {routes: 12, settled_ms: {max: 1000}}
