/* The flow has the operator between two of its own: records are emitted from the first, and the
 * last keeps them from the output. */
#include "node/flow/operator_step.h"

#define REMEDY "; put it on a second route that derives from this one"

enum { ENTRY, OPERATOR, EXIT };

static wg_status_t validate_end(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    (void)spec, (void)error;
    setup->config = setup->input;
    setup->state_bytes = sizeof(wg_operator_answer_t *);
    return WG_OK;
}

static void keep(wg_stage_t *stage, const wg_item_t *item)
{
    wg_operator_answer_t *answer = *(wg_operator_answer_t **)stage->state;
    if (!answer)
        return;
    answer->lost |= answer->emitted;
    if (answer->emitted)
        return;
    answer->emitted = true;
    answer->time_ns = item->time_ns;
    answer->device_ns = item->device_ns;
    answer->taints = item->taints;
    answer->payload.size = 0;
    if (item->encoded || !stage->config)
        wg_buffer_append(&answer->payload, item->payload.data, item->payload.size);
    else
        wg_schema_encode(stage->config, item->values, &answer->payload);
    wg_buffer_reserve(&answer->payload, 1);
}

static const wg_operator_t END = {WG_OPERATOR_ABI, "middleware", .validate = validate_end,
                                  .process = keep};

static wg_status_t refuse_holding(const wg_operator_t *op, wg_error_t *error)
{
    return wg_fail(error, WG_INVALID,
                   "%s holds records back, and middleware must pass each on as it comes" REMEDY,
                   op->name);
}

wg_status_t wg_operator_step_permit(const wg_operator_t *op, wg_error_t *error)
{
    if (!op || op->abi != WG_OPERATOR_ABI)
        return wg_fail(error, WG_INVALID, "the step needs an operator of this interface version");
    if (op->timer || op->watermark || wg_parameter_find(op, WG_PARAMETER_INPUT) ||
        wg_parameter_find(op, WG_PARAMETER_OUTPUT))
        return refuse_holding(op, error);
    return WG_OK;
}

const wg_setup_t *wg_operator_step_setup(const wg_flow_t *flow)
{
    return &flow->steps.items[OPERATOR]->setup;
}

uint64_t wg_operator_step_id(const wg_flow_t *flow)
{
    return flow->steps.items[OPERATOR]->id;
}

wg_status_t wg_operator_step_compile(wg_graph_t *graph, const wg_middleware_t *step,
                                     const wg_descriptor_t *from, const wg_descriptor_t *into,
                                     const wg_flow_t **out, wg_error_t *error)
{
    WG_TRY(wg_operator_step_permit(step->op, error));
    wg_port_t source = wg_graph_adopt(graph, (wg_descriptor_t *)from, true), sink;
    wg_port_spec_t unused = {
        {WG_PLANE_READ, WG_LAYER_INTERNAL, "middleware", "step", "out", WG_VARIANT_META, 1}};
    WG_TRY(wg_graph_declare(graph, &unused, &sink, error));
    wg_stream_t stream = wg_readable_open(graph, wg_port_readable(graph, source));
    stream = wg_stream_apply(graph, stream, &END, NULL);
    stream = wg_stream_apply(graph, stream, step->op, step->spec);
    stream = wg_stream_apply(graph, stream, &END, NULL);
    WG_TRY(wg_graph_connect(graph, stream, wg_port_writable(graph, sink), error));
    *out = graph->flows.items[0];

    const wg_setup_t *setup = wg_operator_step_setup(*out);
    if (setup->order != WG_AS_THEY_COME)
        return refuse_holding(step->op, error);
    if (!wg_schema_equal(setup->output, setup->input))
        return wg_fail(error, WG_INVALID,
                       "%s gives other fields, and publishers and readers share one schema" REMEDY,
                       step->op->name);
    const char *clock = wg_descriptor_clock(wg_flow_route(*out));
    if (strcmp(clock, wg_descriptor_clock(from)) != 0 &&
        strcmp(clock, wg_descriptor_clock(into)) != 0)
        return wg_fail(error, WG_INVALID, "%s gives times of clock '%s'; give %s 'clock: %s'",
                       step->op->name, clock, wg_route_short(&into->identity.route).text, clock);
    return WG_OK;
}

void wg_operator_step_run(wg_pipeline_t *pipeline, const wg_item_t *item,
                          wg_operator_answer_t *answer)
{
    wg_operator_answer_t **slot = wg_pipeline_stage(pipeline, EXIT)->state;
    uint64_t refused = wg_pipeline_facts(pipeline, OPERATOR).refused;
    answer->emitted = answer->lost = false;
    *slot = answer;
    wg_stage_emit(wg_pipeline_stage(pipeline, ENTRY), item);
    *slot = NULL;
    answer->lost |= wg_pipeline_facts(pipeline, OPERATOR).refused != refused;
}
