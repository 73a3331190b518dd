/* Reads `mailboxes:`. */
#include "core/base/text.h"
#include "node/flow/plan.h"

#define UNBOUNDED UINT64_MAX
#define NO_STALL_NS WG_SECONDS(365 * 86400)

const char *const wg_delivery_names[] = {
    "", "mpsc_serial", "mpmc_unique", "mpmc_replicated", "key_affine", NULL};
const char *const wg_ordering_names[] = {"",
                                         "fifo",
                                         "priority_stable",
                                         "weighted_fair",
                                         "round_robin_by_producer",
                                         "keyed_fifo",
                                         "latest_only",
                                         "unordered",
                                         NULL};

wg_arbitration_t wg_default_arbitration(wg_mailbox_ordering_t ordering)
{
    return ordering == WG_WEIGHTED_FAIR     ? WG_ARBITRATE_WEIGHTED_FAIR
           : ordering == WG_PRIORITY_STABLE ? WG_ARBITRATE_STRICT_PRIORITY
                                            : WG_ARBITRATE_ROUND_ROBIN;
}

wg_mailbox_plan_t *wg_flow_add(wg_deployment_t *deployment, wg_flow_plan_t *flow, wg_yaml_t *yaml)
{
    wg_mailbox_plan_t *plan = wg_arena_alloc(&deployment->arena, sizeof *plan);
    *plan = (wg_mailbox_plan_t){
        .flow = flow,
        .yaml = yaml,
        .policy = {.ordering = WG_FIFO,
                   .overflow = WG_OVERFLOW_BLOCK,
                   .capacity = 1024,
                   .capacity_bytes = 16 << 20,
                   .attempts = 5},
        .arbitration = WG_ARBITRATE_ROUND_ROBIN,
        .lane = WG_LANE_METADATA,
        .lease_ns = WG_SECONDS(30),
        .spill_bytes = 256000000,
        .key_field = -1,
        .groups = {"default"},
        .group_count = 1,
    };
    WG_PUSH(flow->mailboxes, plan);
    return plan;
}

wg_mailbox_plan_t *wg_flow_find(const wg_flow_plan_t *flow, const char *name)
{
    for (size_t i = 0; i < flow->mailboxes.count; i++) {
        wg_mailbox_plan_t *plan = flow->mailboxes.items[i];
        if (plan->ingress && strcmp(plan->name, name) == 0)
            return plan;
    }
    return NULL;
}

wg_status_t wg_flow_read_capacity(wg_yaml_t *yaml, wg_mailbox_plan_t *plan, wg_error_t *error)
{
    wg_backlog_policy_t *policy = &plan->policy;
    wg_yaml_t *capacity = wg_yaml_get(yaml, "capacity");
    WG_TRY(wg_yaml_bool(yaml, "unsafe", &plan->unsafe, error));
    if (capacity && strcmp(capacity->text, "unbounded") == 0) {
        if (!plan->unsafe)
            return wg_yaml_fail(capacity, error,
                                "an unbounded queue can use up the node's memory; give a number, "
                                "or add 'unsafe: true'");
        policy->capacity = policy->capacity_bytes = UNBOUNDED;
    } else if (capacity) {
        int64_t count;
        WG_TRY(wg_yaml_integer(capacity, NULL, 1, 100000000, &count, error));
        policy->capacity = (uint64_t)count;
    }
    WG_TRY(wg_yaml_size(yaml, "capacity_bytes", &policy->capacity_bytes, error));
    if (!policy->capacity_bytes)
        return wg_yaml_fail(yaml, error, "'capacity_bytes' must be above zero");
    WG_TRY(wg_yaml_size(yaml, "spill", &plan->spill_bytes, error));
    return wg_yaml_duration(yaml, "deadline", &policy->deadline_ns, error);
}

/* RFC E.10. */
static wg_status_t read_bundle(wg_mailbox_plan_t *plan, wg_error_t *error)
{
    enum { NONE, CONTROL_LANE, UNIQUE_PER_MESSAGE };
    int bundle = NONE;
    WG_TRY(wg_yaml_enum(plan->yaml, "bundle",
                        (const char *const[]){"", "control_lane", "unique_per_message", NULL},
                        &bundle, error));
    if (bundle == NONE)
        return WG_OK;
    bool control = bundle == CONTROL_LANE;
    plan->lane = WG_LANE_CONTROL;
    plan->policy.delivery = control ? WG_MPSC_SERIAL : WG_MPMC_UNIQUE;
    plan->policy.ordering = control ? WG_PRIORITY_STABLE : WG_WEIGHTED_FAIR;
    return WG_OK;
}

