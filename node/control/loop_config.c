/* One entry of `loops:`. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "core/base/text.h"
#include "node/control/loop.h"

/* Names as the file writes them, such as "speed.rpm". */
typedef struct {
    char names[WG_FIELDS_MAX][2 * WG_NAME_SIZE];
    size_t count;
} names_t;

static wg_status_t find_node(void *context, wg_deployment_t *deployment, wg_planned_route_t *epochs,
                             wg_error_t *error)
{
    wg_loop_plan_t *plan = context;
    wg_planned_route_t *written;
    if (*epochs->descriptor->identity.node)
        return WG_OK;
    WG_TRY(wg_deployment_source(deployment, wg_yaml_peek(plan->yaml, "write")->first, &written,
                                error));
    return wg_deployment_infer(epochs, written->descriptor->identity.node,
                               epochs->descriptor->schema.type, error);
}

wg_status_t wg_loop_plan_declare(wg_deployment_t *deployment, wg_loop_plan_t *plan,
                                 wg_error_t *error)
{
    static const wg_field_t FIELDS[] = {
        {"epoch", WG_TYPE_U64}, {"status", WG_TYPE_STRING}, {"input", WG_TYPE_STRING}};
    char node[WG_NAME_SIZE] = "", text[WG_ROUTE_TEXT_SIZE];
    wg_yaml_t *writes = NULL;
    WG_TRY(wg_yaml_key_name(plan->yaml, "loop", plan->name, error));
    WG_TRY(wg_deployment_read_node(deployment, plan->yaml, "node", node, error));
    WG_TRY(wg_yaml_require(plan->yaml, "write", error));
    WG_TRY(wg_yaml_map(plan->yaml, "write", &writes, error));
    if (!writes->count)
        return wg_yaml_fail(writes, error,
                            "'write' names routes, as in {motor: write.raw.motor.left.pwm}");

    wg_route_t route;
    snprintf(text, sizeof text, "read.internal.control.%s.epoch", plan->name);
    WG_TRY(wg_yaml_locate(plan->yaml, wg_route_parse(text, &route, error), error));
    plan->epochs = wg_deployment_imply(deployment, &route, plan->yaml);
    plan->epochs->descriptor->time.control_epochs = true;
    plan->epochs->descriptor->flow.stall_ns =
        WG_MIN(plan->epochs->descriptor->flow.stall_ns, WG_MS(200));
    WG_TRY(wg_deployment_claim(
        plan->epochs, &(wg_claim_t){plan->name, WG_PRODUCER_CONTROL_LOOP, find_node, plan}, error));
    wg_schema_t *schema;
    WG_TRY(wg_schema_create("Epoch", 1, FIELDS, WG_COUNT(FIELDS), &schema, error));
    wg_status_t status = wg_deployment_infer(plan->epochs, *node ? node : NULL, schema, error);
    wg_schema_release(schema);
    return status;
}

static wg_status_t add_name(names_t *names, const char *owner, const char *field,
                            const wg_yaml_t *at, wg_error_t *error)
{
    if (names->count == WG_FIELDS_MAX)
        return wg_yaml_fail(at, error, "a loop works with at most %d numbers", WG_FIELDS_MAX);
    snprintf(names->names[names->count++], sizeof names->names[0], "%s%s%s", owner,
             *owner ? "." : "", field);
    return WG_OK;
}

/* The index of the first `length` bytes of `text`, or -1. */
static int find_name(const names_t *names, const char *text, size_t length)
{
    for (size_t i = 0; i < names->count; i++) {
        if (strlen(names->names[i]) == length && strncmp(names->names[i], text, length) == 0)
            return (int)i;
    }
    return -1;
}

static wg_status_t fail_name(const names_t *names, const char *text, size_t length,
                             const wg_yaml_t *at, wg_error_t *error)
{
    wg_buffer_t known = {0};
    for (size_t i = 0; i < names->count; i++)
        wg_buffer_printf(&known, "%s%s", i ? ", " : "", names->names[i]);
    wg_yaml_fail(at, error, "there is no '%.*s' here; choose from %s", (int)WG_MIN(length, 100),
                 text, wg_buffer_text(&known));
    wg_buffer_free(&known);
    return WG_INVALID;
}

