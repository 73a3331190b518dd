/* The `routes:` section, and who feeds each route. */
#include "core/base/text.h"
#include "core/graph/graph.h"
#include "node/config/sections.h"

enum { CHAIN_MAX = 256 };

wg_planned_route_t *wg_deployment_route(const wg_deployment_t *deployment, const wg_route_t *route)
{
    return wg_map_get(&deployment->routes_by_text, wg_text(wg_route_text(route).text));
}

wg_planned_route_t *wg_deployment_imply(wg_deployment_t *deployment, const wg_route_t *route,
                                        wg_yaml_t *at)
{
    wg_planned_route_t *planned = wg_deployment_route(deployment, route);
    if (planned)
        return planned;
    planned = wg_arena_alloc(&deployment->arena, sizeof *planned);
    planned->descriptor = wg_descriptor_create(route, "");
    planned->yaml = at;
    WG_PUSH(deployment->routes, planned);
    wg_map_put(&deployment->routes_by_text, wg_text(wg_route_text(route).text), planned);
    return planned;
}

wg_status_t wg_read_routes(wg_deployment_t *deployment, wg_error_t *error)
{
    wg_yaml_t *routes = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "routes", &routes, error));
    if (routes && routes->count > WG_ROUTES_MAX)
        return wg_yaml_fail_key(routes, error, "a file holds at most %d routes", WG_ROUTES_MAX);
    WG_YAML_EACH (yaml, routes) {
        wg_route_t route;
        WG_TRY(wg_yaml_key_route(yaml, &route, error));
        wg_planned_route_t *planned = wg_deployment_imply(deployment, &route, yaml);
        if (planned->listed)
            return wg_yaml_fail_key(yaml, error, "this is the same route as the one on line %u",
                                    planned->yaml->key_at.line);
        planned->yaml = yaml;
        planned->listed = true;
        WG_TRY(wg_deployment_read_descriptor(deployment, yaml, planned, error));
    }
    return WG_OK;
}

static wg_route_text_t name_of(const wg_planned_route_t *route)
{
    return wg_route_short(&route->descriptor->identity.route);
}

wg_status_t wg_deployment_claim(wg_planned_route_t *route, const wg_claim_t *claim,
                                wg_error_t *error)
{
    wg_descriptor_t *descriptor = route->descriptor;
    if (route->claimed)
        return wg_yaml_fail_key(
            route->yaml, error, "%s has two sources, '%s' and '%s'; give each a route of its own",
            name_of(route).text,
            *descriptor->identity.producer ? descriptor->identity.producer : "clients",
            claim->producer ? claim->producer : "clients");
    route->claimed = true;
    route->resolver = claim->resolver;
    route->resolver_context = claim->context;
    if (claim->producer)
        WG_SET_TEXT(descriptor->identity.producer, claim->producer);
    if (claim->kind)
        descriptor->identity.producer_kind = claim->kind;
    if (route->listed)
        wg_yaml_get(route->yaml, "from");
    return WG_OK;
}

static wg_status_t refuse_source(wg_yaml_t *from, wg_error_t *error)
{
    /* The services have asked for the keys that they know, so this names the nearest. */
    WG_TRY(wg_yaml_check_used(from, error));
    return wg_yaml_fail(from, error,
                        "'from' names no source; write a route, or a map such as {device: NAME}");
}

wg_status_t wg_deployment_resolve(wg_deployment_t *deployment, wg_planned_route_t *route,
                                  wg_error_t *error)
{
    char *node = route->descriptor->identity.node;
    if (route->progress == WG_RESOLVED ||
        (route->progress == WG_RESOLVING && *node && route->typed))
        return WG_OK;
    deployment->met_cycle = route->progress == WG_RESOLVING;
    if (deployment->met_cycle)
        return wg_yaml_fail_key(route->yaml, error,
                                "%s feeds itself; a cycle needs a boundary, such as a control "
                                "loop or a mailbox, and a route in it with a 'node' and a 'schema'",
                                name_of(route).text);
    if (deployment->resolving == CHAIN_MAX)
        return wg_yaml_fail_key(route->yaml, error, "more than %d routes derive from one another",
                                CHAIN_MAX);
    wg_yaml_t *from = route->listed ? wg_yaml_get(route->yaml, "from") : NULL;
    if (from && !route->claimed)
        return refuse_source(from, error);
    if (route->resolver) {
        route->progress = WG_RESOLVING;
        deployment->resolving++;
        wg_status_t status = route->resolver(route->resolver_context, deployment, route, error);
        deployment->resolving--;
        route->progress = WG_UNRESOLVED; /* Where it failed for a cycle, it is tried again. */
        WG_TRY(status);
    }
    route->progress = WG_RESOLVED;
    route->typed = true;
    return wg_deployment_default_node(deployment, route->yaml, node, error);
}

