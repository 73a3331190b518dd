/* From a batch to the records that operators see. */
#include "core/graph/stage.h"
#include "core/operators/internal.h"

enum { RUN_MIN = 4 }; /* Fewer records are quicker one by one. */

/* One batch, being read. */
typedef struct {
    wg_pipeline_t *pipeline;
    const wg_flow_input_t *input;
    const wg_inlet_t *inlet;
    const wg_batch_t *batch;
    const wg_address_t *roots;
    wg_item_t item;
    wg_ancestry_t ancestry;
    bool closed, decodes;
    bool announces; /* A record that a stage filters out still shows how far its input has come. */
} reading_t;

/* The root of each record of a derived batch; NULL if the batch is not derived. */
static const wg_address_t *find_roots(wg_pipeline_t *pipeline, wg_records_t *records)
{
    if (!records->lineage.size || !records->count)
        return NULL;
    if (pipeline->roots_capacity < records->count) {
        pipeline->roots_capacity = 2 * records->count;
        pipeline->roots =
            wg_resize(pipeline->roots, pipeline->roots_capacity * sizeof *pipeline->roots);
    }
    wg_address_t *roots = memset(pipeline->roots, 0, records->count * sizeof *roots);
    for (wg_lineage_t entry; wg_records_next_lineage(records, &entry);) {
        for (uint64_t child = entry.child; child < entry.child + entry.children; child++) {
            wg_parents_t parents;
            if ((entry.parents.root || !roots[child].route_id) &&
                wg_lineage_of(&entry, child, &parents))
                roots[child] = parents.first;
        }
    }
    return roots;
}

static bool decode(const wg_flow_t *flow, const wg_flow_input_t *input, wg_bytes_t payload,
                   wg_value_t *values)
{
    if (!input->older_fields)
        return wg_schema_decode(input->descriptor->schema.type, payload, values);
    wg_value_t older[WG_FIELDS_MAX];
    if (!wg_schema_decode(input->descriptor->schema.type, payload, older))
        return false;
    for (size_t i = 0; i < flow->schema->count; i++)
        values[i] = input->older_fields[i] < 0 ? (wg_value_t){0} : older[input->older_fields[i]];
    return true;
}

/* The event time of a record, and with it more taints. */
static inline int64_t time_of(const reading_t *reading, int64_t logical_ns, wg_taints_t *taints)
{
    if (logical_ns != WG_NO_TIME)
        return wg_time_bound(logical_ns);
    /* The time of ingest is on another clock, and could make all that follows late. */
    if (reading->input->timed && *taints & WG_TIME_UNKNOWN)
        return WG_LOST_TIME;
    if (reading->item.ingest_ns != WG_NO_TIME)
        return wg_time_bound(reading->item.ingest_ns);
    *taints |= WG_TIME_UNKNOWN;
    return wg_time_bound(reading->batch->ingest_ns);
}

static inline wg_address_t address_of(const reading_t *reading, uint64_t index)
{
    wg_cursor_t first = reading->batch->at;
    return (wg_address_t){reading->input->route_id, {first.epoch, first.offset + index}};
}

static inline void deliver(reading_t *reading, uint64_t index, const wg_record_t *record)
{
    wg_pipeline_t *pipeline = reading->pipeline;
    wg_value_t values[WG_FIELDS_MAX];
    if (reading->decodes && !decode(pipeline->flow, reading->input, record->payload, values)) {
        pipeline->malformed++;
        pipeline->lost[WG_GAP_DAMAGED]++;
        return;
    }
    wg_item_t *item = &reading->item;
    if (!reading->closed)
        item->payload = record->payload;
    item->taints = record->taints;
    item->time_ns = time_of(reading, record->logical_ns, &item->taints);
    item->device_ns = record->device_ns;
    item->key = record->key;
    item->extra = record->extra;
    item->sequence = reading->batch->sequence + index;
    wg_ancestry_begin(&reading->ancestry, address_of(reading, index),
                      reading->roots ? &reading->roots[index] : NULL);

    if (reading->announces)
        wg_stage_observe(reading->inlet->timed, reading->inlet->lane, item->time_ns);
    item->values = reading->decodes ? values : NULL;
    wg_stage_deliver(pipeline, reading->inlet->entry, item);
    item->values = NULL;
}

