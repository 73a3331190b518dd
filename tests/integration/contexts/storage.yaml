nodes: {mast: {}}
