/* The life of a pipeline, and its outlets. */
#include "core/graph/stage.h"
#include "core/operators/internal.h"

static void start_stage(wg_pipeline_t *pipeline, size_t index, bool durable)
{
    const wg_flow_t *flow = pipeline->flow;
    const wg_step_t *step = flow->steps.items[index];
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

static void cut(wg_outlet_t *outlet)
{
    if (outlet->builder.count)
        wg_queue_push(&outlet->ready, wg_builder_finish(&outlet->builder));
}

wg_record_t wg_outlet_record(wg_pipeline_t *pipeline, const wg_schema_t *schema,
                             const wg_key_t *key, const wg_item_t *item)
{
    wg_record_t record = {item->payload,   key->opaque ? item->key : (wg_bytes_t){0},
                          item->extra,     item->time_ns,
                          item->device_ns, item->taints};
    if (item->time_ns == WG_LOST_TIME) {
        record.logical_ns = WG_NO_TIME;
        record.taints |= WG_TIME_UNKNOWN;
    }
    if (!item->encoded && schema) {
        pipeline->encoded.size = 0;
        wg_schema_encode(schema, item->values, &pipeline->encoded);
        record.payload = wg_buffer_bytes(&pipeline->encoded);
    }
    pipeline->key_text.size = 0;
    for (size_t i = 0; i < key->count; i++) {
        if (i)
            wg_buffer_byte(&pipeline->key_text, ',');
        wg_value_format(key->fields[i].type, item->values[key->indexes[i]], &pipeline->key_text);
        record.key = wg_buffer_bytes(&pipeline->key_text);
    }
    return record;
}

static void add_lineage(wg_builder_t *builder, const wg_ancestry_t *ancestry)
{
    const struct wg_range *first = ancestry->ranges;
    for (const struct wg_range *range = first; range < first + ancestry->count; range++)
        wg_builder_parents(builder, (wg_parents_t){{range->route, {range->epoch, range->first}},
                                                   range->end - range->first});
    if (ancestry->root_route != first->route || ancestry->root_epoch != first->epoch ||
        ancestry->root_offset != first->first)
        wg_builder_parents(
            builder,
            (wg_parents_t){
                {ancestry->root_route, {ancestry->root_epoch, ancestry->root_offset}}, 1, true});
}

void wg_outlet_add(wg_pipeline_t *pipeline, size_t output, const wg_item_t *item)
{
    const wg_flow_output_t *plan = &pipeline->flow->outputs.items[output];
    wg_record_t record =
        wg_outlet_record(pipeline, plan->descriptor->schema.type, &plan->key, item);
    if (record.payload.size > WG_RECORD_MAX_BYTES || record.key.size > WG_KEY_MAX_BYTES ||
        record.extra.size > WG_EXTRA_MAX_BYTES) {
        pipeline->lost[WG_GAP_OVERFLOW]++;
        return;
    }
    wg_outlet_t *outlet = &pipeline->outlets[output];
    wg_builder_add(&outlet->builder, &record);
    if (item->ancestry && item->ancestry->count)
        add_lineage(&outlet->builder, item->ancestry);
    if (wg_builder_full(&outlet->builder))
        cut(outlet);
}

static void add_gap(wg_outlet_t *outlet, wg_gap_t gap)
{
    cut(outlet);
    wg_queue_push(&outlet->ready, wg_batch_create_gap((wg_cursor_t){0}, 1, gap));
}

static void pass_gap(wg_pipeline_t *pipeline, const wg_inlet_t *inlet, const wg_batch_t *batch)
{
    for (wg_running_stage_t *stage = inlet->entry; stage; stage = stage->next) {
        if (stage->step->op->gap) {
            stage->step->op->gap(&stage->stage);
            stage->woken = true;
        }
    }
    add_gap(&pipeline->outlets[0], (wg_gap_t){WG_GAP_UPSTREAM, batch->gap.missing});
}

void wg_pipeline_push(wg_pipeline_t *pipeline, size_t input, const wg_batch_t *batch)
{
    pipeline->inlets[input].heard_ns = pipeline->now_ns;
    if (batch->gap.cause)
        pass_gap(pipeline, &pipeline->inlets[input], batch);
    else
        wg_inlet_push(pipeline, input, batch);
}

wg_batch_t *wg_pipeline_take(wg_pipeline_t *pipeline, size_t output)
{
    wg_outlet_t *outlet = &pipeline->outlets[output];
    cut(outlet);
    /* Losses are summed up, lest a stream of them should cut every batch short. */
    for (size_t cause = 0; !output && cause < WG_GAP_CAUSES; cause++) {
        if (pipeline->lost[cause])
            add_gap(outlet, (wg_gap_t){(wg_gap_cause_t)cause, pipeline->lost[cause]});
        pipeline->lost[cause] = 0;
    }
    return wg_queue_pop(&outlet->ready);
}

size_t wg_pipeline_backlog(const wg_pipeline_t *pipeline)
{
    size_t bytes = 0;
    for (size_t i = 0; i < pipeline->flow->outputs.count; i++)
        bytes += pipeline->outlets[i].ready.bytes + pipeline->outlets[i].builder.payload_bytes;
    return bytes;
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

void wg_pipeline_rows(wg_pipeline_t *pipeline, bool (*visit)(void *context, const wg_record_t *row),
                      void *context)
{
    const wg_flow_t *flow = pipeline->flow;
    const wg_schema_t *schema = wg_flow_route(flow)->schema.type;
    const wg_step_t *last = flow->steps.count ? flow->steps.items[flow->steps.count - 1] : NULL;
    for (size_t i = 0; i < flow->steps.count; i++) {
        wg_stage_t *stage = &pipeline->stages[i].stage;
        if (flow->steps.items[i]->op != &wg_op_materialize)
            continue;
        for (const wg_cell_t *cell = NULL; (cell = wg_cell_next(stage, cell));) {
            wg_item_t row = *wg_cell_item(stage, cell);
            wg_value_t values[WG_FIELDS_MAX];
            if (last->op == &wg_op_conform) {
                wg_row_evaluate(last->setup.config, &row, NULL, values);
                row = wg_item_with(&row, values);
            }
            wg_record_t record =
                wg_outlet_record(pipeline, schema, &flow->outputs.items[0].key, &row);
            if (!visit(context, &record))
                return;
        }
    }
}
