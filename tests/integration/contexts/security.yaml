nodes: {shore: {}}
schemas:
  Fix: {vessel: string, lat: f64}
