/* A mixer's place in the mesh: a route for each listener, and one flow over all of its inputs. */
#include "core/base/text.h"
#include "node/ais/mixer.h"
#include "node/engine/plan.h"

/* A receiver on another node spools through an outage, and the mixer waits a little for it. */
static void allow_for_distance(wg_ais_plan_t *plan, wg_planned_route_t *const *inputs,
                               wg_descriptor_t *feed)
{
    bool spread = false;
    for (size_t i = 0; i < plan->input_count; i++) {
        wg_descriptor_t *input = inputs[i]->descriptor;
        bool far = strcmp(input->identity.node, plan->node) != 0;
        spread = spread || far;
        if (far && !plan->inputs[i].from)
            input->retention.retained = true;
    }
    if (plan->gather_ns < 0)
        plan->gather_ns = spread ? WG_SECONDS(1) : 0;
    if (spread && !plan->settings.remember_ns)
        plan->settings.remember_ns = WG_SECONDS(3600);
    /* Only a retained route keeps its cursors, and so misses nothing while its own node is down. */
    feed->retention.retained = feed->retention.retained || spread;
}

static wg_writable_t sink_of(wg_engine_plan_t *engine, const wg_route_t *route)
{
    return wg_port_writable(engine->graph,
                            wg_engine_port(engine, wg_deployment_route(engine->deployment, route)));
}

static wg_status_t resolve_feed(void *context, wg_deployment_t *deployment,
                                wg_planned_route_t *feed, wg_error_t *error)
{
    wg_ais_plan_t *plan = context;
    wg_engine_plan_t *engine = wg_deployment_config(deployment, &wg_engine_service);
    wg_planned_route_t *inputs[WG_AIS_INPUTS_MAX];
    wg_readable_t readables[WG_AIS_INPUTS_MAX];
    for (size_t i = 0; i < plan->input_count; i++) {
        const wg_ais_input_plan_t *input = &plan->inputs[i];
        inputs[i] = wg_deployment_route(deployment, &input->route);
        WG_TRY(input->from ? wg_deployment_source(deployment, input->from, &inputs[i], error)
                           : wg_deployment_resolve(deployment, inputs[i], error));
        if (inputs[i]->descriptor->schema.type)
            return wg_yaml_fail(input->yaml, error,
                                "a mixer reads lines of text; this route must have no schema");
        readables[i] = wg_port_readable(engine->graph, wg_engine_port(engine, inputs[i]));
    }
    allow_for_distance(plan, inputs, feed->descriptor);

    wg_ais_mixer_spec_t spec = {plan, sink_of(engine, &plan->dispatch)};
    for (size_t i = 0; i < plan->settings.target_count; i++)
        if (plan->targets[i].way == WG_AIS_ROUTE)
            spec.routes[i] = sink_of(engine, &plan->targets[i].route);
    wg_stream_t stream = wg_readable_merge(engine->graph, readables, plan->input_count);
    stream = wg_stream_apply(engine->graph, stream, &wg_op_ais_mixer, &spec);
    WG_TRY(wg_engine_connect(engine, stream, feed, plan->yaml, error));

    /* Its keys are dense numbers, which mean nothing after a restart. */
    wg_descriptor_t *dispatch = wg_deployment_route(deployment, &plan->dispatch)->descriptor;
    dispatch->retention.retained = false;
    dispatch->retention.copy_count = 0;
    dispatch->retention.acks = 1;
    return WG_OK;
}

static wg_status_t place(wg_planned_route_t *route, const char *node, wg_error_t *error)
{
    char *declared = route->descriptor->identity.node;
    if (declared[0] && strcmp(declared, node) != 0)
        return wg_yaml_fail_key(route->yaml, error, "this route belongs to the mixer on node %s",
                                node);
    wg_text_copy(declared, WG_NAME_SIZE, node);
    return WG_OK;
}

static wg_status_t add_listener(wg_deployment_t *deployment, const wg_ais_input_plan_t *input,
                                wg_error_t *error)
{
    wg_planned_route_t *route = wg_deployment_imply(deployment, &input->route, input->yaml);
    WG_TRY(
        wg_deployment_claim(route, &(wg_claim_t){input->route.stream, WG_PRODUCER_DEVICE}, error));
    WG_SET_TEXT(route->descriptor->environment.transport, wg_ais_way_names[input->naming.way]);
    WG_TRY(place(route, input->node, error));
    return wg_deployment_infer(route, NULL, NULL, error);
}

wg_status_t wg_ais_wire(wg_deployment_t *deployment, wg_ais_plan_t *plan, wg_error_t *error)
{
    for (size_t i = 0; i < plan->input_count; i++)
        if (plan->inputs[i].address[0])
            WG_TRY(add_listener(deployment, &plan->inputs[i], error));

    wg_planned_route_t *feed = wg_deployment_imply(deployment, &plan->feed, plan->yaml);
    WG_TRY(wg_deployment_claim(
        feed, &(wg_claim_t){plan->name, WG_PRODUCER_TRANSFORM, resolve_feed, plan}, error));
    WG_TRY(place(feed, plan->node, error));

    wg_claim_t outlet = {plan->name, WG_PRODUCER_TRANSFORM, wg_engine_resolve_outlet, feed};
    WG_TRY(wg_deployment_claim(wg_deployment_imply(deployment, &plan->dispatch, plan->yaml),
                               &outlet, error));
    for (size_t i = 0; i < plan->settings.target_count; i++) {
        const wg_ais_target_plan_t *target = &plan->targets[i];
        if (target->way == WG_AIS_ROUTE)
            WG_TRY(wg_deployment_claim(
                wg_deployment_imply(deployment, &target->route, target->yaml), &outlet, error));
    }
    return WG_OK;
}
