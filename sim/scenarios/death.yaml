# All of ten nodes see a power cut, usually in two seconds. Chance decides who probes it first.
scenario:
  fleet: {nodes: 10}
  duration: 15s
  faults:
    - {at: 5s, power_cut: n7}
  expect:
    death_seen_ms: {min: 1, max: 4500}
    false_deaths: 0
