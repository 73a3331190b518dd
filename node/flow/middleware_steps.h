/* A chain of middleware as it is compiled, and as it runs. Internal to middleware. */
#pragma once

#include "core/expression/expression.h"
#include "node/flow/middleware.h"
#include "node/flow/operator_step.h"

/* A wg_middleware_t with its defaults filled in and its names looked up. */
typedef struct {
    wg_middleware_t spec;
    const wg_expression_t *condition;
    const wg_flow_t *flow; /* Of an operator. */
    int field;             /* -1 for none. */
    bool redacted[WG_FIELDS_MAX];
} wg_chain_step_t;

struct wg_chain_plan {
    const wg_schema_t *schema;
    bool timed; /* Its records should bring their own event time. */
    bool judges_jumps;
    bool on_route;     /* And not on an edge; its state can be saved. */
    const char *clock; /* The domain that an operator takes its times to, or NULL. */
    int zstd_level;
    int64_t lateness_ns;
    wg_taints_t adds, repairs;
    size_t count;
    wg_chain_step_t steps[];
};

typedef struct {
    uint64_t id; /* In the store. */
    uint64_t *records, *bytes;
    int64_t next_ns;
    wg_map_t recent; /* Idempotency keys, oldest first. */
    /* Keys are numbered as they come: the first of `recent`, and the range that is stored. */
    uint64_t oldest, stored_oldest, stored_end;
    wg_pipeline_t *pipeline;
    wg_operator_answer_t answer;
} wg_step_state_t;

struct wg_chain {
    const wg_chain_plan_t *plan;
    wg_loop_t *loop;
    uint64_t *left_out, *doubted;
    wg_jumps_t jumps;
    wg_taints_t owed, stored_owed; /* To the next record that passes, for those that did not. */
    uint64_t index;                /* Of the present record, in its batch. */
    wg_value_t values[WG_FIELDS_MAX];
    wg_buffer_t payload, extra, id;
    wg_step_state_t states[];
};

/* By kind, as the file writes them, ending with NULL at WG_STEP_OPERATOR. */
extern const char *const wg_middleware_names[];

/* Reads one item of a list. `step->kind` is 0 for an operator that has joined the route's `ops`. */
WG_NODISCARD wg_status_t wg_middleware_read(wg_deployment_t *deployment, wg_yaml_t *item,
                                            const wg_schema_t *schema, wg_middleware_t *step,
                                            wg_error_t *error);
