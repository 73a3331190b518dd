/* The debug plane (RFC 19.5): ten routes of each node, debug.internal.NODE.events.TOPIC. A route
 * has a writer only while it has a reader, so until then an event costs one comparison. */
#include "core/base/text.h"
#include "core/model/columns.h"
#include "mesh/streams.h"
#include "node/format/fields.h"
#include "node/query/audit.h"

#define SAMPLE_NS WG_SECONDS(1)

enum { METRICS, SCHEDULER, TOPICS = 10 };

static const char *const topics[TOPICS][2] = {
    [METRICS] = {"metrics", "Every counter, once a second"},
    [SCHEDULER] = {"scheduler", "The scheduler's load, once a second, and its events"},
    {"audit", "Who subscribed, published or queried, and who was denied"},
    {"taint", "Taints that a route gains or has cleared"},
    {"ack", "Acknowledgements of writes"},
    {"replay", "Replays as they begin"},
    {"topology", "Members and routes as they come and go"},
    {"link", "Connections and devices as they come and go"},
    {"mailbox", "Letters that are returned or set aside, and deadlocks"},
    {"payload", "Payloads as they are opened"},
};

typedef struct {
    struct debug *debug;
    wg_route_t route;
    wg_task_t demand;
    wg_writer_t *writer;
    wg_builder_t builder;
    uint64_t dropped; /* Since the last flush. */
} stream_t;

typedef struct debug {
    wg_node_t *node;
    wg_schema_t *schema;
    stream_t streams[TOPICS];
    size_t read_count;
    wg_buffer_t payload;
    wg_task_t flush, sample;
    int64_t sample_due_ns;
} debug_t;

static wg_value_t text_value(const char *text)
{
    return (wg_value_t){.bytes = wg_text(text ? text : "")};
}

/* Events come from deep inside the mesh, so they are only collected here. */
static void emit(stream_t *stream, const wg_event_t *event, double value)
{
    debug_t *debug = stream->debug;
    if (!stream->writer)
        return;
    const wg_descriptor_t *descriptor =
        event->route ? wg_mesh_descriptor(debug->node->mesh, event->route) : NULL;
    if (descriptor && !descriptor->visibility.debug)
        return;
    wg_task_when_idle(&debug->flush);
    if (wg_builder_full(&stream->builder)) {
        stream->dropped++;
        return;
    }
    wg_route_text_t route = event->route ? wg_route_short(event->route) : (wg_route_text_t){""};
    wg_value_t values[] = {text_value(event->what),
                           text_value(route.text),
                           text_value(event->who),
                           text_value(event->detail),
                           {.f = value}};
    debug->payload.size = 0;
    wg_schema_encode(debug->schema, values, &debug->payload);
    wg_record_t record = wg_record(wg_buffer_bytes(&debug->payload));
    wg_builder_add(&stream->builder, &record);
}

static void flush_stream(stream_t *stream)
{
    wg_batch_t *batch = wg_builder_finish(&stream->builder);
    if (batch)
        wg_writer_write(stream->writer, batch);
    if (stream->dropped)
        wg_writer_write(
            stream->writer,
            wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_OVERFLOW, stream->dropped}));
    stream->dropped = 0;
}

static void flush(void *context)
{
    debug_t *debug = context;
    for (size_t i = 0; i < TOPICS; i++)
        flush_stream(&debug->streams[i]);
}

static void on_event(void *context, const wg_event_t *event)
{
    debug_t *debug = context;
    for (size_t i = 0; debug->read_count && i < TOPICS; i++) {
        if (strcmp(topics[i][0], event->topic) == 0)
            emit(&debug->streams[i], event, 0);
    }
}

static void emit_metric(stream_t *stream, const char *name, const wg_route_t *route, double value)
{
    emit(stream, &(wg_event_t){.what = name, .route = route}, value);
    if (wg_builder_full(&stream->builder))
        flush_stream(stream);
}

static void sample_route(void *context, const wg_route_facts_t *facts)
{
    if (facts->owned && facts->descriptor->debug.metrics && wg_pattern_matches("", facts->route))
        emit_metric(context, "route_records_total", facts->route, (double)facts->records);
}

