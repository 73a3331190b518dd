/* The schedule router (RFC 10.7): holds each record until its guards are met, or expires it. */
#pragma once

#include "node/config/deployment.h"
#include "node/node.h"

/* Lives as long as the deployment. A route that it does not use is zero. */
typedef struct {
    wg_link_t link;
    wg_yaml_t *yaml;
    wg_planned_route_t *output, *expired; /* The latter may be NULL. */
    wg_route_t input, epochs, acks;
    int64_t delay_ns, life_ns; /* From when a record was first accepted; 0 for none. */
    bool awaits_watermark;
    uint32_t capacity;
} wg_router_plan_t;

typedef struct wg_router wg_router_t;

wg_router_t *wg_router_create(wg_node_t *node, const wg_router_plan_t *plan);
/* Goes on under a plan that says the same. */
void wg_router_move(wg_router_t *router, const wg_router_plan_t *plan);
/* Drains it, and goes on under other settings with what it has yet to read. False, with nothing
 * done, if the plan is not between the same two routes. */
bool wg_router_change(wg_router_t *router, const wg_router_plan_t *plan);
/* What it holds is about to be lost: writes a gap, and passes the records to `expired`. */
void wg_router_drain(wg_router_t *router);
void wg_router_destroy(wg_router_t *router);
