/* Reads `connect:` (RFC 6.5.1). A mailbox's name stands for its egress or its ingress. */
#include <stdio.h>

#include "core/base/text.h"
#include "node/flow/plan.h"

/* The mailbox that an end names, by its name or by that route of it; NULL for another route. */
static wg_status_t read_end(const wg_flow_plan_t *flow, wg_yaml_t *end, const char *stream,
                            wg_mailbox_plan_t **mailbox, wg_route_t *route, wg_error_t *error)
{
    const char *text;
    WG_TRY(wg_yaml_text(end, NULL, &text, error));
    size_t length = strcspn(text, ".");
    if (text[length] && strchr(text + length + 1, '.')) {
        WG_TRY(wg_yaml_route(end, NULL, route, error));
        wg_route_t own = wg_mailbox_route(route->owner, stream);
        *mailbox = wg_route_equal(route, &own) ? wg_flow_find(flow, route->owner) : NULL;
        return WG_OK;
    }
    char name[WG_NAME_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    *mailbox = wg_flow_find(flow, name);
    if (!*mailbox) {
        wg_suggestion_t suggestion = {name};
        for (size_t i = 0; i < flow->mailboxes.count; i++)
            wg_suggestion_offer(&suggestion, flow->mailboxes.items[i]->name);
        return wg_yaml_fail(end, error, "'%s' is neither a route nor a mailbox%s%s", text,
                            suggestion.nearest ? "; the nearest is " : "",
                            suggestion.nearest ? suggestion.nearest : "");
    }
    if (text[length] && strcmp(text + length + 1, stream) != 0)
        return wg_yaml_fail(end, error,
                            "'%s' of a connection takes a mailbox's %s; write %s or %s.%s",
                            end->key, stream, name, name, stream);
    *route = wg_mailbox_route(name, stream);
    return WG_OK;
}

static wg_status_t resolve_sink(void *context, wg_deployment_t *deployment,
                                wg_planned_route_t *route, wg_error_t *error)
{
    const wg_mailbox_plan_t *plan = context;
    wg_planned_route_t *source = plan->ingress;
    if (route->typed && route->descriptor->identity.node[0])
        return WG_OK;
    if (source)
        WG_TRY(wg_deployment_resolve(deployment, source, error));
    else
        WG_TRY(wg_deployment_source(deployment, plan->inputs.items[0].named, &source, error));
    const wg_descriptor_t *from = source->descriptor;
    if (!route->typed && !route->descriptor->ordering.key_field[0])
        route->descriptor->ordering = from->ordering;
    return wg_deployment_infer(route, from->identity.node,
                               route->typed ? route->descriptor->schema.type : from->schema.type,
                               error);
}

static wg_status_t add_sink(wg_deployment_t *deployment, wg_mailbox_plan_t *plan,
                            const wg_route_t *name, wg_end_plan_t *sink, wg_error_t *error)
{
    if (name->plane != WG_PLANE_READ && name->plane != WG_PLANE_WRITE)
        return wg_yaml_fail(sink->named, error, "%s routes are read-only",
                            wg_plane_name(name->plane));
    sink->route = wg_deployment_imply(deployment, name, sink->named);
    const wg_descriptor_t *descriptor = sink->route->descriptor;
    bool derived = sink->route->listed && wg_yaml_peek(sink->route->yaml, "from");
    if (derived || (descriptor->identity.producer[0] && sink->route->resolver != resolve_sink))
        return wg_yaml_fail(sink->named, error,
                            "%s has a source of its own, so it can be read but not written",
                            wg_route_short(name).text);
    WG_PUSH(plan->sinks, *sink);
    if (sink->route->claimed)
        return WG_OK;
    wg_claim_t claim = {name->plane == WG_PLANE_READ ? "connect" : NULL,
                        plan->ingress ? WG_PRODUCER_MAILBOX : WG_PRODUCER_BRIDGE, resolve_sink,
                        plan};
    return wg_deployment_claim(sink->route, &claim, error);
}

static wg_status_t read_group(const wg_mailbox_plan_t *plan, wg_yaml_t *connection, uint32_t *group,
                              wg_error_t *error)
{
    const char *names[WG_GROUPS_MAX + 1] = {0};
    for (size_t i = 0; i < plan->group_count; i++)
        names[i] = plan->groups[i];
    if (plan->group_count > 1)
        WG_TRY(wg_yaml_require(connection, "group", error));
    int index = 0;
    WG_TRY(wg_yaml_enum(connection, "group", names, &index, error));
    *group = (uint32_t)index;
    return WG_OK;
}

static bool has_own_queue(const wg_yaml_t *connection)
{
    return wg_yaml_peek(connection, "pressure") || wg_yaml_peek(connection, "capacity");
}

static wg_status_t read_connection(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                   wg_yaml_t *connection, wg_error_t *error)
{
    WG_TRY(wg_yaml_map(connection, NULL, &connection, error));
    WG_TRY(wg_yaml_require(connection, "from", error));
    WG_TRY(wg_yaml_require(connection, "to", error));
    wg_end_plan_t input = {
        .named = wg_yaml_get(connection, "from"), .connection = connection, .weight = 1};
    wg_end_plan_t sink = {.named = wg_yaml_get(connection, "to"), .window = 16};
    wg_mailbox_plan_t *from, *to;
    wg_route_t source, target;
    WG_TRY(read_end(flow, input.named, "egress", &from, &source, error));
    WG_TRY(read_end(flow, sink.named, "ingress", &to, &target, error));

    if (from) {
        if (has_own_queue(connection))
            return wg_yaml_fail(connection, error,
                                "the queue of this connection is mailbox %s; set 'overflow' and "
                                "'capacity' there",
                                from->name);
        sink.connection = connection;
        WG_TRY(read_group(from, connection, &sink.group, error));
        WG_TRY(wg_yaml_u32(connection, "window", 1, 1000000, &sink.window, error));
        return add_sink(deployment, from, &target, &sink, error);
    }
    if (to && !has_own_queue(connection)) {
        WG_TRY(wg_yaml_u32(connection, "weight", 1, 1000000, &input.weight, error));
        WG_TRY(wg_yaml_u32(connection, "priority", 0, UINT8_MAX, &input.priority, error));
        WG_PUSH(to->inputs, input);
        return WG_OK;
    }
    wg_mailbox_plan_t *edge = wg_flow_add(deployment, flow, connection);
    edge->policy.delivery = WG_MPSC_SERIAL;
    uint64_t ends[] = {wg_route_id(&source), wg_route_id(&target)};
    snprintf(edge->name, sizeof edge->name, "edge-%016llx",
             (unsigned long long)(ends[0] ^ wg_random_next(&ends[1])));
    for (size_t i = 0; i + 1 < flow->mailboxes.count; i++) {
        if (strcmp(flow->mailboxes.items[i]->name, edge->name) == 0)
            return wg_yaml_fail(connection, error, "these two routes are already connected");
    }
    WG_PUSH(edge->inputs, input);
    return add_sink(deployment, edge, &target, &sink, error);
}

wg_status_t wg_flow_read_connections(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                     wg_error_t *error)
{
    wg_yaml_t *connections = NULL;
    WG_TRY(wg_yaml_list(deployment->yaml, "connect", &connections, error));
    WG_YAML_EACH (connection, connections)
        WG_TRY(read_connection(deployment, flow, connection, error));
    return WG_OK;
}
