/* The query plane as streams (RFC 19.1): each record of a node's request route is a QueryRequest,
 * and is answered by a QueryResponse on its response route. Requests are taken only while there
 * is room for responses, so the routes' credits pace whoever asks. */
#include "core/model/columns.h"
#include "core/model/extra.h"
#include "node/query/job.h"
#include "node/query/messages.h"

enum { OPEN_MAX = 16, ASKERS_MAX = 1024 };

typedef struct {
    struct ports *ports;
    wg_query_t *query; /* NULL while the slot is free. */
    json_t *request;
} slot_t;

typedef struct ports {
    wg_node_t *node;
    wg_route_t requests, responses;
    wg_reader_t *reader;
    wg_writer_t *writer;
    wg_map_t askers; /* A producer's incarnation to its wg_caller_t. */
    wg_batch_t *batch;
    wg_records_t records;
    slot_t slots[OPEN_MAX];
    wg_task_t pump;
    wg_hook_t hook;
} ports_t;

typedef struct {
    const ports_t *ports;
    const char *producer;
    const wg_caller_t *caller;
    bool doubtful;
} search_t;

static void compare_party(void *context, const wg_party_facts_t *party)
{
    search_t *search = context;
    if (!party->writes || !wg_route_equal(party->route, &search->ports->requests) ||
        strcmp(party->name, search->producer) != 0)
        return;
    const wg_caller_t *caller = party->caller, *other = search->caller;
    search->doubtful |= !caller || caller->node[0] ||
                        (other && (other->identity.kind != caller->identity.kind ||
                                   other->identity.uid != caller->identity.uid ||
                                   strcmp(other->identity.name, caller->identity.name) != 0));
    search->caller = caller;
}

/* Notes who asks while the connection is still there to prove it. */
static wg_batch_t *admit(void *context, wg_batch_t *batch, wg_refusal_t *refusal)
{
    ports_t *ports = context;
    if (wg_map_get(&ports->askers, WG_KEY(batch->origin.incarnation)))
        return batch;
    search_t search = {ports, batch->origin.producer};
    wg_mesh_each_party(ports->node->mesh, compare_party, &search);
    if (!search.caller || search.doubtful) {
        wg_fail(&refusal->error, WG_DENIED,
                "publish queries on the node that is to answer, under a producer name of your own");
        wg_batch_release(batch);
        return NULL;
    }
    if (ports->askers.entries.count == ASKERS_MAX) {
        const wg_entry_t *oldest = WG_OWNER(ports->askers.entries.first, wg_entry_t, link);
        free(wg_map_remove(&ports->askers, wg_bytes(oldest->key, oldest->key_size)));
    }
    wg_caller_t *caller = WG_NEW(wg_caller_t);
    *caller = *search.caller;
    wg_map_put(&ports->askers, WG_KEY(batch->origin.incarnation), caller);
    return batch;
}

static void respond(ports_t *ports, const json_t *request, const wg_error_t *error, json_t *answer)
{
    json_t *response =
        error ? json_pack("{sssi}", "node", ports->node->mesh->node, "status", (int)error->status)
              : json_incref(answer);
    wg_json_set_text(response, "error", error ? error->message : NULL);
    wg_json_set_text(response, "correlation_id", wg_json_text_of(request, "correlation_id"));
    wg_buffer_t payload = {0}, id = {0}, extra = {0};
    wg_response_pack(response, &payload);
    if (wg_json_base64(json_object_get(request, "correlation_id"), &id) &&
        id.size <= WG_KEY_MAX_BYTES)
        wg_pb_bytes(&extra, WG_EXTRA_CORRELATION, wg_buffer_bytes(&id));
    wg_record_t record = wg_record(wg_buffer_bytes(&payload));
    record.extra = wg_buffer_bytes(&extra);
    if (payload.size <= WG_RECORD_MAX_BYTES)
        wg_writer_write(ports->writer, wg_batch_of(&record));
    else
        respond(ports, error ? NULL : request,
                &(wg_error_t){WG_LIMIT, "the response is too large; lower `limit`"}, NULL);
    wg_buffer_free(&payload);
    wg_buffer_free(&id);
    wg_buffer_free(&extra);
    json_decref(response);
}

static void on_answer(void *context, const wg_error_t *error, json_t *response)
{
    slot_t *slot = context;
    respond(slot->ports, slot->request, error, response);
    slot->query = NULL;
    wg_task_soon(&slot->ports->pump);
}