/* Delivers `count` records from `index` on: each stretch of calm ones as a run. */
static void deliver_together(reading_t *reading, uint64_t index, const wg_record_run_t *records,
                             size_t count)
{
    wg_pipeline_t *pipeline = reading->pipeline;
    const wg_schema_t *schema = reading->decodes ? pipeline->flow->schema : NULL;
    size_t width = schema ? schema->count : 0, lane = reading->inlet->lane;
    wg_value_t values[WG_RUN_VALUES];
    uint64_t malformed =
        schema ? wg_schema_decode_each(schema, records->payloads, count, values) : 0;

    uint8_t rows[WG_RUN_MAX];
    wg_run_t run;
    run.table.height = count;
    run.table.rows = rows;
    run.keys = records->keys;
    run.roots = reading->roots ? reading->roots + index : NULL;
    run.first = address_of(reading, index);
    for (size_t row = 0; row < count; row++) {
        run.taints[row] = records->taints[row];
        run.time_ns[row] = time_of(reading, records->logical_ns[row], &run.taints[row]);
    }

    for (size_t row = 0; row < count; row++) {
        wg_time_range_t calm = wg_stage_calm(pipeline->run_end, lane);
        calm.start_ns = WG_MAX(calm.start_ns, WG_LOST_TIME + 1);
        size_t length = 0;
        while (row < count && run.time_ns[row] >= calm.start_ns && run.time_ns[row] < calm.end_ns &&
               !(malformed >> row & 1))
            rows[length++] = (uint8_t)row++;
        if (length) {
            run.table.count = length;
            run.table.room = values + width * count;
            for (size_t i = 0; i < width; i++)
                run.table.fields[i] = (wg_field_column_t){values + i * count, SIZE_MAX};
            wg_pipeline_run(pipeline, lane, reading->announces, &run);
        }
        if (row < count) {
            wg_record_t record = wg_record_in(records, row);
            deliver(reading, index + row, &record);
        }
    }
}

static void push_records(wg_pipeline_t *pipeline, size_t index, const wg_batch_t *batch)
{
    const wg_flow_t *flow = pipeline->flow;
    const wg_flow_input_t *input = &flow->inputs.items[index];
    const wg_inlet_t *inlet = &pipeline->inlets[index];
    bool side = index >= flow->merged_count;
    reading_t reading = {pipeline,
                         input,
                         inlet,
                         batch,
                         .item = {.encoded = !input->older_fields,
                                  .side = side,
                                  .input = side ? 0 : (uint32_t)index,
                                  .ingest_ns = wg_batch_utc(batch),
                                  .producer = wg_text(batch->origin.producer),
                                  .node = wg_text(batch->origin.emitter),
                                  .ancestry = &reading.ancestry},
                         .closed = flow->closed && !side};
    reading.decodes = input->descriptor->schema.type && !reading.closed &&
                      (pipeline->decodes || input->older_fields);
    reading.announces = inlet->timed && inlet->timed != inlet->entry;
    for (const wg_running_stage_t *stage = inlet->entry; reading.announces && stage != inlet->timed;
         stage++)
        reading.announces = !stage->step->screens_time;

    wg_records_t records;
    wg_records_open(&records, batch);
    reading.roots = find_roots(pipeline, &records);
    if (WG_MIN(batch->count, pipeline->run_max) >= RUN_MIN && pipeline->run_end == inlet->timed &&
        !input->older_fields) {
        wg_record_run_t run;
        for (size_t count; (count = wg_records_next_run(&records, pipeline->run_max, &run));)
            deliver_together(&reading, records.index - count, &run, count);
    } else {
        for (wg_record_t record; wg_records_next(&records, &record);)
            deliver(&reading, records.index - 1, &record);
    }
}

static void pass_gap(wg_pipeline_t *pipeline, const wg_inlet_t *inlet, const wg_batch_t *batch)
{
    for (wg_running_stage_t *stage = inlet->entry; stage; stage = stage->next) {
        if (stage->step->op->gap) {
            stage->step->op->gap(&stage->stage);
            stage->woken = true;
        }
    }
    wg_outlet_add_gap(&pipeline->outlets[0], (wg_gap_t){WG_GAP_UPSTREAM, batch->gap.missing});
    /* Nobody knows how many would have gone to each other route. Partitions come together again
     * with the first, whose gap speaks for all. */
    for (size_t i = 1; i < pipeline->flow->outputs.count; i++) {
        if (!pipeline->flow->outputs.items[i].follows)
            wg_outlet_add_gap(&pipeline->outlets[i], (wg_gap_t){WG_GAP_UPSTREAM});
    }
}

void wg_pipeline_push(wg_pipeline_t *pipeline, size_t input, const wg_batch_t *batch)
{
    pipeline->inlets[input].heard_ns = pipeline->now_ns;
    if (batch->gap.cause)
        pass_gap(pipeline, &pipeline->inlets[input], batch);
    else
        push_records(pipeline, input, batch);
}
