/* Runs this node's conduits of the deployment's `primitives:`. */
#include <stdio.h>

#include "node/primitives/conduit.h"
#include "node/query/provider.h"

typedef WG_VECTOR(wg_conduit_t *) conduits_t;

typedef struct {
    wg_node_t *node;
    conduits_t conduits;
    wg_provider_t provider;
} state_t;

static void report_conduit(const wg_conduit_t *conduit, wg_facts_t *facts)
{
    const wg_conduit_plan_t *plan = &conduit->plan;
    for (size_t i = 0; i < plan->input_count; i++)
        wg_facts_edge(facts,
                      &(wg_edge_fact_t){&plan->inputs[i], &plan->output, plan->kind, plan->name});
    if (plan->merge.budget_bytes)
        wg_facts_buffer(facts, &(wg_buffer_fact_t){&plan->output, plan->name, plan->kind, "bytes",
                                                   wg_conduit_buffered(conduit),
                                                   plan->merge.budget_bytes});
    if (conduit->rounds)
        wg_facts_buffer(facts, &(wg_buffer_fact_t){&plan->output, plan->name, plan->kind, "rounds",
                                                   wg_rounds_open(conduit->rounds)});
    if (plan->taints)
        wg_facts_taint(facts, &(wg_taint_fact_t){&plan->output, plan->name, plan->taints});
    if (!conduit->held)
        return;
    const wg_route_t *input = &plan->inputs[conduit->held - conduit->inputs];
    char text[2 * WG_ROUTE_TEXT_SIZE];
    snprintf(text, sizeof text, "%s %s is waiting for the time of %s to advance", plan->kind,
             plan->name, wg_route_short(input).text);
    wg_facts_cause(facts, &(wg_cause_fact_t){&plan->output, "held_watermark", text, input});
}

static void report(void *context, wg_facts_t *facts)
{
    const state_t *state = context;
    for (size_t i = 0; i < state->conduits.count; i++)
        report_conduit(state->conduits.items[i], facts);
}

static bool runs_here(const state_t *state, const wg_conduit_plan_t *plan)
{
    return strcmp(plan->node, state->node->mesh->node) == 0;
}

static wg_status_t prepare(void *context, const void *config, wg_error_t *error)
{
    const state_t *state = context;
    const wg_primitives_t *all = config;
    for (size_t i = 0;
         state->node->host && !state->node->mesh->net->secure && i < all->conduits.count; i++) {
        const wg_conduit_plan_t *plan = all->conduits.items[i];
        if (plan->secured && runs_here(state, plan))
            return wg_fail(error, WG_INVALID,
                           "bridge %s needs credentials, and this node has none; see `wiregraph "
                           "init --help`",
                           plan->name);
    }
    return WG_OK;
}

/* Plans are zeroed and copied whole, so equal ones are equal in their padding too. */
static bool same_plan(const wg_conduit_plan_t *a, const wg_conduit_plan_t *b)
{
    return wg_bytes_equal(WG_KEY(*a), WG_KEY(*b));
}

/* A conduit that has not changed goes on undisturbed. */
static void reload(void *context, const void *config)
{
    state_t *state = context;
    const wg_primitives_t *all = config;
    conduits_t old = state->conduits;
    state->conduits = (conduits_t){0};
    bool *kept = wg_alloc(all->conduits.count + 1);
    for (size_t i = 0; i < old.count; i++) {
        size_t at = 0;
        while (at < all->conduits.count && !same_plan(&old.items[i]->plan, all->conduits.items[at]))
            at++;
        kept[at] = true;
        if (at < all->conduits.count)
            WG_PUSH(state->conduits, old.items[i]);
        else
            wg_conduit_destroy(old.items[i]);
    }
    for (size_t i = 0; i < all->conduits.count; i++) {
        if (!kept[i] && runs_here(state, all->conduits.items[i]))
            WG_PUSH(state->conduits, wg_conduit_create(state->node->mesh, all->conduits.items[i]));
    }
    free(kept);
    free(old.items);
}

static wg_status_t start(wg_node_t *node, const void *config, void **out, wg_error_t *error)
{
    state_t *state = *out = WG_NEW(state_t);
    *state = (state_t){.node = node, .provider = {.report = report, .context = state}};
    WG_TRY(prepare(state, config, error));
    wg_provider_add(node, &state->provider);
    reload(state, config);
    return WG_OK;
}

static void stop(void *context)
{
    state_t *state = context;
    wg_list_remove(&state->provider.link);
    reload(state, &(wg_primitives_t){0});
    free(state);
}

const wg_service_t wg_primitives_service = {.name = "primitives",
                                            .order = 20,
                                            .declare = wg_primitives_declare,
                                            .check = wg_primitives_check,
                                            .release = wg_primitives_release,
                                            .start = start,
                                            .prepare = prepare,
                                            .reload = reload,
                                            .stop = stop};
