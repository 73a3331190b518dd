nodes: {shore: {}}
