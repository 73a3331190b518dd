/* Compiles a stream into a flow, refusing what RFC 10 and 14 forbid. */
#include "core/base/text.h"
#include "core/graph/graph.h"
#include "core/operators/internal.h"
#include "core/schema/evolution.h"

#define PROCESSING_TAINTS (WG_TIME_PROCESSING | WG_DET_PROCESSING_CLOCK)

typedef struct {
    wg_graph_t *graph;
    wg_flow_t *flow;
    wg_shape_t shape; /* After the steps so far. */
    wg_error_t *error;
} compiler_t;

static wg_route_text_t name_of(const wg_descriptor_t *descriptor)
{
    return wg_route_short(&descriptor->identity.route);
}

static wg_status_t add_input(compiler_t *compiler, wg_readable_t readable, wg_shape_t *shape)
{
    wg_graph_port_t *port = wg_graph_port(compiler->graph, readable.id);
    if (!port)
        return wg_fail(compiler->error, WG_INVALID, "an input is not a port of this graph");
    if (compiler->flow->inputs.count == WG_FLOW_MAX_INPUTS)
        return wg_fail(compiler->error, WG_LIMIT, "a route has at most %d inputs",
                       WG_FLOW_MAX_INPUTS);
    port->read = true;
    *shape = wg_port_shape(port);
    bool timed =
        port->derived || port->descriptor->time.field[0] || strcmp(shape->clock, "utc") != 0;
    WG_PUSH(compiler->flow->inputs,
            (wg_flow_input_t){port->descriptor, wg_route_id(&port->descriptor->identity.route),
                              .timed = timed});
    return WG_OK;
}

/* Reads the merged inputs under the newest version of their schema. */
static wg_status_t reconcile_schemas(compiler_t *compiler)
{
    wg_flow_t *flow = compiler->flow;
    const wg_descriptor_t *newest = flow->inputs.items[0].descriptor;
    for (size_t i = 1; i < flow->merged_count; i++) {
        const wg_schema_t *schema = flow->inputs.items[i].descriptor->schema.type;
        if (schema && newest->schema.type && schema->version > newest->schema.type->version)
            newest = flow->inputs.items[i].descriptor;
    }
    const wg_schema_t *schema = flow->schema = compiler->shape.schema = newest->schema.type;
    for (size_t i = 0; i < flow->merged_count; i++) {
        wg_flow_input_t *input = &flow->inputs.items[i];
        const wg_schema_t *older = input->descriptor->schema.type;
        if (wg_schema_equal(older, schema))
            continue;
        if (!older || !schema || older->version == schema->version ||
            strcmp(older->name, schema->name) != 0)
            return wg_fail(compiler->error, WG_INVALID,
                           "%s and %s have different schemas; map each to the same fields first",
                           name_of(input->descriptor).text, name_of(newest).text);
        int *fields = wg_arena_alloc(&compiler->graph->arena, (schema->count + 1) * sizeof *fields);
        WG_TRY(wg_schema_match(older, schema, fields, compiler->error));
        input->older_fields = fields;
    }
    return WG_OK;
}

static bool same_key(const wg_key_t *a, const wg_key_t *b)
{
    bool same = a->count == b->count && a->opaque == b->opaque;
    for (size_t i = 0; same && i < a->count; i++)
        same = strcmp(a->fields[i].name, b->fields[i].name) == 0;
    return same;
}

static wg_status_t merge_inputs(compiler_t *compiler, const wg_stream_link_t *link)
{
    wg_shape_t *merged = &compiler->shape;
    WG_TRY(add_input(compiler, link->inputs[0], merged));
    for (size_t i = 1; i < link->input_count; i++) {
        wg_shape_t shape;
        WG_TRY(add_input(compiler, link->inputs[i], &shape));
        for (size_t earlier = 0; earlier < i; earlier++)
            if (link->inputs[earlier].id == link->inputs[i].id)
                return wg_fail(compiler->error, WG_INVALID, "%s is an input twice",
                               name_of(compiler->flow->inputs.items[i].descriptor).text);
        if (strcmp(merged->clock, shape.clock) != 0)
            merged->clock = WG_MIXED_CLOCKS;
        if (!same_key(&merged->key, &shape.key))
            merged->key = (wg_key_t){0};
        merged->taints |= shape.taints;
        merged->lateness_ns = WG_MAX(merged->lateness_ns, shape.lateness_ns);
    }
    compiler->flow->merged_count = link->input_count;
    WG_TRY(reconcile_schemas(compiler));
    if (link->closed) {
        compiler->flow->closed = true;
        compiler->flow->schema = merged->schema = NULL;
        merged->key = (wg_key_t){.opaque = true};
    }
    merged->key = wg_key_move(&merged->key, merged->schema);
    return WG_OK;
}

