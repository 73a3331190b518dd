/* A write binding (RFC 9, 11): takes requests, keeps the shadow, and drives an actuator until
 * each request is confirmed or has expired. docs/writes.md gives the rules. */
#pragma once

#include "core/expression/expression.h"
#include "node/devices/retry.h"
#include "node/query/provider.h"
#include "node/writes/ack.h"

typedef struct wg_binding wg_binding_t;

typedef struct {
    int field;
    double least, most;
} wg_clamp_t;

/* All that it points to outlives the binding. */
typedef struct {
    wg_route_t route;   /* The request route. */
    const char *device; /* For people. */
    wg_producer_kind_t kind;
    const wg_schema_t *schema; /* Of requests. */
    const wg_schema_t *state;  /* Of `reported` and `effective`. */
    /* Each request is a deed to be done once, in order, rather than a state that the next replaces.
     */
    bool action;
    /* For an action: one per field of `state`, over the request and the state before. May be NULL.
     */
    const wg_expression_t *const *desired;
    enum { WG_CONFIRM_MATCH, WG_CONFIRM_REPORT, WG_CONFIRM_ACK, WG_CONFIRM_NEVER } confirm;
    bool reports;     /* Without reports, what is confirmed becomes effective. */
    double tolerance; /* Between a desired number and a reported one. */
    const wg_clamp_t *clamps;
    size_t clamp_count;
    int64_t expires_ns; /* 0 for never. */
    int64_t stale_ns;   /* How long a report stays fresh; 0 while the link is up. */
    wg_retry_t retry;
} wg_binding_spec_t;

/* With the defaults of the deployment file. */
wg_binding_spec_t wg_binding_spec_default(const wg_route_t *route);
/* The schema of one of its five routes, or NULL for the ack's. */
const wg_schema_t *wg_binding_schema(const wg_binding_spec_t *spec, wg_variant_t variant);
/* Sets all in the descriptor of one of those routes that the binding decides, but for its node. */
void wg_binding_describe(const wg_binding_spec_t *spec, wg_descriptor_t *descriptor);

/* One request, as an actuator sees it. */
typedef struct {
    uint32_t id; /* The same at each attempt; never 0. */
    const wg_value_t *values;
    int64_t expires_ns;        /* On the loop's clock, or WG_NEVER. */
    const wg_address_t *cause; /* May be NULL. */
    wg_bytes_t extra;          /* What records that follow from it should carry. */
} wg_order_t;

typedef struct {
    /* False for not now: wg_binding_link says when to try again. It may call the binding. */
    bool (*send)(void *context, const wg_order_t *order);
    /* Optional: refuses a request that could never be sent. */
    wg_status_t (*vet)(void *context, const wg_value_t *values, wg_error_t *error);
    /* Optional: whether two states are the same as far as the device can tell. */
    bool (*alike)(void *context, const wg_value_t *a, const wg_value_t *b);
    void *context;
    bool remembers_ids; /* So an action may be sent again. */
    bool delivers;      /* While its link is up; so nothing needs sending again. */
} wg_actuator_t;

/* Takes up what an earlier run left in the store. Its routes must be declared. */
wg_binding_t *wg_binding_create(wg_node_t *node, const wg_binding_spec_t *spec,
                                const wg_actuator_t *actuator);
/* Stages what it still holds. */
void wg_binding_drain(wg_binding_t *binding);
/* Accepts NULL. */
void wg_binding_destroy(wg_binding_t *binding);

/* The link is down, as at first, or is up and may have room. */
void wg_binding_link(wg_binding_t *binding, bool up);
/* The device has lost its memory of ids. */
void wg_binding_device_restarted(wg_binding_t *binding);
/* The device's state. `cause` may be NULL. */
void wg_binding_report(wg_binding_t *binding, const wg_value_t *values, wg_taints_t taints,
                       const wg_address_t *cause);
/* What became of the order `id`, or with 0 of the one sent last. */
void wg_binding_answer(wg_binding_t *binding, uint32_t id, wg_outcome_t outcome, wg_bytes_t detail);
void wg_binding_facts(const wg_binding_t *binding, wg_facts_t *facts);

/* The nearest value of a numeric or bool type. */
wg_value_t wg_value_nearest(wg_type_t type, double number);
