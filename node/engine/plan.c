/* Builds the deployment's graph through the same calls that a library uses. */
#include "node/engine/plan.h"

#include "core/operators/internal.h"

enum { LIBRARIES_MAX = 32 };

const wg_graph_t *wg_engine_graph(const wg_deployment_t *deployment)
{
    return ((const wg_engine_plan_t *)wg_deployment_config(deployment, &wg_engine_service))->graph;
}

wg_port_t wg_engine_port(wg_engine_plan_t *plan, const wg_planned_route_t *route)
{
    return wg_graph_adopt(plan->graph, route->descriptor, route->typed);
}

static wg_status_t publish_port(wg_engine_plan_t *plan, const wg_graph_port_t *port, wg_yaml_t *at,
                                wg_error_t *error)
{
    const wg_route_t *route = &port->descriptor->identity.route;
    const wg_descriptor_t *descriptor = port->descriptor;
    if (wg_deployment_route(plan->deployment, route))
        return wg_yaml_fail(at, error, "this adds the route %s, which the file has already",
                            wg_route_short(route).text);
    for (size_t i = 0; i <= descriptor->retention.copy_count; i++) {
        const char *node = i ? descriptor->retention.copies[i - 1] : descriptor->identity.node;
        if (node[0] && !wg_deployment_node(plan->deployment, node))
            return wg_yaml_fail(at, error, "there is no node '%s'; declare it under 'nodes:'",
                                node);
    }
    wg_planned_route_t *planned = wg_deployment_imply(plan->deployment, route, at);
    wg_descriptor_release(planned->descriptor);
    planned->descriptor = wg_descriptor_retain(port->descriptor);
    planned->typed = true;
    planned->bounded = port->bounded;
    planned->port = port;
    return WG_OK;
}

static void publish_flow(wg_engine_plan_t *plan, const wg_flow_t *flow, wg_yaml_t *at)
{
    for (size_t o = 0; o < flow->outputs.count; o++) {
        const wg_route_t *to = &flow->outputs.items[o].descriptor->identity.route;
        wg_deployment_route(plan->deployment, to)->claimed = true;
        for (size_t i = 0; i < flow->inputs.count; i++)
            wg_deployment_edge(plan->deployment, &flow->inputs.items[i].descriptor->identity.route,
                               to, false, at);
    }
    const wg_descriptor_t *output = wg_flow_route(flow);
    for (size_t s = 0; s < flow->steps.count; s++) {
        const wg_explanation_t *line = flow->steps.items[s]->explanation;
        if (line && line->next && strcmp(line->topic, "class") == 0)
            wg_deployment_note(plan->deployment, "%s on %s: %s; %s",
                               wg_route_short(&output->identity.route).text, output->identity.node,
                               line->text, line->next->text);
    }
}

/* Tells the deployment of the routes and edges that the graph has gained. */
static wg_status_t publish(wg_engine_plan_t *plan, wg_yaml_t *at, wg_error_t *error)
{
    const wg_graph_t *graph = plan->graph;
    for (; plan->published_ports < graph->ports.count; plan->published_ports++)
        if (!graph->ports.items[plan->published_ports]->foreign)
            WG_TRY(publish_port(plan, graph->ports.items[plan->published_ports], at, error));
    for (; plan->published_flows < graph->flows.count; plan->published_flows++)
        publish_flow(plan, graph->flows.items[plan->published_flows], at);
    return WG_OK;
}

/* The value in the file that a failure to connect is about. */
static const wg_yaml_t *blamed(const wg_graph_t *graph, const wg_yaml_t *route)
{
    const wg_yaml_t *at = graph->blame.origin ? graph->blame.origin : route;
    const char *keys[] = {graph->blame.parameter, graph->blame.name};
    for (size_t i = 0; i < WG_COUNT(keys); i++)
        if (keys[i] && wg_yaml_peek(at, keys[i]))
            at = wg_yaml_peek(at, keys[i]);
    return at;
}

wg_status_t wg_engine_connect(wg_engine_plan_t *plan, wg_stream_t stream, wg_planned_route_t *route,
                              wg_yaml_t *at, wg_error_t *error)
{
    wg_writable_t sink = wg_port_writable(plan->graph, wg_engine_port(plan, route));
    if (wg_graph_connect(plan->graph, stream, sink, error) != WG_OK)
        return wg_yaml_locate(blamed(plan->graph, route->yaml), WG_INVALID, error);
    return publish(plan, at, error);
}