/* A record that has no time of its own yet gets it from the route's field. */
static bool times_anew(const wg_descriptor_t *route, const wg_descriptor_t *source)
{
    return *route->time.field && !*source->time.field &&
           strcmp(wg_descriptor_clock(source), "utc") == 0;
}

wg_status_t wg_deployment_check_clock(const wg_planned_route_t *route,
                                      const wg_planned_route_t *source, const wg_yaml_t *at,
                                      wg_error_t *error)
{
    const char *declared = route->descriptor->time.clock,
               *clock = wg_descriptor_clock(source->descriptor);
    if (!*declared || route->clock_carried || strcmp(declared, clock) == 0 ||
        strcmp(declared, WG_MIXED_CLOCKS) == 0 || times_anew(route->descriptor, source->descriptor))
        return WG_OK;
    return wg_yaml_fail(at, error,
                        "%s has 'clock: %s', and gets times of clock '%s' from %s; leave 'clock' "
                        "out, or convert them first, as with affine_clock_repair",
                        name_of(route).text, declared, clock, name_of(source).text);
}

wg_status_t wg_deployment_carry_clock(wg_deployment_t *deployment, wg_planned_route_t *route,
                                      wg_planned_route_t *source, wg_error_t *error)
{
    wg_descriptor_t *descriptor = route->descriptor;
    if (*descriptor->time.clock && !route->clock_carried)
        return WG_OK;
    wg_status_t status = wg_deployment_resolve(deployment, source, error);
    if (status != WG_OK && !deployment->met_cycle)
        return status;
    deployment->met_cycle = false;
    if (source->progress != WG_RESOLVED)
        return WG_OK;
    const char *clock = wg_descriptor_clock(source->descriptor);
    if (times_anew(descriptor, source->descriptor))
        return WG_OK;
    if (route->clock_carried && strcmp(descriptor->time.clock, clock) != 0)
        clock = WG_MIXED_CLOCKS;
    WG_SET_TEXT(descriptor->time.clock, clock);
    route->clock_carried = true;
    return WG_OK;
}

wg_status_t wg_deployment_source(wg_deployment_t *deployment, wg_yaml_t *at,
                                 wg_planned_route_t **out, wg_error_t *error)
{
    wg_route_t route;
    WG_TRY(wg_yaml_route(at, NULL, &route, error));
    *out = wg_deployment_route(deployment, &route);
    if (*out)
        return wg_deployment_resolve(deployment, *out, error);

    wg_suggestion_t suggestion = {.typed = at->text};
    for (size_t i = 0; i < deployment->routes.count; i++) {
        wg_route_text_t name = name_of(deployment->routes.items[i]);
        wg_suggestion_offer(&suggestion,
                            wg_arena_copy(&deployment->arena, name.text, strlen(name.text)));
    }
    return wg_fail_unknown(at, "route", suggestion.nearest, error);
}

static void list_fields(const wg_schema_t *schema, wg_buffer_t *out)
{
    for (size_t i = 0; schema && i < schema->count; i++)
        wg_buffer_printf(out, "%s%s: %s", i ? ", " : "{", schema->fields[i].name,
                         wg_type_name(schema->fields[i].type));
    wg_buffer_printf(out, schema ? "}" : "raw bytes");
}

wg_status_t wg_deployment_infer(wg_planned_route_t *route, const char *node,
                                const wg_schema_t *schema, wg_error_t *error)
{
    wg_descriptor_t *descriptor = route->descriptor;
    if (node && !*descriptor->identity.node)
        WG_SET_TEXT(descriptor->identity.node, node);
    if (!route->typed) {
        descriptor->schema.type = wg_schema_retain(schema);
        route->typed = true;
    }
    if (wg_schema_equal(descriptor->schema.type, schema))
        return WG_OK;
    const wg_yaml_t *declared = wg_yaml_peek(route->yaml, "schema");
    wg_buffer_t fields = {0};
    list_fields(schema, &fields);
    wg_yaml_fail(declared ? declared : route->yaml, error,
                 "the source of %s gives %.240s; make 'schema' match, or leave it out",
                 name_of(route).text, wg_buffer_text(&fields));
    wg_buffer_free(&fields);
    return WG_INVALID;
}
