#include "node/node.h"

#include "mesh/membership.h"
#include "mesh/streams.h"
#include "node/config/deployment.h"
#include "proto/descriptor_codec.h"

#define NAME_KEY "node/name"

typedef struct wg_running {
    const wg_service_t *service;
    void *state;
    bool started;
} running_t;

/* Two names on one store would give two routes one history. */
static wg_status_t claim_store(wg_store_t *store, const char *name, wg_error_t *error)
{
    wg_buffer_t stored = {0};
    wg_status_t status = WG_OK;
    if (wg_store_get(store, wg_text(NAME_KEY), &stored) != WG_OK)
        wg_store_put(store, wg_text(NAME_KEY), wg_text(name));
    else if (strcmp(wg_buffer_text(&stored), name) != 0)
        status = wg_fail(error, WG_CONFLICT,
                         "the data directory belongs to node %s; give node %s its own with --data",
                         wg_buffer_text(&stored), name);
    wg_buffer_free(&stored);
    return status;
}

static void list_services(wg_node_t *node)
{
    for (const wg_service_t *const *service = wg_services; *service; service++) {
        if ((*service)->needs_host && !node->host)
            continue;
        WG_PUSH(node->running, (running_t){*service});
        running_t *items = node->running.items;
        size_t at = node->running.count - 1;
        for (; at && items[at - 1].service->order > (*service)->order; at--)
            items[at] = items[at - 1];
        items[at] = (running_t){*service};
    }
}

static void stop(running_t *running, bool drain)
{
    if (drain && running->state && running->service->drain)
        running->service->drain(running->state);
    void *state = running->state;
    if (state && running->service->stop)
        running->service->stop(state);
    *running = (running_t){running->service};
}

static bool same_descriptor(const wg_descriptor_t *a, const wg_descriptor_t *b)
{
    wg_buffer_t first = {0}, second = {0};
    wg_descriptor_encode(a, &first);
    wg_descriptor_encode(b, &second);
    bool same = wg_bytes_equal(wg_buffer_bytes(&first), wg_buffer_bytes(&second));
    wg_buffer_free(&first);
    wg_buffer_free(&second);
    return same;
}

/* `old` is NULL at the start. */
static void declare_routes(wg_node_t *node, const wg_deployment_t *old)
{
    const wg_deployment_t *deployment = node->deployment;
    for (size_t i = 0; old && i < old->routes.count; i++) {
        const wg_route_t *route = &old->routes.items[i]->descriptor->identity.route;
        if (!wg_deployment_route(deployment, route))
            wg_mesh_undeclare(node->mesh, route);
    }
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_descriptor_t *descriptor = deployment->routes.items[i]->descriptor;
        const wg_planned_route_t *before =
            old ? wg_deployment_route(old, &descriptor->identity.route) : NULL;
        if (!before || !same_descriptor(before->descriptor, descriptor))
            wg_mesh_declare(node->mesh, descriptor);
    }
    for (size_t i = 0; i < deployment->nodes.count; i++) {
        const wg_planned_node_t *other = &deployment->nodes.items[i];
        if (other->listen[0] && strcmp(other->name, node->mesh->node) != 0)
            wg_membership_seed(node->mesh->membership, other->listen);
    }
}

/* Starts the services that are not running, and moves the others to the present deployment. Each
 * gets its turn even after a failure, so that none is left on a config that is to be released. */
static wg_status_t run_services(wg_node_t *node, wg_error_t *error)
{
    wg_status_t status = WG_OK;
    for (size_t i = 0; i < node->running.count; i++) {
        running_t *running = &node->running.items[i];
        const wg_service_t *service = running->service;
        const void *config = wg_deployment_config(node->deployment, service);
        if (running->started && service->reload) {
            service->reload(running->state, config);
        } else if (!running->started && service->start && status == WG_OK) {
            status = service->start(node, config, &running->state, error);
            running->started = true;
            if (status != WG_OK)
                stop(running, false);
        }
    }
    return status;
}

