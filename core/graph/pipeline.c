/* The life of a pipeline, and what it tells of itself. */
#include "core/graph/stage.h"

static void start_stage(wg_pipeline_t *pipeline, size_t index, bool durable)
{
    const wg_flow_t *flow = pipeline->flow;
    const wg_flow_step_t *step = flow->steps.items[index];
    const wg_setup_t *setup = &step->setup;
    wg_running_stage_t *stage = &pipeline->stages[index];
    *stage = (wg_running_stage_t){
        .stage = {setup->config, wg_alloc(setup->state_bytes + 1)},
        .step = step,
        .pipeline = pipeline,
        .process = step->op->process,
        .plain = setup->order == WG_AS_THEY_COME && setup->timing.basis == WG_EVENT_TIME,
        .next = index + 1 < flow->steps.count ? stage + 1 : NULL,
        .cells = {.budget_bytes = setup->budget_bytes, .tracked = durable},
        .watermark_ns = WG_NO_TIME,
        .record_watermark_ns = WG_NO_TIME,
        .alarm_ns = WG_NEVER};
    size_t fields =
        WG_MAX(setup->input ? setup->input->count : 0, setup->side ? setup->side->count : 0);
    stage->unpacked.values = wg_alloc((2 * fields + 1) * sizeof(wg_value_t));
    stage->released.values = stage->unpacked.values + fields;
    if (step->side_input)
        pipeline->inlets[step->side_input].entry = stage;
    pipeline->decodes = pipeline->decodes || !step->metadata_only;
    if (step->op->start)
        step->op->start(&stage->stage);
}

wg_pipeline_t *wg_pipeline_create(const wg_flow_t *flow, bool durable, int64_t now_ns)
{
    wg_pipeline_t *pipeline = WG_NEW(wg_pipeline_t);
    pipeline->flow = flow;
    pipeline->now_ns = now_ns;
    pipeline->utc_ns = WG_NO_TIME;
    pipeline->stages = wg_alloc((flow->steps.count + 1) * sizeof *pipeline->stages);
    pipeline->inlets = wg_alloc(flow->inputs.count * sizeof *pipeline->inlets);
    pipeline->outlets = wg_alloc(flow->outputs.count * sizeof *pipeline->outlets);
    pipeline->decodes = flow->outputs.items[0].key.count > 0;
    for (size_t i = 0; i < flow->inputs.count; i++)
        pipeline->inlets[i] = (wg_inlet_t){flow->steps.count ? pipeline->stages : NULL,
                                           .promised_ns = WG_NO_TIME, .heard_ns = now_ns};
    for (size_t i = 0; i < flow->steps.count; i++)
        start_stage(pipeline, i, durable);
    wg_pipeline_lay_lanes(pipeline);
    wg_pipeline_plan_runs(pipeline);
    return pipeline;
}

void wg_pipeline_destroy(wg_pipeline_t *pipeline)
{
    if (!pipeline)
        return;
    for (size_t i = 0; i < pipeline->flow->steps.count; i++) {
        wg_running_stage_t *stage = &pipeline->stages[i];
        if (stage->step->op->stop)
            stage->step->op->stop(&stage->stage);
        wg_cells_clear(&stage->cells);
        wg_buffer_free(&stage->key);
        wg_buffer_free(&stage->packed);
        free(stage->unpacked.values);
        free(stage->lanes);
        free(stage->stage.state);
    }
    for (size_t i = 0; i < pipeline->flow->outputs.count; i++) {
        wg_builder_free(&pipeline->outlets[i].builder);
        wg_queue_clear(&pipeline->outlets[i].ready);
    }
    wg_buffer_free(&pipeline->encoded);
    wg_buffer_free(&pipeline->key_text);
    free(pipeline->roots);
    free(pipeline->outlets);
    free(pipeline->inlets);
    free(pipeline->stages);
    free(pipeline);
}

void wg_pipeline_clock(wg_pipeline_t *pipeline, int64_t now_ns, int64_t utc_ns)
{
    pipeline->now_ns = now_ns;
    pipeline->utc_ns = utc_ns;
}

wg_step_facts_t wg_pipeline_facts(const wg_pipeline_t *pipeline, size_t step)
{
    const wg_running_stage_t *stage = &pipeline->stages[step];
    wg_step_facts_t facts = stage->facts;
    facts.cells = stage->cells.keyed_count;
    facts.held = stage->cells.held_count;
    facts.state_bytes = stage->cells.used_bytes;
    facts.waiting = stage->cells.heap.count > 0;
    return facts;
}

wg_stage_t *wg_pipeline_stage(wg_pipeline_t *pipeline, size_t step)
{
    return &pipeline->stages[step].stage;
}

void wg_pipeline_report(wg_pipeline_t *pipeline, size_t step, wg_figure_t *visit, void *context)
{
    wg_running_stage_t *stage = &pipeline->stages[step];
    stage->figure = visit;
    stage->figure_context = context;
    if (stage->step->op->report)
        stage->step->op->report(&stage->stage);
    stage->figure = NULL;
}

uint64_t wg_pipeline_malformed(const wg_pipeline_t *pipeline)
{
    return pipeline->malformed;
}
