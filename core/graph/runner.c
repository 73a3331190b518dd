#include <wiregraph/runner.h>

#include "core/graph/pipeline.h"

typedef struct {
    const wg_descriptor_t *descriptor;
    uint64_t route_id, offset;
    wg_batch_t *last;
    wg_watcher_t *watcher;
    void *context;
} port_t;

struct wg_runner {
    const wg_graph_t *graph;
    port_t *ports;
    wg_pipeline_t **pipelines;
    int64_t now_ns;
    wg_builder_t builder; /* What has been written to `writing`. */
    port_t *writing;
    wg_buffer_t payload;
    wg_item_t item;
    wg_value_t values[WG_FIELDS_MAX];
};

wg_runner_t *wg_runner_create(const wg_graph_t *graph)
{
    wg_runner_t *runner = WG_NEW(wg_runner_t);
    runner->graph = graph;
    runner->ports = wg_alloc((graph->ports.count + 1) * sizeof *runner->ports);
    for (size_t i = 0; i < graph->ports.count; i++) {
        const wg_descriptor_t *descriptor = graph->ports.items[i]->descriptor;
        runner->ports[i] = (port_t){descriptor, wg_route_id(&descriptor->identity.route)};
    }
    runner->pipelines = wg_alloc((graph->flows.count + 1) * sizeof *runner->pipelines);
    for (size_t i = 0; i < graph->flows.count; i++)
        runner->pipelines[i] = wg_pipeline_create(graph->flows.items[i], false, 0);
    return runner;
}

void wg_runner_destroy(wg_runner_t *runner)
{
    if (!runner)
        return;
    for (size_t i = 0; i < runner->graph->flows.count; i++)
        wg_pipeline_destroy(runner->pipelines[i]);
    for (size_t i = 0; i < runner->graph->ports.count; i++)
        wg_batch_release(runner->ports[i].last);
    wg_builder_free(&runner->builder);
    wg_buffer_free(&runner->payload);
    free(runner->pipelines);
    free(runner->ports);
    free(runner);
}

static port_t *port_at(const wg_runner_t *runner, uint32_t id)
{
    WG_ASSERT(wg_graph_port(runner->graph, id));
    return &runner->ports[id - 1];
}

static port_t *port_of(const wg_runner_t *runner, const wg_descriptor_t *descriptor)
{
    port_t *port = runner->ports;
    while (port->descriptor != descriptor)
        port++;
    return port;
}

void wg_runner_watch(wg_runner_t *runner, wg_readable_t port, wg_watcher_t *watcher, void *context)
{
    port_at(runner, port.id)->watcher = watcher;
    port_at(runner, port.id)->context = context;
}

static const wg_item_t *open_record(wg_runner_t *runner, const port_t *port,
                                    const wg_record_t *record, uint64_t offset)
{
    const wg_schema_t *schema = port->descriptor->schema.type;
    bool typed = schema && wg_schema_decode(schema, record->payload, runner->values);
    runner->item = (wg_item_t){typed ? runner->values : NULL,
                               record->payload,
                               .encoded = true,
                               .time_ns = record->logical_ns,
                               .device_ns = record->device_ns,
                               .ingest_ns = WG_NO_TIME,
                               .taints = record->taints,
                               .key = record->key,
                               .extra = record->extra,
                               .sequence = offset};
    return &runner->item;
}

const wg_item_t *wg_runner_latest(wg_runner_t *runner, wg_readable_t readable)
{
    const port_t *port = port_at(runner, readable.id);
    if (!port->last)
        return NULL;
    wg_records_t records;
    wg_record_t last = {0};
    wg_records_open(&records, port->last);
    for (wg_record_t record; wg_records_next(&records, &record);)
        last = record;
    return open_record(runner, port, &last, wg_batch_end(port->last).offset - 1);
}

static void show(wg_runner_t *runner, const port_t *port, const wg_batch_t *batch)
{
    if (batch->gap.cause)
        port->watcher(port->context, NULL, batch->gap.missing);
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record);)
        port->watcher(port->context,
                      open_record(runner, port, &record, batch->at.offset + records.index - 1), 0);
}

