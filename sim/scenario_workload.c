#include "sim/scenario.h"

static uint32_t owner_of(const wg_scenario_t *scenario, const wg_descriptor_t *descriptor)
{
    return wg_scenario_find(scenario, descriptor->identity.node);
}

static wg_status_t read_route(const wg_scenario_t *scenario, wg_yaml_t *yaml,
                              const wg_descriptor_t **descriptor, wg_error_t *error)
{
    wg_planned_route_t *route;
    WG_TRY(wg_deployment_source(scenario->deployment, yaml, &route, error));
    *descriptor = route->descriptor;
    return WG_OK;
}

static wg_status_t read_head(const wg_scenario_t *scenario, wg_yaml_t *yaml,
                             const wg_descriptor_t **descriptor, wg_error_t *error)
{
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    WG_TRY(wg_yaml_require(yaml, "route", error));
    return read_route(scenario, wg_yaml_get(yaml, "route"), descriptor, error);
}

/* Devices do not run here, so a sensor stands in for each. */
static wg_publish_plan_t default_publisher(const wg_scenario_t *scenario,
                                           const wg_descriptor_t *descriptor)
{
    return (wg_publish_plan_t){.descriptor = descriptor,
                               .node = owner_of(scenario, descriptor),
                               .every_ns = WG_SECONDS(1),
                               .burst = 1,
                               .size = 32,
                               .sensor = descriptor->identity.producer[0]};
}

static bool takes_workload(const wg_descriptor_t *descriptor)
{
    return !descriptor->identity.producer[0] ||
           descriptor->identity.producer_kind == WG_PRODUCER_DEVICE;
}

static wg_status_t read_publisher(wg_scenario_t *scenario, wg_yaml_t *yaml, wg_error_t *error)
{
    const wg_descriptor_t *descriptor;
    WG_TRY(read_head(scenario, yaml, &descriptor, error));
    if (!takes_workload(descriptor))
        return wg_yaml_fail(yaml, error, "this route's records come from %s; publish to its source",
                            descriptor->identity.producer);
    wg_publish_plan_t plan = default_publisher(scenario, descriptor);
    WG_TRY(wg_scenario_node(scenario, yaml, "node", &plan.node, error));
    WG_TRY(wg_yaml_duration(yaml, "every", &plan.every_ns, error));
    WG_TRY(wg_yaml_u32(yaml, "burst", 1, 10000, &plan.burst, error));
    WG_TRY(wg_yaml_u32(yaml, "keys", 1, WG_SIM_KEYS_MAX, &plan.keys, error));
    WG_TRY(wg_yaml_size(yaml, "size", &plan.size, error));
    WG_TRY(wg_yaml_bool(yaml, "sensor", &plan.sensor, error));
    if (plan.every_ns < WG_US(100) || plan.size > 1 << 20)
        return wg_yaml_fail(yaml, error, "'every' must be at least 100us, and 'size' at most 1MiB");
    WG_PUSH(scenario->publishers, plan);
    return WG_OK;
}

static wg_status_t read_subscriber(wg_scenario_t *scenario, wg_yaml_t *yaml, wg_error_t *error)
{
    WG_PUSH(scenario->subscribers, (wg_subscribe_plan_t){0});
    wg_subscribe_plan_t *plan = &scenario->subscribers.items[scenario->subscribers.count - 1];
    WG_TRY(read_head(scenario, yaml, &plan->descriptor, error));
    plan->node = owner_of(scenario, plan->descriptor);
    WG_TRY(wg_scenario_node(scenario, yaml, "node", &plan->node, error));
    WG_TRY(wg_yaml_duration(yaml, "every", &plan->every_ns, error));
    WG_TRY(wg_yaml_duration(yaml, "within", &plan->within_ns, error));
    WG_TRY(wg_yaml_bool(yaml, "by_key", &plan->by_key, error));
    wg_yaml_t *carries = NULL;
    WG_TRY(wg_yaml_list(yaml, "carries", &carries, error));
    WG_YAML_EACH (item, carries) {
        const wg_descriptor_t *source;
        WG_TRY(read_route(scenario, item, &source, error));
        if (source->schema.type || plan->descriptor->schema.type)
            return wg_yaml_fail(item, error, "'carries' follows routes of raw bytes only");
        WG_PUSH(plan->carries, source);
    }
    return WG_OK;
}

static void add_defaults(wg_scenario_t *scenario, bool publishers, bool subscribers)
{
    const wg_deployment_t *deployment = scenario->deployment;
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_descriptor_t *descriptor = deployment->routes.items[i]->descriptor;
        if (descriptor->identity.route.plane != WG_PLANE_READ ||
            descriptor->visibility.level < WG_EXPORT_APPLICATION)
            continue;
        if (publishers && takes_workload(descriptor))
            WG_PUSH(scenario->publishers, default_publisher(scenario, descriptor));
        uint32_t node = (owner_of(scenario, descriptor) + 1) % (uint32_t)scenario->nodes.count;
        if (subscribers)
            WG_PUSH(scenario->subscribers,
                    (wg_subscribe_plan_t){.descriptor = descriptor, .node = node});
    }
}

static wg_status_t read_kv(wg_scenario_t *scenario, wg_yaml_t *section, wg_error_t *error)
{
    scenario->kv.clients = scenario->kv.keys = 3;
    scenario->kv.every_ns = WG_MS(250);
    wg_yaml_t *kv = NULL;
    WG_TRY(wg_yaml_map(section, "kv", &kv, error));
    if (kv && !scenario->group)
        return wg_yaml_fail_key(kv, error, "'kv' needs a group under 'raft:'");
    WG_TRY(wg_yaml_u32(kv, "clients", 1, 64, &scenario->kv.clients, error));
    WG_TRY(wg_yaml_u32(kv, "keys", 1, WG_SIM_KEYS_MAX, &scenario->kv.keys, error));
    WG_TRY(wg_yaml_duration(kv, "every", &scenario->kv.every_ns, error));
    if (scenario->kv.every_ns < WG_MS(1) || scenario->kv.every_ns > WG_SECONDS(3600))
        return wg_yaml_fail(kv, error, "'every' must be from 1ms to 1h");
    return WG_OK;
}

wg_status_t wg_scenario_read_workload(wg_scenario_t *scenario, wg_yaml_t *section,
                                      wg_error_t *error)
{
    wg_yaml_t *publish = NULL, *subscribe = NULL;
    WG_TRY(wg_yaml_list(section, "publish", &publish, error));
    WG_TRY(wg_yaml_list(section, "subscribe", &subscribe, error));
    WG_YAML_EACH (item, publish)
        WG_TRY(read_publisher(scenario, item, error));
    WG_YAML_EACH (item, subscribe)
        WG_TRY(read_subscriber(scenario, item, error));
    add_defaults(scenario, !publish, !subscribe);
    return read_kv(scenario, section, error);
}
