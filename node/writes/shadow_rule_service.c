/* Refuses a write route that nothing answers for, unless the file says that it may be so (RFC 9.2).
 */
#include "node/config/deployment.h"
#include "node/writes/ack.h"

/* An edge between two write routes, in a list of those that end at one route. */
typedef struct feeder {
    const wg_route_t *route;
    struct feeder *next;
} feeder_t;

static bool is_request(const wg_route_t *route)
{
    return route->plane == WG_PLANE_WRITE && route->variant == WG_VARIANT_REQUEST;
}

/* A binding makes those routes, and so may a program that is its own adapter. */
static bool has_shadow(const wg_deployment_t *deployment, const wg_route_t *route)
{
    for (wg_variant_t variant = WG_VARIANT_DESIRED; variant <= WG_VARIANT_EFFECTIVE; variant++) {
        wg_route_t part = wg_route_with(*route, variant);
        if (!wg_deployment_route(deployment, &part))
            return false;
    }
    return true;
}

static void index_feeders(wg_deployment_t *deployment, wg_map_t *feeders)
{
    for (size_t i = 0; i < deployment->edges.count; i++) {
        const wg_planned_edge_t *edge = &deployment->edges.items[i];
        if (!is_request(&edge->from) || !is_request(&edge->to))
            continue;
        uint64_t id = wg_route_id(&edge->to);
        feeder_t *feeder = wg_arena_alloc(&deployment->arena, sizeof *feeder);
        *feeder = (feeder_t){&edge->from, wg_map_get(feeders, WG_KEY(id))};
        wg_map_put(feeders, WG_KEY(id), feeder);
    }
}

/* The ids of the routes that have a shadow, and of those whose commands lead to one. */
static void find_answered(wg_deployment_t *deployment, wg_map_t *answered)
{
    wg_map_t feeders = {0};
    index_feeders(deployment, &feeders);
    WG_VECTOR(const wg_route_t *) open = {0};
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_route_t *route = &deployment->routes.items[i]->descriptor->identity.route;
        if (is_request(route) && has_shadow(deployment, route))
            WG_PUSH(open, route);
    }
    while (open.count) {
        uint64_t id = wg_route_id(open.items[--open.count]);
        if (wg_map_get(answered, WG_KEY(id)))
            continue;
        wg_map_put(answered, WG_KEY(id), deployment);
        for (const feeder_t *feeder = wg_map_get(&feeders, WG_KEY(id)); feeder;
             feeder = feeder->next)
            WG_PUSH(open, feeder->route);
    }
    free(open.items);
    wg_map_clear(&feeders, NULL);
}

static wg_status_t check_route(wg_planned_route_t *route, bool answered, wg_error_t *error)
{
    wg_descriptor_t *descriptor = route->descriptor;
    const wg_route_t *name = &descriptor->identity.route;
    bool forget = descriptor->flow.fire_and_forget, unsafe = forget; /* As a library declares it. */
    if (route->listed) {
        WG_TRY(wg_yaml_bool(route->yaml, "fire_and_forget", &forget, error));
        WG_TRY(wg_yaml_bool(route->yaml, "unsafe", &unsafe, error));
    }
    if (answered && forget)
        return wg_yaml_fail_key(
            route->port ? route->yaml : wg_yaml_peek(route->yaml, "fire_and_forget"), error,
            "these commands have a shadow; 'fire_and_forget' belongs with its "
            "binding, under 'writes:'");
    /* The internal layer is for the ends of mailboxes, which carry work rather than commands. */
    if (answered || (name->layer == WG_LAYER_INTERNAL && !forget))
        return WG_OK;
    if (!forget || !unsafe)
        return wg_yaml_fail_key(
            route->yaml, error,
            "%s has no shadow, so nothing confirms its commands and they never expire; "
            "%s",
            wg_route_short(name).text,
            route->port ? "bind it under 'writes:', or declare it with unsafe_fire_and_forget"
                        : "bind it under 'writes:', or list it under 'routes:' with "
                          "'fire_and_forget: true' and 'unsafe: true'");
    descriptor->flow.fire_and_forget = true;
    if (descriptor->time.taints)
        descriptor->time.taints |= WG_COHERENCE_ECHO_UNMATCHED;
    return WG_OK;
}

static wg_status_t check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    (void)config;
    wg_map_t answered = {0};
    find_answered(deployment, &answered);
    wg_status_t status = WG_OK;
    for (size_t i = 0; i < deployment->routes.count && status == WG_OK; i++) {
        wg_planned_route_t *route = deployment->routes.items[i];
        uint64_t id = wg_route_id(&route->descriptor->identity.route);
        if (is_request(&route->descriptor->identity.route))
            status = check_route(route, wg_map_get(&answered, WG_KEY(id)), error);
    }
    wg_map_clear(&answered, NULL);
    return status;
}

/* After every service that adds edges. */
const wg_service_t wg_shadow_rule_service = {.name = "shadow rule", .order = 1000, .check = check};