static wg_status_t read_port(wg_deployment_t *deployment, wg_yaml_t *item, wg_yaml_t *route,
                             wg_loop_port_t *port, names_t *names, wg_error_t *error)
{
    wg_planned_route_t *planned;
    char name[WG_NAME_SIZE];
    WG_TRY(wg_yaml_key_name(item, "route's short", name, error));
    WG_TRY(wg_deployment_source(deployment, route, &planned, error));
    *port = (wg_loop_port_t){item->key, planned->descriptor->identity.route,
                             planned->descriptor->schema.type, names->count};
    if (!port->schema)
        return wg_yaml_fail(route, error, "a loop needs routes with a 'schema'");
    for (size_t i = 0; i < port->schema->count; i++) {
        if (!wg_type_is_text(port->schema->fields[i].type))
            WG_TRY(add_name(names, name, port->schema->fields[i].name, item, error));
    }
    return WG_OK;
}

static wg_status_t read_input(wg_deployment_t *deployment, wg_loop_plan_t *plan, wg_yaml_t *item,
                              names_t *scope, wg_error_t *error)
{
    bool detailed = item->kind == WG_YAML_MAP;
    if (plan->input_count == WG_LOOP_ROUTES_MAX)
        return wg_yaml_fail_key(item, error, "a loop reads at most %d routes", WG_LOOP_ROUTES_MAX);
    if (detailed)
        WG_TRY(wg_yaml_require(item, "route", error));
    wg_loop_port_t *port = &plan->inputs[plan->input_count++];
    WG_TRY(read_port(deployment, item, detailed ? wg_yaml_peek(item, "route") : item, port, scope,
                     error));
    /* A shadow is a state, and says by its taints when it is stale. */
    port->max_age_ns =
        port->route.plane == WG_PLANE_WRITE ? 0 : WG_MAX(10 * plan->period_ns, WG_SECONDS(1));
    const wg_yaml_t *age = wg_yaml_get(item, "max_age");
    if (!age || strcmp(age->text, "any") != 0)
        return age ? wg_yaml_duration(item, "max_age", &port->max_age_ns, error) : WG_OK;
    port->max_age_ns = 0;
    return WG_OK;
}

static wg_status_t read_outputs(wg_deployment_t *deployment, wg_loop_plan_t *plan, names_t *outputs,
                                wg_error_t *error)
{
    WG_YAML_EACH (item, wg_yaml_get(plan->yaml, "write")) {
        if (plan->output_count == WG_LOOP_ROUTES_MAX)
            return wg_yaml_fail_key(item, error, "a loop writes at most %d routes",
                                    WG_LOOP_ROUTES_MAX);
        wg_loop_port_t *port = &plan->outputs[plan->output_count++];
        WG_TRY(read_port(deployment, item, item, port, outputs, error));
        wg_descriptor_t *descriptor = wg_deployment_route(deployment, &port->route)->descriptor;
        if (*descriptor->identity.producer)
            return wg_yaml_fail(item, error,
                                "this route cannot be written to: its records come from '%s'",
                                descriptor->identity.producer);
        descriptor->time.control_epochs = true;
        if (plan->awaits_writes && descriptor->identity.producer_kind != WG_PRODUCER_RECONCILER)
            return wg_yaml_fail(item, error,
                                "'await_writes' needs routes that are under 'writes:'");
        for (size_t i = 0; i < plan->input_count; i++)
            wg_deployment_edge(deployment, &plan->inputs[i].route, &port->route, true, item);
    }
    plan->output_numbers = outputs->count;
    return WG_OK;
}