static wg_status_t read_inputs(wg_engine_plan_t *plan, wg_yaml_t *yaml, wg_stream_t *stream,
                               wg_error_t *error)
{
    wg_yaml_t *from = wg_yaml_get(yaml, "from"), *list = NULL;
    WG_TRY(wg_yaml_list(yaml, "from", &list, error));
    if (!list->count || list->count > WG_FLOW_MAX_INPUTS)
        return wg_yaml_fail(from, error, "'from' takes 1 to %d routes", WG_FLOW_MAX_INPUTS);
    wg_readable_t inputs[WG_FLOW_MAX_INPUTS];
    size_t count = 0;
    WG_YAML_EACH (item, list) {
        wg_planned_route_t *source;
        WG_TRY(wg_deployment_source(plan->deployment, item, &source, error));
        inputs[count++] = wg_port_readable(plan->graph, wg_engine_port(plan, source));
    }
    *stream = wg_readable_merge(plan->graph, inputs, count);
    plan->graph->links.items[stream->id - 1].origin = from;
    return WG_OK;
}

static wg_status_t derive(void *context, wg_deployment_t *deployment, wg_planned_route_t *route,
                          wg_error_t *error)
{
    (void)deployment;
    wg_engine_plan_t *plan = context;
    wg_graph_t *graph = plan->graph;
    wg_stream_t stream;
    WG_TRY(read_inputs(plan, route->yaml, &stream, error));
    wg_yaml_t *ops = NULL;
    WG_TRY(wg_yaml_list(route->yaml, "ops", &ops, error));
    WG_YAML_EACH (item, ops) {
        const wg_operator_t *op;
        wg_yaml_t *settings;
        void *spec;
        WG_TRY(wg_engine_read_operator(plan, item, &op, &settings, error));
        WG_TRY(wg_engine_read_spec(plan, op, settings, &spec, error));
        stream = wg_stream_apply(graph, stream, op, spec);
        graph->links.items[stream.id - 1].origin = settings ? settings : item;
    }
    return wg_engine_connect(plan, stream, route, ops ? ops : route->yaml, error);
}

wg_status_t wg_engine_resolve_outlet(void *context, wg_deployment_t *deployment,
                                     wg_planned_route_t *route, wg_error_t *error)
{
    (void)route;
    return wg_deployment_resolve(deployment, context, error);
}

static wg_status_t claim_outlets(wg_engine_plan_t *plan, wg_planned_route_t *route, wg_yaml_t *item,
                                 wg_error_t *error)
{
    const wg_operator_t *op;
    wg_yaml_t *settings;
    WG_TRY(wg_engine_read_operator(plan, item, &op, &settings, error));
    for (const wg_parameter_t *at = op->parameters; at && at->name; at++) {
        bool whole = settings && settings->kind == WG_YAML_SCALAR && at == op->parameters;
        wg_yaml_t *value = whole ? settings : wg_yaml_peek(settings, at->name);
        if (at->kind != WG_PARAMETER_OUTPUT || !value)
            continue;
        wg_route_t outlet;
        WG_TRY(wg_yaml_route(value, NULL, &outlet, error));
        WG_TRY(wg_deployment_claim(
            wg_deployment_imply(plan->deployment, &outlet, value),
            &(wg_claim_t){op->name, WG_PRODUCER_TRANSFORM, wg_engine_resolve_outlet, route},
            error));
    }
    return WG_OK;
}

static wg_status_t read_route(wg_engine_plan_t *plan, wg_planned_route_t *route, wg_error_t *error)
{
    wg_descriptor_t *descriptor = route->descriptor;
    wg_yaml_t *yaml = route->yaml;
    WG_TRY(wg_yaml_name(yaml, "clock", descriptor->time.clock, error));
    WG_TRY(wg_yaml_duration(yaml, "lateness", &descriptor->time.lateness_ns, error));
    if (descriptor->time.lateness_ns > WG_DURATION_MAX_NS)
        return wg_yaml_fail(wg_yaml_peek(yaml, "lateness"), error,
                            "'lateness' is at most 10 years");
    WG_TRY(wg_yaml_taints(yaml, "taints", &descriptor->time.taints, error));
    route->bounded = descriptor->time.taints;

    const wg_yaml_t *from = wg_yaml_peek(yaml, "from");
    wg_yaml_t *ops = wg_yaml_get(yaml, "ops");
    if (!from || (from->kind != WG_YAML_SCALAR && from->kind != WG_YAML_LIST))
        return ops ? wg_yaml_fail_key(ops, error,
                                      "'ops' needs 'from: ROUTE'; put them on a second route that "
                                      "derives from this one")
                   : WG_OK;
    WG_TRY(wg_deployment_claim(
        route,
        &(wg_claim_t){descriptor->identity.route.stream, WG_PRODUCER_TRANSFORM, derive, plan},
        error));
    WG_TRY(wg_yaml_list(yaml, "ops", &ops, error));
    WG_YAML_EACH (item, ops) {
        WG_TRY(claim_outlets(plan, route, item, error));
    }
    return WG_OK;
}

