/* A device's supervisor as a write binding, with a route of events (RFC 11.1.1). */
#pragma once

#include "node/devices/plan.h"
#include "node/writes/spout.h"

/* The caller releases each. */
wg_schema_t *wg_intent_schema(void);
wg_schema_t *wg_observation_schema(void);

typedef struct {
    const wg_device_plan_t *plan;
    wg_link_supervisor_t *supervisor;
    wg_binding_t *binding;
    wg_spout_t events;
    uint32_t awaited; /* The order that the supervisor has yet to fulfil. */
    char logged[200];
} wg_lifecycle_t;

/* `lifecycle` must not move. */
void wg_lifecycle_open(wg_lifecycle_t *lifecycle, wg_node_t *node, const wg_device_plan_t *plan,
                       wg_link_supervisor_t *supervisor);
/* Publishes the supervisor's new state. */
void wg_lifecycle_observe(wg_lifecycle_t *lifecycle, wg_node_t *node);
void wg_lifecycle_close(wg_lifecycle_t *lifecycle);