static wg_status_t read_policy(wg_mailbox_plan_t *plan, wg_error_t *error)
{
    static const char *const arbitrations[] = {
        "", "round_robin", "weighted_fair", "strict_priority", "key_affine", NULL};
    wg_yaml_t *yaml = plan->yaml;
    wg_backlog_policy_t *policy = &plan->policy;
    int delivery = (int)policy->delivery, overflow = (int)policy->overflow, lane = (int)plan->lane;
    WG_TRY(wg_yaml_enum(yaml, "delivery", wg_delivery_names, &delivery, error));
    if (!delivery)
        return wg_yaml_fail_key(yaml, error,
                                "mailbox %s needs a 'delivery': mpsc_serial, mpmc_unique, "
                                "mpmc_replicated or key_affine",
                                plan->name);
    int ordering = delivery == WG_KEY_AFFINE ? WG_KEYED_FIFO : (int)policy->ordering;
    WG_TRY(wg_yaml_enum(yaml, "ordering", wg_ordering_names, &ordering, error));
    if (delivery == WG_KEY_AFFINE && ordering != WG_KEYED_FIFO)
        return wg_yaml_fail(wg_yaml_get(yaml, "ordering"), error,
                            "key_affine keeps each key's order, so its ordering is keyed_fifo");
    int arbitration = (int)wg_default_arbitration((wg_mailbox_ordering_t)ordering);
    WG_TRY(wg_yaml_enum(yaml, "arbitration", arbitrations, &arbitration, error));
    WG_TRY(wg_yaml_enum(yaml, "overflow", wg_overflow_names, &overflow, error));
    WG_TRY(wg_yaml_enum(yaml, "lane", wg_lane_names, &lane, error));
    policy->delivery = (wg_mailbox_delivery_t)delivery;
    policy->ordering = (wg_mailbox_ordering_t)ordering;
    policy->overflow = (wg_overflow_t)overflow;
    plan->arbitration = (wg_arbitration_t)arbitration;
    plan->lane = (wg_lane_t)lane;
    plan->durable = overflow == WG_OVERFLOW_SPILL_TO_STORE;
    WG_TRY(wg_yaml_bool(yaml, "durable", &plan->durable, error));
    return wg_flow_read_capacity(yaml, plan, error);
}

static wg_status_t read_consumers(wg_mailbox_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *yaml = plan->yaml, *groups = NULL;
    int poison = 0;
    WG_TRY(wg_yaml_duration(yaml, "lease", &plan->lease_ns, error));
    if (plan->lease_ns < WG_MS(1) || plan->lease_ns > WG_LEASE_MAX_NS)
        return wg_yaml_fail(wg_yaml_get(yaml, "lease"), error, "a lease lasts from 1ms to 365d");
    WG_TRY(wg_yaml_u32(yaml, "attempts", 1, 1000000, &plan->policy.attempts, error));
    WG_TRY(
        wg_yaml_enum(yaml, "poison", (const char *const[]){"keep", "drop", NULL}, &poison, error));
    plan->keeps_poison = poison == 0;
    WG_TRY(wg_yaml_list(yaml, "groups", &groups, error));
    if (!groups)
        return WG_OK;
    size_t most = plan->policy.delivery == WG_MPMC_REPLICATED ? WG_GROUPS_MAX : 1;
    if (!groups->count || groups->count > most)
        return wg_yaml_fail(groups, error,
                            "a mailbox has one group, or up to %d if it is mpmc_replicated",
                            WG_GROUPS_MAX);
    plan->group_count = 0;
    WG_YAML_EACH (item, groups) {
        char *name = plan->groups[plan->group_count];
        WG_TRY(wg_yaml_name(item, NULL, name, error));
        for (size_t i = 0; i < plan->group_count; i++) {
            if (strcmp(plan->groups[i], name) == 0)
                return wg_yaml_fail(item, error, "group %s is listed twice", name);
        }
        plan->group_count++;
    }
    return WG_OK;
}

