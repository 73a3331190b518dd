#include "core/operators/pairing.h"

#include <stdio.h>

#include "core/base/text.h"

static bool comparable(wg_type_t a, wg_type_t b)
{
    return wg_type_is_text(a) == wg_type_is_text(b) && wg_type_is_float(a) == wg_type_is_float(b) &&
           wg_type_is_number(a) == wg_type_is_number(b);
}

wg_status_t wg_pair_keys(wg_setup_t *setup, const wg_pairing_t *pairing, const char *const *left,
                         const char *const *right, wg_pair_plan_t *plan, wg_error_t *error)
{
    wg_flow_step_t *step = wg_setup_step(setup);
    wg_key_t *keys = plan->keys;
    WG_TRY(
        wg_setup_blame(setup, &pairing->on, NULL, wg_shape_key(&step->input, left, keys, error)));
    wg_status_t status = wg_shape_key(&step->side, right, keys + 1, error);
    if (status != WG_OK)
        return wg_setup_blame(setup, pairing->with_on ? &pairing->with_on : &pairing->on, NULL,
                              wg_error_wrap(error, status, "on the right side"));
    keys[0].opaque = keys[1].opaque = false;
    if (keys[0].count != keys[1].count)
        return wg_setup_fail(setup, &pairing->on, error,
                             "the keys do not match: %s on the left and %s on the right; name the "
                             "fields to match as 'on', or write 'on: []' for none",
                             wg_key_text(step->graph, keys), wg_key_text(step->graph, keys + 1));
    for (size_t i = 0; i < keys[0].count; i++) {
        const wg_field_t *a = &keys[0].fields[i], *b = &keys[1].fields[i];
        if (!comparable(a->type, b->type))
            return wg_setup_fail(setup, &pairing->on, error,
                                 "key '%s' is %s and '%s' is %s; convert one with a map first",
                                 a->name, wg_type_name(a->type), b->name, wg_type_name(b->type));
        wg_setup_depend(setup, wg_hash(wg_text(a->name)) + 3 * wg_hash(wg_text(b->name)));
    }
    return WG_OK;
}

static bool repeats_key(const wg_pair_plan_t *plan, const char *name)
{
    for (size_t i = 0; i < plan->keys[1].count; i++)
        if (strcmp(plan->keys[0].fields[i].name, name) == 0 &&
            strcmp(plan->keys[1].fields[i].name, name) == 0)
            return true;
    return false;
}

wg_status_t wg_pair_select(wg_setup_t *setup, const wg_pairing_t *pairing, wg_pair_plan_t *plan,
                           wg_error_t *error)
{
    setup->budget_bytes = pairing->budget_bytes;
    wg_expression_spec_t scopes = {{"left", setup->input}, {"right", setup->side}};
    if (pairing->select)
        return wg_row_assign(setup, &plan->select, &pairing->select, scopes, error);

    WG_TRY(wg_row_copy(setup, &plan->select, &scopes.record, scopes, error));
    for (size_t i = 0; setup->side && i < setup->side->count; i++) {
        const char *field = setup->side->fields[i].name;
        if (repeats_key(plan, field))
            continue;
        char name[2 * WG_NAME_SIZE], text[2 * WG_NAME_SIZE];
        snprintf(name, sizeof name, "%s%s", wg_schema_find(setup->input, field) < 0 ? "" : "right_",
                 field);
        snprintf(text, sizeof text, "right.%s", field);
        WG_TRY(wg_row_declare(&plan->select, name, setup->side->fields[i].type, error));
        WG_TRY(wg_row_set(setup, &plan->select, name, text, scopes, error));
    }
    return WG_OK;
}

void wg_pair_explain(wg_setup_t *setup, const wg_pair_plan_t *plan, const char *class,
                     const char *reason)
{
    const wg_flow_step_t *step = wg_setup_step(setup);
    wg_setup_explain(setup, "class", "%s", class);
    wg_setup_explain(setup, "reason", "%s", reason);
    const char *node = wg_flow_route(step->flow)->identity.node;
    for (size_t side = 0; side < 2; side++) {
        const wg_descriptor_t *input =
            step->flow->inputs.items[side ? step->side_input : 0].descriptor;
        wg_setup_explain(setup, side ? "right" : "left", "%s by key %s, %s%s",
                         wg_route_short(&input->identity.route).text,
                         wg_key_text(step->graph, &plan->keys[side]),
                         strcmp(input->identity.node, node) == 0 ? "here on " : "bridged from ",
                         input->identity.node);
    }
    wg_setup_explain(
        setup, "budget", "%s",
        wg_size_text(setup->budget_bytes ? setup->budget_bytes : WG_DEFAULT_BUDGET_BYTES).text);
    wg_taints_t added = setup->adds | (setup->timing.idle_ns ? WG_IDLE_TAINTS : 0);
    wg_setup_explain(setup, "taints", "those of both records%s%s", added ? ", and may add " : "",
                     added ? wg_taints_text(step->graph, added) : "");
}

void wg_pair_emit(wg_stage_t *stage, const wg_pair_plan_t *plan, const wg_item_t *left,
                  const wg_item_t *right, int64_t time_ns)
{
    wg_value_t values[WG_FIELDS_MAX];
    wg_row_evaluate(&plan->select, left, right->values, values);
    wg_ancestry_t ancestry;
    ancestry.count = 0;
    wg_ancestry_join(&ancestry, left->ancestry);
    wg_ancestry_join(&ancestry, right->ancestry);
    wg_item_t pair = wg_item_with(left, values);
    pair.time_ns = time_ns;
    pair.taints |= right->taints;
    pair.ancestry = &ancestry;
    wg_stage_emit(stage, &pair);
}

void wg_skew_add(wg_skew_t *skew, wg_bytes_t key)
{
    uint64_t hash = wg_hash(key);
    struct wg_skew_counter *least = skew->counters;
    skew->total++;
    for (struct wg_skew_counter *at = least; at < skew->counters + WG_COUNT(skew->counters); at++) {
        if (at->hash == hash) {
            at->count++;
            return;
        }
        if (at->count < least->count)
            least = at;
    }
    least->hash = hash;
    least->overcount = least->count++;
    least->size = WG_MIN(key.size, sizeof least->key);
    memcpy(least->key, key.data, least->size);
}

void wg_skew_report(const wg_skew_t *skew, const wg_key_t *key, wg_stage_t *stage)
{
    const struct wg_skew_counter *hot = skew->counters;
    for (const struct wg_skew_counter *at = hot; at < skew->counters + WG_COUNT(skew->counters);
         at++)
        if (at->count - at->overcount > hot->count - hot->overcount)
            hot = at;
    if (!skew->total || !key->count)
        return;

    wg_value_t values[WG_KEY_FIELDS_MAX];
    wg_key_restore(key, wg_bytes(hot->key, hot->size), values, &(wg_item_t){0});
    wg_buffer_t name = {0};
    for (size_t i = 0; i < key->count; i++) {
        wg_buffer_printf(&name, "%s", i ? "," : "hot_key[");
        wg_value_format(key->fields[i].type, values[i], &name);
    }
    wg_buffer_byte(&name, ']');
    wg_stage_report(stage, wg_buffer_text(&name),
                    (double)(hot->count - hot->overcount) / (double)skew->total);
    wg_buffer_free(&name);
}
