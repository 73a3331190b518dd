nodes: {shore: {listen: "127.0.0.1:7640"}, mast: {}, boat: {}}
