#include "support/rig.h"

#include <stdarg.h>
#include <stdio.h>

#include "node/engine/plan.h"
#include "unit.h"

#define PREAMBLE                                                                                   \
    "nodes: {a: {}, b: {}}\n"                                                                      \
    "schemas: {In: {t: i64, k: i64, x: i64}}\n"                                                    \
    "routes:\n"                                                                                    \
    "  read.raw.a.a.left: {node: a, schema: In, time: {field: t, unit: ms}, key: k}\n"             \
    "  read.raw.a.a.right: {node: a, schema: In, time: {field: t, unit: ms}, key: k}\n"

/* A route's history, with one record in each batch. */
typedef struct {
    wg_queue_t batches;
    int64_t watermark_ns;
} history_t;

typedef struct {
    const wg_flow_t *flow;
    wg_pipeline_t *pipeline;
    wg_map_t store;
    size_t cursors[WG_FLOW_MAX_INPUTS];
} running_t;

struct rig {
    uint64_t random;
    int64_t now_ns;
    bool steady;
    wg_taints_t taints;
    wg_deployment_t *deployment;
    wg_graph_t *graph;
    running_t *flows;
    wg_map_t histories;
    rig_rows_t rows;
    wg_buffer_t text;
};

static uint64_t below(rig_t *rig, uint64_t bound)
{
    return wg_random_next(&rig->random) % bound;
}

static history_t *history_of(rig_t *rig, const wg_descriptor_t *descriptor)
{
    uint64_t id = wg_route_id(&descriptor->identity.route);
    history_t *history = wg_map_get(&rig->histories, WG_KEY(id));
    if (!history) {
        history = WG_NEW(history_t);
        history->watermark_ns = WG_NO_TIME;
        wg_map_put(&rig->histories, WG_KEY(id), history);
    }
    return history;
}

static const wg_descriptor_t *named(const rig_t *rig, const char *name)
{
    for (size_t i = 0; i < rig->deployment->routes.count; i++)
        if (strcmp(rig->deployment->routes.items[i]->descriptor->identity.route.stream, name) == 0)
            return rig->deployment->routes.items[i]->descriptor;
    ck_abort_msg("there is no route %s", name);
    return NULL;
}

static void release_blob(void *blob)
{
    wg_blob_release(blob);
}

static void stop_flows(rig_t *rig)
{
    for (size_t i = 0; rig->graph && i < rig->graph->flows.count; i++) {
        wg_pipeline_destroy(rig->flows[i].pipeline);
        wg_map_clear(&rig->flows[i].store, release_blob);
    }
    free(rig->flows);
    wg_deployment_release(rig->deployment);
}

void rig_reload(rig_t *rig, const char *routes)
{
    rig_t old = *rig;
    wg_error_t error;
    rig->text.size = 0;
    wg_buffer_printf(&rig->text, PREAMBLE "%s\n", routes);
    ck_assert_ok(wg_deployment_parse("rig", wg_buffer_bytes(&rig->text), &rig->deployment, &error),
                 error);
    rig->graph =
        ((wg_engine_plan_t *)wg_deployment_config(rig->deployment, &wg_engine_service))->graph;
    rig->flows = wg_alloc(rig->graph->flows.count * sizeof *rig->flows);
    for (size_t i = 0; i < rig->graph->flows.count; i++) {
        running_t *running = &rig->flows[i];
        running->flow = rig->graph->flows.items[i];
        running->pipeline = wg_pipeline_create(running->flow, true, rig->now_ns);
        if (old.graph) {
            wg_pipeline_inherit(running->pipeline, old.flows[i].pipeline);
            memcpy(running->cursors, old.flows[i].cursors, sizeof running->cursors);
        }
    }
    stop_flows(&old);
}

rig_t *rig_create(uint64_t seed, const char *routes, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, routes);
    vsnprintf(text, sizeof text, routes, arguments);
    va_end(arguments);
    rig_t *rig = WG_NEW(rig_t);
    rig->random = seed;
    rig_reload(rig, text);
    return rig;
}

