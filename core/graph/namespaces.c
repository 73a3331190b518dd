/* Namespaces and templates of a graph (RFC 6.3). Each is a spec that fills in what others leave
 * zero. */
#include "core/graph/graph.h"

enum { DEPTH_MAX = 4 };

#define FILL(member) (into->member = into->member ? into->member : from->member)

static void fill_route(wg_route_t *into, const wg_route_t *from)
{
    FILL(plane), FILL(layer), FILL(variant), FILL(version);
    if (!into->owner[0])
        memcpy(into->owner, from->owner, WG_NAME_SIZE);
    if (!into->family[0])
        memcpy(into->family, from->family, WG_NAME_SIZE);
    if (!into->stream[0])
        memcpy(into->stream, from->stream, WG_NAME_SIZE);
}

/* All but the route, its aliases and its middleware. */
static void fill_settings(wg_port_spec_t *into, const wg_port_spec_t *from)
{
    FILL(node), FILL(schema), FILL(key_field), FILL(taints), FILL(description);
    FILL(time_field), FILL(time_unit_ns), FILL(clock), FILL(lateness_ns);
    FILL(retain_bytes), FILL(retain_ns), FILL(copies), FILL(acks);
    FILL(lane), FILL(stall_ns), FILL(unsafe_fire_and_forget);
    FILL(lazy.enabled), FILL(lazy.lease_ns), FILL(lazy.max_bytes);
}

static bool is_zero(const wg_route_t *route)
{
    return !route->plane && !route->layer && !route->owner[0] && !route->family[0] &&
           !route->stream[0];
}

static wg_route_t *keep_routes(wg_graph_t *graph, const wg_route_t *routes)
{
    size_t count = 0;
    while (routes && !is_zero(&routes[count]))
        count++;
    wg_route_t *copy = wg_arena_alloc(&graph->arena, (count + 1) * sizeof *copy);
    return count ? memcpy(copy, routes, count * sizeof *copy) : copy;
}

static const wg_port_spec_t *keep(wg_graph_t *graph, const wg_port_spec_t *spec)
{
    wg_port_spec_t *copy = wg_arena_alloc(&graph->arena, sizeof *copy);
    *copy = *spec;
    const char **texts[] = {&copy->node, &copy->time_field, &copy->clock, &copy->key_field,
                            &copy->description};
    for (size_t i = 0; i < WG_COUNT(texts); i++)
        *texts[i] = wg_graph_keep_text(graph, *texts[i]);
    copy->copies = wg_graph_keep_names(graph, spec->copies);
    copy->aliases = keep_routes(graph, spec->aliases);
    copy->middleware = wg_graph_keep_steps(graph, spec->middleware, NULL);
    WG_PUSH(graph->schemas, wg_schema_retain(spec->schema));
    return copy;
}

/* How many first parts it has; 0 if it has any other. */
static size_t depth_of(const wg_route_t *prefix)
{
    bool has[] = {prefix->plane,     prefix->layer,   prefix->owner[0], prefix->family[0],
                  prefix->stream[0], prefix->variant, prefix->version};
    size_t depth = 0;
    while (depth < DEPTH_MAX && has[depth])
        depth++;
    for (size_t i = depth; i < WG_COUNT(has); i++)
        depth = has[i] ? 0 : depth;
    return depth;
}

/* Whether it has every part that the pattern gives. */
static bool matches(const wg_route_t *route, const wg_route_t *pattern)
{
    wg_route_t filled = *pattern;
    fill_route(&filled, route);
    return wg_route_equal(&filled, route);
}

wg_status_t wg_graph_declare(wg_graph_t *graph, const wg_port_spec_t *spec, wg_port_t *out,
                             wg_error_t *error)
{
    WG_TRY(wg_route_check(&spec->route, error));
    wg_port_spec_t whole = *spec;
    for (size_t depth = DEPTH_MAX; depth; depth--) {
        for (size_t i = 0; i < graph->namespaces.count; i++) {
            const wg_port_spec_t *defaults = graph->namespaces.items[i];
            if (depth_of(&defaults->route) != depth || !matches(&spec->route, &defaults->route))
                continue;
            fill_settings(&whole, defaults);
            whole.middleware = wg_graph_keep_steps(graph, whole.middleware, defaults->middleware);
        }
    }
    return wg_graph_declare_as_is(graph, &whole, out, error);
}

