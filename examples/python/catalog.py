"""RFC C.6: the query plane."""

from wiregraph import Graph, Queries

with Graph() as graph:
    resp = graph.query(
        Queries.Catalog.AllVisibleRoutes
    )

    for route in resp.routes:
        print(route)