void rig_destroy(rig_t *rig)
{
    stop_flows(rig);
    WG_MAP_EACH (entry, &rig->histories)
        wg_queue_clear(&((history_t *)entry->value)->batches);
    wg_map_clear(&rig->histories, free);
    wg_buffer_free(&rig->text);
    free(rig->rows.items);
    free(rig);
}

static void append(rig_t *rig, history_t *history, wg_batch_t *batch)
{
    batch->at = (wg_cursor_t){1, history->batches.count};
    batch->ingest_ns = rig->now_ns;
    batch->origin.utc_offset_ns = 0;
    wg_queue_push(&history->batches, batch);
}

void rig_write(rig_t *rig, const char *name, int64_t t, int64_t k, int64_t x)
{
    const wg_descriptor_t *descriptor = named(rig, name);
    rig->text.size = 0;
    wg_schema_encode(descriptor->schema.type, (wg_value_t[]){{.i = t}, {.i = k}, {.i = x}},
                     &rig->text);
    wg_record_t record = wg_record(wg_buffer_bytes(&rig->text));
    record.logical_ns = t == RIG_LOST ? WG_NO_TIME : WG_MS(t);
    record.taints = rig->taints;
    rig->taints = 0;
    append(rig, history_of(rig, descriptor), wg_batch_of(&record));
}

void rig_taint(rig_t *rig, wg_taints_t taints)
{
    rig->taints = taints;
}

void rig_steady(rig_t *rig)
{
    rig->steady = true;
}

void rig_gap(rig_t *rig, const char *name, uint64_t missing)
{
    append(rig, history_of(rig, named(rig, name)),
           wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_LINK, missing}));
}

static void put(void *store, wg_bytes_t key, const wg_bytes_t *value)
{
    wg_blob_release(wg_map_remove(store, key));
    if (!value)
        return;
    wg_blob_t *blob = wg_blob_create(value->size);
    if (value->size)
        memcpy(blob->data, value->data, value->size);
    wg_map_put(store, key, blob);
}

static void commit(rig_t *rig, running_t *running)
{
    for (size_t o = 0; o < running->flow->outputs.count; o++) {
        history_t *history = history_of(rig, running->flow->outputs.items[o].descriptor);
        for (wg_batch_t *batch; (batch = wg_pipeline_take(running->pipeline, o));) {
            wg_records_t records;
            wg_records_open(&records, batch);
            for (wg_record_t record; wg_records_next(&records, &record);) {
                ck_assert_msg(record.logical_ns >= history->watermark_ns ||
                                  record.logical_ns == WG_NO_TIME,
                              "a promise was broken");
                append(rig, history, wg_batch_of(&record));
            }
            if (batch->gap.cause)
                append(rig, history, wg_batch_copy(batch));
            wg_batch_release(batch);
        }
        history->watermark_ns =
            WG_MAX(history->watermark_ns, wg_pipeline_watermark(running->pipeline, o));
    }
    wg_pipeline_save(running->pipeline, put, &running->store);
}

static void restart(rig_t *rig, running_t *running)
{
    wg_pipeline_t *fresh = wg_pipeline_create(running->flow, true, rig->now_ns);
    if (below(rig, 2)) {
        wg_pipeline_inherit(fresh, running->pipeline);
        wg_map_clear(&running->store, release_blob);
    }
    WG_MAP_EACH (entry, &running->store) {
        const wg_blob_t *value = entry->value;
        ck_assert(wg_pipeline_load(fresh, wg_bytes(entry->key, entry->key_size),
                                   wg_bytes(value->data, value->size)));
    }
    wg_pipeline_destroy(running->pipeline);
    running->pipeline = fresh;
    wg_pipeline_save(fresh, put, &running->store);
}