static wg_status_t read_scope(wg_deployment_t *deployment, wg_loop_plan_t *plan, names_t *scope,
                              wg_error_t *error)
{
    wg_yaml_t *inputs = NULL, *state = NULL;
    WG_TRY(wg_yaml_map(plan->yaml, "read", &inputs, error));
    WG_YAML_EACH (item, inputs)
        WG_TRY(read_input(deployment, plan, item, scope, error));
    plan->input_numbers = scope->count;
    WG_TRY(wg_yaml_map(plan->yaml, "state", &state, error));
    WG_YAML_EACH (item, state) {
        char name[WG_NAME_SIZE];
        WG_TRY(wg_yaml_key_name(item, "variable", name, error));
        WG_TRY(add_name(scope, "state", name, item, error));
        WG_TRY(wg_yaml_number(item, NULL, &plan->initial_state[plan->state_count++], error));
    }
    WG_TRY(add_name(scope, "", "epoch", plan->yaml, error));
    WG_TRY(add_name(scope, "", "dt", plan->yaml, error));
    wg_field_t fields[WG_FIELDS_MAX] = {0};
    for (size_t i = 0; i < scope->count; i++) {
        snprintf(fields[i].name, sizeof fields[i].name, "number%zu", i);
        fields[i].type = WG_TYPE_F64;
    }
    WG_SET_TEXT(fields[scope->count - 2].name, "epoch");
    WG_SET_TEXT(fields[scope->count - 1].name, "dt");
    return wg_schema_create(plan->name, 1, fields, scope->count, &plan->scope, error);
}

/* Expressions know one record, so each dotted name is replaced by its field of `plan->scope`. */
static wg_status_t rewrite(const wg_loop_plan_t *plan, const names_t *scope, const wg_yaml_t *at,
                           wg_buffer_t *out, wg_error_t *error)
{
    for (const char *text = at->text; *text;) {
        size_t length = 0;
        while (isalnum((uint8_t)text[length]) || text[length] == '_' || text[length] == '.')
            length++;
        length += !length;
        int index = find_name(scope, text, length);
        if (index < 0 && isalpha((uint8_t)*text) && memchr(text, '.', length))
            return fail_name(scope, text, length, at, error);
        wg_bytes_t word =
            index < 0 ? wg_bytes(text, length) : wg_text(plan->scope->fields[index].name);
        wg_buffer_append(out, word.data, word.size);
        text += length;
    }
    return WG_OK;
}

static wg_status_t read_expression(wg_deployment_t *deployment, const wg_loop_plan_t *plan,
                                   const names_t *scope, wg_yaml_t *at, const wg_expression_t **out,
                                   wg_error_t *error)
{
    const char *text = NULL;
    WG_TRY(wg_yaml_text(at, NULL, &text, error));
    if (!text)
        return WG_OK;
    wg_buffer_t rewritten = {0};
    wg_status_t status = rewrite(plan, scope, at, &rewritten, error);
    if (status == WG_OK)
        status = wg_yaml_locate(
            at,
            wg_expression_compile(&deployment->arena, wg_buffer_text(&rewritten),
                                  &(wg_expression_spec_t){{"loop", plan->scope}}, out, error),
            error);
    wg_buffer_free(&rewritten);
    if (status == WG_OK && wg_type_is_text(wg_expression_type(*out)))
        return wg_yaml_fail(at, error, "a loop works with numbers, and this gives text");
    return status;
}

static wg_status_t read_pid(wg_deployment_t *deployment, wg_loop_plan_t *plan, const names_t *scope,
                            const names_t *outputs, wg_error_t *error)
{
    static const char *const REQUIRED[] = {"measured", "setpoint", "output", "min", "max"};
    wg_yaml_t *pid = wg_yaml_get(plan->yaml, "pid");
    if (!pid)
        return WG_OK;
    for (size_t i = 0; i < WG_COUNT(REQUIRED); i++)
        WG_TRY(wg_yaml_require(pid, REQUIRED[i], error));
    WG_TRY(read_expression(deployment, plan, scope, wg_yaml_peek(pid, "measured"), &plan->measured,
                           error));
    WG_TRY(read_expression(deployment, plan, scope, wg_yaml_peek(pid, "setpoint"), &plan->setpoint,
                           error));
    WG_TRY(wg_yaml_number(pid, "kp", &plan->gains.kp, error));
    WG_TRY(wg_yaml_number(pid, "ki", &plan->gains.ki, error));
    WG_TRY(wg_yaml_number(pid, "kd", &plan->gains.kd, error));
    WG_TRY(wg_yaml_number(pid, "min", &plan->gains.least, error));
    WG_TRY(wg_yaml_number(pid, "max", &plan->gains.most, error));
    if (plan->gains.least >= plan->gains.most)
        return wg_yaml_fail(wg_yaml_peek(pid, "max"), error, "'max' must be above 'min'");
    const wg_yaml_t *output = wg_yaml_peek(pid, "output");
    int index = find_name(outputs, output->text, output->size);
    plan->pid_output = (size_t)index;
    return index < 0 ? fail_name(outputs, output->text, output->size, output, error) : WG_OK;
}

