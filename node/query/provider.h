/* How a service tells the query plane what it knows. It adds a provider; at each query `report`
 * is called, and states every fact that the service has on this node. The query plane picks,
 * checks capabilities, and merges the nodes' answers. Nothing runs between queries.
 *
 * Facts are copied at once. Any text may be NULL. */
#pragma once

#include "node/node.h"

typedef struct wg_facts wg_facts_t;

/* Embedded in its owner; stop with wg_list_remove(&provider->link). */
typedef struct {
    wg_link_t link;
    void (*report)(void *context, wg_facts_t *facts); /* Must not open or close any stream. */
    void *context;
} wg_provider_t;

void wg_provider_add(wg_node_t *node, wg_provider_t *provider);

/* A step of the dataflow, for `topology`, `why` and forward traces. The deployment's own edges
 * (wg_deployment_edge) and each route's producer are known already; a fact adds the label. */
typedef struct {
    const wg_route_t *from, *to; /* NULL at a device. */
    /* One word: operator, join, repartition, mailbox, device, control, bridge, replicate... */
    const char *kind;
    const char *label; /* Such as "filter, ewma", or the device's name. */
    bool boundary;     /* Asynchronous: a cycle may pass here. */
} wg_edge_fact_t;

typedef struct {
    const wg_route_t *route;
    const wg_route_t *input; /* Whose watermark it is, as `route` sees it; NULL for its own. */
    const char *partition;
    int64_t watermark_ns; /* Or WG_NO_TIME. */
    bool idle, holding;   /* It no longer counts; it is the one that holds the route back. */
    uint64_t late;
} wg_watermark_fact_t;

typedef struct {
    const wg_route_t *route;
    const char *name;
    const char *kind; /* One word: mailbox, edge, window, join, spool... */
    const char *unit; /* Of `depth` and `capacity`; NULL for records. */
    uint64_t depth, capacity;
    wg_overflow_t overflow; /* 0 if it has no policy. */
    uint64_t dropped, coalesced;
    const char *state;
} wg_buffer_fact_t;

/* Credit that a service keeps itself (RFC 13.2.9). That of readers and writers is known already. */
typedef struct {
    const wg_route_t *route;
    const char *name;
    int64_t credit_records, credit_bytes; /* Negative is debt. */
    uint64_t granted_bytes, largest_reservation;
    uint64_t dropped, coalesced, waits;
    int64_t opened_ns, waited_ns; /* When it began, on the loop's clock; the sum of its waits. */
    bool blocked;
} wg_credit_fact_t;

typedef struct {
    const wg_route_t *route; /* The binding's request route. */
    const char *device;
    const wg_schema_t *schema;
    const wg_schema_t *desired_schema;                /* NULL if it is `schema`. */
    const wg_bytes_t *desired, *reported, *effective; /* Payloads; each NULL while unknown. */
    uint64_t version, pending;
    wg_taints_t taints;
    const char *writer; /* Of the desired value. */
    const char *state;  /* Such as the last acknowledgement. */
} wg_shadow_fact_t;

/* One line of `explain`: a join's class, alignment, state budget, skew or taints, and the like. */
typedef struct {
    const wg_route_t *route;
    const char *aspect, *text;
} wg_explanation_fact_t;

/* Where a route's taints are introduced or cleared, for `taints`. */
typedef struct {
    const wg_route_t *route;
    const char *origin; /* Such as the operator. */
    wg_taints_t introduced, cleared;
    const char *note;
} wg_taint_fact_t;

/* Why a route is not flowing at this moment. `why` walks upstream and prefers the furthest. The
 * query plane finds dead nodes, cut links, blocked readers, full disks and denials by itself. */
typedef struct {
    const wg_route_t *route;
    const char *cause; /* silent_device, held_watermark, blocked_consumer, or a word of yours. */
    /* A clause that can follow "ROUTE has stopped because", such as "device gps on mast has sent
     * nothing for 12s". */
    const char *text;
    const wg_route_t *input; /* The input to blame, which is looked at next; may be NULL. */
} wg_cause_fact_t;

void wg_facts_edge(wg_facts_t *facts, const wg_edge_fact_t *fact);
void wg_facts_watermark(wg_facts_t *facts, const wg_watermark_fact_t *fact);
void wg_facts_buffer(wg_facts_t *facts, const wg_buffer_fact_t *fact);
void wg_facts_credit(wg_facts_t *facts, const wg_credit_fact_t *fact);
void wg_facts_shadow(wg_facts_t *facts, const wg_shadow_fact_t *fact);
void wg_facts_explanation(wg_facts_t *facts, const wg_explanation_fact_t *fact);
void wg_facts_taint(wg_facts_t *facts, const wg_taint_fact_t *fact);
void wg_facts_cause(wg_facts_t *facts, const wg_cause_fact_t *fact);
