/* The inside of a query. The node that is asked leads it: it calls other nodes for their parts,
 * reads routes, checks capabilities and cuts pages. A query ends when it has no step left. */
#pragma once

#include "core/base/text.h"
#include "mesh/streams.h"
#include "node/query/facts.h"
#include "node/query/query.h"

typedef void wg_phase_t(wg_query_t *query);

typedef struct {
    const char *name; /* Of its body in QueryRequest. */
    wg_capability_t capability;
    /* Adds this node's rows, beside the providers' `facts`. May be NULL. */
    wg_phase_t *part;
    wg_facts_kind_t facts;
    /* Without this, the leader gathers parts. */
    wg_phase_t *lead;
    wg_phase_t *finish; /* Optional: on the leader, after the last step. */
    /* The members that rows are sorted and paged by, with spaces between. NULL if `lead` does that
     * itself. */
    const char *order;
    bool from_owners; /* Only the owners of the routes have a part. */
    bool needs_route; /* One, not a pattern. */
    bool internal;    /* Only ever a part. */
    /* It shows who used a route and none of its records, so an administrator sees private ones. */
    bool audits;
    bool one_page; /* It never gives a `next_page`. */
} wg_query_kind_t;

/* NULL if unknown. */
const wg_query_kind_t *wg_query_kind(const char *name);

struct wg_query {
    wg_link_t link;
    wg_node_t *node;
    wg_mesh_t *mesh;
    wg_query_spec_t spec;
    wg_caller_t caller;
    const wg_query_kind_t *kind;
    char pattern[WG_ROUTE_TEXT_SIZE];
    bool exact; /* The pattern is `route`. */
    wg_route_t route;
    size_t limit;
    int64_t since_utc_ns; /* 0 for all. */
    int64_t deadline_ns;

    wg_facts_t facts; /* `facts.rows` is the answer so far. */
    json_t *response;
    wg_map_t descriptors; /* By short route text. */
    wg_error_t error;

    wg_list_t steps;
    bool held; /* Waits for something of the kind's own, which then runs `advance`. */
    wg_task_t advance;
    wg_phase_t *then; /* Runs once when no step is left, and may add more. */
    void *state;      /* The kind's own. */
    void (*release)(void *state);
};

/* The list of the queries in progress on a node, after cancelling those whose callers have gone. */
wg_list_t *wg_queries_of(const wg_node_t *node);
/* Answers each with WG_UNAVAILABLE. */
void wg_queries_abort(wg_list_t *queries);

/* Names a node that did not reply. */
void wg_query_miss(wg_query_t *query, const char *node, const char *reason);
/* Why it did not, or NULL. */
const char *wg_query_missed(const wg_query_t *query, const char *node);
/* Makes the route with that id the query's one route. False, and the query fails, if none has. */
bool wg_query_adopt_route(wg_query_t *query, uint64_t route_id);
/* Splits a page of the form NUMBER:TEXT; the first page is 0 and "". False, and the query fails, if
 * it has another form or `fits` refuses the text. */
bool wg_query_read_page(wg_query_t *query, bool (*fits)(const char *text), uint64_t *number,
                        const char **text);
/* Sorts the rows by those members and, with `cut`, keeps the page that was asked for. */
void wg_query_cut_page(wg_query_t *query, const char *order, bool cut);
/* Like wg_mesh_each_route with the query as the context, but `visit` may start scans. */
void wg_query_each_route(wg_query_t *query,
                         void (*visit)(void *query, const wg_route_facts_t *facts));

/* As its owner described it, or else as this node knows it; may be NULL. */
const wg_descriptor_t *wg_query_descriptor(const wg_query_t *query, const char *route);
/* Whether the caller may do that with a route. A refusal is audited only if it is of the query's
 * one route, and then the query fails. */
bool wg_query_permits(wg_query_t *query, wg_capability_t capability,
                      const wg_descriptor_t *descriptor);
/* The same for a right that the answer can do without: never audited, and never a failure. */
bool wg_query_allows(wg_query_t *query, wg_capability_t capability,
                     const wg_descriptor_t *descriptor);
/* Takes a batch, and returns what the caller may see of it. */
wg_batch_t *wg_query_redact(wg_query_t *query, const wg_descriptor_t *descriptor,
                            wg_batch_t *batch);

/* Steps. None calls back before it returns. */

/* `rows` is borrowed; NULL if the node did not reply. */
typedef void wg_rows_t(wg_query_t *query, void *context, json_t *rows);

/* Adds them to the answer. */
wg_rows_t wg_query_add_rows;

/* Calls a node for its part of `request`, which is borrowed. */
void wg_query_ask(wg_query_t *query, const char *node, json_t *request, int64_t deadline_ns,
                  wg_rows_t *got, void *context);
/* Calls every node that may have a part, and adds the rows. */
void wg_query_gather(wg_query_t *query, json_t *request, int64_t deadline_ns);

typedef struct {
    wg_read_spec_t read; /* It is made lossy, and given a name. */
    /* Borrows a batch or gap, and returns whether to go on. */
    bool (*batch)(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                  const wg_batch_t *batch);
    /* Optional. `state->error` is WG_TIMEOUT at the deadline. */
    void (*end)(wg_query_t *query, void *context, const wg_read_state_t *state);
    void *context;
    bool until_idle; /* Ends when it has had a batch and no other is waiting. */
} wg_scan_spec_t;

/* Reads a route. A holder that cannot be reached is named as missing. */
void wg_query_scan(wg_query_t *query, const wg_scan_spec_t *spec);
/* Drops the steps without calling back. */
void wg_query_drop_steps(wg_query_t *query);

/* Where the last `count` records that this node holds of a route begin. */
wg_read_spec_t wg_read_recent(const wg_route_facts_t *facts, uint64_t count);
/* False if the catalog has no route with that id. */
bool wg_find_route(const wg_mesh_t *mesh, uint64_t route_id, wg_route_t *route);
/* The owner if it is present, else a present copy, else the owner. NULL for an unknown route. */
const char *wg_route_holder(const wg_mesh_t *mesh, const wg_route_t *route);
