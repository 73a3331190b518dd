/* Plans the mailboxes and connections that libraries have added to the graph. Errors are placed at
 * the file's `libraries`. */
#include "core/base/text.h"
#include "node/engine/plan.h"
#include "node/flow/plan.h"

void wg_flow_apply_queue(const wg_queue_spec_t *queue, wg_mailbox_plan_t *plan)
{
    wg_backlog_policy_t *policy = &plan->policy;
    policy->capacity = queue->capacity_records ? queue->capacity_records : policy->capacity;
    policy->capacity_bytes = queue->capacity_bytes ? queue->capacity_bytes : policy->capacity_bytes;
    policy->deadline_ns = queue->deadline_ns ? queue->deadline_ns : policy->deadline_ns;
    policy->sample_every = queue->sample_every ? queue->sample_every : policy->sample_every;
    plan->spill_bytes = queue->spill_bytes ? queue->spill_bytes : plan->spill_bytes;
    plan->durable |= queue->durable || queue->pressure == WG_PRESSURE_SPILL_TO_STORE;
    plan->durable &= !queue->transient;
    if (queue->unsafe_unbounded)
        policy->capacity = policy->capacity_bytes = UINT64_MAX;
}

static wg_status_t plan_mailbox(const wg_mailbox_spec_t *spec, wg_mailbox_plan_t *plan,
                                wg_error_t *error)
{
    wg_backlog_policy_t *policy = &plan->policy;
    WG_SET_TEXT(plan->name, spec->name);
    plan->queue = &spec->queue;
    wg_flow_apply_queue(plan->queue, plan);
    policy->sample_every = 0;
    policy->delivery = spec->delivery;
    policy->ordering = spec->ordering                    ? spec->ordering
                       : spec->delivery == WG_KEY_AFFINE ? WG_KEYED_FIFO
                                                         : WG_FIFO;
    policy->overflow =
        spec->queue.pressure ? (wg_overflow_t)spec->queue.pressure : WG_OVERFLOW_BLOCK;
    policy->attempts = spec->attempts ? spec->attempts : policy->attempts;
    plan->arbitration =
        spec->arbitration ? spec->arbitration : wg_default_arbitration(policy->ordering);
    plan->lease_ns = spec->lease_ns ? WG_MIN(spec->lease_ns, WG_LEASE_MAX_NS) : plan->lease_ns;
    plan->keeps_poison = !spec->drops_poison;
    plan->unsafe = spec->may_deadlock;
    if (spec->delivery == WG_KEY_AFFINE && policy->ordering != WG_KEYED_FIFO)
        return wg_yaml_fail(plan->yaml, error, "mailbox %s is key-affine, so its ordering is keyed",
                            plan->name);
    plan->lane = spec->lane ? spec->lane : plan->lane;
    for (size_t i = 0; spec->groups && spec->groups[i]; i++) {
        if (i == (spec->delivery == WG_MPMC_REPLICATED ? WG_GROUPS_MAX : 1))
            return wg_yaml_fail(plan->yaml, error, "mailbox %s has too many groups", plan->name);
        WG_SET_TEXT(plan->groups[i], spec->groups[i]);
        plan->group_count = i + 1;
    }
    return WG_OK;
}

wg_status_t wg_flow_add_graph_mailboxes(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                        wg_error_t *error)
{
    wg_yaml_t *at = wg_yaml_first(wg_yaml_peek(deployment->yaml, "libraries"));
    for (const wg_graph_mailbox_t *mailbox = wg_engine_graph(deployment)->mailboxes; mailbox;
         mailbox = mailbox->next) {
        wg_mailbox_plan_t *plan = wg_flow_add(deployment, flow, at);
        WG_TRY(plan_mailbox(&mailbox->spec, plan, error));
        WG_TRY(wg_flow_add_routes(deployment, plan, error));
    }
    return WG_OK;
}

wg_status_t wg_flow_add_graph_connections(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                          wg_error_t *error)
{
    wg_yaml_t *at = wg_yaml_first(wg_yaml_peek(deployment->yaml, "libraries"));
    for (const wg_graph_edge_t *edge = wg_engine_graph(deployment)->edges; edge;
         edge = edge->next) {
        if (!edge->from.plane || !edge->to.plane)
            continue;
        const wg_edge_spec_t *spec = &edge->spec;
        wg_connection_plan_t connection = {
            .from = edge->from,
            .to = edge->to,
            .input = {wg_deployment_route(deployment, &edge->from), at,
                      .weight = WG_MAX(spec->weight, 1), .priority = spec->priority},
            .sink = {.named = at,
                     .group = spec->group,
                     .window = spec->window ? spec->window : WG_DEFAULT_WINDOW},
            .own_queue = spec->queue.pressure || spec->queue.capacity_records ||
                         spec->queue.unsafe_unbounded,
            .queue = &spec->queue,
            .steps = spec->middleware,
            .yaml = at};
        /* A sink that was declared without a schema takes that of its source. */
        wg_planned_route_t *sink = wg_deployment_route(deployment, &edge->to);
        if (!sink->listed && !sink->claimed && !sink->descriptor->schema.type)
            sink->typed = false;
        WG_TRY(wg_flow_connect(deployment, flow, &connection, error));
    }
    return WG_OK;
}
