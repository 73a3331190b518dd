/* Keeps the providers, and turns their facts into rows. */
#include "node/format/fields.h"
#include "node/query/facts.h"

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)node, (void)config, (void)error;
    *state = WG_NEW(wg_list_t);
    return WG_OK;
}

static void stop(void *state)
{
    wg_list_t *providers = state;
    while (providers->first)
        wg_list_remove(providers->first);
    free(providers);
}

const wg_service_t wg_provider_service = {
    .name = "provider", .order = -1000, .start = start, .stop = stop};

void wg_provider_add(wg_node_t *node, wg_provider_t *provider)
{
    wg_list_append(wg_node_service(node, &wg_provider_service), &provider->link);
}

void wg_facts_collect(wg_facts_t *facts)
{
    wg_list_t *providers = wg_node_service(facts->node, &wg_provider_service);
    WG_LIST_EACH (wg_provider_t, provider, providers, link)
        provider->report(provider->context, facts);
}

bool wg_pattern_matches(const char *pattern, const wg_route_t *route)
{
    if (!*pattern)
        return route->plane != WG_PLANE_QUERY && route->plane != WG_PLANE_DEBUG;
    return wg_route_matches(route, pattern);
}

bool wg_counter_route(const char *counter, wg_route_t *route)
{
    const char *label = strstr(counter, "route=\"");
    wg_route_text_t text;
    return label && sscanf(label, "route=\"%191[^\"]", text.text) == 1 &&
           wg_route_parse(text.text, route, NULL) == WG_OK;
}

json_t *wg_facts_row(wg_facts_t *facts, const wg_route_t *route)
{
    if (route ? !wg_pattern_matches(facts->pattern, route) : *facts->pattern != 0)
        return NULL;
    json_t *row = json_object();
    wg_json_set_route(row, "route", route);
    wg_json_set_text(row, "node", facts->node->mesh->node);
    json_array_append_new(facts->rows, row);
    return row;
}

static json_t *row_of(wg_facts_t *facts, wg_facts_kind_t kind, const wg_route_t *route)
{
    return facts->kind == kind ? wg_facts_row(facts, route) : NULL;
}

void wg_facts_edge(wg_facts_t *facts, const wg_edge_fact_t *fact)
{
    json_t *row = row_of(facts, WG_FACTS_EDGES, fact->to ? fact->to : fact->from);
    if (!row)
        return;
    wg_json_set_route(row, "from", fact->from);
    wg_json_set_route(row, "to", fact->to);
    wg_json_set_text(row, "kind", fact->kind);
    wg_json_set_text(row, "label", fact->label);
    wg_json_set_flag(row, "boundary", fact->boundary);
}

void wg_facts_watermark(wg_facts_t *facts, const wg_watermark_fact_t *fact)
{
    json_t *row = row_of(facts, WG_FACTS_WATERMARKS, fact->route);
    if (!row)
        return;
    wg_json_set_route(row, "input", fact->input);
    wg_json_set_text(row, "partition", fact->partition);
    wg_json_set_ns(row, "watermark_ns", fact->watermark_ns);
    wg_json_set_flag(row, "idle", fact->idle);
    wg_json_set_flag(row, "holding", fact->holding);
    wg_json_set_count(row, "late", fact->late);
}

void wg_facts_buffer(wg_facts_t *facts, const wg_buffer_fact_t *fact)
{
    json_t *row = row_of(facts, WG_FACTS_BUFFERS, fact->route);
    if (!row)
        return;
    wg_json_set_text(row, "name", fact->name);
    wg_json_set_text(row, "kind", fact->kind);
    wg_json_set_text(row, "unit", fact->unit ? fact->unit : "records");
    wg_json_set_count(row, "depth", fact->depth);
    wg_json_set_count(row, "capacity", fact->capacity);
    wg_json_set_text(row, "overflow", fact->overflow ? wg_overflow_names[fact->overflow] : NULL);
    wg_json_set_count(row, "dropped", fact->dropped);
    wg_json_set_count(row, "coalesced", fact->coalesced);
    wg_json_set_text(row, "state", fact->state);
}