static wg_status_t check_parameters(wg_flow_step_t *step, wg_error_t *error)
{
    for (const wg_parameter_t *at = step->op->parameters; at && at->name; at++) {
        const void *member = (const char *)step->spec + at->offset;
        if (at->flags & WG_REQUIRED && !wg_parameter_is_set(at, step->spec))
            return wg_setup_fail(&step->setup, member, error, "'%s' is required, and not zero",
                                 at->name);
        if (at->kind == WG_PARAMETER_DURATION &&
            (*(const int64_t *)member < 0 || *(const int64_t *)member > WG_DURATION_MAX_NS))
            return wg_setup_fail(&step->setup, member, error, "'%s' must be from 0 to 10 years",
                                 at->name);
    }
    return WG_OK;
}

static wg_status_t check_clocks(wg_flow_step_t *step, wg_error_t *error)
{
    const wg_setup_t *setup = &step->setup;
    if (setup->order == WG_AS_THEY_COME || setup->timing.basis == WG_PROCESSING_TIME)
        return WG_OK;
    WG_TRY(wg_setup_one_clock(&step->setup, error));
    if (step->side_input && strcmp(setup->clock, step->side.clock) != 0)
        return wg_fail(error, WG_INVALID,
                       "times of clock '%s' cannot be compared with those of clock '%s'; align one "
                       "side with affine_clock_repair or watermark_alignment, or give both routes "
                       "one 'clock' if they share it",
                       setup->clock, step->side.clock);
    return WG_OK;
}

static wg_status_t check_repairs(wg_flow_step_t *step, wg_error_t *error)
{
    const wg_setup_t *setup = &step->setup;
    if (setup->repairs & WG_TAINTS_ABSORBING)
        return wg_fail(error, WG_INVALID, "no operator can clear %s",
                       wg_taints_text(step->graph, setup->repairs & WG_TAINTS_ABSORBING));
    if (setup->repairs && !setup->proof)
        return wg_fail(error, WG_INVALID, "it clears %s and declares no proof",
                       wg_taints_text(step->graph, setup->repairs));
    if (setup->repairs)
        wg_setup_explain(&step->setup, "repairs", "%s: %s",
                         wg_taints_text(step->graph, setup->repairs), setup->proof);
    return WG_OK;
}

static wg_status_t add_late_outlet(wg_flow_step_t *step, bool side, wg_writable_t late,
                                   wg_error_t *error)
{
    if (!late.id)
        return WG_OK;
    wg_graph_port_t *port = wg_graph_port(step->graph, late.id);
    step->graph->blame.parameter = side ? "with_late" : "late";
    if (!port || step->setup.order == WG_AS_THEY_COME)
        return wg_fail(error, WG_INVALID, "no record is ever late here; remove the late route");
    wg_shape_t shape = side ? step->side : step->input;
    shape.taints |= WG_ORDER_POSSIBLY_OUT_OF_ORDER;
    wg_flow_output_t output;
    WG_TRY(wg_flow_bind(step->flow, port, &shape, &output, error));
    step->graph->blame.parameter = NULL;
    step->late_outlets[side] = (uint32_t)step->flow->outputs.count;
    WG_PUSH(step->flow->outputs, output);
    return WG_OK;
}

/* Held records are kept encoded. A route's schema evolves so that they stay readable, but one
 * that an earlier operator made may change in any way. */
static void name_state(wg_flow_step_t *step)
{
    const wg_schema_t *schema = step->input.schema;
    if ((step->setup.holds || step->setup.order == WG_SORTED) && schema != step->flow->schema)
        for (size_t i = 0; schema && i < schema->count; i++)
            wg_setup_depend(&step->setup,
                            wg_hash(wg_text(schema->fields[i].name)) + schema->fields[i].type);
    for (size_t i = 0; i < step->flow->steps.count; i++)
        if (step->flow->steps.items[i]->id == step->id)
            wg_setup_depend(&step->setup, 1);
}

static wg_shape_t shape_after(wg_flow_step_t *step)
{
    wg_setup_t *setup = &step->setup;
    wg_shape_t shape = {
        setup->output,
        wg_key_move(step->output_key ? step->output_key : &step->input.key, setup->output),
        setup->output_clock, step->input.taints | step->side.taints, step->input.lateness_ns};
    if (setup->timing.basis == WG_PROCESSING_TIME) {
        setup->adds |= PROCESSING_TAINTS;
        shape.clock = "utc";
    } else if (setup->timing.idle_ns) {
        setup->may_add |= WG_IDLE_TAINTS;
    }
    if (setup->order != WG_AS_THEY_COME)
        shape.lateness_ns = setup->delay_ns;
    shape.taints = (shape.taints & ~setup->repairs) | setup->adds | setup->may_add;
    return shape;
}

