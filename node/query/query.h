/* Answers a query for the whole mesh. Requests and responses are JSON; see messages.h. */
#pragma once

#include "node/format/json.h"
#include "node/node.h"

typedef struct wg_query wg_query_t;

/* `error` is NULL on success. `response` is borrowed, and the query is freed when this returns. */
typedef void wg_answered_t(void *context, const wg_error_t *error, json_t *response);

typedef struct {
    const wg_caller_t *caller; /* Copied. */
    json_t *request;           /* Retained. */
    bool typed;                /* The response will be packed, so it needs its envelopes. */
    bool part;                 /* Another node asks for this node's share only. */
    wg_answered_t *answered;   /* Called once, from the loop. */
    void *context;
} wg_query_spec_t;

wg_query_t *wg_query_start(wg_node_t *node, const wg_query_spec_t *spec);
/* Before `answered` has been called. Accepts NULL. */
void wg_query_cancel(wg_query_t *query);