/* Gives an input a batch of some length; false if it has nothing more. */
static bool feed(rig_t *rig, running_t *running, size_t input)
{
    const history_t *history = history_of(rig, running->flow->inputs.items[input].descriptor);
    size_t *cursor = &running->cursors[input];
    if (*cursor == history->batches.count) {
        wg_pipeline_promise(running->pipeline, input, history->watermark_ns);
        return false;
    }
    const wg_batch_t *first = wg_queue_at(&history->batches, *cursor);
    if (first->gap.cause) {
        wg_pipeline_push(running->pipeline, input, first);
        ++*cursor;
        return true;
    }
    wg_builder_t builder = {0};
    for (uint64_t left = 1 + below(rig, 1 + below(rig, 40));
         left-- && *cursor < history->batches.count; ++*cursor) {
        wg_records_t records;
        wg_record_t record;
        const wg_batch_t *next = wg_queue_at(&history->batches, *cursor);
        wg_records_open(&records, next);
        if (next->ingest_ns != first->ingest_ns || !wg_records_next(&records, &record))
            break;
        wg_builder_add(&builder, &record);
    }
    wg_batch_t *batch = wg_builder_finish(&builder);
    batch->at = first->at;
    batch->origin = first->origin;
    batch->ingest_ns = first->ingest_ns;
    wg_pipeline_push(running->pipeline, input, batch);
    wg_batch_release(batch);
    wg_builder_free(&builder);
    return true;
}

static void run_flow(rig_t *rig, running_t *running)
{
    size_t count = running->flow->inputs.count;
    for (bool more = true; more;) {
        wg_pipeline_clock(running->pipeline, rig->now_ns, rig->now_ns);
        size_t first = below(rig, count);
        more = false;
        for (size_t i = 0; i < count && !more; i++)
            more = feed(rig, running, (first + i) % count);
        wg_pipeline_tick(running->pipeline);
        commit(rig, running);
        if (more && below(rig, rig->steady ? 200 : 8) == 0)
            restart(rig, running);
    }
}

void rig_run(rig_t *rig, int64_t wait_ns)
{
    for (int pass = 0; pass < 2; pass++) {
        rig->now_ns += pass ? wait_ns : 0;
        for (size_t i = 0; i < rig->graph->flows.count; i++)
            run_flow(rig, &rig->flows[i]);
    }
}

void rig_finish(rig_t *rig)
{
    for (size_t i = 0; i < rig->graph->ports.count; i++)
        if (!rig->graph->ports.items[i]->derived)
            history_of(rig, rig->graph->ports.items[i]->descriptor)->watermark_ns = WG_SECONDS(1e6);
    rig_run(rig, 0);
}

rig_rows_t *rig_rows(rig_t *rig, const char *name)
{
    const wg_schema_t *schema = named(rig, name)->schema.type;
    const history_t *history = history_of(rig, named(rig, name));
    rig->rows.count = 0;
    for (size_t i = 0; i < history->batches.count; i++) {
        rig_row_t row = {.gap = wg_queue_at(&history->batches, i)->gap};
        wg_records_t records;
        wg_record_t record;
        wg_value_t values[WG_FIELDS_MAX];
        wg_records_open(&records, wg_queue_at(&history->batches, i));
        if (wg_records_next(&records, &record) &&
            wg_schema_decode(schema, record.payload, values)) {
            for (size_t f = 0; f < schema->count; f++)
                row.fields[f] = wg_value_number(schema->fields[f].type, values[f]);
            row.time_ns = record.logical_ns;
            row.taints = record.taints;
        }
        WG_PUSH(rig->rows, row);
    }
    return &rig->rows;
}

const char *rig_text(rig_t *rig, const char *name)
{
    const rig_rows_t *rows = rig_rows(rig, name);
    wg_buffer_t *text = &rig->text;
    text->size = 0;
    for (const rig_row_t *row = rows->items; rows->count && row < rows->items + rows->count;
         row++) {
        wg_buffer_printf(text, "%s", text->size ? " " : "");
        if (row->gap.cause)
            wg_buffer_printf(text, "gap:%s:%d", wg_gap_name(row->gap.cause), (int)row->gap.missing);
        for (size_t f = 0; !row->gap.cause && f < named(rig, name)->schema.type->count; f++)
            wg_buffer_printf(text, "%s%g", f ? "," : "", row->fields[f]);
        if (row->taints)
            wg_buffer_printf(text, "[%s]", wg_taints_text(rig->graph, row->taints));
    }
    return wg_buffer_text(text);
}
