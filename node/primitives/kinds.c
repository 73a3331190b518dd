#include "node/primitives/primitive.h"

/* Reads a key that RFC 18 says must be declared, so it has no default. */
static wg_status_t choose(wg_yaml_t *yaml, const char *key, const char *const *names, int *choice,
                          wg_error_t *error)
{
    if (wg_yaml_get(yaml, key))
        return wg_yaml_enum(yaml, key, names, choice, error);
    wg_buffer_t choices = {0};
    for (size_t i = 0; names[i]; i++)
        wg_buffer_printf(&choices, "%s%s", !i ? "" : names[i + 1] ? ", " : " or ", names[i]);
    wg_status_t status = wg_yaml_fail_key(yaml, error, "'%s' must declare '%s': %s", yaml->key, key,
                                          wg_buffer_text(&choices));
    wg_buffer_free(&choices);
    return status;
}

/* The same for a choice of two; true is the second. */
static wg_status_t either(wg_yaml_t *yaml, const char *key, const char *first, const char *second,
                          bool *out, wg_error_t *error)
{
    int choice = 0;
    WG_TRY(choose(yaml, key, (const char *const[]){first, second, NULL}, &choice, error));
    *out = choice;
    return WG_OK;
}

static wg_status_t positive_duration(wg_yaml_t *yaml, const char *key, int64_t *ns,
                                     wg_error_t *error)
{
    WG_TRY(wg_yaml_require(yaml, key, error));
    WG_TRY(wg_yaml_duration(yaml, key, ns, error));
    if (*ns < WG_MS(1) || *ns > WG_SECONDS(30 * 86400))
        return wg_yaml_fail(wg_yaml_peek(yaml, key), error, "'%s' must be from 1ms to 30d", key);
    return WG_OK;
}

static wg_status_t read_bridge(wg_primitive_t *primitive, wg_error_t *error)
{
    wg_yaml_t *yaml = primitive->yaml, *taints = wg_yaml_get(yaml, "taints"), *added = NULL;
    wg_conduit_plan_t *conduit = &primitive->conduit;
    WG_TRY(
        either(yaml, "capabilities", "preserve", "replace", &primitive->own_capabilities, error));
    WG_TRY(either(yaml, "credits", "propagate", "absorb", &conduit->lossy, error));
    WG_TRY(either(yaml, "security", "any", "credentials", &conduit->secured, error));
    if (!taints || (taints->kind != WG_YAML_MAP && strcmp(taints->text, "preserve") != 0))
        return wg_yaml_fail(taints ? taints : yaml, error,
                            "a bridge must declare 'taints': preserve, or {add: [NAME, ...]}");
    if (taints->kind == WG_YAML_MAP)
        WG_TRY(wg_yaml_list(taints, "add", &added, error));
    WG_YAML_EACH (item, added) {
        if (!wg_taint_find(item->text))
            return wg_yaml_fail(item, error, "there is no taint '%.64s'; one is TRUST_UNVERIFIED",
                                item->text);
        conduit->taints |= wg_taint_find(item->text);
    }
    return WG_OK;
}

static wg_status_t read_broadcast(wg_primitive_t *primitive, wg_error_t *error)
{
    return wg_yaml_bool(primitive->yaml, "state", &primitive->as_state, error);
}

static wg_status_t read_tee(wg_primitive_t *primitive, wg_error_t *error)
{
    bool backpressure = false;
    WG_TRY(wg_yaml_bool(primitive->yaml, "backpressure", &backpressure, error));
    primitive->conduit.lossy = !backpressure;
    return WG_OK;
}

static wg_status_t read_mirror(wg_primitive_t *primitive, wg_error_t *error)
{
    return wg_yaml_bool(primitive->yaml, "lossy", &primitive->conduit.lossy, error);
}

static wg_status_t read_order(wg_primitive_t *primitive, wg_error_t *error)
{
    static const char *const names[] = {"priority", "timestamp", "partition", "arbitrary", NULL};
    static const wg_taints_t taints[] = {0, 0, WG_ORDER_KEYED, WG_ORDER_POSSIBLY_OUT_OF_ORDER};
    int order = 0;
    WG_TRY(choose(primitive->yaml, "order", names, &order, error));
    primitive->conduit.merge.order = (wg_merge_order_t)order;
    primitive->conduit.taints = taints[order];
    return WG_OK;
}

static wg_status_t read_watermark(wg_primitive_t *primitive, wg_error_t *error)
{
    wg_yaml_t *watermark = wg_yaml_get(primitive->yaml, "watermark");
    if (watermark && watermark->kind == WG_YAML_MAP)
        return positive_duration(watermark, "idle", &primitive->conduit.merge.idle_ns, error);
    if (watermark && strcmp(watermark->text, "strict") == 0)
        return WG_OK;
    return wg_yaml_fail(watermark ? watermark : primitive->yaml, error,
                        "declare 'watermark': strict waits for every input, and {idle: 5s} stops "
                        "waiting for one that is silent so long");
}

