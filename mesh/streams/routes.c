#include "mesh/streams/routes.h"

#include "mesh/streams/anchors.h"
#include "mesh/streams/reader.h"
#include "mesh/streams/writer.h"
#include "proto/descriptor_codec.h"

#define KEY_PREFIX "route/"

wg_route_state_t *wg_route_find(wg_mesh_t *mesh, const wg_route_t *name)
{
    return wg_map_get(&mesh->routes->by_text, wg_text(wg_route_text(name).text));
}

static wg_route_state_t *obtain(wg_mesh_t *mesh, const wg_route_t *name)
{
    wg_route_state_t *route = wg_route_find(mesh, name);
    if (route)
        return route;
    route = WG_NEW(wg_route_state_t);
    *route = (wg_route_state_t){.mesh = mesh, .name = *name, .last_ns = WG_NO_TIME};
    wg_map_t *map = &mesh->routes->by_text;
    wg_map_put(map, wg_text(wg_route_text(name).text), route);
    route->text = WG_OWNER(map->entries.last, wg_entry_t, link)->key;
    return route;
}

static void destroy_route(void *value)
{
    wg_route_state_t *route = value;
    WG_ASSERT(!route->readers.count && !route->writers.count);
    wg_home_destroy(route->home);
    wg_descriptor_release(route->descriptor);
    free(route);
}

static void forget_if_unused(wg_route_state_t *route)
{
    if (!route->declared && !route->readers.count && !route->writers.count && !route->demand &&
        !route->hooks.count)
        destroy_route(wg_map_remove(&route->mesh->routes->by_text, wg_text(route->text)));
}

void wg_parties_wake(wg_list_t *parties)
{
    WG_LIST_EACH (wg_party_t, party, parties, link)
        wg_task_soon(&party->wake);
}

static void wake_all(wg_route_state_t *route)
{
    wg_parties_wake(&route->readers);
    wg_parties_wake(&route->writers);
}

static void set_descriptor(wg_descriptor_t **slot, const wg_descriptor_t *descriptor)
{
    wg_descriptor_t *old = *slot;
    *slot = wg_descriptor_retain(descriptor);
    wg_descriptor_release(old);
}

void wg_route_learn(wg_route_state_t *route, const wg_descriptor_t *descriptor)
{
    if (!route->declared)
        set_descriptor(&route->descriptor, descriptor);
}

static void list_aliases(wg_route_state_t *route, bool listed)
{
    wg_map_t *aliases = &route->mesh->routes->by_alias;
    for (size_t i = 0; route->declared && i < route->descriptor->identity.alias_count; i++) {
        wg_route_text_t alias = wg_route_text(&route->descriptor->identity.aliases[i]);
        if (listed)
            wg_map_put(aliases, wg_text(alias.text), route);
        else if (wg_map_get(aliases, wg_text(alias.text)) == route)
            wg_map_remove(aliases, wg_text(alias.text));
    }
}

void wg_mesh_unalias(wg_mesh_t *mesh, wg_route_t *name)
{
    const wg_route_state_t *route =
        wg_map_get(&mesh->routes->by_alias, wg_text(wg_route_text(name).text));
    if (route)
        *name = route->name;
}

/* A NULL descriptor undeclares. */
static void declare(wg_route_state_t *route, const wg_descriptor_t *descriptor)
{
    wg_mesh_t *mesh = route->mesh;
    wg_home_role_t role = descriptor ? wg_home_role(mesh, descriptor) : WG_ROLE_NONE;
    bool was_owner = route->home && route->home->role != WG_ROLE_COPY;
    if (route->home && route->home->role != role) {
        wg_home_destroy(route->home);
        route->home = NULL;
    }
    if (!descriptor || (was_owner && strcmp(descriptor->identity.node, mesh->node) != 0))
        wg_catalog_remove(mesh->catalog, &route->name);
    list_aliases(route, false);
    route->declared = descriptor;
    set_descriptor(&route->descriptor, descriptor);
    list_aliases(route, true);
    /* If this node keeps the route's history again, it cannot go on as if that were whole. */
    if (descriptor && role != WG_ROLE_RETAINED)
        wg_log_doubt(mesh->store, &route->name);
    if (route->home)
        wg_home_update(route->home);
    else if (role)
        wg_home_create(route, role);
    if (descriptor)
        wg_catalog_put(mesh->catalog, descriptor);
    wake_all(route);
    wg_mesh_event(mesh,
                  &(wg_event_t){"topology", descriptor ? "declared" : "withdrawn", &route->name});
}

