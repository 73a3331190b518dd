# Three AIS receivers feed one mixer on shore, which serves a chart plotter and keeps the latest
# position of every vessel. Each receiver spools while the shore is away.
mesh: harbour
nodes:
  shore: {listen: "127.0.0.1:7640"}
  north: {}
  east: {}
  west: {}
ais:
  harbour:
    node: shore
    inputs:
      - {udp: "127.0.0.1:10101", id: north, node: north}
      - {udp: "127.0.0.1:10102", id: east, node: east}
      - {udp: "127.0.0.1:10103", id: west, node: west}
    targets:
      - {tcp: "127.0.0.1:10110", id: plotter}
routes:
  state.logical.ais.harbour.vessels:
    from: read.logical.ais.harbour.feed
    ops:
      - ais_decode
      - filter: has_position
      - map: {mmsi: mmsi, lat: lat, lon: lon, speed: speed}
      - materialize: {by_time: true}
