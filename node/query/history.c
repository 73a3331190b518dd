/* The queries that look through a route where it is held: gaps and taints. */
#include "node/format/metadata.h"
#include "node/query/kinds.h"

enum { GAPS_MAX = 20000, RECENT_RECORDS = 1000, TAINT_SETS_MAX = 16 };

void wg_gaps_lead(wg_query_t *query)
{
    if (query->exact)
        wg_query_ask(query, wg_route_holder(query->mesh, &query->route), query->spec.request,
                     query->deadline_ns, wg_query_add_rows, NULL);
    else
        wg_query_gather(query, query->spec.request, query->deadline_ns);
}

static bool take_gap(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                     const wg_batch_t *batch)
{
    (void)context;
    if (!batch->gap.cause)
        return true;
    if (json_array_size(query->facts.rows) >= GAPS_MAX) {
        wg_query_miss(query, query->mesh->node, "it has too many gaps to list; narrow the time");
        return false;
    }
    wg_metadata_set_gap(wg_facts_row(&query->facts, &descriptor->identity.route), descriptor,
                        batch);
    return true;
}

static void scan_for_gaps(void *context, const wg_route_facts_t *facts)
{
    wg_query_t *query = context;
    if (!(facts->owned || (facts->copied && query->exact)) ||
        !wg_pattern_matches(query->pattern, facts->route))
        return;
    int64_t last = wg_json_integer_of(query->spec.request, "last");
    wg_read_spec_t read = wg_read_recent(facts, (uint64_t)last);
    if (!last) {
        read.start = query->since_utc_ns ? WG_START_TIME : WG_START_FIRST;
        read.since_utc_ns = query->since_utc_ns;
    }
    wg_query_scan(query, &(wg_scan_spec_t){read, take_gap});
}

void wg_gaps_part(wg_query_t *query)
{
    wg_query_each_route(query, scan_for_gaps);
}

/* The row that counts a route's recent records with these taints; NULL past the limit. */
static json_t *recent_row(wg_query_t *query, json_t *sets, const wg_route_t *route,
                          wg_taints_t taints)
{
    size_t i;
    json_t *row;
    json_array_foreach (sets, i, row) {
        if ((wg_taints_t)wg_json_integer_of(row, "bits") == taints)
            return row;
    }
    if (i == TAINT_SETS_MAX)
        return NULL;
    row = wg_facts_row(&query->facts, route);
    wg_json_set_text(row, "scope", "recent");
    wg_json_set_taints(row, "taints", taints);
    json_object_set_new(row, "bits", json_integer((json_int_t)taints));
    json_array_append(sets, row);
    return row;
}

static bool take_taints(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                        const wg_batch_t *batch)
{
    const wg_route_t *route = &descriptor->identity.route;
    wg_address_t address = {wg_route_id(route), batch->at};
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record); address.at.offset++) {
        json_t *row = record.taints ? recent_row(query, context, route, record.taints) : NULL;
        if (!row)
            continue;
        wg_json_set_count(row, "records", (uint64_t)wg_json_integer_of(row, "records") + 1);
        wg_json_set_text(row, "origin", batch->origin.producer);
        wg_json_set_text(row, "id", wg_id_text(address).text);
        if (record.taints & (WG_TIME_REPAIRED | WG_ORDER_RESEQUENCED))
            wg_json_set_text(row, "note", "repaired on the way");
    }
    return true;
}

static void scan_for_taints(void *context, const wg_route_facts_t *facts)
{
    wg_query_t *query = context;
    json_t *row = facts->owned ? wg_facts_row(&query->facts, facts->route) : NULL;
    if (!row)
        return;
    wg_json_set_text(row, "scope", "stream");
    wg_json_set_taints(row, "taints", facts->taints);
    wg_json_set_text(row, "origin", facts->descriptor->identity.producer);
    wg_json_set_count(row, "records", facts->records);
    if (facts->descriptor->time.taints) {
        row = wg_facts_row(&query->facts, facts->route);
        wg_json_set_text(row, "scope", "declared");
        wg_json_set_taints(row, "taints", facts->descriptor->time.taints);
    }
    json_t *sets = json_array();
    json_array_append_new(query->state, sets);
    wg_query_scan(query, &(wg_scan_spec_t){wg_read_recent(facts, RECENT_RECORDS), take_taints,
                                           .context = sets});
}

static void release_sets(void *sets)
{
    json_decref(sets);
}

void wg_taints_part(wg_query_t *query)
{
    query->state = json_array();
    query->release = release_sets;
    wg_query_each_route(query, scan_for_taints);
}