static void begin(slot_t *slot, wg_bytes_t payload)
{
    ports_t *ports = slot->ports;
    const wg_caller_t *caller =
        wg_map_get(&ports->askers, WG_KEY(ports->batch->origin.incarnation));
    json_t *request = slot->request = wg_request_unpack(payload);
    if (!request)
        respond(ports, NULL, &(wg_error_t){WG_INVALID, "that is not a QueryRequest"}, NULL);
    else if (!caller)
        respond(ports, request, &(wg_error_t){WG_LIMIT, "too many clients are asking"}, NULL);
    else
        slot->query =
            wg_query_start(ports->node, &(wg_query_spec_t){caller, request, .typed = true,
                                                           .answered = on_answer, .context = slot});
    json_decref(request);
}

static bool next_request(ports_t *ports, wg_record_t *record)
{
    while (!ports->batch || !wg_records_next(&ports->records, record)) {
        wg_batch_release(ports->batch);
        ports->batch = wg_reader_next(ports->reader);
        if (!ports->batch)
            return false;
        if (ports->batch->gap.cause) /* Requests were lost, so their responses are. */
            wg_writer_write(
                ports->writer,
                wg_batch_create_gap((wg_cursor_t){0}, 1,
                                    (wg_gap_t){WG_GAP_UPSTREAM, ports->batch->gap.missing}));
        wg_records_open(&ports->records, ports->batch);
    }
    return true;
}

static void pump(void *context)
{
    ports_t *ports = context;
    wg_record_t record;
    for (slot_t *slot = ports->slots; slot < ports->slots + OPEN_MAX; slot++) {
        while (!slot->query && wg_writer_has_room(ports->writer) && next_request(ports, &record))
            begin(slot, record.payload);
    }
}

static wg_route_t declare_port(wg_mesh_t *mesh, wg_variant_t variant)
{
    wg_route_t route = {WG_PLANE_QUERY, WG_LAYER_INTERNAL, "", "mesh", "queries", variant, 1};
    WG_SET_TEXT(route.owner, mesh->node);
    wg_descriptor_t *descriptor = wg_descriptor_create(&route, mesh->node);
    descriptor->flow.lane = WG_LANE_DEBUG;
    descriptor->visibility.level = WG_EXPORT_RUNTIME;
    /* Its readers see each other's answers, so reading is a role of its own. */
    descriptor->security.read = (wg_names_t){{"query"}, 1};
    descriptor->debug.peek = false;
    bool requests = variant == WG_VARIANT_QUERY_REQUEST;
    WG_SET_TEXT(descriptor->identity.description,
                requests ? "QueryRequest messages" : "QueryResponse messages");
    WG_SET_TEXT(descriptor->identity.producer, requests ? "" : "query");
    descriptor->identity.producer_kind =
        requests ? WG_PRODUCER_APPLICATION : WG_PRODUCER_QUERY_SERVICE;
    wg_mesh_declare(mesh, descriptor);
    wg_descriptor_release(descriptor);
    return route;
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config, (void)error;
    ports_t *ports = *state = WG_NEW(ports_t);
    ports->node = node;
    for (size_t i = 0; i < OPEN_MAX; i++)
        ports->slots[i].ports = ports;
    wg_task_init(&ports->pump, node->loop, pump, ports);
    ports->requests = declare_port(node->mesh, WG_VARIANT_QUERY_REQUEST);
    ports->responses = declare_port(node->mesh, WG_VARIANT_QUERY_RESPONSE);
    ports->hook = (wg_hook_t){WG_HOOK_GATE, admit, ports};
    wg_mesh_hook(node->mesh, &ports->requests, &ports->hook);
    ports->writer =
        wg_writer_open(node->mesh, &(wg_write_spec_t){ports->responses, .producer = "query",
                                                      .kind = WG_PRODUCER_QUERY_SERVICE,
                                                      .changed = pump, .context = ports});
    ports->reader =
        wg_reader_open(node->mesh, &(wg_read_spec_t){ports->requests, .name = "query",
                                                     .changed = pump, .context = ports});
    wg_task_soon(&ports->pump);
    return WG_OK;
}

static void stop(void *state)
{
    ports_t *ports = state;
    for (size_t i = 0; i < OPEN_MAX; i++)
        wg_query_cancel(ports->slots[i].query);
    wg_mesh_unhook(&ports->hook);
    wg_task_cancel(&ports->pump);
    wg_batch_release(ports->batch);
    wg_reader_close(ports->reader);
    wg_writer_close(ports->writer);
    wg_map_clear(&ports->askers, free);
    free(ports);
}

/* The simulator has no clients of these routes, and is spared them. */
const wg_service_t wg_query_ports_service = {
    .name = "query ports", .order = 902, .needs_host = true, .start = start, .stop = stop};
