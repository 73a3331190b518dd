/* Control loops (RFC 10.8): at each epoch a sealed snapshot goes through a pure step, and the
 * result is written with the epoch and an expiry. */
#pragma once

#include <wiregraph/control.h>

#include "core/expression/expression.h"
#include "node/config/deployment.h"
#include "node/control/pid.h"
#include "node/node.h"

enum { WG_LOOP_ROUTES_MAX = 16 };

typedef struct {
    const char *name;
    wg_route_t route;
    const wg_schema_t *schema;
    size_t first;       /* Where its numbers begin among the inputs or the outputs. */
    int64_t max_age_ns; /* Of an input; 0 for any. */
} wg_loop_port_t;

/* Lives as long as the deployment. */
typedef struct {
    wg_link_t link;
    wg_yaml_t *yaml;
    char name[WG_NAME_SIZE];
    wg_planned_route_t *epochs; /* Its node is the loop's. */
    int64_t period_ns;          /* 0 if each record of `tick` begins an epoch. */
    wg_route_t tick;
    int64_t expires_ns;
    bool awaits_writes;
    wg_loop_port_t inputs[WG_LOOP_ROUTES_MAX], outputs[WG_LOOP_ROUTES_MAX];
    size_t input_count, output_count;

    /* What expressions see, all as f64: the inputs' numbers, the state, `epoch` and `dt`. */
    wg_schema_t *scope;
    size_t input_numbers, state_count, output_numbers;
    double initial_state[WG_FIELDS_MAX];
    const wg_expression_t *when;
    /* By output or state; NULL where the PID, the library or the last value serves. */
    const wg_expression_t *output_steps[WG_FIELDS_MAX], *state_steps[WG_FIELDS_MAX];
    const wg_expression_t *setpoint, *measured; /* NULL without a PID. */
    wg_pid_gains_t gains;
    size_t pid_output;
    const char *library, *function;
} wg_loop_plan_t;

/* Adds the loop's route of epochs. */
WG_NODISCARD wg_status_t wg_loop_plan_declare(wg_deployment_t *deployment, wg_loop_plan_t *plan,
                                              wg_error_t *error);
/* Reads the rest, once every route has its schema. */
WG_NODISCARD wg_status_t wg_loop_plan_check(wg_deployment_t *deployment, wg_loop_plan_t *plan,
                                            wg_error_t *error);

typedef struct wg_control_loop wg_control_loop_t;

/* `step` is that of `plan->library`, or NULL. */
wg_control_loop_t *wg_control_loop_create(wg_node_t *node, const wg_loop_plan_t *plan,
                                          wg_step_t *step);
/* Goes on under a plan that says the same. */
void wg_control_loop_move(wg_control_loop_t *loop, const wg_loop_plan_t *plan);
void wg_control_loop_destroy(wg_control_loop_t *loop);

/* In host/. The library is never unloaded. */
WG_NODISCARD wg_status_t wg_step_load(const char *library, const char *function, wg_step_t **out,
                                      wg_error_t *error);