/* The ingress has the mailbox's own node and schema, or else those of its first source. */
static wg_status_t resolve_ingress(void *context, wg_deployment_t *deployment,
                                   wg_planned_route_t *route, wg_error_t *error)
{
    wg_mailbox_plan_t *plan = context;
    if (plan->inputs.count > 1 && !(route->typed && route->descriptor->identity.node[0])) {
        WG_TRY(wg_flow_resolve_input(deployment, &plan->inputs.items[1], error));
        const wg_descriptor_t *from = plan->inputs.items[1].route->descriptor;
        WG_TRY(wg_deployment_infer(
            route, from->identity.node,
            route->typed ? route->descriptor->schema.type : from->schema.type, error));
    }
    for (size_t i = 1; i < plan->inputs.count; i++)
        WG_TRY(wg_flow_carry_clock(deployment, route, &plan->inputs.items[i], error));
    return WG_OK;
}

static wg_status_t resolve_output(void *context, wg_deployment_t *deployment,
                                  wg_planned_route_t *route, wg_error_t *error)
{
    wg_planned_route_t *ingress = ((wg_mailbox_plan_t *)context)->ingress;
    WG_TRY(wg_deployment_resolve(deployment, ingress, error));
    WG_TRY(wg_deployment_infer(route, ingress->descriptor->identity.node,
                               ingress->descriptor->schema.type, error));
    return wg_deployment_carry_clock(deployment, route, ingress, error);
}

static wg_status_t imply(wg_deployment_t *deployment, wg_mailbox_plan_t *plan, const char *stream,
                         wg_planned_route_t **out, wg_error_t *error)
{
    wg_route_t name = wg_mailbox_route(plan->name, stream);
    bool ingress = name.plane == WG_PLANE_WRITE;
    *out = wg_deployment_imply(deployment, &name, plan->yaml);
    wg_descriptor_t *descriptor = (*out)->descriptor;
    WG_SET_TEXT(descriptor->flow.mailbox, plan->name);
    descriptor->flow.lane = plan->lane;
    descriptor->flow.overflow = plan->policy.overflow;
    if (!(*out)->listed)
        descriptor->flow.stall_ns = NO_STALL_NS;
    return wg_deployment_claim(*out,
                               &(wg_claim_t){ingress ? NULL : plan->name,
                                             ingress ? 0 : WG_PRODUCER_MAILBOX,
                                             ingress ? resolve_ingress : resolve_output, plan},
                               error);
}

wg_status_t wg_flow_add_routes(wg_deployment_t *deployment, wg_mailbox_plan_t *plan,
                               wg_error_t *error)
{
    WG_TRY(imply(deployment, plan, "ingress", &plan->ingress, error));
    WG_TRY(imply(deployment, plan, "egress", &plan->egress, error));
    if (plan->keeps_poison) {
        WG_TRY(imply(deployment, plan, "poison", &plan->poison, error));
        plan->poison->descriptor->retention.retained = true;
    }
    wg_descriptor_t *ingress = plan->ingress->descriptor;
    ingress->retention.retained |= plan->durable;
    WG_PUSH(plan->inputs, (wg_end_plan_t){.route = plan->ingress, .weight = 1});
    if (plan->queue)
        return WG_OK;
    WG_TRY(wg_deployment_read_node(deployment, plan->yaml, "node", ingress->identity.node, error));
    if (!wg_yaml_get(plan->yaml, "schema"))
        return WG_OK;
    wg_schema_t *schema = NULL;
    WG_TRY(wg_deployment_read_schema(deployment, plan->yaml, "schema", &schema, error));
    return wg_deployment_infer(plan->ingress, NULL, schema, error);
}

wg_status_t wg_flow_read_mailboxes(wg_deployment_t *deployment, wg_flow_plan_t *flow,
                                   wg_error_t *error)
{
    wg_yaml_t *mailboxes = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "mailboxes", &mailboxes, error));
    WG_YAML_EACH (item, mailboxes) {
        wg_mailbox_plan_t *plan = wg_flow_add(deployment, flow, item);
        WG_TRY(wg_yaml_key_name(item, "mailbox", plan->name, error));
        WG_TRY(wg_yaml_map(item, NULL, &plan->yaml, error));
        WG_TRY(read_bundle(plan, error));
        WG_TRY(read_policy(plan, error));
        WG_TRY(read_consumers(plan, error));
        WG_TRY(wg_flow_add_routes(deployment, plan, error));
    }
    return WG_OK;
}
