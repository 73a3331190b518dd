/* What a mailbox tells the query plane. */
#include <stdio.h>

#include "node/flow/mailbox.h"

static void report_group(const wg_group_t *group, const wg_route_t *route, wg_facts_t *facts)
{
    const wg_mailbox_run_t *mailbox = group->mailbox;
    const wg_mailbox_plan_t *plan = mailbox->plan;
    const wg_backlog_t *backlog = &group->backlog;
    uint64_t leased = backlog->count - backlog->arrivals.count, capacity = plan->policy.capacity;
    char name[2 * WG_NAME_SIZE], state[200];
    snprintf(name, sizeof name, "%s/%s", plan->name, group->name);
    snprintf(state, sizeof state,
             "%s, %s; %llu leased, %llu spilled, %llu redelivered, %llu poison",
             wg_delivery_names[plan->policy.delivery], wg_ordering_names[plan->policy.ordering],
             (unsigned long long)leased, (unsigned long long)group->spilled,
             (unsigned long long)group->redelivered, (unsigned long long)group->poisoned);
    wg_facts_buffer(facts, &(wg_buffer_fact_t){.route = route,
                                               .name = name,
                                               .kind = plan->ingress ? "mailbox" : "edge",
                                               .depth = backlog->count + group->spilled,
                                               .capacity = capacity == UINT64_MAX ? 0 : capacity,
                                               .overflow = plan->policy.overflow,
                                               .dropped = backlog->dropped,
                                               .coalesced = backlog->coalesced,
                                               .state = state});
    bool blocked = mailbox->blocked_ns != WG_NO_TIME;
    int64_t waiting_ns = blocked ? mailbox->step.loop->now_ns - mailbox->blocked_ns : 0;
    wg_facts_credit(
        facts, &(wg_credit_fact_t){
                   .route = route,
                   .name = name,
                   .credit_records = (int64_t)(WG_MIN(capacity, INT64_MAX) - backlog->count),
                   .credit_bytes =
                       (int64_t)(WG_MIN(plan->policy.capacity_bytes, INT64_MAX) - backlog->bytes),
                   .largest_reservation = leased,
                   .dropped = backlog->dropped,
                   .coalesced = backlog->coalesced,
                   .waits = mailbox->waits,
                   .opened_ns = mailbox->opened_ns,
                   .waited_ns = mailbox->waited_ns + waiting_ns,
                   .blocked = blocked});
}

void wg_mailbox_report(const wg_mailbox_run_t *mailbox, wg_facts_t *facts)
{
    const wg_mailbox_plan_t *plan = mailbox->plan;
    const wg_route_t *entry = wg_planned_name(plan->inputs.items[0].route);
    const wg_route_t *exit =
        wg_planned_name(plan->egress ? plan->egress : plan->sinks.items[0].route);
    for (size_t i = 0; i < plan->group_count; i++)
        report_group(&mailbox->groups[i], exit, facts);
    for (size_t i = 0; i < plan->sinks.count + (plan->egress != NULL); i++) {
        const wg_route_t *to =
            i < plan->sinks.count ? wg_planned_name(plan->sinks.items[i].route) : exit;
        wg_facts_edge(facts, &(wg_edge_fact_t){entry, to, plan->ingress ? "mailbox" : "edge",
                                               wg_overflow_names[plan->policy.overflow],
                                               plan->ingress != NULL});
    }
    if (mailbox->blocked_ns == WG_NO_TIME)
        return;
    char text[200];
    snprintf(text, sizeof text, "%s %s on %s is full, and %s",
             plan->ingress ? "mailbox" : "the connection", plan->name, plan->node,
             mailbox->deadlocked ? "waits for itself" : "its consumers are not taking records");
    for (size_t i = 0; i < plan->inputs.count; i++)
        wg_facts_cause(
            facts, &(wg_cause_fact_t){wg_planned_name(plan->inputs.items[i].route),
                                      mailbox->deadlocked ? "deadlock" : "blocked_consumer", text});
}