void wg_facts_credit(wg_facts_t *facts, const wg_credit_fact_t *fact)
{
    json_t *row = row_of(facts, WG_FACTS_CREDITS, fact->route);
    if (!row)
        return;
    int64_t age_ns = WG_MAX(facts->node->loop->now_ns - fact->opened_ns, WG_SECONDS(1));
    wg_json_set_text(row, "name", fact->name);
    wg_json_set_count(row, "credit_records", (uint64_t)WG_MAX(fact->credit_records, 0));
    wg_json_set_count(row, "credit_bytes", (uint64_t)WG_MAX(fact->credit_bytes, 0));
    wg_json_set_count(row, "debt_records", (uint64_t)-WG_MIN(fact->credit_records, 0));
    wg_json_set_count(row, "debt_bytes", (uint64_t)-WG_MIN(fact->credit_bytes, 0));
    wg_json_set_count(row, "granted_bytes_per_s",
                      (uint64_t)((double)fact->granted_bytes * 1e9 / (double)age_ns));
    wg_json_set_count(row, "largest_reservation", fact->largest_reservation);
    wg_json_set_flag(row, "blocked", fact->blocked);
    wg_json_set_count(row, "dropped", fact->dropped);
    wg_json_set_count(row, "coalesced", fact->coalesced);
    wg_json_set_count(row, "waits", fact->waits);
    wg_json_set_ns(row, "mean_wait_ns", fact->waits ? fact->waited_ns / (int64_t)fact->waits : 0);
}

static void set_state(json_t *row, const char *key, const wg_schema_t *schema,
                      const wg_bytes_t *payload)
{
    json_object_set_new(row, key, payload ? wg_fields_json(schema, *payload) : json_null());
}

void wg_facts_shadow(wg_facts_t *facts, const wg_shadow_fact_t *fact)
{
    json_t *row = row_of(facts, WG_FACTS_SHADOWS, fact->route);
    if (!row)
        return;
    wg_json_set_text(row, "device", fact->device);
    set_state(row, "desired", fact->desired_schema ? fact->desired_schema : fact->schema,
              fact->desired);
    set_state(row, "reported", fact->schema, fact->reported);
    set_state(row, "effective", fact->schema, fact->effective);
    wg_json_set_count(row, "version", fact->version);
    wg_json_set_count(row, "pending", fact->pending);
    wg_json_set_taints(row, "taints", fact->taints);
    wg_json_set_text(row, "writer", fact->writer);
    wg_json_set_text(row, "state", fact->state);
}

void wg_facts_explanation(wg_facts_t *facts, const wg_explanation_fact_t *fact)
{
    json_t *row = row_of(facts, WG_FACTS_EXPLANATIONS, fact->route);
    if (!row)
        return;
    wg_json_set_text(row, "aspect", fact->aspect);
    wg_json_set_text(row, "text", fact->text);
}

void wg_facts_taint(wg_facts_t *facts, const wg_taint_fact_t *fact)
{
    for (int cleared = 0; cleared < 2; cleared++) {
        wg_taints_t taints = cleared ? fact->cleared : fact->introduced;
        json_t *row = taints ? row_of(facts, WG_FACTS_TAINTS, fact->route) : NULL;
        if (!row)
            continue;
        wg_json_set_text(row, "scope", cleared ? "cleared" : "introduced");
        wg_json_set_taints(row, "taints", taints);
        wg_json_set_text(row, "origin", fact->origin);
        wg_json_set_text(row, "note", fact->note);
    }
}

void wg_facts_cause(wg_facts_t *facts, const wg_cause_fact_t *fact)
{
    json_t *row = row_of(facts, WG_FACTS_CAUSES, fact->route);
    if (!row)
        return;
    wg_json_set_text(row, "cause", fact->cause);
    wg_json_set_text(row, "text", fact->text);
    wg_json_set_route(row, "input", fact->input);
}