wg_status_t wg_node_create(const wg_node_spec_t *spec, wg_node_t **out, wg_error_t *error)
{
    wg_node_t *node = WG_NEW(wg_node_t);
    *node = (wg_node_t){.loop = spec->loop,
                        .host = spec->host,
                        .deployment = wg_deployment_retain(spec->deployment)};
    const wg_planned_node_t *planned = wg_deployment_node(spec->deployment, spec->name);
    wg_status_t status =
        wg_store_open(spec->loop, spec->kv, planned ? &planned->store : &(wg_store_spec_t){0},
                      &node->store, error);
    if (status == WG_OK)
        status = claim_store(node->store, spec->name, error);
    if (status == WG_OK) {
        node->mesh = wg_mesh_create(&(wg_mesh_spec_t){
            spec->loop, spec->net, node->store, spec->deployment->mesh, spec->name, spec->address});
        list_services(node);
        declare_routes(node, NULL);
        status = run_services(node, error);
    }
    if (status != WG_OK)
        wg_node_destroy(node);
    else
        *out = node;
    return status;
}

static wg_status_t check_reload(const wg_node_t *node, const wg_deployment_t *deployment,
                                wg_error_t *error)
{
    const char *name = node->mesh->node;
    const wg_planned_node_t *before = wg_deployment_node(node->deployment, name);
    const wg_planned_node_t *after = wg_deployment_node(deployment, name);
    if (!after && deployment->nodes.count)
        return wg_fail(error, WG_INVALID, "the file has no node %s", name);
    if (node->mesh->name[0] && strcmp(deployment->mesh, node->mesh->name) != 0)
        return wg_fail(error, WG_INVALID, "the name of the mesh changes only with a restart");
    if (before && after &&
        (strcmp(before->listen, after->listen) != 0 ||
         before->store.sync_ns != after->store.sync_ns))
        return wg_yaml_fail(after->yaml, error,
                            "`listen` and `sync` of node %s change only with a restart", name);
    for (size_t i = 0; i < node->running.count; i++) {
        const running_t *running = &node->running.items[i];
        if (running->started && running->service->prepare)
            WG_TRY(running->service->prepare(
                running->state, wg_deployment_config(deployment, running->service), error));
    }
    return WG_OK;
}

static bool must_restart(const running_t *running, const wg_deployment_t *deployment)
{
    const wg_service_t *service = running->service;
    if (service->can_reload)
        return !running->state ||
               !service->can_reload(running->state, wg_deployment_config(deployment, service));
    return service->declare && !service->reload;
}

static wg_status_t swap(wg_node_t *node, wg_deployment_t *deployment, wg_error_t *error)
{
    for (size_t i = node->running.count; i--;) {
        running_t *running = &node->running.items[i];
        if (must_restart(running, deployment))
            stop(running, true);
    }
    const wg_deployment_t *old = node->deployment;
    node->deployment = deployment;
    declare_routes(node, old);
    return run_services(node, error);
}

wg_status_t wg_node_reload(wg_node_t *node, wg_deployment_t *deployment, wg_error_t *error)
{
    WG_TRY(check_reload(node, deployment, error));
    wg_deployment_t *old = node->deployment;
    wg_status_t status = swap(node, deployment, error);
    if (status == WG_OK) {
        wg_deployment_retain(deployment);
        wg_deployment_release(old);
        wg_mesh_event(node->mesh, &(wg_event_t){"topology", "reloaded"});
        return WG_OK;
    }
    wg_error_t again;
    if (swap(node, old, &again) != WG_OK)
        wg_log(node->loop, WG_LOG_ERROR, "going back to the earlier deployment: %s", again.message);
    return status;
}

void wg_node_drain(wg_node_t *node)
{
    for (size_t i = node->running.count; i--;) {
        running_t *running = &node->running.items[i];
        if (!running->state || !running->service->drain)
            continue;
        /* Each time, since what a service saves must cover what the ones before it wrote. */
        wg_mesh_flush_writers(node->mesh);
        running->service->drain(running->state);
    }
    wg_mesh_flush_writers(node->mesh);
    wg_membership_leave(node->mesh->membership);
    node->drain_mark = wg_store_mark(node->store);
    wg_store_hurry(node->store);
}

bool wg_node_drained(const wg_node_t *node)
{
    return wg_store_is_synced(node->store, node->drain_mark) || wg_store_trouble(node->store);
}

void wg_node_destroy(wg_node_t *node)
{
    if (!node)
        return;
    for (size_t i = node->running.count; i--;)
        stop(&node->running.items[i], false);
    free(node->running.items);
    wg_mesh_destroy(node->mesh);
    if (node->store)
        wg_store_destroy(node->store);
    wg_deployment_release(node->deployment);
    free(node);
}

void *wg_node_service(const wg_node_t *node, const wg_service_t *service)
{
    for (size_t i = 0; i < node->running.count; i++) {
        if (node->running.items[i].service == service)
            return node->running.items[i].state;
    }
    return NULL;
}
