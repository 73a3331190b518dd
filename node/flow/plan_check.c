/* Completes and checks the mailboxes and connections, once every route has its node and schema. */
#include "node/engine/plan.h"
#include "node/flow/plan.h"

_Static_assert((int)WG_PRESSURE_REJECT_WRITE == (int)WG_OVERFLOW_REJECT_WRITE,
               "the policies differ");
enum { CONTROL_LANE_CAPACITY = 64 };

static wg_route_text_t name_of(const wg_planned_route_t *route)
{
    return wg_route_short(&route->descriptor->identity.route);
}

/* RFC 13.1: the overflow policies of a mailbox but one, and two more. */
static const char *pressure_name(int pressure)
{
    return pressure < WG_PRESSURE_REJECT_WRITE      ? wg_overflow_names[pressure]
           : pressure == WG_PRESSURE_SAMPLE         ? "sample"
           : pressure == WG_PRESSURE_PRIORITY_QUEUE ? "priority_queue"
                                                    : "";
}

/* Reads one layer of an edge's settings over those that it has. */
static wg_status_t read_layer(wg_yaml_t *layer, wg_mailbox_plan_t *plan, int *pressure,
                              wg_error_t *error)
{
    if (!layer)
        return WG_OK;
    WG_TRY(wg_yaml_map(layer, NULL, &layer, error));
    const char *names[WG_PRESSURE_PRIORITY_QUEUE + 2] = {0};
    for (int i = 0; i <= WG_PRESSURE_PRIORITY_QUEUE; i++)
        names[i] = pressure_name(i);
    WG_TRY(wg_yaml_enum(layer, "pressure", names, pressure, error));
    WG_TRY(wg_yaml_u32(layer, "every", 2, 1000000, &plan->policy.sample_every, error));
    WG_TRY(wg_yaml_bool(layer, "durable", &plan->durable, error));
    return wg_flow_read_capacity(layer, plan, error);
}

static wg_yaml_t *layer_of(const wg_planned_route_t *route, const char *key)
{
    return route->listed ? wg_yaml_get(route->yaml, key) : NULL;
}

static void apply_queue(const wg_queue_spec_t *queue, wg_mailbox_plan_t *plan, int *pressure)
{
    wg_flow_apply_queue(queue, plan);
    *pressure = queue->pressure ? (int)queue->pressure : *pressure;
}

/* Applies what the libraries give as defaults for that source, that sink, or with neither all. */
static void apply_defaults(const wg_deployment_t *deployment, const wg_planned_route_t *source,
                           const wg_planned_route_t *sink, wg_mailbox_plan_t *plan, int *pressure)
{
    const wg_route_t none = {0};
    for (const wg_graph_edge_t *edge = wg_engine_graph(deployment)->edges; edge;
         edge = edge->next) {
        if (wg_route_equal(&edge->from, source ? wg_planned_name(source) : &none) &&
            wg_route_equal(&edge->to, sink ? wg_planned_name(sink) : &none))
            apply_queue(&edge->spec.queue, plan, pressure);
    }
}

/* The layers of RFC 6.5.1, the weakest first. */
static wg_status_t settle_edge(wg_deployment_t *deployment, wg_mailbox_plan_t *plan,
                               wg_error_t *error)
{
    const wg_planned_route_t *source = plan->inputs.items[0].route;
    const wg_planned_route_t *sink = plan->sinks.items[0].route;
    wg_backlog_policy_t *policy = &plan->policy;
    int pressure = WG_OVERFLOW_BLOCK;
    plan->durable = source->descriptor->retention.retained;
    policy->sample_every = 10;
    WG_TRY(read_layer(wg_yaml_get(deployment->yaml, "edges"), plan, &pressure, error));
    apply_defaults(deployment, NULL, NULL, plan, &pressure);
    if (source->descriptor->flow.lane == WG_LANE_CONTROL) {
        pressure = WG_OVERFLOW_BLOCK;
        policy->capacity = CONTROL_LANE_CAPACITY;
    } else if (source->descriptor->flow.lane == WG_LANE_DEBUG) {
        pressure = WG_OVERFLOW_DROP_OLDEST;
    }
    WG_TRY(read_layer(layer_of(source, "outbound"), plan, &pressure, error));
    apply_defaults(deployment, source, NULL, plan, &pressure);
    WG_TRY(read_layer(layer_of(sink, "inbound"), plan, &pressure, error));
    apply_defaults(deployment, NULL, sink, plan, &pressure);
    WG_TRY(read_layer(plan->queue ? NULL : plan->yaml, plan, &pressure, error));
    if (plan->queue)
        apply_queue(plan->queue, plan, &pressure);

    policy->overflow = pressure == WG_PRESSURE_SAMPLE           ? WG_OVERFLOW_DROP_OLDEST
                       : pressure == WG_PRESSURE_PRIORITY_QUEUE ? WG_OVERFLOW_BLOCK
                                                                : (wg_overflow_t)pressure;
    if (pressure != WG_PRESSURE_SAMPLE)
        policy->sample_every = 0;
    if (pressure == WG_PRESSURE_PRIORITY_QUEUE)
        policy->ordering = WG_PRIORITY_STABLE;
    wg_deployment_note(deployment, "%s -> %s: %s, capacity %llu, %s", name_of(source).text,
                       name_of(sink).text, pressure_name(pressure),
                       (unsigned long long)policy->capacity,
                       plan->durable ? "durable" : "volatile");
    return WG_OK;
}

