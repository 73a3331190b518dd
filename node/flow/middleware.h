/* Middleware (RFC 16): steps that each record passes on a route or an edge. A record keeps its
 * identity, and what a step changes or leaves out shows in its taints. */
#pragma once

#include <wiregraph/middleware.h>

#include "core/model/columns.h"
#include "node/config/deployment.h"
#include "storage/store.h"

typedef struct wg_chain_plan wg_chain_plan_t;
typedef struct wg_chain wg_chain_t;

/* The steps come from a `middleware:` list, or else from a library. */
typedef struct {
    wg_yaml_t *list;
    const wg_middleware_t *steps;
    const wg_yaml_t *at;                /* Where a failure of `steps` is placed. */
    bool operators_applied;             /* Those among `steps` are in the route's flow already. */
    const wg_descriptor_t *from, *into; /* The same on a route, and the two ends of an edge. */
} wg_chain_spec_t;

/* Whether an item of a `middleware:` list is one of these steps, and not an operator. */
bool wg_middleware_knows(const char *name);
/* The plan lives as long as the deployment, and is NULL for no steps. */
WG_NODISCARD wg_status_t wg_chain_plan(wg_deployment_t *deployment, const wg_chain_spec_t *spec,
                                       const wg_chain_plan_t **out, wg_error_t *error);
/* 0 without `compress`. */
int wg_chain_zstd_level(const wg_chain_plan_t *plan);
/* WG_NO_TIME without `watermark`. */
int64_t wg_chain_lateness(const wg_chain_plan_t *plan);
/* Whether it has any but those two, which need no look at each record. */
bool wg_chain_has_steps(const wg_chain_plan_t *plan);
/* The clock domain that an operator takes its times to; NULL if none does, or for no plan. */
const char *wg_chain_clock(const wg_chain_plan_t *plan);
/* The marks that it may put on records, and those that it clears. Both accept NULL. */
wg_taints_t wg_chain_adds(const wg_chain_plan_t *plan);
wg_taints_t wg_chain_repairs(const wg_chain_plan_t *plan);
/* Fails at `at` if `marks` are beyond a bound that the route declares, and widens one that was
 * worked out. */
WG_NODISCARD wg_status_t wg_route_may_bear(const wg_planned_route_t *route, wg_taints_t marks,
                                           const wg_yaml_t *at, wg_error_t *error);

/* NULL for a NULL plan. `label` names it in counters. */
wg_chain_t *wg_chain_create(const wg_chain_plan_t *plan, wg_loop_t *loop, const char *label);
void wg_chain_destroy(wg_chain_t *chain);
/* Changes `record`, which is at `index` in `batch`, until the next call. False if it is left out;
 * then `error` is filled if its publisher is to be refused. */
bool wg_chain_apply(wg_chain_t *chain, const wg_batch_t *batch, uint64_t index, wg_record_t *record,
                    wg_error_t *error);

/* For a route's chain, before its first record: takes back what the steps that it still has have
 * saved, and deletes the rest. False if some of that is damaged. */
bool wg_chain_load(wg_chain_t *chain, wg_store_t *store, uint64_t route_id);
/* Stages what has changed since. */
void wg_chain_save(wg_chain_t *chain, wg_store_t *store, uint64_t route_id);

/* What `max_jump` knows, for the route's owner to keep from run to run. */
typedef struct {
    int64_t newest_ns;  /* The newest time that it believes. */
    int64_t doubted_ns; /* The last that it has not. */
    int64_t doubts;     /* Records in a row that agree with `doubted_ns`. */
} wg_jumps_t;

/* NULL without that step. */
wg_jumps_t *wg_chain_jumps(wg_chain_t *chain);
