/* Ephemeral streams. Each is an unretained route that only this node's clients see, and that is
 * withdrawn when its time is up. */
#include <stdio.h>

#include "core/base/text.h"
#include "core/model/columns.h"
#include "core/model/extra.h"
#include "mesh/calls.h"
#include "mesh/catalog.h"
#include "mesh/streams.h"
#include "node/config/deployment.h"
#include "node/format/fields.h"
#include "node/node.h"
#include "proto/message.h"
#include "wiregraph/v1/ephemeral.pb-c.h"

#define TTL_MAX_NS WG_SECONDS(86400)
/* The store names each promoted route under this, until all of its stream is there too. */
#define HEIR_PREFIX "promoted/"
enum { STREAMS_MAX = 1024, ENTROPY_MAX = 4096, CORRELATION_MAX_BYTES = 256 };

typedef Wiregraph__V1__Ephemeral request_t;

typedef struct {
    wg_mesh_t *mesh;
    wg_map_t streams; /* By route. */
} service_t;

typedef struct {
    service_t *service;
    wg_descriptor_t *descriptor;
    wg_identity_t creator;
    wg_task_t expire;
    /* Never read, so that the route keeps its records in memory for as long as it can. */
    wg_reader_t *keeper;
    /* Once it is promoted: copies the stream, until its end. */
    wg_writer_t *heir;
    wg_short_text_t heir_key;
} stream_t;

/* At the end it cannot wait for room. What is left is no more than a route keeps in memory. */
static void copy(stream_t *stream, bool ends)
{
    for (wg_batch_t *batch; stream->heir && (ends || wg_writer_has_room(stream->heir)) &&
                            (batch = wg_reader_next(stream->keeper));) {
        wg_writer_write_now(stream->heir, batch->gap.cause
                                              ? wg_batch_create_gap((wg_cursor_t){0}, 1, batch->gap)
                                              : wg_batch_copy(batch));
        wg_batch_release(batch);
    }
}

static void copy_to_heir(void *stream)
{
    copy(stream, false);
}

static void finish_copy(stream_t *stream)
{
    if (!stream->heir)
        return;
    wg_mesh_t *mesh = stream->service->mesh;
    copy(stream, true);
    wg_mesh_hold(mesh, &stream->descriptor->identity.route, true);
    wg_store_delete(mesh->store, wg_text(stream->heir_key.text));
}

static void destroy_stream(void *value)
{
    stream_t *stream = value;
    wg_task_cancel(&stream->expire);
    wg_reader_close(stream->keeper);
    wg_writer_close(stream->heir);
    wg_descriptor_release(stream->descriptor);
    free(stream);
}

static void expire(void *context)
{
    stream_t *stream = context;
    service_t *service = stream->service;
    wg_route_t route = stream->descriptor->identity.route;
    finish_copy(stream);
    destroy_stream(wg_map_remove(&service->streams, wg_text(wg_route_text(&route).text)));
    wg_error_t why;
    wg_fail(&why, WG_GONE, "the ephemeral stream %s has ended", wg_route_short(&route).text);
    wg_mesh_retire(service->mesh, &route, &why);
}

/* With a seed, which each record carries, the numbers can be made again. */
static void write_entropy(const stream_t *stream, const request_t *request)
{
    wg_mesh_t *mesh = stream->service->mesh;
    bool seeded = request->has_seed_case;
    uint64_t state = seeded ? request->seed : wg_random(mesh->loop);
    wg_builder_t builder = {0};
    wg_buffer_t payload = {0}, extra = {0};
    wg_pb_bytes(&extra, WG_EXTRA_CORRELATION, wg_from_binary(request->correlation_id));
    for (uint32_t i = 0; i < request->entropy; i++) {
        wg_value_t values[] = {{.u = wg_random_next(&state) >> 11},
                               {.u = seeded ? request->seed : 0}};
        payload.size = 0;
        wg_schema_encode(stream->descriptor->schema.type, values, &payload);
        wg_record_t record = wg_record(wg_buffer_bytes(&payload));
        record.extra = wg_buffer_bytes(&extra);
        wg_builder_add(&builder, &record);
    }
    wg_batch_t *batch = wg_builder_finish(&builder);
    batch->taints = stream->descriptor->time.taints;
    wg_writer_t *writer =
        wg_writer_open(mesh, &(wg_write_spec_t){.route = stream->descriptor->identity.route,
                                                .producer = "entropy"});
    wg_writer_write(writer, batch);
    wg_writer_close(writer);
    wg_builder_free(&builder);
    wg_buffer_free(&payload);
    wg_buffer_free(&extra);
}

