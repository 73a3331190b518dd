# All of ten nodes see a crash within half the 5.8 s that Serf takes.
scenario:
  fleet: {nodes: 10}
  duration: 15s
  faults:
    - {at: 5s, power_cut: n7}
  expect:
    death_seen_ms: {min: 1, max: 2900}
    false_deaths: 0