/* Stores the descriptor of a client's route, or with NULL deletes it. */
static void remember(wg_route_state_t *route, const wg_descriptor_t *descriptor)
{
    if (!descriptor && !route->by_client)
        return;
    wg_buffer_t key = {0}, value = {0};
    wg_buffer_printf(&key, KEY_PREFIX "%s", route->text);
    if (descriptor) {
        wg_descriptor_encode(descriptor, &value);
        wg_store_put(route->mesh->store, wg_buffer_bytes(&key), wg_buffer_bytes(&value));
        route->mesh->routes->client_count++;
    } else {
        wg_store_delete(route->mesh->store, wg_buffer_bytes(&key));
        route->mesh->routes->client_count--;
    }
    route->by_client = descriptor;
    wg_buffer_free(&key);
    wg_buffer_free(&value);
}

void wg_mesh_declare(wg_mesh_t *mesh, const wg_descriptor_t *descriptor)
{
    wg_route_state_t *route = obtain(mesh, &descriptor->identity.route);
    remember(route, NULL);
    declare(route, descriptor);
}

void wg_mesh_undeclare(wg_mesh_t *mesh, const wg_route_t *name)
{
    wg_route_state_t *route = wg_route_find(mesh, name);
    if (!route || !route->declared)
        return;
    remember(route, NULL);
    declare(route, NULL);
    forget_if_unused(route);
}

void wg_mesh_retire(wg_mesh_t *mesh, const wg_route_t *name, const wg_error_t *why)
{
    wg_route_state_t *route = wg_route_find(mesh, name);
    if (!route)
        return;
    WG_LIST_EACH (wg_reader_t, reader, &route->readers, party.link)
        wg_reader_finish(reader, why->status, "%s", why->message);
    WG_LIST_EACH (wg_writer_t, writer, &route->writers, party.link) {
        writer->state.failed = true;
        writer->state.error = *why;
    }
    wg_mesh_undeclare(mesh, name);
}

wg_status_t wg_mesh_adopt(wg_mesh_t *mesh, const wg_descriptor_t *descriptor, wg_error_t *error)
{
    if (mesh->routes->client_count >= WG_CLIENT_ROUTES_MAX)
        return wg_fail(error, WG_LIMIT,
                       "clients may declare %d routes on a node; list more in the deployment file",
                       WG_CLIENT_ROUTES_MAX);
    wg_route_state_t *route = obtain(mesh, &descriptor->identity.route);
    remember(route, descriptor);
    declare(route, descriptor);
    return WG_OK;
}

typedef WG_VECTOR(wg_descriptor_t *) recalled_t;

static bool recall_one(void *context, wg_bytes_t key, wg_bytes_t value)
{
    (void)key;
    wg_descriptor_t *descriptor;
    if (wg_descriptor_decode(value, &descriptor, NULL) == WG_OK)
        WG_PUSH(*(recalled_t *)context, descriptor);
    return true;
}

void wg_routes_recall(struct wg_routes *routes)
{
    wg_mesh_t *mesh = routes->mesh;
    recalled_t recalled = {0};
    if (wg_store_scan(mesh->store, wg_text(KEY_PREFIX), recall_one, &recalled) != WG_OK)
        wg_log(mesh->loop, WG_LOG_WARNING,
               "the store has lost the declarations of some routes; publish to them again");
    for (size_t i = 0; i < recalled.count; i++) {
        wg_descriptor_t *descriptor = recalled.items[i];
        memcpy(descriptor->identity.node, mesh->node, sizeof mesh->node);
        wg_route_state_t *route = obtain(mesh, &descriptor->identity.route);
        route->by_client = true;
        routes->client_count++;
        declare(route, descriptor);
        wg_descriptor_release(descriptor);
    }
    free(recalled.items);
}

const wg_descriptor_t *wg_mesh_descriptor(wg_mesh_t *mesh, const wg_route_t *name)
{
    wg_route_state_t *route = wg_route_find(mesh, name);
    return route ? route->descriptor : NULL;
}

void wg_mesh_hook(wg_mesh_t *mesh, const wg_route_t *name, wg_hook_t *hook)
{
    wg_list_t *hooks = &obtain(mesh, name)->hooks;
    wg_link_t *next = hooks->first;
    while (next && WG_OWNER(next, wg_hook_t, link)->place <= hook->place)
        next = next->next;
    wg_list_insert(hooks, &hook->link, next);
}

void wg_mesh_unhook(wg_hook_t *hook)
{
    if (!hook->link.list)
        return;
    wg_route_state_t *route =
        (wg_route_state_t *)((char *)hook->link.list - offsetof(wg_route_state_t, hooks));
    wg_list_remove(&hook->link);
    forget_if_unused(route);
}