static wg_status_t describe(const request_t *request, wg_descriptor_t *descriptor,
                            wg_error_t *error)
{
    if (!request->ttl_ns || request->ttl_ns > TTL_MAX_NS)
        return wg_fail(error, WG_INVALID, "an ephemeral stream needs a time to live of up to 1d");
    if (request->entropy > ENTROPY_MAX || request->correlation_id.len > CORRELATION_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "a stream may have %d random numbers, and an id %d bytes",
                       ENTROPY_MAX, CORRELATION_MAX_BYTES);
    if (request->entropy ? request->fields[0]
                         : request->has_seed_case || request->correlation_id.len)
        return wg_fail(error, WG_INVALID, "a seed and an id go with entropy, and fields do not");
    descriptor->visibility.level = WG_EXPORT_RUNTIME;
    descriptor->time.ttl_ns = (int64_t)request->ttl_ns;
    WG_SET_TEXT(descriptor->environment.ephemeral_scope, descriptor->identity.route.family);
    if (request->entropy) {
        WG_SET_TEXT(descriptor->identity.producer, "entropy");
        descriptor->time.taints =
            request->has_seed_case ? WG_DET_SEEDED_ENTROPY : WG_DET_NONREPLAYABLE;
    }
    const char *fields = request->entropy ? "value:u64,seed:u64" : request->fields;
    return fields[0] ? wg_fields_parse_schema("Ephemeral", fields, &descriptor->schema.type, error)
                     : WG_OK;
}

static wg_status_t check_unused(const wg_mesh_t *mesh, const wg_route_t *route, wg_error_t *error)
{
    if (wg_catalog_find(mesh->catalog, wg_route_text(route).text))
        return wg_fail(error, WG_CONFLICT, "%s exists already", wg_route_short(route).text);
    return WG_OK;
}

static wg_status_t create(service_t *self, const wg_caller_t *caller, const request_t *request,
                          const wg_route_t *route, wg_error_t *error)
{
    wg_mesh_t *mesh = self->mesh;
    WG_TRY(check_unused(mesh, route, error));
    if (self->streams.entries.count >= STREAMS_MAX)
        return wg_fail(error, WG_LIMIT, "a node may have %d ephemeral streams", STREAMS_MAX);
    stream_t *stream = WG_NEW(stream_t);
    *stream = (stream_t){self, wg_descriptor_create(route, mesh->node), caller->identity};
    if (describe(request, stream->descriptor, error) != WG_OK ||
        wg_mesh_check(mesh, caller, WG_MAY_WRITE, stream->descriptor, error) != WG_OK) {
        destroy_stream(stream);
        return error->status;
    }
    wg_map_put(&self->streams, wg_text(wg_route_text(route).text), stream);
    wg_task_init(&stream->expire, mesh->loop, expire, stream);
    wg_task_after(&stream->expire, (int64_t)request->ttl_ns);
    wg_mesh_declare(mesh, stream->descriptor);
    stream->keeper = wg_reader_open(mesh, &(wg_read_spec_t){.route = *route,
                                                            .start = WG_START_FIRST,
                                                            .lossy = true,
                                                            .name = "ephemeral",
                                                            .changed = copy_to_heir,
                                                            .context = stream});
    if (request->entropy)
        write_entropy(stream, request);
    return WG_OK;
}

static wg_status_t promote(stream_t *stream, const wg_caller_t *caller, const char *name,
                           wg_error_t *error)
{
    wg_mesh_t *mesh = stream->service->mesh;
    wg_route_t route;
    WG_TRY(wg_route_parse(name, &route, error));
    if (stream->heir || route.plane != WG_PLANE_READ || route.layer == WG_LAYER_EPHEMERAL)
        return wg_fail(error, WG_INVALID,
                       "a stream is promoted once, to a read route of another layer");
    WG_TRY(check_unused(mesh, &route, error));
    wg_descriptor_t *descriptor = wg_descriptor_create(&route, mesh->node);
    descriptor->schema.type = wg_schema_retain(stream->descriptor->schema.type);
    descriptor->retention.retained = true;
    wg_status_t status = wg_mesh_check(mesh, caller, WG_MAY_WRITE, descriptor, error);
    if (status == WG_OK)
        status = wg_mesh_adopt(mesh, descriptor, error);
    wg_descriptor_release(descriptor);
    WG_TRY(status);
    snprintf(stream->heir_key.text, sizeof stream->heir_key.text, HEIR_PREFIX "%016llx",
             (unsigned long long)wg_route_id(&route));
    wg_store_put(mesh->store, wg_text(stream->heir_key.text), wg_text(wg_route_text(&route).text));
    stream->heir = wg_writer_open(mesh, &(wg_write_spec_t){.route = route,
                                                           .producer = "promoted",
                                                           .changed = copy_to_heir,
                                                           .context = stream});
    copy_to_heir(stream);
    return WG_OK;
}

