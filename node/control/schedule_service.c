/* Routes with `from: {schedule: ROUTE}`. */
#include "node/control/router.h"

typedef struct {
    wg_node_t *node;
    wg_map_t routers; /* By fingerprint, so that a reload leaves an unchanged one what it holds. */
} routers_t;

static wg_status_t resolve(void *context, wg_deployment_t *deployment, wg_planned_route_t *route,
                           wg_error_t *error)
{
    wg_router_plan_t *plan = context;
    wg_planned_route_t *source = plan->output;
    if (route == plan->output)
        WG_TRY(
            wg_deployment_source(deployment, wg_yaml_peek(plan->yaml, "schedule"), &source, error));
    else
        WG_TRY(wg_deployment_resolve(deployment, source, error));
    return wg_deployment_infer(route, source->descriptor->identity.node,
                               source->descriptor->schema.type, error);
}

static wg_status_t read_router(wg_deployment_t *deployment, wg_router_plan_t *plan,
                               wg_error_t *error)
{
    wg_yaml_t *yaml = plan->yaml;
    wg_claim_t claim = {"schedule", WG_PRODUCER_TRANSFORM, resolve, plan};
    wg_route_t expired = {0};
    plan->capacity = 1000;
    WG_TRY(wg_yaml_route(yaml, "schedule", &plan->input, error));
    WG_TRY(wg_yaml_route(yaml, "next_epoch", &plan->epochs, error));
    WG_TRY(wg_yaml_route(yaml, "ack", &plan->acks, error));
    WG_TRY(wg_yaml_route(yaml, "expired", &expired, error));
    WG_TRY(wg_yaml_duration(yaml, "delay", &plan->delay_ns, error));
    WG_TRY(wg_yaml_duration(yaml, "expires", &plan->life_ns, error));
    WG_TRY(wg_yaml_bool(yaml, "watermark", &plan->awaits_watermark, error));
    WG_TRY(wg_yaml_u32(yaml, "capacity", 1, 100000, &plan->capacity, error));
    if (WG_MAX(plan->delay_ns, plan->life_ns) > WG_SECONDS(366 * 86400))
        return wg_yaml_fail(yaml, error, "'delay' and 'expires' are at most a year");
    if (plan->life_ns && plan->life_ns <= plan->delay_ns)
        return wg_yaml_fail(wg_yaml_peek(yaml, "expires"), error,
                            "every record would expire; make 'expires' longer than 'delay'");
    WG_TRY(wg_deployment_claim(plan->output, &claim, error));
    bool boundary = plan->delay_ns || plan->epochs.plane;
    wg_deployment_edge(deployment, &plan->input, &plan->output->descriptor->identity.route,
                       boundary, yaml);
    if (!expired.plane)
        return WG_OK;
    if (expired.plane == WG_PLANE_WRITE)
        return wg_yaml_fail(wg_yaml_peek(yaml, "expired"), error,
                            "expired records must not become commands; name a read route");
    plan->expired = wg_deployment_imply(deployment, &expired, wg_yaml_peek(yaml, "expired"));
    wg_deployment_edge(deployment, &plan->input, &expired, false, yaml);
    return wg_deployment_claim(plan->expired, &claim, error);
}

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_list_t *plans = *config = wg_arena_alloc(&deployment->arena, sizeof *plans);
    for (size_t i = 0; i < deployment->routes.count; i++) {
        wg_planned_route_t *route = deployment->routes.items[i];
        wg_yaml_t *from = route->listed ? wg_yaml_peek(route->yaml, "from") : NULL;
        if (!wg_yaml_get(from, "schedule"))
            continue;
        wg_router_plan_t *plan = wg_arena_alloc(&deployment->arena, sizeof *plan);
        *plan = (wg_router_plan_t){.yaml = from, .output = route};
        wg_list_append(plans, &plan->link);
        WG_TRY(read_router(deployment, plan, error));
    }
    return WG_OK;
}

static wg_status_t check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    WG_LIST_EACH (wg_router_plan_t, plan, (wg_list_t *)config, link) {
        wg_yaml_t *acks = wg_yaml_peek(plan->yaml, "ack"),
                  *epochs = wg_yaml_peek(plan->yaml, "next_epoch");
        wg_planned_route_t *source;
        if (acks)
            WG_TRY(wg_deployment_source(deployment, acks, &source, error));
        if (!epochs)
            continue;
        WG_TRY(wg_deployment_source(deployment, epochs, &source, error));
        if (!source->descriptor->time.control_epochs)
            return wg_yaml_fail(epochs, error,
                                "this route has no epochs; name read.internal.control.LOOP.epoch");
    }
    return WG_OK;
}

static void destroy_router(void *router)
{
    wg_router_destroy(router);
}

/* Takes from `former` the router that can go on under a changed plan; or NULL. */
static wg_router_t *change_router(wg_map_t *former, const wg_router_plan_t *plan)
{
    WG_MAP_EACH (entry, former) {
        if (wg_router_change(entry->value, plan))
            return wg_map_remove(former, wg_bytes(entry->key, entry->key_size));
    }
    return NULL;
}

static void reload(void *state, const void *config)
{
    routers_t *routers = state;
    wg_map_t former = {0};
    WG_MAP_EACH (entry, &routers->routers)
        wg_map_put(&former, wg_bytes(entry->key, entry->key_size), entry->value);
    wg_map_clear(&routers->routers, NULL);
    WG_LIST_EACH (wg_router_plan_t, plan, (const wg_list_t *)config, link) {
        if (strcmp(plan->output->descriptor->identity.node, routers->node->mesh->node) != 0)
            continue;
        wg_buffer_t fingerprint = {0};
        wg_buffer_printf(&fingerprint, "%s", plan->output->yaml->key);
        wg_yaml_fingerprint(plan->yaml, &fingerprint);
        wg_router_t *router = wg_map_remove(&former, wg_buffer_bytes(&fingerprint));
        if (router)
            wg_router_move(router, plan);
        else
            router = change_router(&former, plan);
        wg_map_put(&routers->routers, wg_buffer_bytes(&fingerprint),
                   router ? router : wg_router_create(routers->node, plan));
        wg_buffer_free(&fingerprint);
    }
    WG_MAP_EACH (entry, &former)
        wg_router_drain(entry->value);
    wg_map_clear(&former, destroy_router);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)error;
    routers_t *routers = *state = WG_NEW(routers_t);
    routers->node = node;
    reload(routers, config);
    return WG_OK;
}

static void drain(void *state)
{
    WG_MAP_EACH (entry, &((routers_t *)state)->routers)
        wg_router_drain(entry->value);
}

static void stop(void *state)
{
    routers_t *routers = state;
    wg_map_clear(&routers->routers, destroy_router);
    free(routers);
}

const wg_service_t wg_schedule_service = {.name = "schedule",
                                          .order = 31,
                                          .declare = declare,
                                          .check = check,
                                          .start = start,
                                          .reload = reload,
                                          .drain = drain,
                                          .stop = stop};
