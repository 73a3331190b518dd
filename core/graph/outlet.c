/* From the records that operators emit to batches. */
#include "core/graph/stage.h"
#include "core/operators/internal.h"

static void cut(wg_outlet_t *outlet)
{
    if (outlet->builder.count)
        wg_queue_push(&outlet->ready, wg_builder_finish(&outlet->builder));
}

/* The record as it goes to an output, valid until the next call. */
static wg_record_t record_of(wg_pipeline_t *pipeline, const wg_schema_t *schema,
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
    wg_record_t record = record_of(pipeline, plan->descriptor->schema.type, &plan->key, item);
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

void wg_outlet_add_gap(wg_outlet_t *outlet, wg_gap_t gap)
{
    cut(outlet);
    wg_queue_push(&outlet->ready, wg_batch_create_gap((wg_cursor_t){0}, 1, gap));
}

wg_batch_t *wg_pipeline_take(wg_pipeline_t *pipeline, size_t output)
{
    wg_outlet_t *outlet = &pipeline->outlets[output];
    cut(outlet);
    /* Losses are summed up, lest a stream of them should cut every batch short. */
    for (size_t cause = 0; !output && cause < WG_GAP_CAUSES; cause++) {
        if (pipeline->lost[cause])
            wg_outlet_add_gap(outlet, (wg_gap_t){(wg_gap_cause_t)cause, pipeline->lost[cause]});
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

void wg_pipeline_rows(wg_pipeline_t *pipeline, bool (*visit)(void *context, const wg_record_t *row),
                      void *context)
{
    const wg_flow_t *flow = pipeline->flow;
    const wg_schema_t *schema = wg_flow_route(flow)->schema.type;
    const wg_flow_step_t *last =
        flow->steps.count ? flow->steps.items[flow->steps.count - 1] : NULL;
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
            wg_record_t record = record_of(pipeline, schema, &flow->outputs.items[0].key, &row);
            if (!visit(context, &record))
                return;
        }
    }
}
