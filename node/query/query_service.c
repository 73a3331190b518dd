/* Takes queries that come as calls, and reads the keys that hide a route from them. */
#include <inttypes.h>

#include "mesh/calls.h"
#include "node/config/deployment.h"
#include "node/query/job.h"
#include "node/query/messages.h"

enum { JSON_MAX_BYTES = 64 << 10 };

typedef struct {
    wg_node_t *node;
    wg_list_t queries;
} service_t;

extern const wg_service_t wg_query_service;

static void reply(void *context, const wg_error_t *error, json_t *response)
{
    if (error) {
        wg_request_fail(context, error);
        return;
    }
    wg_buffer_t body = {0};
    wg_response_pack(response, &body);
    wg_request_reply(context, wg_buffer_bytes(&body));
    wg_buffer_free(&body);
}

static void reply_as_json(void *context, const wg_error_t *error, json_t *response)
{
    if (error) {
        wg_request_fail(context, error);
        return;
    }
    wg_buffer_t body = {0};
    json_object_del(response, "items");
    wg_json_write(response, &body);
    wg_request_reply(context, wg_buffer_bytes(&body));
    wg_buffer_free(&body);
}

/* A caller that has gone must not hold places until its queries time out. */
static void drop_abandoned(service_t *service)
{
    WG_LIST_EACH (wg_query_t, query, &service->queries, link) {
        bool called = query->spec.answered == reply || query->spec.answered == reply_as_json;
        if (called && wg_request_abandoned(query->spec.context)) {
            wg_request_reply(query->spec.context, (wg_bytes_t){0});
            wg_query_cancel(query);
        }
    }
}

wg_list_t *wg_queries_of(const wg_node_t *node)
{
    service_t *service = wg_node_service(node, &wg_query_service);
    drop_abandoned(service);
    return &service->queries;
}

static void take(service_t *service, wg_request_t *call, bool part)
{
    json_t *request = wg_request_unpack(call->body);
    if (!request) {
        wg_request_fail(call, &(wg_error_t){WG_INVALID, "that is not a QueryRequest"});
        return;
    }
    wg_query_start(service->node, &(wg_query_spec_t){.caller = &call->caller,
                                                     .request = request,
                                                     .typed = true,
                                                     .part = part,
                                                     .answered = reply,
                                                     .context = call});
    json_decref(request);
}

static void take_query(void *context, wg_request_t *call)
{
    take(context, call, false);
}

static void take_part(void *context, wg_request_t *call)
{
    take(context, call, true);
}

static wg_status_t read_json(json_t *given, json_t *request, wg_error_t *error)
{
    if (!json_is_object(given))
        return wg_fail(error, WG_INVALID, "a query is a JSON object of at most 64 KiB");
    wg_json_set_text(request, "query", wg_json_text_of(given, "query"));
    json_object_del(given, "query");
    const char *key;
    json_t *value;
    json_object_foreach (given, key, value) {
        if (!json_is_string(value) && !json_is_integer(value) && !json_is_null(value))
            return wg_fail(error, WG_INVALID, "'%.40s' takes a string or a whole number", key);
        char number[32] = "";
        if (json_is_integer(value))
            snprintf(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        WG_TRY(wg_request_set(request, key,
                              json_is_string(value) ? json_string_value(value) : number, error));
    }
    return WG_OK;
}

/* For clients without Protobuf: the request and response of HTTP, over a link. */
static void take_json(void *context, wg_request_t *call)
{
    json_t *request = json_object();
    json_t *given = call->body.size <= JSON_MAX_BYTES
                        ? json_loadb((const char *)call->body.data, call->body.size, 0, NULL)
                        : NULL;
    wg_error_t error;
    if (read_json(given, request, &error) == WG_OK)
        wg_query_start(
            ((service_t *)context)->node,
            &(wg_query_spec_t){&call->caller, request, .answered = reply_as_json, .context = call});
    else
        wg_request_fail(call, &error);
    json_decref(given);
    json_decref(request);
}

/* Spares a client the hash: from a route's text to the first part of its records' ids. */
static void take_route_id(void *context, wg_request_t *call)
{
    (void)context;
    char id[17];
    snprintf(id, sizeof id, "%016" PRIx64, wg_hash(call->body));
    wg_request_reply(call, wg_text(id));
}

static wg_status_t read_switches(wg_yaml_t *route, wg_descriptor_t *descriptor, wg_error_t *error)
{
    wg_yaml_t *visible = NULL, *debug = NULL;
    WG_TRY(wg_yaml_map(route, "visible", &visible, error));
    WG_TRY(wg_yaml_bool(visible, "query", &descriptor->visibility.query, error));
    WG_TRY(wg_yaml_bool(visible, "debug", &descriptor->visibility.debug, error));
    WG_TRY(wg_yaml_map(route, "debug", &debug, error));
    WG_TRY(wg_yaml_bool(debug, "audit", &descriptor->debug.audit, error));
    WG_TRY(wg_yaml_bool(debug, "trace", &descriptor->debug.trace, error));
    WG_TRY(wg_yaml_bool(debug, "metrics", &descriptor->debug.metrics, error));
    WG_TRY(wg_yaml_bool(debug, "peek", &descriptor->debug.peek, error));
    return wg_yaml_bool(debug, "explain", &descriptor->debug.explain, error);
}

static wg_status_t check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    (void)config;
    for (size_t i = 0; i < deployment->routes.count; i++) {
        wg_planned_route_t *route = deployment->routes.items[i];
        if (route->listed)
            WG_TRY(read_switches(route->yaml, route->descriptor, error));
    }
    return WG_OK;
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config, (void)error;
    service_t *service = *state = WG_NEW(service_t);
    service->node = node;
    wg_mesh_serve(node->mesh, &(wg_handler_t){"query", take_query, service, .for_clients = true});
    wg_mesh_serve(node->mesh,
                  &(wg_handler_t){"query.json", take_json, service, .for_clients = true});
    wg_mesh_serve(node->mesh,
                  &(wg_handler_t){"query.route_id", take_route_id, .for_clients = true});
    wg_mesh_serve(node->mesh, &(wg_handler_t){"query.part", take_part, service});
    return WG_OK;
}

static void stop(void *state)
{
    service_t *service = state;
    wg_queries_abort(&service->queries);
    wg_mesh_withdraw(service->node->mesh, "query");
    wg_mesh_withdraw(service->node->mesh, "query.json");
    wg_mesh_withdraw(service->node->mesh, "query.route_id");
    wg_mesh_withdraw(service->node->mesh, "query.part");
    free(service);
}

const wg_service_t wg_query_service = {
    .name = "query", .order = 900, .check = check, .start = start, .stop = stop};