void wg_mesh_hold(wg_mesh_t *mesh, const wg_route_t *name, bool held)
{
    wg_route_state_t *route = wg_route_find(mesh, name);
    if (route && route->held && !held)
        wg_parties_wake(&route->writers);
    if (route)
        route->held = held;
}

void wg_mesh_watch_demand(wg_mesh_t *mesh, const wg_route_t *name, wg_task_t *task)
{
    wg_route_state_t *route = obtain(mesh, name);
    route->demand = task;
    forget_if_unused(route);
}

wg_lane_t wg_route_lane(const wg_route_state_t *route)
{
    if (route->descriptor)
        return route->descriptor->flow.lane;
    return route->name.plane == WG_PLANE_WRITE   ? WG_LANE_CONTROL
           : route->name.plane == WG_PLANE_DEBUG ? WG_LANE_DEBUG
                                                 : WG_LANE_METADATA;
}

void wg_route_count(wg_route_state_t *route, const wg_batch_t *batch)
{
    if (batch->gap.cause) {
        route->gaps++;
        return;
    }
    route->records += batch->count;
    route->bytes += batch->columns.size;
    route->last_ns = route->mesh->loop->now_ns;
    for (wg_taints_t fresh; (fresh = batch->taints & ~route->taints);) {
        unsigned bit = (unsigned)__builtin_ctzll(fresh);
        route->taints |= UINT64_C(1) << bit;
        wg_mesh_event(route->mesh, &(wg_event_t){"taint", "tainted", &route->name,
                                                 batch->origin.producer, wg_taint_name(bit)});
    }
}

void wg_party_join(wg_party_t *party, wg_mesh_t *mesh, const wg_route_t *name, bool writes,
                   wg_callback_t *wake)
{
    wg_route_state_t *route = party->route = obtain(mesh, name);
    party->opened_ns = mesh->loop->now_ns;
    party->waiting_since_ns = WG_NO_TIME;
    wg_task_init(&party->wake, mesh->loop, wake, party);
    wg_task_soon(&party->wake);
    wg_list_append(writes ? &route->writers : &route->readers, &party->link);
    if (!writes && route->demand)
        wg_task_soon(route->demand);
}

void wg_party_leave(wg_party_t *party)
{
    wg_route_state_t *route = party->route;
    if (party->link.list == &route->readers && route->demand)
        wg_task_soon(route->demand);
    wg_list_remove(&party->link);
    wg_task_cancel(&party->wake);
    wg_descriptor_release(party->descriptor);
    forget_if_unused(route);
}

const wg_descriptor_t *wg_party_describe(wg_party_t *party, const wg_descriptor_t *descriptor)
{
    set_descriptor(&party->descriptor, descriptor);
    return descriptor;
}

void wg_party_waiting(wg_party_t *party, bool waiting)
{
    if (waiting == (party->waiting_since_ns != WG_NO_TIME))
        return;
    int64_t now_ns = party->wake.loop->now_ns;
    party->waits += waiting;
    party->waited_ns += waiting ? 0 : now_ns - party->waiting_since_ns;
    party->waiting_since_ns = waiting ? now_ns : WG_NO_TIME;
}

static void on_listing(void *context, const char *text)
{
    struct wg_routes *routes = context;
    wg_routes_review(routes);
    if (!text) {
        WG_MAP_EACH (entry, &routes->by_text)
            wake_all(entry->value);
        return;
    }
    wg_route_state_t *route = wg_map_get(&routes->by_text, wg_text(text));
    if (route)
        wake_all(route);
}

void wg_routes_review(struct wg_routes *routes)
{
    if (routes && routes->feeds.count)
        wg_task_soon(&routes->review);
}

static void review(void *context)
{
    WG_LIST_EACH (wg_feed_t, feed, &((struct wg_routes *)context)->feeds, mesh_link)
        wg_feed_review(feed);
}

struct wg_routes *wg_routes_create(wg_mesh_t *mesh)
{
    struct wg_routes *routes = WG_NEW(struct wg_routes);
    routes->mesh = mesh;
    routes->anchors = wg_anchors_create(mesh->loop, mesh->store);
    wg_task_init(&routes->review, mesh->loop, review, routes);
    routes->watch = (wg_catalog_watch_t){.changed = on_listing, .context = routes};
    wg_catalog_watch(mesh->catalog, &routes->watch);
    return routes;
}

void wg_routes_destroy(struct wg_routes *routes)
{
    routes->mesh->routes = NULL;
    wg_list_remove(&routes->watch.link);
    wg_map_clear(&routes->by_text, destroy_route);
    wg_map_clear(&routes->by_alias, NULL);
    wg_anchors_destroy(routes->anchors);
    wg_task_cancel(&routes->review);
    free(routes);
}