static wg_status_t add_operators(wg_engine_plan_t *plan, const wg_operator_t *const *operators,
                                 wg_error_t *error)
{
    for (; operators && *operators; operators++) {
        const wg_operator_t *op = *operators;
        if (op->abi != WG_OPERATOR_ABI || !op->name || !op->validate || !op->process)
            return wg_fail(error, WG_INVALID,
                           "an operator needs abi WG_OPERATOR_ABI, a name, validate and process");
        for (size_t i = 0; i < plan->operators.count; i++)
            if (strcmp(plan->operators.items[i]->name, op->name) == 0)
                return wg_fail(error, WG_INVALID, "there is an operator '%s' already", op->name);
        WG_PUSH(plan->operators, op);
    }
    return WG_OK;
}

/* For wg_graph_find in a library. */
static wg_status_t find_in_file(void *context, const wg_route_t *route, wg_port_t *out,
                                wg_error_t *error)
{
    wg_engine_plan_t *plan = context;
    wg_planned_route_t *planned = wg_deployment_route(plan->deployment, route);
    if (!planned)
        return wg_fail(error, WG_NOT_FOUND, "the file has no route %s", wg_route_short(route).text);
    WG_TRY(wg_deployment_resolve(plan->deployment, planned, error));
    *out = wg_engine_port(plan, planned);
    wg_graph_port(plan->graph, out->id)->claimed = planned->claimed;
    return WG_OK;
}

static wg_status_t load_libraries(wg_engine_plan_t *plan, wg_yaml_t *list,
                                  const wg_library_t **libraries, wg_error_t *error)
{
    if (list && list->count > LIBRARIES_MAX)
        return wg_yaml_fail(list, error, "a file names at most %d libraries", LIBRARIES_MAX);
    WG_YAML_EACH (item, list) {
        const char *path = "";
        WG_TRY(wg_deployment_read_path(plan->deployment, item, NULL, &path, error));
        WG_TRY(wg_yaml_locate(item, wg_library_load(path, libraries, error), error));
        WG_TRY(wg_yaml_locate(item, add_operators(plan, (*libraries++)->operators, error), error));
    }
    return WG_OK;
}

wg_status_t wg_engine_declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_engine_plan_t *plan = *config = WG_NEW(wg_engine_plan_t);
    plan->deployment = deployment;
    plan->graph = wg_graph_create();
    plan->graph->resolve = find_in_file;
    plan->graph->context = plan;
    WG_TRY(add_operators(plan, wg_built_in_operators, error));
    WG_TRY(add_operators(plan, wg_operators, error));

    wg_yaml_t *list = NULL;
    const wg_library_t *libraries[LIBRARIES_MAX], **library = libraries;
    WG_TRY(wg_yaml_list(deployment->yaml, "libraries", &list, error));
    WG_TRY(load_libraries(plan, list, libraries, error));
    for (size_t i = 0; i < deployment->routes.count; i++)
        if (deployment->routes.items[i]->listed)
            WG_TRY(read_route(plan, deployment->routes.items[i], error));
    WG_YAML_EACH (item, list) {
        wg_error_t cause = {.message = "the library could not build its graph"};
        if ((*library)->build && (*library)->build(plan->graph, &cause) != WG_OK)
            return wg_yaml_fail(item, error, "%s", cause.message);
        WG_TRY(publish(plan, item, error));
        library++;
    }
    return WG_OK;
}

wg_status_t wg_engine_check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    (void)config;
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_planned_route_t *route = deployment->routes.items[i];
        if (route->descriptor->identity.route.plane == WG_PLANE_STATE && !route->claimed)
            return wg_yaml_fail_key(route->yaml, error,
                                    "only operators can feed a state.* route; give it a 'from', "
                                    "and end its 'ops' with materialize");
    }
    return WG_OK;
}

void wg_engine_release(void *config)
{
    wg_engine_plan_t *plan = config;
    for (size_t i = 0; i < plan->step_graphs.count; i++)
        wg_graph_destroy(plan->step_graphs.items[i]);
    free(plan->step_graphs.items);
    wg_graph_destroy(plan->graph);
    free(plan->operators.items);
    free(plan);
}
