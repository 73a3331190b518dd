/* This node's part of one mixer: its listeners and, on the mixer's own node, the rest. */
#pragma once

#include "links/host/sockets.h"
#include "mesh/streams.h"
#include "node/ais/host/ends.h"
#include "node/ais/mixer.h"

typedef struct {
    wg_node_t *node;
    wg_deployment_t *deployment; /* Retained, for the plan's sake. */
    const wg_ais_plan_t *plan;
    bool here; /* The mixer itself is on this node. */
    wg_ais_live_t live;
    json_t *filed_routing; /* The table of the file as last read; may be NULL. */
    wg_ais_listener_t *listeners[WG_AIS_INPUTS_MAX];
    wg_ais_target_t *targets[WG_AIS_TARGETS_MAX];
    wg_reader_t *dispatch;
    wg_unix_listener_t *control;
    wg_list_t controllers;
    wg_task_t retry;
} wg_ais_running_t;

/* The reply to one control request. */
json_t *wg_ais_control(wg_ais_running_t *running, const json_t *request);
/* True if the request's method only reads. */
bool wg_ais_control_reads(const json_t *request);
/* Swaps in a table, or with NULL turns routing off. A bad one changes nothing. */
WG_NODISCARD wg_status_t wg_ais_set_routing(wg_ais_running_t *running, const json_t *section,
                                            wg_error_t *error);

WG_NODISCARD wg_status_t wg_ais_control_listen(wg_ais_running_t *running, wg_error_t *error);
void wg_ais_control_close(wg_ais_running_t *running);
