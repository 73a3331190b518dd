/* The processor as an operator of the engine. */
#pragma once

#include "node/ais/plan.h"

typedef struct {
    const wg_ais_plan_t *plan;
    wg_writable_t dispatch, routes[WG_AIS_TARGETS_MAX];
} wg_ais_mixer_spec_t;

extern const wg_operator_t wg_op_ais_mixer;

/* What outlives the operator through reloads, and what the control methods work on. */
typedef struct {
    wg_ais_routing_t *routing; /* NULL while routing is off. */
    int64_t generation;
    uint64_t counters[WG_AIS_COUNTERS];
    uint64_t input_frames[WG_AIS_INPUTS_MAX], target_datagrams[WG_AIS_TARGETS_MAX];
} wg_ais_live_t;

/* Has a running mixer use `live`, in place of the file's table and its own counters. */
void wg_ais_mixer_attach(wg_stage_t *stage, wg_ais_live_t *live);
