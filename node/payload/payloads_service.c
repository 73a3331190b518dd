/* Answers the calls of payload.proto: opens payloads for clients, and passes demands to the
 * publishers that keep their own (RFC 8.4.1). */
#include "core/base/text.h"
#include "node/payload/opening.h"
#include "proto/message.h"
#include "wiregraph/v1/payload.pb-c.h"

#define POLL_NS WG_SECONDS(10)
#define ABSENT_NS WG_SECONDS(15) /* Between the calls of a source, after which it has gone. */
#define PRESENCE_NS WG_MS(500)
enum { SOURCES_MAX = 1024, DEMANDS_MAX = 1024 };

typedef struct {
    wg_openings_t openings;
    wg_provider_t provider;
    wg_map_t sources; /* By the start of their ids: "ROUTE@NODE/SOURCE/". */
    uint64_t last_demand;
} service_t;

typedef struct {
    wg_link_t link;
    wg_request_t *request;
    uint64_t id; /* 0 until the source is told. */
} demand_t;

typedef struct {
    service_t *service;
    wg_buffer_t prefix;
    wg_request_t *poll;
    wg_list_t demands;
    wg_task_t step;
    int64_t called_ns;
} source_t;

extern const wg_service_t wg_payloads_service;

wg_openings_t *wg_openings_of(const wg_node_t *node)
{
    return &((service_t *)wg_node_service(node, &wg_payloads_service))->openings;
}

static void on_opened(void *request, const wg_error_t *error, wg_bytes_t payload)
{
    if (error)
        wg_request_fail(request, error);
    else
        wg_request_reply(request, payload);
}

static void on_open(void *context, wg_request_t *request)
{
    wg_payload_open(&((service_t *)context)->openings, request->body, &request->caller, on_opened,
                    request);
}

/* A NULL payload is one that is gone. */
static void meet(demand_t *demand, const wg_bytes_t *payload)
{
    wg_error_t error;
    wg_fail(&error, WG_GONE, "the payload is gone: its publisher no longer serves it");
    on_opened(demand->request, payload ? NULL : &error, payload ? *payload : (wg_bytes_t){0});
    wg_list_remove(&demand->link);
    free(demand);
}

static void drop_source(source_t *source)
{
    WG_LIST_EACH (demand_t, demand, &source->demands, link)
        meet(demand, NULL);
    if (source->poll)
        wg_request_reply(source->poll, (wg_bytes_t){0});
    wg_map_remove(&source->service->sources, wg_buffer_bytes(&source->prefix));
    wg_task_cancel(&source->step);
    wg_buffer_free(&source->prefix);
    free(source);
}

static void step(void *context)
{
    source_t *source = context;
    int64_t silent_ns = source->step.loop->now_ns - source->called_ns;
    if (source->poll ? wg_request_abandoned(source->poll) : silent_ns >= POLL_NS + ABSENT_NS) {
        drop_source(source);
        return;
    }
    wg_task_after(&source->step, PRESENCE_NS);
    demand_t *demand = WG_OWNER(source->demands.first, demand_t, link);
    if (!source->poll || (!demand && silent_ns < POLL_NS))
        return;
    Wiregraph__V1__PayloadDemand message = WIREGRAPH__V1__PAYLOAD_DEMAND__INIT;
    wg_buffer_t key = {0};
    if (demand) {
        wg_bytes_t id = demand->request->body;
        wg_buffer_append(&key, id.data + source->prefix.size, id.size - source->prefix.size);
        message.demand = demand->id = ++source->service->last_demand;
        message.key = (char *)wg_buffer_text(&key);
    }
    wg_request_reply_message(source->poll, &message);
    source->poll = NULL;
    wg_buffer_free(&key);
}

static void on_fetch(void *context, wg_request_t *request)
{
    service_t *self = context;
    size_t size = 0;
    for (int slashes = 0; slashes < 2 && size < request->body.size; size++)
        slashes += request->body.data[size] == '/';
    source_t *source = wg_map_get(&self->sources, wg_bytes(request->body.data, size));
    demand_t *demand = WG_NEW(demand_t);
    demand->request = request;
    if (!source || source->demands.count >= DEMANDS_MAX) {
        meet(demand, NULL);
        return;
    }
    wg_list_append(&source->demands, &demand->link);
    wg_task_soon(&source->step);
}

