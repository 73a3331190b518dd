/* One entry of `primitives:`, while the file is being read. kinds.c reads what is particular to
 * each kind, and plan.c wires the routes. */
#pragma once

#include "node/primitives/plan.h"

typedef enum {
    WG_BRIDGE,
    WG_BROADCAST,
    WG_TEE,
    WG_FANOUT,
    WG_FANIN,
    WG_SCATTER,
    WG_GATHER,
    WG_MIRROR,
    WG_REPLICATE,
    WG_QUORUM
} wg_primitive_kind_t;

struct wg_primitive {
    wg_primitive_kind_t kind;
    wg_yaml_t *yaml, *from, *to;
    wg_conduit_plan_t conduit; /* What its conduits have in common. */
    wg_planned_route_t *sources[WG_CONDUIT_INPUTS_MAX], *outputs[WG_CONDUIT_INPUTS_MAX];
    size_t output_count;
    double bounds[WG_CONDUIT_INPUTS_MAX];
    bool own_capabilities; /* A bridge whose destination does not inherit its source's. */
    bool as_state;         /* A broadcast. */
    bool guarded;          /* Its outputs have inherited their access rules. */
};

/* Reads all but `node` and the routes of `from` and `to`, whose counts it checks. */
WG_NODISCARD wg_status_t wg_primitive_read(wg_primitive_t *primitive, wg_error_t *error);
/* What can be judged only once the sources are known. */
WG_NODISCARD wg_status_t wg_primitive_check(const wg_primitive_t *primitive, wg_error_t *error);
