/* What a flow tells the query plane. */
#include <stdio.h>

#include "core/base/text.h"
#include "core/operators/internal.h"
#include "node/engine/derivation.h"

typedef struct {
    wg_derivation_t *derivation;
    wg_facts_t *facts;
    const wg_route_t *route;
} reporter_t;

static const wg_route_t *input_route(const wg_flow_t *flow, size_t input)
{
    return &flow->inputs.items[input].descriptor->identity.route;
}

static void explain(reporter_t *reporter, const char *aspect, const char *text)
{
    wg_facts_explanation(reporter->facts, &(wg_explanation_fact_t){reporter->route, aspect, text});
    const wg_descriptor_t *served = reporter->derivation->flow->serves;
    if (!served)
        return;
    char part[160];
    snprintf(part, sizeof part, "%s %s", strrchr(reporter->route->stream, '-') + 1, aspect);
    wg_facts_explanation(reporter->facts,
                         &(wg_explanation_fact_t){&served->identity.route, part, text});
}

static void explain_figure(void *context, const char *name, double value)
{
    char text[32];
    snprintf(text, sizeof text, value == (double)(int64_t)value ? "%.0f" : "%.3f", value);
    explain(context, name, text);
}

static void report_edges(reporter_t *reporter)
{
    const wg_flow_t *flow = reporter->derivation->flow;
    const char *kind = "operator";
    wg_buffer_t label = {0};
    for (size_t i = 0; i < flow->steps.count; i++) {
        const wg_flow_step_t *step = flow->steps.items[i];
        wg_buffer_printf(&label, "%s%s", i ? ", " : "", step->op->name);
        kind = step->op == &wg_op_repartition ? "repartition" : step->side_input ? "join" : kind;
    }
    for (size_t o = 0; o < flow->outputs.count; o++)
        for (size_t i = 0; i < flow->inputs.count; i++)
            wg_facts_edge(reporter->facts,
                          &(wg_edge_fact_t){input_route(flow, i),
                                            &flow->outputs.items[o].descriptor->identity.route,
                                            kind, wg_buffer_text(&label)});
    wg_buffer_free(&label);
}

static void report_lanes(reporter_t *reporter, size_t index, const wg_step_facts_t *step)
{
    const wg_derivation_t *derivation = reporter->derivation;
    const char *name = derivation->flow->steps.items[index]->op->name;
    wg_lane_facts_t lane;
    for (size_t i = 0; wg_pipeline_lane(derivation->pipeline, index, i, &lane); i++) {
        const wg_route_t *input = input_route(derivation->flow, lane.input);
        wg_facts_watermark(reporter->facts,
                           &(wg_watermark_fact_t){reporter->route, input, name, lane.watermark_ns,
                                                  lane.idle, lane.holding, lane.late});
        /* While records flow, some input is always the slowest. */
        if (!lane.holding || !step->waiting || lane.silence_ns < WG_SECONDS(1))
            continue;
        char text[512];
        snprintf(text, sizeof text,
                 "its %s waits for the watermark of %s, which has sent nothing for %s; 'idle' "
                 "would let it go on",
                 name, wg_route_short(input).text, wg_duration_text(lane.silence_ns).text);
        wg_facts_cause(reporter->facts,
                       &(wg_cause_fact_t){reporter->route, "held_watermark", text, input});
    }
}

static void report_step(reporter_t *reporter, size_t index)
{
    wg_pipeline_t *pipeline = reporter->derivation->pipeline;
    const wg_flow_step_t *step = reporter->derivation->flow->steps.items[index];
    const wg_setup_t *setup = &step->setup;
    wg_step_facts_t facts = wg_pipeline_facts(pipeline, index);
    char text[160];
    snprintf(text, sizeof text, "%s: %llu records in, %llu out", step->op->name,
             (unsigned long long)facts.records_in, (unsigned long long)facts.records_out);
    explain(reporter, "operator", text);
    for (const wg_explanation_t *line = step->explanation; line; line = line->next)
        explain(reporter, line->topic, line->text);
    wg_pipeline_report(pipeline, index, explain_figure, reporter);

    if (facts.state_bytes || facts.refused || setup->order != WG_AS_THEY_COME)
        wg_facts_buffer(reporter->facts,
                        &(wg_buffer_fact_t){reporter->route, step->op->name,
                                            step->side_input            ? "join"
                                            : step->op == &wg_op_window ? "window"
                                                                        : "state",
                                            "bytes", facts.state_bytes, setup->budget_bytes,
                                            WG_OVERFLOW_DROP_NEWEST, facts.refused});
    if (setup->adds | setup->may_add | setup->repairs)
        wg_facts_taint(reporter->facts, &(wg_taint_fact_t){reporter->route, step->op->name,
                                                           setup->adds | setup->may_add,
                                                           setup->repairs, setup->proof});
    report_lanes(reporter, index, &facts);
}

static void report_streams(reporter_t *reporter)
{
    const wg_derivation_t *derivation = reporter->derivation;
    const wg_flow_t *flow = derivation->flow;
    for (size_t i = 0; i < flow->inputs.count; i++) {
        const wg_read_state_t *state = wg_reader_state(derivation->sources[i].reader);
        if (state->finished)
            wg_facts_cause(reporter->facts,
                           &(wg_cause_fact_t){reporter->route, "lost_input", state->error.message});
    }
    for (size_t i = 0; i < flow->outputs.count; i++) {
        const wg_engine_sink_t *sink = &derivation->sinks[i];
        const wg_write_state_t *state = wg_writer_state(sink->writer);
        if (state->failed)
            wg_facts_cause(reporter->facts, &(wg_cause_fact_t){reporter->route, "refused_output",
                                                               state->error.message});
        if (!flow->outputs.items[i].descriptor->ordering.partitions)
            continue;
        int64_t since_ns = sink->blocked_since_ns, now_ns = derivation->node->loop->now_ns;
        char aspect[40];
        snprintf(aspect, sizeof aspect, "backpressure[%zu]", i);
        explain(
            reporter, aspect,
            wg_duration_text(sink->blocked_ns + (since_ns == WG_NO_TIME ? 0 : now_ns - since_ns))
                .text);
    }
}

void wg_derivation_report(wg_derivation_t *derivation, wg_facts_t *facts)
{
    wg_loop_t *loop = derivation->node->loop;
    reporter_t reporter = {derivation, facts, &wg_flow_route(derivation->flow)->identity.route};
    wg_pipeline_clock(derivation->pipeline, loop->now_ns, wg_loop_utc(loop));
    report_edges(&reporter);
    for (size_t i = 0; i < derivation->flow->steps.count; i++)
        report_step(&reporter, i);
    report_streams(&reporter);
}
