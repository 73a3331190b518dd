/* The queries about how records are moving: rates, watermarks, buffers, credits and parties. */
#include <fnmatch.h>
#include <stdio.h>

#include "node/query/audit.h"
#include "node/query/kinds.h"

typedef struct {
    wg_query_t *query;
    json_t *by_route;
} tally_t;

bool wg_party_lacks_credit(const wg_party_facts_t *party)
{
    return party->caller && party->granted_bytes &&
           (party->credit_records <= 0 || party->credit_bytes <= 0);
}

static void tally_route(void *context, const wg_route_facts_t *facts)
{
    const tally_t *tally = context;
    int64_t now_ns = tally->query->mesh->loop->now_ns;
    if (!facts->descriptor || !facts->descriptor->debug.metrics ||
        !(facts->owned || facts->copied || facts->readers))
        return;
    json_t *row = wg_facts_row(&tally->query->facts, facts->route);
    if (!row)
        return;
    wg_json_set_text(row, "role", facts->owned ? "owner" : facts->copied ? "copy" : "bridge");
    wg_json_set_count(row, "records", facts->records);
    wg_json_set_count(row, "bytes", facts->bytes);
    wg_json_set_count(row, "gaps", facts->gaps);
    wg_json_set_count(row, "readers", facts->readers);
    wg_json_set_count(row, "writers", facts->writers);
    wg_json_set_count(row, "stored_bytes", facts->stored_bytes);
    wg_json_set_ns(row, "now_ns", now_ns);
    if (facts->last_ns != WG_NO_TIME)
        wg_json_set_ns(row, "idle_ns", now_ns - facts->last_ns);
    json_object_set(tally->by_route, wg_json_text_of(row, "route"), row);
}

static void tally_party(void *context, const wg_party_facts_t *party)
{
    json_t *row =
        json_object_get(((tally_t *)context)->by_route, wg_route_short(party->route).text);
    if (!row || party->writes)
        return;
    wg_json_set_count(row, "lag", WG_MAX(party->lag, (uint64_t)wg_json_integer_of(row, "lag")));
    wg_json_set_count(row, "dropped",
                      party->dropped + (uint64_t)wg_json_integer_of(row, "dropped"));
    wg_json_set_flag(row, "blocked", party->blocked || wg_json_flag_of(row, "blocked"));
    if (party->caller && (!json_object_get(row, "credit_bytes") ||
                          party->credit_bytes < wg_json_integer_of(row, "credit_bytes")))
        json_object_set_new(row, "credit_bytes", json_integer(party->credit_bytes));
}

void wg_stats_part(wg_query_t *query)
{
    tally_t tally = {query, json_object()};
    wg_mesh_each_route(query->mesh, tally_route, &tally);
    wg_mesh_each_party(query->mesh, tally_party, &tally);
    json_decref(tally.by_route);
}

void wg_counters_part(wg_query_t *query)
{
    const char *wanted = wg_json_text_of(query->spec.request, "name");
    WG_MAP_EACH (entry, &query->mesh->loop->counters) {
        char bare[128];
        snprintf(bare, sizeof bare, "%.*s", (int)strcspn(entry->key, "{"), entry->key);
        if (*wanted && fnmatch(wanted, entry->key, 0) != 0 && fnmatch(wanted, bare, 0) != 0)
            continue;
        wg_route_t route;
        json_t *row =
            wg_facts_row(&query->facts, wg_counter_route(entry->key, &route) ? &route : NULL);
        if (!row)
            continue;
        wg_json_set_text(row, "name", entry->key);
        wg_json_set_count(row, "value", *(uint64_t *)entry->value);
    }
}

static void add_watermark(void *context, const wg_route_facts_t *facts)
{
    const tally_t *tally = context;
    if (facts->owned && !json_object_get(tally->by_route, wg_route_short(facts->route).text))
        wg_facts_watermark(
            &tally->query->facts,
            &(wg_watermark_fact_t){facts->route, .watermark_ns = facts->watermark_ns});
}

/* A route's own watermark, unless a provider has stated it. */
void wg_watermarks_part(wg_query_t *query)
{
    tally_t tally = {query, json_object()};
    size_t i;
    json_t *row;
    json_array_foreach (query->facts.rows, i, row) {
        if (!*wg_json_text_of(row, "input") && !*wg_json_text_of(row, "partition"))
            json_object_set(tally.by_route, wg_json_text_of(row, "route"), row);
    }
    wg_mesh_each_route(query->mesh, add_watermark, &tally);
    json_decref(tally.by_route);
}

static const char *party_state(const wg_party_facts_t *party)
{
    return party->stalled                                   ? "stalled"
           : party->blocked || wg_party_lacks_credit(party) ? "blocked"
                                                            : "active";
}

/* A bridge is known by its node, whatever name it gives. */
static const char *party_name(const wg_party_facts_t *party)
{
    return party->caller && party->caller->node[0] ? party->caller->node : party->name;
}