/* Gives the port's readers a batch, which it takes, or with NULL a promise. */
static void publish(wg_runner_t *runner, port_t *port, wg_batch_t *batch, int64_t time_ns)
{
    if (batch) {
        batch->at = (wg_cursor_t){1, port->offset};
        batch->sequence = port->offset;
        batch->ingest_ns = runner->now_ns;
        batch->origin.utc_offset_ns = 0;
        port->offset += batch->count;
    }
    for (size_t f = 0; f < runner->graph->flows.count; f++) {
        const wg_flow_t *flow = runner->graph->flows.items[f];
        for (size_t i = 0; i < flow->inputs.count; i++) {
            if (flow->inputs.items[i].route_id == port->route_id && batch)
                wg_pipeline_push(runner->pipelines[f], i, batch);
            else if (flow->inputs.items[i].route_id == port->route_id)
                wg_pipeline_promise(runner->pipelines[f], i, time_ns);
        }
    }
    if (batch && port->watcher)
        show(runner, port, batch);
    if (batch && !batch->gap.cause) {
        wg_batch_release(port->last);
        port->last = batch;
    } else {
        wg_batch_release(batch);
    }
}

int64_t wg_runner_run(wg_runner_t *runner, int64_t now_ns)
{
    runner->now_ns = WG_MAX(runner->now_ns, now_ns);
    for (size_t f = 0; f < runner->graph->flows.count; f++)
        wg_pipeline_clock(runner->pipelines[f], runner->now_ns, runner->now_ns);
    if (runner->builder.count)
        publish(runner, runner->writing, wg_builder_finish(&runner->builder), 0);

    int64_t next_ns = WG_NEVER;
    for (size_t f = 0; f < runner->graph->flows.count; f++) {
        const wg_flow_t *flow = runner->graph->flows.items[f];
        wg_pipeline_t *pipeline = runner->pipelines[f];
        int64_t due_ns = wg_pipeline_tick(pipeline);
        next_ns = WG_MIN(next_ns, due_ns);
        for (size_t o = 0; o < flow->outputs.count; o++) {
            port_t *port = port_of(runner, flow->outputs.items[o].descriptor);
            for (wg_batch_t *batch; (batch = wg_pipeline_take(pipeline, o));)
                publish(runner, port, batch, 0);
            publish(runner, port, NULL, wg_pipeline_watermark(pipeline, o));
        }
    }
    return next_ns;
}

wg_status_t wg_runner_write(wg_runner_t *runner, wg_writable_t writable, const wg_item_t *item,
                            wg_error_t *error)
{
    port_t *port = port_at(runner, writable.id);
    const wg_descriptor_t *descriptor = port->descriptor;
    const wg_schema_t *schema = descriptor->schema.type;
    if (wg_graph_port(runner->graph, writable.id)->derived ||
        descriptor->identity.route.plane == WG_PLANE_STATE)
        return wg_fail(error, WG_DENIED, "%s is read-only: its records come from operators",
                       wg_route_short(&descriptor->identity.route).text);
    if (schema && !item->values)
        return wg_fail(error, WG_INVALID, "a record of schema %s needs values", schema->name);

    wg_record_t record = {item->payload, item->key, .logical_ns = item->time_ns,
                          .device_ns = WG_NO_TIME, .taints = item->taints};
    if (schema) {
        WG_TRY(wg_values_check(schema, item->values, error));
        runner->payload.size = 0;
        wg_schema_encode(schema, item->values, &runner->payload);
        record.payload = wg_buffer_bytes(&runner->payload);
    }
    int field = descriptor->time.field[0] ? wg_schema_find(schema, descriptor->time.field) : -1;
    if (field >= 0)
        record.logical_ns = wg_value_time(schema->fields[field].type, item->values[field],
                                          descriptor->time.unit_ns);
    if (field >= 0 && record.logical_ns == WG_NO_TIME)
        record.taints |= WG_TIME_UNKNOWN;
    if (record.payload.size > WG_RECORD_MAX_BYTES || record.key.size > WG_KEY_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "a record has at most %d bytes, and its key %d",
                       WG_RECORD_MAX_BYTES, WG_KEY_MAX_BYTES);

    if (runner->builder.count && (runner->writing != port || wg_builder_full(&runner->builder)))
        wg_runner_run(runner, runner->now_ns);
    runner->writing = port;
    wg_builder_add(&runner->builder, &record);
    return WG_OK;
}

void wg_runner_promise(wg_runner_t *runner, wg_writable_t port, int64_t time_ns)
{
    wg_runner_run(runner, runner->now_ns);
    publish(runner, port_at(runner, port.id), NULL, time_ns);
}
