nodes: {mast: {listen: "127.0.0.1:7640"}, buoy: {}, shore: {listen: "127.0.0.1:7642"}}
devices:
  probe: {node: mast, serial: {path: probe}}
