/* The queries as JSON, and routes as server-sent events. */
#include "node/console/host/http.h"
#include "node/format/metadata.h"
#include "node/format/moment.h"
#include "node/query/messages.h"

enum { BLOCK_BYTES = 32 << 10 };
#define KEEP_ALIVE_NS WG_SECONDS(5)

typedef struct {
    wg_exchange_t *exchange;
    json_t *request;
    bool stream;
    uint64_t cursor_route_id; /* Of the record at which a stream starts. */
    wg_error_t error;
} reading_t;

static wg_status_t read_start(reading_t *reading, const char *name, const char *from,
                              wg_error_t *error)
{
    wg_read_spec_t *read = &reading->exchange->read;
    wg_address_t address;
    if (strcmp(from, "start") == 0 || strcmp(from, "last") == 0) {
        read->start = *from == 's' ? WG_START_FIRST : WG_START_LAST;
    } else if (wg_id_parse(from, &address)) {
        read->start = WG_START_CURSOR;
        read->cursor = address.at;
        reading->cursor_route_id = address.route_id;
    } else if (strcmp(from, "now") != 0) {
        return wg_fail(error, WG_INVALID, "`%s` takes start, last, now or a record's id", name);
    }
    return WG_OK;
}

static wg_status_t read_parameter(reading_t *reading, const char *key, const char *value,
                                  wg_error_t *error)
{
    wg_read_spec_t *read = &reading->exchange->read;
    if (strcmp(key, "since") == 0) {
        WG_TRY(wg_moment_parse(value, wg_loop_utc(reading->exchange->http->node->loop),
                               &read->since_utc_ns, error));
        read->start = WG_START_TIME;
        wg_json_set_ns(reading->request, "since_utc_ns", read->since_utc_ns);
        return WG_OK;
    }
    if (reading->stream && strcmp(key, "from") == 0)
        return read_start(reading, key, value, error);
    return wg_request_set(reading->request, strcmp(key, "route") == 0 ? "pattern" : key, value,
                          error);
}

static enum MHD_Result on_parameter(void *context, enum MHD_ValueKind kind, const char *key,
                                    const char *value)
{
    (void)kind;
    reading_t *reading = context;
    return read_parameter(reading, key, value ? value : "", &reading->error) == WG_OK ? MHD_YES
                                                                                      : MHD_NO;
}

static wg_status_t read_request(reading_t *reading, wg_error_t *error)
{
    wg_exchange_t *exchange = reading->exchange;
    exchange->http->mhd.get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND,
                                              on_parameter, reading);
    if (error->status != WG_OK || !reading->stream)
        return error->status;
    const char *resumed = exchange->http->mhd.lookup_connection_value(
        exchange->connection, MHD_HEADER_KIND, "Last-Event-ID");
    if (resumed)
        WG_TRY(read_start(reading, "Last-Event-ID", resumed, error));
    wg_read_spec_t *read = &exchange->read;
    WG_TRY(wg_route_parse(wg_json_text_of(reading->request, "pattern"), &read->route, error));
    wg_mesh_unalias(exchange->http->node->mesh, &read->route);
    wg_json_set_route(reading->request, "pattern", &read->route);
    if (read->start == WG_START_CURSOR && reading->cursor_route_id != wg_route_id(&read->route))
        return wg_fail(error, WG_INVALID, "the record to start from is not of %s",
                       wg_route_short(&read->route).text);
    return WG_OK;
}

static void on_answer(void *context, const wg_error_t *error, json_t *response)
{
    wg_exchange_t *exchange = context;
    json_t *body = error ? json_object() : json_incref(response);
    wg_json_set_text(body, "error", error ? error->message : NULL);
    json_object_del(body, "items");
    wg_json_write(body, &exchange->body);
    json_decref(body);
    exchange->query = NULL;
    exchange->status = error ? wg_http_status(error->status) : MHD_HTTP_OK;
    wg_exchange_resume(exchange);
}

/* A suspended connection does not notice that its client has gone until it writes. */
static void keep_alive(void *context)
{
    wg_exchange_t *exchange = context;
    if (exchange->body.size == 0)
        wg_buffer_printf(&exchange->body, ":\n\n");
    wg_exchange_resume(exchange);
    wg_task_after(&exchange->keep_alive, KEEP_ALIVE_NS);
}

static ssize_t give_events(void *context, uint64_t position, char *into, size_t room)
{
    (void)position;
    wg_exchange_t *exchange = context;
    wg_buffer_t *body = &exchange->body;
    bool rested = !wg_task_pending(&exchange->breathe);
    if (body->size == 0 && !exchange->ended && rested) {
        exchange->ended = !wg_event_feed_fill(exchange->feed, body);
        /* One fill a turn, so that a long history does not keep the data path waiting. */
        if (body->size)
            wg_task_after(&exchange->breathe, 1);
    }
    if (body->size == 0 && exchange->ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    size_t size = WG_MIN(room, body->size - exchange->sent);
    if (size == 0) {
        wg_exchange_suspend(exchange);
        return 0;
    }
    memcpy(into, body->data + exchange->sent, size);
    exchange->sent += size;
    if (exchange->sent == body->size)
        exchange->sent = body->size = 0;
    return (ssize_t)size;
}

static enum MHD_Result open_stream(wg_exchange_t *exchange)
{
    wg_node_t *node = exchange->http->node;
    exchange->read.changed = wg_exchange_resume;
    exchange->read.context = exchange;
    exchange->feed = wg_event_feed_open(node->mesh, &exchange->caller, &exchange->read);
    exchange->body.size = 0;
    wg_task_init(&exchange->breathe, node->loop, wg_exchange_resume, exchange);
    wg_task_init(&exchange->keep_alive, node->loop, keep_alive, exchange);
    keep_alive(exchange);
    return wg_exchange_queue(exchange, MHD_HTTP_OK, "text/event-stream",
                             exchange->http->mhd.create_response_from_callback(
                                 MHD_SIZE_UNKNOWN, BLOCK_BYTES, give_events, exchange, NULL));
}

/* A stream is first described, so that an unknown or forbidden route gets its proper status. */
static const char *query_for(const char *name)
{
    return !strcmp(name, "describe") || !strcmp(name, "stream") ? "describe_route"
           : !strcmp(name, "validate")                          ? "validate_graph"
                                                                : name;
}

enum MHD_Result wg_api_handle(wg_exchange_t *exchange, const char *name)
{
    bool stream = strcmp(name, "stream") == 0;
    if (exchange->status == MHD_HTTP_OK && stream)
        return open_stream(exchange);
    if (exchange->status)
        return wg_exchange_send(exchange, exchange->status, "application/json");
    if (exchange->query)
        return MHD_NO; /* Woken with no answer: the server is stopping. */
    reading_t reading = {exchange, json_object(), stream};
    wg_json_set_text(reading.request, "query", query_for(name));
    if (read_request(&reading, &reading.error) == WG_OK)
        exchange->query = wg_query_start(
            exchange->http->node, &(wg_query_spec_t){&exchange->caller, reading.request,
                                                     .answered = on_answer, .context = exchange});
    json_decref(reading.request);
    if (!exchange->query)
        return wg_exchange_fail(exchange, &reading.error);
    wg_exchange_suspend(exchange);
    return MHD_YES;
}