static wg_status_t check_end(wg_deployment_t *deployment, const wg_mailbox_plan_t *plan,
                             wg_end_plan_t *end, const wg_planned_route_t *from,
                             const wg_planned_route_t *into, wg_error_t *error)
{
    const wg_schema_t *schema = end->route->descriptor->schema.type;
    if (!wg_schema_equal(schema, plan->schema))
        return wg_yaml_fail(end->named, error,
                            "%s carries %s, and the other end %s; give both one schema, or put a "
                            "'map' between them",
                            name_of(end->route).text, schema ? schema->name : "raw bytes",
                            plan->schema ? plan->schema->name : "raw bytes");
    wg_chain_spec_t spec = {wg_yaml_get(end->connection, "middleware"), end->steps, end->named,
                            .from = from->descriptor, .into = into->descriptor};
    WG_TRY(wg_chain_plan(deployment, &spec, &end->chain, error));
    if (end->route == into && !plan->ingress)
        return WG_OK; /* The steps of a connection are at its other end. */
    if (!wg_chain_clock(end->chain))
        WG_TRY(wg_deployment_check_clock(into, from, end->named, error));
    wg_taints_t passed = from->descriptor->time.taints & ~wg_chain_repairs(end->chain);
    return wg_route_may_bear(into, passed | wg_chain_adds(end->chain), end->named, error);
}

static wg_status_t read_fields(wg_deployment_t *deployment, wg_mailbox_plan_t *plan,
                               wg_error_t *error)
{
    const wg_backlog_policy_t *policy = &plan->policy;
    const char *key = plan->queue ? plan->queue->key_field : NULL;
    const char *priority = plan->queue ? plan->queue->priority : NULL;
    wg_yaml_t *keys = plan->queue ? NULL : plan->yaml;
    WG_TRY(wg_yaml_text(keys, "key", &key, error));
    if (key)
        WG_TRY(wg_deployment_field(plan->schema, key, keys ? wg_yaml_get(keys, "key") : plan->yaml,
                                   &plan->key_field, error));
    bool keyed = key;
    for (size_t i = 0; i < plan->inputs.count; i++)
        keyed |= plan->inputs.items[i].route->descriptor->ordering.key_field[0] != 0;
    if (policy->ordering == WG_KEYED_FIFO && plan->schema && !keyed)
        return wg_yaml_fail_key(plan->yaml, error, "say which field is the key, with 'key: FIELD'");
    if ((policy->overflow == WG_OVERFLOW_DEADLINE_DROP) != (policy->deadline_ns > 0))
        return wg_yaml_fail(plan->yaml, error, "deadline_drop and a 'deadline' go together");
    if (policy->ordering != WG_PRIORITY_STABLE)
        return WG_OK;
    WG_TRY(wg_yaml_text(keys, "priority", &priority, error));
    if (!priority)
        return WG_OK;
    wg_expression_spec_t spec = {.record.schema = plan->schema, .type = WG_TYPE_F64};
    return wg_yaml_locate(
        keys ? wg_yaml_get(keys, "priority") : plan->yaml,
        wg_expression_compile(&deployment->arena, priority, &spec, &plan->priority, error), error);
}