static wg_status_t perform(service_t *self, const wg_caller_t *caller, const request_t *request,
                           wg_error_t *error)
{
    wg_route_t route;
    WG_TRY(wg_route_parse(request ? request->route : "", &route, error));
    if (route.plane != WG_PLANE_READ || route.layer != WG_LAYER_EPHEMERAL)
        return wg_fail(error, WG_INVALID, "name the stream read.ephemeral.OWNER.SCOPE.NAME");
    if (request->action == WIREGRAPH__V1__EPHEMERAL__ACTION__ACTION_CREATE)
        return create(self, caller, request, &route, error);
    stream_t *stream = wg_map_get(&self->streams, wg_text(wg_route_text(&route).text));
    if (!stream)
        return wg_fail(error, WG_NOT_FOUND, "this node has no ephemeral stream %s",
                       wg_route_short(&route).text);
    const wg_identity_t *creator = &stream->creator, *asker = &caller->identity;
    if (creator->kind != asker->kind || creator->uid != asker->uid ||
        strcmp(creator->name, asker->name) != 0)
        return wg_fail(error, WG_DENIED, "only its creator may end or promote a stream");
    if (request->action == WIREGRAPH__V1__EPHEMERAL__ACTION__ACTION_PROMOTE)
        return promote(stream, caller, request->promoted, error);
    if (request->action != WIREGRAPH__V1__EPHEMERAL__ACTION__ACTION_END)
        return wg_fail(error, WG_UNSUPPORTED, "this node does not know that action");
    expire(stream);
    return WG_OK;
}

static void on_request(void *context, wg_request_t *call)
{
    wg_arena_t arena = {0};
    const request_t *request = wg_unpack(&wiregraph__v1__ephemeral__descriptor, call->body, &arena);
    wg_error_t error;
    if (perform(context, &call->caller, request, &error) == WG_OK)
        wg_request_reply(call, (wg_bytes_t){0});
    else
        wg_request_fail(call, &error);
    wg_arena_clear(&arena);
}

typedef WG_VECTOR(wg_route_t) heirs_t;

static bool take_heir(void *heirs, wg_bytes_t key, wg_bytes_t value)
{
    (void)key;
    wg_route_text_t name;
    wg_route_t route;
    snprintf(name.text, sizeof name.text, "%.*s", (int)value.size, value.data);
    if (wg_route_parse(name.text, &route, NULL) == WG_OK)
        WG_PUSH(*(heirs_t *)heirs, route);
    return false;
}

/* A crash took their streams, with whatever was not yet synced. */
static void mark_orphans(wg_mesh_t *mesh)
{
    heirs_t heirs = {0};
    wg_store_sweep(mesh->store, wg_text(HEIR_PREFIX), take_heir, &heirs);
    for (size_t i = 0; i < heirs.count; i++) {
        wg_writer_t *writer =
            wg_writer_open(mesh, &(wg_write_spec_t){heirs.items[i], .producer = "promoted"});
        wg_writer_write_now(writer,
                            wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_RESTARTED}));
        wg_writer_close(writer);
    }
    free(heirs.items);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config;
    (void)error;
    service_t *self = *state = WG_NEW(service_t);
    self->mesh = node->mesh;
    mark_orphans(node->mesh);
    wg_mesh_serve(node->mesh, &(wg_handler_t){"ephemeral", on_request, self, .for_clients = true});
    return WG_OK;
}

static void drain(void *state)
{
    WG_MAP_EACH (entry, &((service_t *)state)->streams)
        finish_copy(entry->value);
}

static void stop(void *state)
{
    wg_map_clear(&((service_t *)state)->streams, destroy_stream);
    free(state);
}

/* RFC 10.9: a stream has an owner and a time to live, and a route of the file has neither. */
static wg_status_t check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    (void)config;
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_planned_route_t *route = deployment->routes.items[i];
        const wg_route_t *name = &route->descriptor->identity.route;
        if (name->layer == WG_LAYER_EPHEMERAL)
            return wg_yaml_fail_key(route->yaml, error,
                                    "%s would never end; put it on another layer, or make it while "
                                    "the node runs, with `wiregraph ephemeral`",
                                    wg_route_short(name).text);
    }
    return WG_OK;
}

const wg_service_t wg_ephemeral_service = {
    .name = "ephemeral", .check = check, .start = start, .drain = drain, .stop = stop};