static wg_status_t read_fanin(wg_primitive_t *primitive, wg_error_t *error)
{
    WG_TRY(read_order(primitive, error));
    return primitive->conduit.merge.order == WG_MERGE_TIMESTAMP ? read_watermark(primitive, error)
                                                                : WG_OK;
}

static wg_status_t read_gather(wg_primitive_t *primitive, wg_error_t *error)
{
    wg_yaml_t *yaml = primitive->yaml;
    wg_conduit_plan_t *conduit = &primitive->conduit;
    WG_TRY(read_order(primitive, error));
    WG_TRY(read_watermark(primitive, error));
    WG_TRY(wg_yaml_require(yaml, "budget", error));
    WG_TRY(wg_yaml_size(yaml, "budget", &conduit->merge.budget_bytes, error));
    if (!conduit->merge.budget_bytes || conduit->merge.budget_bytes > 1 << 30)
        return wg_yaml_fail(wg_yaml_peek(yaml, "budget"), error, "'budget' is from 1 byte to 1GiB");
    return either(yaml, "skew", "block", "release", &conduit->merge.release, error);
}

static wg_status_t read_bounds(wg_primitive_t *primitive, wg_yaml_t *partition, wg_error_t *error)
{
    wg_yaml_t *bounds = NULL;
    WG_TRY(wg_yaml_require(partition, "field", error));
    WG_TRY(wg_yaml_require(partition, "bounds", error));
    WG_TRY(wg_yaml_list(partition, "bounds", &bounds, error));
    if (bounds->count + 1 != primitive->to->count)
        return wg_yaml_fail(bounds, error, "%zu destinations take %zu bounds", primitive->to->count,
                            primitive->to->count - 1);
    double *bound = primitive->bounds;
    WG_YAML_EACH (item, bounds) {
        WG_TRY(wg_yaml_number(item, NULL, bound, error));
        if (bound > primitive->bounds && *bound <= bound[-1])
            return wg_yaml_fail(item, error, "the bounds must rise");
        bound++;
    }
    return WG_OK;
}

static wg_status_t read_scatter(wg_primitive_t *primitive, wg_error_t *error)
{
    wg_yaml_t *partition = wg_yaml_get(primitive->yaml, "partition");
    if (!partition || partition->kind != WG_YAML_MAP)
        return wg_yaml_fail(partition ? partition : primitive->yaml, error,
                            "a scatter must declare 'partition' as a function object, such as "
                            "{function: hash, field: id}");
    static const char *const names[] = {"hash", "range", "round_robin", NULL};
    int function = 0;
    WG_TRY(choose(partition, "function", names, &function, error));
    wg_conduit_plan_t *conduit = &primitive->conduit;
    conduit->split.function = (wg_split_t)(WG_SPLIT_HASH + function);
    if (conduit->split.function != WG_SPLIT_ROUND_ROBIN)
        WG_TRY(wg_yaml_name(partition, "field", conduit->split.field, error));
    return conduit->split.function == WG_SPLIT_RANGE ? read_bounds(primitive, partition, error)
                                                     : WG_OK;
}

static wg_status_t read_quorum(wg_primitive_t *primitive, wg_error_t *error)
{
    wg_yaml_t *yaml = primitive->yaml;
    wg_conduit_plan_t *conduit = &primitive->conduit;
    uint32_t members = (uint32_t)primitive->from->count;
    WG_TRY(wg_yaml_require(yaml, "threshold", error));
    wg_yaml_t *threshold = wg_yaml_get(yaml, "threshold");
    if (strcmp(threshold->text, "majority") == 0)
        conduit->quorum.threshold = (uint32_t)wg_majority(members);
    else if (strcmp(threshold->text, "all") == 0)
        conduit->quorum.threshold = members;
    else if (wg_yaml_u32(threshold, NULL, 1, members, &conduit->quorum.threshold, NULL) != WG_OK)
        return wg_yaml_fail(threshold, error, "'threshold' is majority, all, or from 1 to %u",
                            (unsigned)members);
    WG_TRY(positive_duration(yaml, "timeout", &conduit->quorum.timeout_ns, error));
    WG_TRY(wg_yaml_name(yaml, "round", conduit->quorum.round_field, error));
    WG_TRY(wg_yaml_name(yaml, "vote", conduit->quorum.vote_field, error));
    WG_TRY(either(yaml, "duplicates", "first", "last", &conduit->quorum.last_vote_counts, error));
    WG_TRY(either(yaml, "ties", "first", "report", &conduit->quorum.reports_ties, error));
    return either(yaml, "order", "decided", "opened", &conduit->quorum.in_opening_order, error);
}

