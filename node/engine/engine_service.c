/* Runs the flows of the routes that this node owns. */
#include "node/engine/engine.h"
#include "node/engine/plan.h"

typedef struct {
    wg_node_t *node;
    wg_map_t derivations; /* By the id of the route. */
    wg_provider_t provider;
} engine_t;

wg_derivation_t *wg_engine_find(const wg_node_t *node, const wg_route_t *route)
{
    const engine_t *engine = wg_node_service(node, &wg_engine_service);
    uint64_t id = wg_route_id(route);
    return engine ? wg_map_get(&engine->derivations, WG_KEY(id)) : NULL;
}

static void report(void *context, wg_facts_t *facts)
{
    WG_MAP_EACH (entry, &((engine_t *)context)->derivations)
        wg_derivation_report(entry->value, facts);
}

static void drain(void *state)
{
    WG_MAP_EACH (entry, &((engine_t *)state)->derivations)
        wg_derivation_drain(entry->value);
}

/* The state of a route that has left the file stays in the store, as its history does, so that
 * nothing is doubled if the route comes back. */
static void reload(void *state, const void *config)
{
    engine_t *engine = state;
    const wg_graph_t *graph = ((const wg_engine_plan_t *)config)->graph;
    wg_map_t running = {0};
    for (size_t i = 0; i < graph->flows.count; i++) {
        const wg_flow_t *flow = graph->flows.items[i];
        if (strcmp(wg_flow_route(flow)->identity.node, engine->node->mesh->node) != 0)
            continue;
        uint64_t id = wg_route_id(&wg_flow_route(flow)->identity.route);
        wg_derivation_t *derivation = wg_map_remove(&engine->derivations, WG_KEY(id));
        if (derivation)
            wg_derivation_change(derivation, flow);
        else
            derivation = wg_derivation_create(engine->node, flow);
        wg_map_put(&running, WG_KEY(id), derivation);
    }
    drain(engine);
    wg_map_clear(&engine->derivations, wg_derivation_destroy);
    WG_MAP_EACH (entry, &running)
        wg_map_put(&engine->derivations, wg_bytes(entry->key, entry->key_size), entry->value);
    wg_map_clear(&running, NULL);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)error;
    engine_t *engine = *state = WG_NEW(engine_t);
    engine->node = node;
    engine->provider = (wg_provider_t){.report = report, .context = engine};
    wg_provider_add(node, &engine->provider);
    reload(engine, config);
    return WG_OK;
}

static void stop(void *state)
{
    engine_t *engine = state;
    wg_list_remove(&engine->provider.link);
    wg_map_clear(&engine->derivations, wg_derivation_destroy);
    free(engine);
}

/* Late, so that a library's graph can find the routes that the other services imply. */
const wg_service_t wg_engine_service = {
    .name = "engine",
    .order = 90,
    .declare = wg_engine_declare,
    .check = wg_engine_check,
    .release = wg_engine_release,
    .start = start,
    .reload = reload,
    .drain = drain,
    .stop = stop,
};
