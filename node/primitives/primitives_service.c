/* Runs this node's conduits of the deployment's `primitives:`. */
#include <stdio.h>

#include "mesh/calls.h"
#include "node/primitives/receipts.h"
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

/* Plans are zeroed and copied whole, so equal ones are equal in their padding too. */
static bool same_plan(const wg_conduit_plan_t *a, const wg_conduit_plan_t *b)
{
    return wg_bytes_equal(WG_KEY(*a), WG_KEY(*b));
}

static bool same_scatter(const wg_conduit_plan_t *a, const wg_conduit_plan_t *b)
{
    return a->split.function && b->split.function && strcmp(a->name, b->name) == 0;
}

/* Whether the file keeps the scatter of this part, but cuts it otherwise. */
static bool is_recut(const wg_primitives_t *all, const wg_conduit_plan_t *part)
{
    bool kept = false;
    for (size_t i = 0; part->split.function && i < all->conduits.count; i++) {
        const wg_conduit_plan_t *plan = all->conduits.items[i];
        if (wg_route_equal(&plan->output, &part->output) &&
            wg_bytes_equal(WG_KEY(plan->split), WG_KEY(part->split)))
            return false;
        kept |= same_scatter(plan, part);
    }
    return kept;
}

/* A reload can wait, where a restart would cost a gap; and not every part keeps marks. */
static wg_status_t check_level(const state_t *state, const wg_conduit_t *part, wg_error_t *error)
{
    wg_cursor_t place = part->inputs[0].progress.next;
    for (size_t i = 0; place.epoch && i < state->conduits.count; i++) {
        const wg_conduit_t *other = state->conduits.items[i];
        wg_cursor_t its = other->inputs[0].progress.next;
        if (same_scatter(&other->plan, &part->plan) && its.epoch && !wg_cursor_equal(its, place))
            return wg_fail(
                error, WG_CONFLICT,
                "a part of scatter %s is behind the others; change its parts when it has caught up",
                part->plan.name);
    }
    return WG_OK;
}

static wg_status_t prepare(void *context, const void *config, wg_error_t *error)
{
    const state_t *state = context;
    const wg_primitives_t *all = config;
    for (size_t i = 0; i < state->conduits.count; i++) {
        if (is_recut(all, &state->conduits.items[i]->plan))
            WG_TRY(check_level(state, state->conduits.items[i], error));
    }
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

/* The conduit that makes the same route; for a new part of a scatter, another part; or NULL. */
static wg_conduit_t *find_former(const conduits_t *conduits, const wg_conduit_plan_t *plan)
{
    wg_conduit_t *sibling = NULL;
    for (size_t i = 0; i < conduits->count; i++) {
        wg_conduit_t *conduit = conduits->items[i];
        if (wg_route_equal(&conduit->plan.output, &plan->output))
            return conduit;
        if (same_scatter(&conduit->plan, plan))
            sibling = conduit;
    }
    return sibling;
}

/* For a scatter's first part. True if that must be made anew, to write a gap. */
static bool recut(const state_t *state, const wg_primitives_t *all, const wg_conduit_plan_t *first)
{
    const wg_conduit_plan_t *parts[WG_CONDUIT_INPUTS_MAX] = {first};
    for (size_t i = 0; i < all->conduits.count; i++) {
        const wg_conduit_plan_t *plan = all->conduits.items[i];
        if (same_scatter(plan, first))
            parts[plan->split.part] = plan;
    }
    return wg_scatter_recut(state->node->store, parts, first->split.parts);
}

/* A conduit that has not changed goes on undisturbed. */
static void reload(void *context, const void *config)
{
    state_t *state = context;
    const wg_primitives_t *all = config;
    conduits_t old = state->conduits;
    state->conduits = (conduits_t){0};
    for (size_t i = 0; i < all->conduits.count; i++) {
        const wg_conduit_plan_t *plan = all->conduits.items[i];
        if (!runs_here(state, plan))
            continue;
        bool owes_gap = plan->split.function && !plan->split.part && recut(state, all, plan);
        wg_conduit_t *former = find_former(&old, plan);
        bool kept = former && same_plan(&former->plan, plan) && !owes_gap;
        WG_PUSH(state->conduits,
                kept ? former : wg_conduit_create(state->node->mesh, plan, former));
    }
    for (size_t i = 0; i < old.count; i++) {
        if (find_former(&state->conduits, &old.items[i]->plan) != old.items[i])
            wg_conduit_destroy(old.items[i]);
    }
    free(old.items);
}

static void on_receipt(void *context, wg_request_t *request)
{
    const state_t *state = context;
    for (size_t i = 0; i < state->conduits.count; i++)
        wg_receipt_take(state->conduits.items[i], request->body);
    wg_request_reply(request, (wg_bytes_t){0});
}

static wg_status_t start(wg_node_t *node, const void *config, void **out, wg_error_t *error)
{
    state_t *state = *out = WG_NEW(state_t);
    *state = (state_t){.node = node, .provider = {.report = report, .context = state}};
    wg_mesh_serve(node->mesh, &(wg_handler_t){WG_RECEIPT_SERVICE, on_receipt, state});
    WG_TRY(prepare(state, config, error));
    wg_provider_add(node, &state->provider);
    reload(state, config);
    return WG_OK;
}

static void stop(void *context)
{
    state_t *state = context;
    wg_list_remove(&state->provider.link);
    wg_mesh_withdraw(state->node->mesh, WG_RECEIPT_SERVICE);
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
