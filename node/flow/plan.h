/* Mailboxes and connections as the deployment file declares them. A connection between two
 * routes runs as a mailbox too, with one input, one sink and no name. */
#pragma once

#include "core/expression/expression.h"
#include "core/flow/backlog.h"
#include "node/flow/middleware.h"

enum { WG_GROUPS_MAX = 16, WG_DEFAULT_WINDOW = 16 };

#define WG_LEASE_MAX_NS WG_SECONDS(365 * 86400)

/* One end of a connection: an input or a sink of a mailbox. */
typedef struct {
    wg_planned_route_t *route; /* Of an input, NULL until `named` is resolved. */
    wg_yaml_t *named, *connection;
    const wg_middleware_t *steps; /* If a library gave them, in place of those of `connection`. */
    const wg_chain_plan_t *chain;
    uint32_t weight, priority; /* Of an input. */
    uint32_t group, window;    /* Of a sink. */
} wg_end_plan_t;

typedef struct {
    const struct wg_flow_plan *flow;
    char name[WG_NAME_SIZE];
    wg_yaml_t *yaml;
    const wg_queue_spec_t *queue; /* If a library gave it, in place of keys in `yaml`. */
    wg_backlog_policy_t policy;
    wg_arbitration_t arbitration;
    wg_lane_t lane;
    bool durable, unsafe, cyclic, keeps_poison;
    int64_t lease_ns;
    uint64_t spill_bytes;
    const wg_expression_t *priority;
    int key_field; /* -1 keeps the records' own keys. */
    char groups[WG_GROUPS_MAX][WG_NAME_SIZE];
    size_t group_count;
    WG_VECTOR(wg_end_plan_t) inputs, sinks;
    wg_planned_route_t *ingress, *egress, *poison; /* NULL for a connection. */
    const char *node;
    const wg_schema_t *schema;
} wg_mailbox_plan_t;

typedef struct wg_flow_plan {
    WG_VECTOR(wg_mailbox_plan_t *) mailboxes;
} wg_flow_plan_t;

static inline const wg_route_t *wg_planned_name(const wg_planned_route_t *route)
{
    return &route->descriptor->identity.route;
}

extern const char *const wg_delivery_names[], *const wg_ordering_names[];

/* A connection before it is known whether its ends are mailboxes. */
typedef struct {
    wg_route_t from, to;
    wg_end_plan_t input, sink;
    bool own_queue;
    const wg_queue_spec_t *queue;
    const wg_middleware_t *steps;
    wg_yaml_t *yaml;
} wg_connection_plan_t;

WG_NODISCARD wg_status_t wg_flow_connect(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                         wg_connection_plan_t *connection, wg_error_t *error);
WG_NODISCARD wg_status_t wg_flow_add_routes(wg_deployment_t *deployment, wg_mailbox_plan_t *plan,
                                            wg_error_t *error);
WG_NODISCARD wg_status_t wg_flow_resolve_input(wg_deployment_t *deployment, wg_end_plan_t *input,
                                               wg_error_t *error);
/* Gives `route`, which has its node and schema, the clock domain of an input. */
WG_NODISCARD wg_status_t wg_flow_carry_clock(wg_deployment_t *deployment, wg_planned_route_t *route,
                                             const wg_end_plan_t *input, wg_error_t *error);
void wg_flow_apply_queue(const wg_queue_spec_t *queue, wg_mailbox_plan_t *plan);
wg_arbitration_t wg_default_arbitration(wg_mailbox_ordering_t ordering);
wg_mailbox_plan_t *wg_flow_add(wg_deployment_t *deployment, wg_flow_plan_t *flow, wg_yaml_t *yaml);
/* NULL if there is none. */
wg_mailbox_plan_t *wg_flow_find(const wg_flow_plan_t *flow, const char *name);

/* The steps of reading a file, in this order. */
WG_NODISCARD wg_status_t wg_flow_read_mailboxes(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                                wg_error_t *error);
WG_NODISCARD wg_status_t wg_flow_add_graph_mailboxes(wg_deployment_t *deployment,
                                                     wg_flow_plan_t *flow, wg_error_t *error);
WG_NODISCARD wg_status_t wg_flow_read_connections(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                                  wg_error_t *error);
WG_NODISCARD wg_status_t wg_flow_add_graph_connections(wg_deployment_t *deployment,
                                                       wg_flow_plan_t *flow, wg_error_t *error);
WG_NODISCARD wg_status_t wg_flow_check(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                       wg_error_t *error);
/* Reads `capacity` and `capacity_bytes` of a mailbox or an edge. */
WG_NODISCARD wg_status_t wg_flow_read_capacity(wg_yaml_t *yaml, wg_mailbox_plan_t *plan,
                                               wg_error_t *error);