static wg_status_t find_source(service_t *self, const wg_request_t *request,
                               const Wiregraph__V1__ServePayload *serve, source_t **out,
                               wg_error_t *error)
{
    wg_mesh_t *mesh = self->openings.mesh;
    wg_route_t route;
    if (!serve || strlen(serve->source) < 16)
        return wg_fail(error, WG_INVALID, "a source needs a secret of at least 16 characters");
    WG_TRY(wg_route_parse(serve->route, &route, error));
    wg_mesh_unalias(mesh, &route);
    const wg_descriptor_t *descriptor = wg_mesh_descriptor(mesh, &route);
    if (!descriptor || !descriptor->schema.lazy)
        return wg_fail(error, WG_NOT_FOUND, "%s is not a lazy route", wg_route_short(&route).text);
    WG_TRY(wg_mesh_check(mesh, &request->caller, WG_MAY_WRITE, descriptor, error));
    route = wg_payload_route(&route);
    wg_buffer_t prefix = {0};
    wg_buffer_printf(&prefix, "%s@%s/%s/", wg_route_text(&route).text, mesh->node,
                     wg_source_name(wg_text(serve->source)).text);
    *out = wg_map_get(&self->sources, wg_buffer_bytes(&prefix));
    if (*out || self->sources.entries.count >= SOURCES_MAX) {
        wg_buffer_free(&prefix);
        return *out ? WG_OK
                    : wg_fail(error, WG_LIMIT, "a node has %d sources at most", SOURCES_MAX);
    }
    *out = WG_NEW(source_t);
    **out = (source_t){self, prefix};
    wg_task_init(&(*out)->step, mesh->loop, step, *out);
    wg_map_put(&self->sources, wg_buffer_bytes(&prefix), *out);
    return WG_OK;
}

static void on_serve(void *context, wg_request_t *request)
{
    wg_arena_t arena = {0};
    const Wiregraph__V1__ServePayload *serve =
        wg_unpack(&wiregraph__v1__serve_payload__descriptor, request->body, &arena);
    source_t *source = NULL;
    wg_error_t error;
    if (find_source(context, request, serve, &source, &error) != WG_OK) {
        wg_request_fail(request, &error);
    } else {
        demand_t *demand = WG_OWNER(source->demands.first, demand_t, link);
        wg_bytes_t payload = wg_from_binary(serve->payload);
        if (demand && demand->id && demand->id == serve->demand)
            meet(demand, serve->gone ? NULL : &payload);
        if (source->poll)
            wg_request_reply(source->poll, (wg_bytes_t){0});
        source->poll = request;
        source->called_ns = source->step.loop->now_ns;
        wg_task_soon(&source->step);
    }
    wg_arena_clear(&arena);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config;
    (void)error;
    service_t *self = *state = WG_NEW(service_t);
    self->openings = (wg_openings_t){node->mesh, .opened_ns = node->loop->now_ns};
    self->provider = (wg_provider_t){.report = wg_openings_report, .context = &self->openings};
    wg_provider_add(node, &self->provider);
    wg_mesh_serve(node->mesh, &(wg_handler_t){"payload.open", on_open, self, .for_clients = true});
    wg_mesh_serve(node->mesh,
                  &(wg_handler_t){"payload.serve", on_serve, self, .for_clients = true});
    wg_mesh_serve(node->mesh, &(wg_handler_t){"payload.fetch", on_fetch, self});
    return WG_OK;
}

static void stop(void *state)
{
    service_t *self = state;
    wg_openings_abort(&self->openings);
    WG_MAP_EACH (entry, &self->sources)
        drop_source(entry->value);
    wg_map_clear(&self->sources, NULL);
    wg_list_remove(&self->provider.link);
    free(self);
}

const wg_service_t wg_payloads_service = {
    .name = "payloads", .order = 2, .start = start, .stop = stop};
