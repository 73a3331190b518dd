/* What one node knows, as rows for one kind of query. A row is a JSON object with the fields of
 * its message in query.proto. */
#pragma once

#include "node/format/json.h"
#include "node/query/provider.h"

typedef enum {
    WG_FACTS_OTHER = 0, /* Of a kind that no provider states. */
    WG_FACTS_EDGES,
    WG_FACTS_WATERMARKS,
    WG_FACTS_BUFFERS,
    WG_FACTS_CREDITS,
    WG_FACTS_SHADOWS,
    WG_FACTS_EXPLANATIONS,
    WG_FACTS_TAINTS,
    WG_FACTS_CAUSES,
} wg_facts_kind_t;

struct wg_facts {
    wg_node_t *node;
    wg_facts_kind_t kind;
    const char *pattern; /* Of the routes wanted; see wg_pattern_matches. */
    json_t *rows;
};

/* An empty pattern stands for every route outside the query and debug planes. */
bool wg_pattern_matches(const char *pattern, const wg_route_t *route);

/* The route that a counter's labels name; false if none. */
bool wg_counter_route(const char *counter, wg_route_t *route);

/* Adds a row with `route` and `node` and returns it, borrowed; NULL if the route is not wanted.
 * A row without a route is wanted unless there is a pattern. */
json_t *wg_facts_row(wg_facts_t *facts, const wg_route_t *route);
/* Asks every provider. */
void wg_facts_collect(wg_facts_t *facts);