static wg_status_t validate_step(compiler_t *compiler, wg_flow_step_t *step)
{
    wg_error_t *error = compiler->error;
    wg_setup_t *setup = &step->setup;
    WG_TRY(check_parameters(step, error));
    const wg_parameter_t *with = wg_parameter_find(step->op, WG_PARAMETER_INPUT);
    if (with && wg_parameter_is_set(with, step->spec)) {
        step->side_input = (uint32_t)compiler->flow->inputs.count;
        const void *member = (const char *)step->spec + with->offset;
        WG_TRY(add_input(compiler, *(const wg_readable_t *)member, &step->side));
        setup->side = step->side.schema;
    }
    WG_TRY(step->op->validate(setup, step->spec, error));
    if (!setup->budget_bytes)
        setup->budget_bytes = WG_DEFAULT_BUDGET_BYTES;
    WG_TRY(check_clocks(step, error));
    WG_TRY(check_repairs(step, error));
    WG_TRY(add_late_outlet(step, false, setup->timing.late, error));
    return add_late_outlet(step, true, setup->timing.late_side, error);
}

static wg_status_t add_step(compiler_t *compiler, const wg_operator_t *op, const void *spec)
{
    if (op->abi != WG_OPERATOR_ABI)
        return wg_fail(compiler->error, WG_UNSUPPORTED,
                       "an operator is of interface version %u, not %d; rebuild it", op->abi,
                       WG_OPERATOR_ABI);
    const wg_shape_t *shape = &compiler->shape;
    wg_flow_step_t *step = wg_arena_alloc(&compiler->graph->arena, sizeof *step);
    *step = (wg_flow_step_t){
        .setup = {.input = shape->schema,
                  .clock = strcmp(shape->clock, WG_MIXED_CLOCKS) != 0 ? shape->clock : NULL,
                  .input_count = compiler->flow->merged_count,
                  .output = shape->schema,
                  .config = spec,
                  .output_clock = shape->clock},
        .graph = compiler->graph,
        .flow = compiler->flow,
        .op = op,
        .spec = spec,
        .id = wg_spec_hash(compiler->graph, op, spec),
        .input = *shape};
    wg_status_t status = validate_step(compiler, step);
    if (status != WG_OK)
        return wg_error_wrap(compiler->error, status, "%s", op->name);
    compiler->shape = shape_after(step);
    name_state(step);
    WG_PUSH(compiler->flow->steps, step);
    return WG_OK;
}

static wg_status_t check_sink(const wg_graph_port_t *port, const char *node, wg_error_t *error)
{
    const wg_descriptor_t *descriptor = port->descriptor;
    if (port->derived || port->claimed)
        return wg_fail(error, WG_CONFLICT, "%s already has a source", name_of(descriptor).text);
    /* A deployment file has boundaries that a cycle may pass, and looks for the others itself. */
    if (port->read && !port->foreign)
        return wg_fail(error, WG_INVALID,
                       "%s is read before it is derived; a cycle needs a mailbox or a control loop",
                       name_of(descriptor).text);
    if (descriptor->identity.node[0] && strcmp(descriptor->identity.node, node) != 0)
        return wg_fail(error, WG_INVALID, "%s must be on node %s, with the operator that feeds it",
                       name_of(descriptor).text, node);
    return WG_OK;
}

wg_status_t wg_flow_bind(wg_flow_t *flow, wg_graph_port_t *port, const wg_shape_t *shape,
                         wg_flow_output_t *output, wg_error_t *error)
{
    wg_descriptor_t *descriptor = port->descriptor;
    const wg_descriptor_t *main = wg_flow_route(flow);
    WG_TRY(check_sink(port, main->identity.node, error));
    if (port->typed && !wg_schema_equal(descriptor->schema.type, shape->schema))
        return wg_fail(error, WG_INVALID,
                       "%s declares a schema other than that of its records; leave it out",
                       name_of(descriptor).text);
    if (descriptor != main && descriptor->identity.route.plane == WG_PLANE_STATE)
        return wg_fail(error, WG_INVALID, "only materialize can feed %s", name_of(descriptor).text);
    if (!port->typed)
        descriptor->schema.type = wg_schema_retain(shape->schema);

    port->key = shape->key;
    if (descriptor->ordering.key_field[0])
        WG_TRY(wg_shape_key(shape, WG_NAMES(descriptor->ordering.key_field), &port->key, error));
    else if (port->key.count == 1)
        WG_SET_TEXT(descriptor->ordering.key_field, port->key.fields[0].name);

    if (descriptor != main) {
        WG_SET_TEXT(descriptor->identity.node, main->identity.node);
        if (!descriptor->retention.retained)
            descriptor->retention = main->retention;
    }
    if (!descriptor->identity.producer[0])
        WG_SET_TEXT(descriptor->identity.producer, main->identity.route.stream);
    descriptor->identity.producer_kind = WG_PRODUCER_TRANSFORM;
    if (!descriptor->time.clock[0])
        WG_SET_TEXT(descriptor->time.clock, shape->clock);
    descriptor->time.taints |= shape->taints;
    descriptor->time.processing_time = (shape->taints & WG_DET_PROCESSING_CLOCK) != 0;
    descriptor->time.lateness_ns = WG_MAX(descriptor->time.lateness_ns, shape->lateness_ns);
    port->derived = port->typed = true;
    *output = (wg_flow_output_t){descriptor, port->key};
    return WG_OK;
}