static wg_status_t complete(wg_deployment_t *deployment, wg_mailbox_plan_t *plan, wg_error_t *error)
{
    for (size_t i = 0; i < plan->inputs.count; i++)
        WG_TRY(wg_flow_resolve_input(deployment, &plan->inputs.items[i], error));
    /* A connection runs beside its sink, so that its cursor and its output commit together. */
    const wg_planned_route_t *entry = plan->inputs.items[0].route;
    plan->node = (plan->ingress ? entry : plan->sinks.items[0].route)->descriptor->identity.node;
    plan->schema = entry->descriptor->schema.type;
    if (!plan->ingress)
        WG_TRY(settle_edge(deployment, plan, error));
    else if (plan->policy.delivery == WG_MPSC_SERIAL && plan->sinks.count > 1)
        return wg_yaml_fail(plan->sinks.items[1].named, error,
                            "mailbox %s is mpsc_serial, so it has one consumer; use mpmc_unique",
                            plan->name);

    for (size_t i = plan->ingress != NULL; i < plan->inputs.count; i++) {
        wg_end_plan_t *input = &plan->inputs.items[i];
        WG_TRY(check_end(deployment, plan, input, input->route,
                         plan->ingress ? entry : plan->sinks.items[0].route, error));
        if (plan->ingress)
            wg_deployment_edge(deployment, wg_planned_name(input->route), wg_planned_name(entry),
                               false, input->named);
    }
    for (size_t i = 0; i < plan->sinks.count; i++) {
        wg_end_plan_t *sink = &plan->sinks.items[i];
        WG_TRY(check_end(deployment, plan, sink, entry, sink->route, error));
        wg_deployment_edge(deployment, wg_planned_name(entry), wg_planned_name(sink->route),
                           plan->ingress, sink->named);
    }
    const wg_planned_route_t *outputs[] = {plan->egress, plan->poison};
    for (size_t i = 0; i < WG_COUNT(outputs); i++) {
        if (outputs[i])
            WG_TRY(wg_deployment_check_clock(outputs[i], entry, outputs[i]->yaml, error));
    }
    if (plan->egress)
        wg_deployment_edge(deployment, wg_planned_name(entry), wg_planned_name(plan->egress), true,
                           plan->yaml);
    return read_fields(deployment, plan, error);
}

/* Whether a full queue at the edge's far end makes its near end wait. */
static bool passes_pressure(const wg_flow_plan_t *flow, const wg_planned_edge_t *edge)
{
    const wg_mailbox_plan_t *mailbox = wg_flow_find(flow, edge->from.owner);
    if (mailbox && edge->boundary && wg_route_equal(&edge->from, wg_planned_name(mailbox->ingress)))
        return wg_backlog_is_lossless(&mailbox->policy);
    return !edge->boundary;
}

static bool waits_for_itself(const wg_deployment_t *deployment, const wg_flow_plan_t *flow,
                             const wg_route_t *start)
{
    bool *passed = wg_alloc(deployment->edges.count + 1), found = false;
    WG_VECTOR(const wg_route_t *) reached = {0};
    WG_PUSH(reached, start);
    for (size_t next = 0; next < reached.count && !found; next++) {
        for (size_t i = 0; i < deployment->edges.count; i++) {
            const wg_planned_edge_t *edge = &deployment->edges.items[i];
            if (passed[i] || !wg_route_equal(&edge->from, reached.items[next]) ||
                !passes_pressure(flow, edge))
                continue;
            passed[i] = true;
            found |= wg_route_equal(&edge->to, start);
            WG_PUSH(reached, &edge->to);
        }
    }
    free(reached.items);
    free(passed);
    return found;
}

/* Settings that no connection happens to use are still checked. */
static wg_status_t check_layers(wg_deployment_t *deployment, wg_error_t *error)
{
    wg_mailbox_plan_t scratch = {.policy.capacity_bytes = 1};
    int pressure;
    WG_TRY(read_layer(wg_yaml_get(deployment->yaml, "edges"), &scratch, &pressure, error));
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_planned_route_t *route = deployment->routes.items[i];
        WG_TRY(read_layer(layer_of(route, "outbound"), &scratch, &pressure, error));
        WG_TRY(read_layer(layer_of(route, "inbound"), &scratch, &pressure, error));
    }
    return WG_OK;
}

wg_status_t wg_flow_check(wg_deployment_t *deployment, wg_flow_plan_t *flow, wg_error_t *error)
{
    WG_TRY(check_layers(deployment, error));
    for (size_t i = 0; i < flow->mailboxes.count; i++)
        WG_TRY(complete(deployment, flow->mailboxes.items[i], error));
    for (size_t i = 0; i < flow->mailboxes.count; i++) {
        wg_mailbox_plan_t *plan = flow->mailboxes.items[i];
        plan->cyclic =
            plan->ingress && waits_for_itself(deployment, flow, wg_planned_name(plan->ingress));
        if (plan->cyclic && !plan->unsafe)
            return wg_yaml_fail_key(
                plan->yaml, error,
                "mailbox %s is in a cycle where every step waits for the next, "
                "so it can deadlock when full; give one mailbox of the cycle an "
                "'overflow' that drops, or add 'unsafe: true'",
                plan->name);
    }
    return WG_OK;
}
