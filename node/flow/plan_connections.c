/* Reads `connect:` (RFC 6.5.1). A mailbox's name stands for its egress or its ingress. */
#include <stdio.h>

#include "core/base/text.h"
#include "node/flow/plan.h"

/* The mailbox whose ingress or egress that is, or NULL. */
static wg_mailbox_plan_t *mailbox_of(const wg_flow_plan_t *flow, const wg_route_t *route,
                                     const char *stream)
{
    wg_route_t own = wg_mailbox_route(route->owner, stream);
    return wg_route_equal(route, &own) ? wg_flow_find(flow, route->owner) : NULL;
}

static wg_status_t read_end(const wg_flow_plan_t *flow, wg_yaml_t *end, const char *stream,
                            wg_route_t *route, wg_error_t *error)
{
    const char *text;
    WG_TRY(wg_yaml_text(end, NULL, &text, error));
    size_t length = strcspn(text, ".");
    if (text[length] && strchr(text + length + 1, '.'))
        return wg_yaml_route(end, NULL, route, error);
    char name[WG_NAME_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)length, text);
    if (!wg_flow_find(flow, name)) {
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

wg_status_t wg_flow_resolve_input(wg_deployment_t *deployment, wg_end_plan_t *input,
                                  wg_error_t *error)
{
    return input->route ? wg_deployment_resolve(deployment, input->route, error)
                        : wg_deployment_source(deployment, input->named, &input->route, error);
}

wg_status_t wg_flow_carry_clock(wg_deployment_t *deployment, wg_planned_route_t *route,
                                const wg_end_plan_t *input, wg_error_t *error)
{
    wg_planned_route_t *source = input->route;
    wg_route_t name;
    if (!source && wg_yaml_route(input->named, NULL, &name, NULL) == WG_OK)
        source = wg_deployment_route(deployment, &name);
    /* One that is unknown is reported when the connection is checked. */
    return source ? wg_deployment_carry_clock(deployment, route, source, error) : WG_OK;
}

static wg_status_t infer_sink(wg_deployment_t *deployment, wg_planned_route_t *route,
                              wg_end_plan_t *source, wg_error_t *error)
{
    if (route->typed && route->descriptor->identity.node[0])
        return WG_OK;
    WG_TRY(wg_flow_resolve_input(deployment, source, error));
    const wg_descriptor_t *from = source->route->descriptor;
    if (!route->typed && !route->descriptor->ordering.key_field[0])
        route->descriptor->ordering = from->ordering;
    return wg_deployment_infer(route, from->identity.node,
                               route->typed ? route->descriptor->schema.type : from->schema.type,
                               error);
}

static wg_status_t resolve_sink(void *context, wg_deployment_t *deployment,
                                wg_planned_route_t *route, wg_error_t *error)
{
    const wg_mailbox_plan_t *first = context;
    WG_TRY(infer_sink(deployment, route, first->inputs.items, error));
    for (size_t i = 0; i < first->flow->mailboxes.count; i++) {
        const wg_mailbox_plan_t *plan = first->flow->mailboxes.items[i];
        for (size_t k = 0; k < plan->sinks.count; k++) {
            if (plan->sinks.items[k].route == route)
                WG_TRY(wg_flow_carry_clock(deployment, route, plan->inputs.items, error));
        }
    }
    return WG_OK;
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

static wg_status_t add_edge(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                            wg_connection_plan_t *connection, wg_error_t *error)
{
    wg_mailbox_plan_t *edge = wg_flow_add(deployment, flow, connection->yaml);
    edge->policy.delivery = WG_MPSC_SERIAL;
    edge->queue = connection->queue;
    uint64_t ends[] = {wg_route_id(&connection->from), wg_route_id(&connection->to)};
    snprintf(edge->name, sizeof edge->name, "edge-%016llx",
             (unsigned long long)(ends[0] ^ wg_random_next(&ends[1])));
    for (size_t i = 0; i + 1 < flow->mailboxes.count; i++) {
        if (strcmp(flow->mailboxes.items[i]->name, edge->name) == 0)
            return wg_yaml_fail(connection->yaml, error, "these two routes are already connected");
    }
    WG_PUSH(edge->inputs, connection->input);
    return add_sink(deployment, edge, &connection->to, &connection->sink, error);
}

wg_status_t wg_flow_connect(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                            wg_connection_plan_t *connection, wg_error_t *error)
{
    wg_mailbox_plan_t *from = mailbox_of(flow, &connection->from, "egress");
    wg_mailbox_plan_t *to = mailbox_of(flow, &connection->to, "ingress");
    (from ? &connection->sink : &connection->input)->steps = connection->steps;
    if (from && connection->own_queue)
        return wg_yaml_fail(connection->yaml, error,
                            "the queue of this connection is mailbox %s; set 'overflow' and "
                            "'capacity' there",
                            from->name);
    if (from && connection->sink.group >= from->group_count)
        return wg_yaml_fail(connection->yaml, error, "mailbox %s has no such group", from->name);
    if (from)
        return add_sink(deployment, from, &connection->to, &connection->sink, error);
    if (!to || connection->own_queue)
        return add_edge(deployment, flow, connection, error);
    WG_PUSH(to->inputs, connection->input);
    return WG_OK;
}

static wg_status_t read_connection(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                   wg_yaml_t *yaml, wg_error_t *error)
{
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    WG_TRY(wg_yaml_require(yaml, "from", error));
    WG_TRY(wg_yaml_require(yaml, "to", error));
    wg_connection_plan_t connection = {
        .input = {.named = wg_yaml_get(yaml, "from"), .connection = yaml, .weight = 1},
        .sink = {.named = wg_yaml_get(yaml, "to"), .window = WG_DEFAULT_WINDOW},
        .own_queue = wg_yaml_peek(yaml, "pressure") || wg_yaml_peek(yaml, "capacity"),
        .yaml = yaml};
    WG_TRY(read_end(flow, connection.input.named, "egress", &connection.from, error));
    WG_TRY(read_end(flow, connection.sink.named, "ingress", &connection.to, error));
    const wg_mailbox_plan_t *from = mailbox_of(flow, &connection.from, "egress");
    if (from) {
        connection.sink.connection = yaml;
        WG_TRY(read_group(from, yaml, &connection.sink.group, error));
        WG_TRY(wg_yaml_u32(yaml, "window", 1, 1000000, &connection.sink.window, error));
    } else if (mailbox_of(flow, &connection.to, "ingress") && !connection.own_queue) {
        WG_TRY(wg_yaml_u32(yaml, "weight", 1, 1000000, &connection.input.weight, error));
        WG_TRY(wg_yaml_u32(yaml, "priority", 0, UINT8_MAX, &connection.input.priority, error));
    }
    return wg_flow_connect(deployment, flow, &connection, error);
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
