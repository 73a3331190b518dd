# Ten nodes lose one packet in twenty for a day, and nobody is taken for dead.
scenario:
  fleet: {nodes: 10}
  duration: 1d
  faults:
    - {loss: all, rate: 0.05}
  expect:
    false_deaths: 0