static void sample(void *context)
{
    debug_t *debug = context;
    wg_loop_t *loop = debug->node->loop;
    stream_t *metrics = &debug->streams[METRICS], *scheduler = &debug->streams[SCHEDULER];
    if (!metrics->writer && !scheduler->writer)
        return;
    emit_metric(scheduler, "timers", NULL, (double)loop->timers.count);
    emit_metric(scheduler, "ready_tasks", NULL, (double)loop->ready.count);
    emit_metric(scheduler, "lateness_seconds", NULL,
                (double)(loop->now_ns - debug->sample_due_ns) / 1e9);
    if (metrics->writer) {
        WG_MAP_EACH (entry, &loop->counters)
            emit_metric(metrics, entry->key, NULL, (double)*(uint64_t *)entry->value);
        wg_mesh_each_route(debug->node->mesh, sample_route, metrics);
    }
    debug->sample_due_ns = loop->now_ns + SAMPLE_NS;
    wg_task_at(&debug->sample, debug->sample_due_ns);
}

static void on_demand(void *context)
{
    stream_t *stream = context;
    debug_t *debug = stream->debug;
    wg_route_facts_t facts;
    bool wanted = wg_mesh_route_facts(debug->node->mesh, &stream->route, &facts) && facts.readers;
    if (wanted && !stream->writer) {
        stream->writer = wg_writer_open(debug->node->mesh,
                                        &(wg_write_spec_t){stream->route, .producer = "debug",
                                                           .kind = WG_PRODUCER_QUERY_SERVICE});
        debug->read_count++;
        debug->sample_due_ns = debug->node->loop->now_ns;
        wg_task_soon(&debug->sample);
    } else if (!wanted && stream->writer) {
        flush_stream(stream);
        wg_writer_close(stream->writer);
        stream->writer = NULL;
        debug->read_count--;
    }
}

static void declare_stream(debug_t *debug, size_t topic)
{
    wg_mesh_t *mesh = debug->node->mesh;
    stream_t *stream = &debug->streams[topic];
    stream->debug = debug;
    stream->route = (wg_route_t){WG_PLANE_DEBUG, WG_LAYER_INTERNAL, .family = "events",
                                 .variant = WG_VARIANT_META, .version = 1};
    WG_SET_TEXT(stream->route.owner, mesh->node);
    WG_SET_TEXT(stream->route.stream, topics[topic][0]);
    wg_descriptor_t *descriptor = wg_descriptor_create(&stream->route, mesh->node);
    WG_SET_TEXT(descriptor->identity.producer, "debug");
    WG_SET_TEXT(descriptor->identity.description, topics[topic][1]);
    descriptor->identity.producer_kind = WG_PRODUCER_QUERY_SERVICE;
    descriptor->schema.type = wg_schema_retain(debug->schema);
    descriptor->flow.lane = WG_LANE_DEBUG;
    wg_mesh_declare(mesh, descriptor);
    wg_descriptor_release(descriptor);
    wg_task_init(&stream->demand, mesh->loop, on_demand, stream);
    wg_mesh_watch_demand(mesh, &stream->route, &stream->demand);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config;
    wg_schema_t *schema;
    WG_TRY(wg_fields_parse_schema("DebugEvent",
                                  "what:string,route:string,who:string,detail:string,value:f64",
                                  &schema, error));
    debug_t *debug = *state = WG_NEW(debug_t);
    *debug = (debug_t){node, schema};
    wg_task_init(&debug->flush, node->loop, flush, debug);
    wg_task_init(&debug->sample, node->loop, sample, debug);
    for (size_t topic = 0; topic < TOPICS; topic++)
        declare_stream(debug, topic);
    wg_audit_listen(node, on_event, debug);
    return WG_OK;
}

static void stop(void *state)
{
    debug_t *debug = state;
    wg_audit_listen(debug->node, NULL, NULL);
    for (stream_t *stream = debug->streams; stream < debug->streams + TOPICS; stream++) {
        wg_mesh_watch_demand(debug->node->mesh, &stream->route, NULL);
        wg_task_cancel(&stream->demand);
        wg_writer_close(stream->writer);
        wg_builder_free(&stream->builder);
    }
    wg_task_cancel(&debug->flush);
    wg_task_cancel(&debug->sample);
    wg_buffer_free(&debug->payload);
    wg_schema_release(debug->schema);
    free(debug);
}

/* The simulator has no operator, and is spared ten routes for each of its many nodes. */
const wg_service_t wg_debug_service = {
    .name = "debug", .order = 901, .needs_host = true, .start = start, .stop = stop};
