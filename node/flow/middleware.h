/* Middleware (RFC 16): steps that each record passes on a route or an edge. A record keeps its
 * identity, and what a step changes or leaves out shows in its taints. */
#pragma once

#include "core/model/columns.h"
#include "node/config/deployment.h"

typedef struct wg_chain_plan wg_chain_plan_t;
typedef struct wg_chain wg_chain_t;

typedef enum { WG_ON_EDGE, WG_ON_SOURCED_ROUTE, WG_ON_PUBLISHED_ROUTE } wg_chain_site_t;

/* Whether an item of a `middleware:` list is one of these steps, and not an operator. */
bool wg_middleware_knows(const char *name);
/* Reads the list, for records of `schema`. The plan lives as long as the deployment, and is
 * NULL for no list or an empty one. */
WG_NODISCARD wg_status_t wg_chain_read(wg_deployment_t *deployment, wg_yaml_t *list,
                                       const wg_schema_t *schema, wg_chain_site_t site,
                                       const wg_chain_plan_t **out, wg_error_t *error);
/* 0 without `compress`. */
int wg_chain_zstd_level(const wg_chain_plan_t *plan);
/* WG_NO_TIME without `watermark`. */
int64_t wg_chain_lateness(const wg_chain_plan_t *plan);

/* Whether it has any but those two, which need no look at each record. */
bool wg_chain_has_steps(const wg_chain_plan_t *plan);

/* NULL for a NULL plan. `label` names it in counters. */
wg_chain_t *wg_chain_create(const wg_chain_plan_t *plan, wg_loop_t *loop, const char *label);
void wg_chain_destroy(wg_chain_t *chain);
/* Changes `record`, which is of `batch`, until the next call. False if it is left out; then
 * `error` is filled if its publisher is to be refused. */
bool wg_chain_apply(wg_chain_t *chain, const wg_batch_t *batch, wg_record_t *record,
                    wg_error_t *error);
