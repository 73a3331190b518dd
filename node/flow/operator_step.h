/* An operator as a step of middleware, where records are not derived but passed on. It must answer
 * each record at once, with that record or with nothing. */
#pragma once

#include "core/graph/pipeline.h"

/* Refuses, with the remedy, an operator that holds records whatever its settings. */
WG_NODISCARD wg_status_t wg_operator_step_permit(const wg_operator_t *op, wg_error_t *error);
/* For records of one route that go into the same or another. `graph` is empty, and keeps the flow.
 */
WG_NODISCARD wg_status_t wg_operator_step_compile(wg_graph_t *graph, const wg_middleware_t *step,
                                                  const wg_descriptor_t *from,
                                                  const wg_descriptor_t *into,
                                                  const wg_flow_t **out, wg_error_t *error);
const wg_setup_t *wg_operator_step_setup(const wg_flow_t *flow);
/* The same as long as the operator can use the state that it has saved. */
uint64_t wg_operator_step_id(const wg_flow_t *flow);

typedef struct {
    bool emitted;
    bool lost; /* It emitted more than one record, or its budget had no room. */
    int64_t time_ns, device_ns;
    wg_taints_t taints;
    wg_buffer_t payload;
} wg_operator_answer_t;

/* Gives one record to a pipeline of such a flow. */
void wg_operator_step_run(wg_pipeline_t *pipeline, const wg_item_t *item,
                          wg_operator_answer_t *answer);