static const struct {
    wg_status_t (*read)(wg_primitive_t *primitive, wg_error_t *error);
    bool many_sources, many_outputs;
} kinds[] = {
    [WG_BRIDGE] = {read_bridge},
    [WG_BROADCAST] = {read_broadcast},
    [WG_TEE] = {read_tee},
    [WG_FANOUT] = {.many_outputs = true},
    [WG_FANIN] = {read_fanin, .many_sources = true},
    [WG_SCATTER] = {read_scatter, .many_outputs = true},
    [WG_GATHER] = {read_gather, .many_sources = true},
    [WG_MIRROR] = {read_mirror},
    [WG_REPLICATE] = {.many_outputs = true},
    [WG_QUORUM] = {read_quorum, .many_sources = true},
};

static wg_status_t read_ends(wg_primitive_t *primitive, const char *key, bool many,
                             wg_yaml_t **list, wg_error_t *error)
{
    WG_TRY(wg_yaml_require(primitive->yaml, key, error));
    WG_TRY(wg_yaml_list(primitive->yaml, key, list, error));
    if (!many && (*list)->count != 1)
        return wg_yaml_fail(*list, error, "a %s has one route as '%s'", primitive->conduit.kind,
                            key);
    if (!(*list)->count || (*list)->count > WG_CONDUIT_INPUTS_MAX)
        return wg_yaml_fail(*list, error, "'%s' takes 1 to %d entries", key, WG_CONDUIT_INPUTS_MAX);
    return WG_OK;
}

wg_status_t wg_primitive_read(wg_primitive_t *primitive, wg_error_t *error)
{
    static const char *const names[] = {"bridge",    "broadcast", "tee",    "fanout",
                                        "fanin",     "scatter",   "gather", "mirror",
                                        "replicate", "quorum",    NULL};
    int kind = 0;
    WG_TRY(choose(primitive->yaml, "kind", names, &kind, error));
    primitive->kind = (wg_primitive_kind_t)kind;
    primitive->conduit.kind = names[kind];
    WG_TRY(read_ends(primitive, kind == WG_QUORUM ? "members" : "from", kinds[kind].many_sources,
                     &primitive->from, error));
    WG_TRY(read_ends(primitive, "to", kinds[kind].many_outputs, &primitive->to, error));
    return kinds[kind].read ? kinds[kind].read(primitive, error) : WG_OK;
}

/* Does nothing if `name` is empty. */
static wg_status_t check_field(const wg_primitive_t *primitive, const char *name, bool numeric,
                               wg_error_t *error)
{
    for (size_t i = 0; name[0] && i < primitive->conduit.input_count; i++) {
        const wg_schema_t *schema = primitive->sources[i]->descriptor->schema.type;
        int field;
        WG_TRY(wg_deployment_field(schema, name, primitive->yaml, &field, error));
        if (numeric && schema->fields[field].type >= WG_TYPE_STRING)
            return wg_yaml_fail(primitive->yaml, error, "a range needs a number, and '%s' is none",
                                name);
    }
    return WG_OK;
}

wg_status_t wg_primitive_check(const wg_primitive_t *primitive, wg_error_t *error)
{
    const wg_conduit_plan_t *conduit = &primitive->conduit;
    const wg_descriptor_t *source = primitive->sources[0]->descriptor;
    WG_TRY(check_field(primitive, conduit->split.field, conduit->split.function == WG_SPLIT_RANGE,
                       error));
    WG_TRY(check_field(primitive, conduit->quorum.round_field, false, error));
    WG_TRY(check_field(primitive, conduit->quorum.vote_field, false, error));
    if (primitive->kind == WG_MIRROR && !conduit->lossy &&
        !(source->retention.retained && primitive->outputs[0]->descriptor->retention.retained))
        return wg_yaml_fail_key(primitive->yaml, error,
                                "this mirror would lose records in an outage; retain both of its "
                                "routes, or say 'lossy: true'");
    const wg_taints_t unrepeatable = WG_DET_PROCESSING_CLOCK | WG_DET_EXTERNAL_LOOKUP |
                                     WG_DET_NONREPLAYABLE | WG_ORDER_POSSIBLY_OUT_OF_ORDER;
    if (primitive->as_state &&
        (!source->ordering.key_field[0] || source->time.taints & unrepeatable))
        return wg_yaml_fail(primitive->from, error,
                            "a broadcast that is used as state needs a source with a 'key', whose "
                            "records are deterministic and in order");
    for (size_t i = 1; conduit->merge.order == WG_MERGE_TIMESTAMP && i < conduit->input_count;
         i++) {
        if (strcmp(wg_descriptor_clock(primitive->sources[i]->descriptor),
                   wg_descriptor_clock(source)) != 0)
            return wg_yaml_fail(
                primitive->from, error,
                "these routes have different clocks, so their times do not compare; align them "
                "with a clock operator, or give them one 'clock' if they share it");
    }
    return WG_OK;
}