static void add_route_buffers(void *context, const wg_route_facts_t *facts)
{
    if (facts->owned || facts->memory_bytes)
        wg_facts_buffer(context, &(wg_buffer_fact_t){facts->route, NULL, "memory", "bytes",
                                                     facts->memory_bytes});
    if ((facts->owned || facts->copied) && facts->descriptor->retention.retained)
        wg_facts_buffer(context, &(wg_buffer_fact_t){facts->route, NULL, "store", "bytes",
                                                     facts->stored_bytes,
                                                     facts->descriptor->retention.max_bytes,
                                                     WG_OVERFLOW_DROP_OLDEST});
}

static void add_party_buffer(void *context, const wg_party_facts_t *party)
{
    wg_facts_buffer(context,
                    &(wg_buffer_fact_t){party->route, party_name(party),
                                        party->writes ? "writer" : "reader", .depth = party->lag,
                                        .dropped = party->dropped, .state = party_state(party)});
}

void wg_buffers_part(wg_query_t *query)
{
    wg_mesh_each_route(query->mesh, add_route_buffers, &query->facts);
    wg_mesh_each_party(query->mesh, add_party_buffer, &query->facts);
}

static void add_credit(void *context, const wg_party_facts_t *party)
{
    if (!party->caller)
        return;
    char name[WG_NAME_SIZE + 8];
    snprintf(name, sizeof name, "%s %s", party->writes ? "from" : "to", party_name(party));
    wg_facts_credit(context,
                    &(wg_credit_fact_t){.route = party->route,
                                        .name = name,
                                        .credit_records = party->credit_records,
                                        .credit_bytes = party->credit_bytes,
                                        .granted_bytes = party->granted_bytes,
                                        .dropped = party->dropped,
                                        .waits = party->waits,
                                        .opened_ns = party->opened_ns,
                                        .waited_ns = party->waited_ns,
                                        .blocked = party->blocked || wg_party_lacks_credit(party)});
}

void wg_credits_part(wg_query_t *query)
{
    wg_mesh_each_party(query->mesh, add_credit, &query->facts);
}

static void add_party(wg_query_t *query, const wg_party_facts_t *party)
{
    json_t *row = wg_facts_row(&query->facts, party->route);
    if (!row)
        return;
    const wg_caller_t *caller = party->caller;
    wg_json_set_text(row, "name", party_name(party));
    wg_json_set_text(row, "kind", !caller ? "internal" : caller->node[0] ? "node" : "client");
    wg_json_set_text(row, "who", caller ? wg_caller_name(caller) : NULL);
    wg_json_set_text(row, "state", party_state(party));
    wg_json_set_flag(row, "lossy", party->lossy);
    wg_json_set_count(row, "records", party->records);
    wg_json_set_count(row, "lag", party->lag);
    wg_json_set_count(row, "dropped", party->dropped);
    wg_json_set_ns(row, "age_ns", query->mesh->loop->now_ns - party->opened_ns);
}

static void add_subscriber(void *context, const wg_party_facts_t *party)
{
    if (!party->writes)
        add_party(context, party);
}

void wg_subscribers_part(wg_query_t *query)
{
    wg_mesh_each_party(query->mesh, add_subscriber, query);
}

static void add_writer(void *context, const wg_party_facts_t *party)
{
    if (party->writes)
        add_party(context, party);
}

static bool same_text(const json_t *a, const json_t *b, const char *key)
{
    return strcmp(wg_json_text_of(a, key), wg_json_text_of(b, key)) == 0;
}

static bool is_listed(const json_t *rows, const json_t *event)
{
    size_t i;
    const json_t *row;
    json_array_foreach (rows, i, row) {
        if (same_text(row, event, "route") && same_text(row, event, "who"))
            return true;
    }
    return false;
}

/* Those that have gone are known from the audit trail. */
void wg_writers_part(wg_query_t *query)
{
    wg_mesh_each_party(query->mesh, add_writer, query);
    wg_facts_t events = {query->node, WG_FACTS_OTHER, query->pattern, json_array()};
    wg_audit_rows(&events, query->since_utc_ns);
    for (size_t i = json_array_size(events.rows); i--;) {
        json_t *event = json_array_get(events.rows, i);
        if (strcmp(wg_json_text_of(event, "what"), "publishing") != 0 ||
            is_listed(query->facts.rows, event))
            continue;
        wg_json_set_text(event, "name", wg_json_text_of(event, "detail"));
        wg_json_set_text(event, "state", "recent");
        json_array_append(query->facts.rows, event);
    }
    json_decref(events.rows);
}

void wg_audit_part(wg_query_t *query)
{
    wg_audit_rows(&query->facts, query->since_utc_ns);
}

/* The rows hold whole payloads, so fields that the caller may not open are taken out. */
void wg_shadow_finish(wg_query_t *query)
{
    static const char *const states[] = {"desired", "reported", "effective"};
    size_t i;
    json_t *row;
    json_array_foreach (query->facts.rows, i, row) {
        const wg_descriptor_t *descriptor =
            wg_query_descriptor(query, wg_json_text_of(row, "route"));
        if (!descriptor || !descriptor->security.redact.count ||
            wg_query_allows(query, WG_MAY_OPEN_PAYLOAD, descriptor))
            continue;
        for (size_t k = 0; k < descriptor->security.redact.count * WG_COUNT(states); k++)
            json_object_del(json_object_get(row, states[k % WG_COUNT(states)]),
                            descriptor->security.redact.names[k / WG_COUNT(states)]);
    }
}