static wg_status_t read_steps(wg_deployment_t *deployment, wg_loop_plan_t *plan,
                              const names_t *scope, const names_t *outputs, wg_error_t *error)
{
    wg_yaml_t *steps = NULL;
    WG_TRY(read_pid(deployment, plan, scope, outputs, error));
    WG_TRY(wg_yaml_map(plan->yaml, "step", &steps, error));
    WG_YAML_EACH (item, steps) {
        size_t length = strlen(item->key);
        int output = find_name(outputs, item->key, length),
            state = find_name(scope, item->key, length) - (int)plan->input_numbers;
        if (output < 0 && (state < 0 || (size_t)state >= plan->state_count))
            return fail_name(outputs, item->key, length, item, error);
        if (plan->measured && (size_t)output == plan->pid_output)
            return wg_yaml_fail_key(item, error, "the PID sets '%s' already", item->key);
        WG_TRY(read_expression(deployment, plan, scope, item,
                               output < 0 ? &plan->state_steps[state] : &plan->output_steps[output],
                               error));
    }
    for (size_t i = 0; i < outputs->count; i++) {
        if (!plan->output_steps[i] && !(plan->measured && plan->pid_output == i))
            return wg_yaml_fail_key(plan->yaml, error, "nothing sets '%s'; add it under 'step'",
                                    outputs->names[i]);
    }
    return WG_OK;
}

static wg_status_t read_epochs(wg_deployment_t *deployment, wg_loop_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *tick = wg_yaml_peek(plan->yaml, "every") ? NULL : wg_yaml_get(plan->yaml, "tick");
    if (tick) {
        wg_planned_route_t *source;
        WG_TRY(wg_deployment_source(deployment, tick, &source, error));
        plan->tick = source->descriptor->identity.route;
        /* What begins an epoch must not follow from it at once, or the loop would spin. */
        wg_deployment_edge(deployment, &plan->tick, &plan->epochs->descriptor->identity.route,
                           false, tick);
        WG_YAML_EACH (item, wg_yaml_peek(plan->yaml, "write")) {
            wg_route_t written;
            WG_TRY(wg_yaml_route(item, NULL, &written, error));
            wg_deployment_edge(deployment, &plan->tick, &written, false, tick);
        }
    } else {
        WG_TRY(wg_yaml_require(plan->yaml, "every", error));
        WG_TRY(wg_yaml_duration(plan->yaml, "every", &plan->period_ns, error));
        if (plan->period_ns < WG_MS(1) || plan->period_ns > WG_SECONDS(86400))
            return wg_yaml_fail(wg_yaml_peek(plan->yaml, "every"), error,
                                "'every' runs from 1ms to 1d");
    }
    plan->expires_ns = WG_MAX(plan->period_ns, WG_SECONDS(1));
    WG_TRY(wg_yaml_duration(plan->yaml, "expires", &plan->expires_ns, error));
    if (plan->expires_ns < WG_MS(1) || plan->expires_ns > WG_SECONDS(86400))
        return wg_yaml_fail(wg_yaml_peek(plan->yaml, "expires"), error,
                            "'expires' runs from 1ms to 1d");
    return wg_yaml_bool(plan->yaml, "await_writes", &plan->awaits_writes, error);
}

wg_status_t wg_loop_plan_check(wg_deployment_t *deployment, wg_loop_plan_t *plan, wg_error_t *error)
{
    names_t scope = {0}, outputs = {0};
    WG_TRY(read_epochs(deployment, plan, error));
    WG_TRY(read_scope(deployment, plan, &scope, error));
    WG_TRY(read_outputs(deployment, plan, &outputs, error));
    WG_TRY(read_expression(deployment, plan, &scope, wg_yaml_get(plan->yaml, "when"), &plan->when,
                           error));
    WG_TRY(wg_deployment_read_path(deployment, plan->yaml, "library", &plan->library, error));
    if (!plan->library)
        return read_steps(deployment, plan, &scope, &outputs, error);
    plan->function = "step";
    return wg_yaml_text(plan->yaml, "function", &plan->function, error);
}