wg_status_t wg_namespace_mount(wg_graph_t *graph, const wg_port_spec_t *defaults,
                               wg_namespace_t *out, wg_error_t *error)
{
    if (!depth_of(&defaults->route) || (defaults->aliases && !is_zero(defaults->aliases)))
        return wg_fail(
            error, WG_INVALID,
            "a namespace has a route's first parts, at most to the family, and no alias");
    wg_route_t example = defaults->route;
    fill_route(&example, &(wg_route_t){0, WG_LAYER_RAW, "x", "x", "x", WG_VARIANT_META, 1});
    WG_TRY(wg_route_check(&example, error));
    for (size_t i = 0; i < graph->namespaces.count; i++) {
        if (wg_route_equal(&graph->namespaces.items[i]->route, &defaults->route))
            return wg_fail(error, WG_CONFLICT, "a namespace is mounted twice");
    }
    for (size_t i = 0; i < graph->ports.count; i++) {
        const wg_route_t *route = &graph->ports.items[i]->descriptor->identity.route;
        if (!graph->ports.items[i]->foreign && matches(route, &defaults->route))
            return wg_fail(error, WG_CONFLICT, "%s is declared already; mount its namespace first",
                           wg_route_short(route).text);
    }
    WG_PUSH(graph->namespaces, keep(graph, defaults));
    out->id = (uint32_t)graph->namespaces.count;
    return WG_OK;
}

static wg_status_t complete(wg_route_t *route, const wg_route_t *pattern, wg_error_t *error)
{
    fill_route(route, pattern);
    WG_TRY(wg_route_check(route, error));
    return matches(route, pattern) ? WG_OK
                                   : wg_fail(error, WG_INVALID,
                                             "%s differs in a part that its namespace or template "
                                             "gives; leave that zero",
                                             wg_route_short(route).text);
}

wg_status_t wg_namespace_declare(wg_graph_t *graph, wg_namespace_t within,
                                 const wg_port_spec_t *spec, wg_port_t *out, wg_error_t *error)
{
    if (!within.id || within.id > graph->namespaces.count)
        return wg_fail(error, WG_INVALID, "the namespace is not of this graph");
    wg_port_spec_t whole = *spec;
    WG_TRY(complete(&whole.route, &graph->namespaces.items[within.id - 1]->route, error));
    return wg_graph_declare(graph, &whole, out, error);
}

wg_status_t wg_template_add(wg_graph_t *graph, const wg_port_spec_t *spec, wg_template_t *out,
                            wg_error_t *error)
{
    if (wg_route_check(&spec->route, NULL) == WG_OK)
        return wg_fail(error, WG_INVALID, "a template leaves a part of its route zero");
    WG_PUSH(graph->templates, keep(graph, spec));
    out->id = (uint32_t)graph->templates.count;
    return WG_OK;
}

wg_status_t wg_template_bind(wg_graph_t *graph, wg_template_t pattern,
                             const wg_port_spec_t *instance, wg_port_t *out, wg_error_t *error)
{
    if (!pattern.id || pattern.id > graph->templates.count)
        return wg_fail(error, WG_INVALID, "the template is not of this graph");
    const wg_port_spec_t *from = graph->templates.items[pattern.id - 1];
    wg_port_spec_t whole = *instance, *into = &whole;
    WG_TRY(complete(&whole.route, &from->route, error));
    fill_settings(into, from);
    FILL(middleware);
    if (!whole.aliases) {
        wg_route_t *aliases = keep_routes(graph, from->aliases);
        for (whole.aliases = aliases; !is_zero(aliases); aliases++)
            fill_route(aliases, &whole.route);
    }
    return wg_graph_declare(graph, &whole, out, error);
}