static wg_status_t check_state_route(const compiler_t *compiler, wg_descriptor_t *descriptor,
                                     size_t steps)
{
    bool state = descriptor->identity.route.plane == WG_PLANE_STATE;
    for (size_t i = 0; i < steps; i++)
        if (compiler->flow->steps.items[i]->op == &wg_op_materialize && !(state && i + 1 == steps))
            return wg_fail(compiler->error, WG_INVALID,
                           "materialize must be the last operator of a state.* route");
    if (!state)
        return WG_OK;
    if (!steps || compiler->flow->steps.items[steps - 1]->op != &wg_op_materialize)
        return wg_fail(compiler->error, WG_INVALID,
                       "a state.* route is a materialized view; end its ops with materialize");
    descriptor->retention.retained = true;
    return WG_OK;
}

/* Adds the steps that the sink's own declarations call for. */
static wg_status_t conform(compiler_t *compiler, const wg_graph_port_t *port)
{
    const wg_descriptor_t *descriptor = port->descriptor;
    if (descriptor->time.field[0])
        WG_TRY(add_step(compiler, &wg_op_stamp, descriptor));
    if (port->typed && !wg_schema_equal(descriptor->schema.type, compiler->shape.schema))
        WG_TRY(add_step(compiler, &wg_op_conform, descriptor));

    if (descriptor->time.clock[0] && strcmp(compiler->shape.clock, descriptor->time.clock) != 0)
        return wg_fail(compiler->error, WG_INVALID,
                       "its records are not in clock domain '%s'; add a clock operator",
                       descriptor->time.clock);
    wg_taints_t beyond = compiler->shape.taints & ~descriptor->time.taints;
    if (descriptor->time.taints && beyond)
        return wg_fail(compiler->error, WG_INVALID,
                       "its records may bear %s; add that to its 'taints', or repair it",
                       wg_taints_text(compiler->graph, beyond));
    return WG_OK;
}

/* Records of merged routes come in whatever order the network brings, unless they are sorted or
 * gathered by their times first. */
static bool interleaves(const wg_stream_link_t *const *links, size_t count, const wg_flow_t *flow)
{
    for (size_t i = 0; i < flow->steps.count; i++)
        if (flow->steps.items[i]->setup.order != WG_AS_THEY_COME)
            return false;
    return links[count - 1]->input_count > 1;
}

wg_status_t wg_flow_compile(wg_graph_t *graph, wg_stream_t stream, wg_writable_t sink,
                            wg_error_t *error)
{
    const wg_stream_link_t *links[WG_FLOW_MAX_STEPS + 1];
    size_t count = 0;
    do {
        if (count == WG_COUNT(links))
            return wg_fail(error, WG_LIMIT, "a route has at most %d operators", WG_FLOW_MAX_STEPS);
        links[count] = &graph->links.items[stream.id - 1];
        stream = links[count++]->parent;
    } while (stream.id);

    wg_graph_port_t *port = wg_graph_port(graph, sink.id);
    wg_descriptor_t *descriptor = port->descriptor;
    wg_flow_t *flow = wg_arena_alloc(&graph->arena, sizeof *flow);
    WG_PUSH(graph->flows, flow);
    WG_PUSH(flow->outputs, (wg_flow_output_t){descriptor});

    compiler_t compiler = {graph, flow, .error = error};
    graph->blame.origin = links[count - 1]->origin;
    WG_TRY(merge_inputs(&compiler, links[count - 1]));
    if (!descriptor->identity.node[0])
        WG_SET_TEXT(descriptor->identity.node, flow->inputs.items[0].descriptor->identity.node);
    for (size_t i = count - 1; i-- > 0;) {
        graph->blame.origin = links[i]->origin;
        WG_TRY(add_step(&compiler, links[i]->op, links[i]->spec));
    }
    graph->blame.origin = NULL;
    WG_TRY(check_state_route(&compiler, descriptor, flow->steps.count));
    if (interleaves(links, count, flow))
        WG_TRY(add_step(&compiler, &wg_op_fan_in, descriptor));
    WG_TRY(conform(&compiler, port));
    return wg_flow_bind(flow, port, &compiler.shape, &flow->outputs.items[0], error);
}
