nodes:
  a: {listen: "127.0.0.1:7640"}
  b: {listen: "127.0.0.1:7642"}
  c: {listen: "127.0.0.1:7644"}
routes:
  read.raw.engine.coolant.temp: {node: a, retain: true}
