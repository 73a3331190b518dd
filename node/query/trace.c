/* Leads a trace: from its start, asks the holder of each route for the next hop, upstream through
 * parents and downstream along the edges. */
#include "mesh/catalog.h"
#include "node/format/fields.h"
#include "node/format/metadata.h"
#include "node/primitives/plan.h"
#include "node/query/kinds.h"
#include "node/query/messages.h"

enum { HOPS_MAX = 256, DEPTH_MAX = 32 };
/* An id is the route, the epoch and the offset; so many characters name the first two. */
enum { HISTORY_CHARACTERS = 33 };

typedef enum { START, UPSTREAM, DOWNSTREAM } direction_t;

typedef struct hop {
    wg_link_t link;
    struct hop *via;
    direction_t direction;
    unsigned depth;
    json_t *row; /* At first what is expected of it. */
    bool barren; /* No record came of `via` on this route. */
} hop_t;

typedef struct {
    wg_list_t hops;
    json_t *seen; /* Hops that are followed already, as where two inputs share a source. */
} trace_t;

static hop_t *add_hop(wg_query_t *query, hop_t *via, direction_t direction)
{
    hop_t *hop = WG_NEW(hop_t);
    *hop = (hop_t){.via = via,
                   .direction = direction,
                   .depth = via ? via->depth + 1 : 0,
                   .row = json_object()};
    wg_list_append(&((trace_t *)query->state)->hops, &hop->link);
    return hop;
}

static void take_hop(wg_query_t *query, void *context, json_t *rows);

/* Takes `request`. */
static void ask_holder(wg_query_t *query, hop_t *hop, const wg_route_t *route, json_t *request)
{
    const wg_listing_t *listing =
        route ? wg_catalog_find(query->mesh->catalog, wg_route_text(route).text) : NULL;
    wg_json_set_route(hop->row, "route", route);
    wg_json_set_text(hop->row, "node", listing ? listing->node : NULL);
    wg_json_set_text(hop->row, "state", "unreachable");
    wg_json_set_text(request, "query", "trace_step");
    wg_json_set_route(request, "pattern", route);
    if (hop->depth > DEPTH_MAX || ((trace_t *)query->state)->hops.count > HOPS_MAX)
        wg_json_set_text(hop->row, "state", "truncated");
    else if (listing)
        wg_query_ask(query, wg_route_holder(query->mesh, route), request, query->deadline_ns,
                     take_hop, hop);
    json_decref(request);
}

/* Takes `spans`, which are of one route and epoch. */
static void ask_for_spans(wg_query_t *query, hop_t *hop, json_t *spans)
{
    const char *id = wg_json_text_of(json_array_get(spans, 0), "id");
    uint64_t count = 0;
    for (size_t i = 0; i < json_array_size(spans); i++)
        count += (uint64_t)wg_json_integer_of(json_array_get(spans, i), "count");
    wg_json_set_text(hop->row, "id", id);
    wg_json_set_count(hop->row, "count", count);
    wg_address_t address;
    wg_route_t route;
    bool known = wg_id_parse(id, &address) && wg_find_route(query->mesh, address.route_id, &route);
    ask_holder(query, hop, known ? &route : NULL, json_pack("{so}", "spans", spans));
}

static void go_upstream(wg_query_t *query, hop_t *hop, const json_t *parents)
{
    json_t *group = json_array();
    for (size_t i = 0; i < json_array_size(parents); i++) {
        json_t *span = json_array_get(parents, i), *next = json_array_get(parents, i + 1);
        json_array_append(group, span);
        if (strncmp(wg_json_text_of(span, "id"), wg_json_text_of(next, "id"), HISTORY_CHARACTERS) !=
            0) {
            ask_for_spans(query, add_hop(query, hop, UPSTREAM), group);
            group = json_array();
        }
    }
    json_decref(group);
}

static int64_t utc_of(const json_t *detail, const char *key)
{
    if (!json_object_get(detail, "utc_offset_ns"))
        return WG_NO_TIME;
    return wg_json_integer_of(detail, key) + wg_json_integer_of(detail, "utc_offset_ns");
}

static void go_downstream(wg_query_t *query, hop_t *hop, const json_t *detail)
{
    size_t i;
    const json_t *next = json_object_get(detail, "next"), *name;
    json_array_foreach (next, i, name) {
        wg_route_t route;
        if (wg_route_parse(json_string_value(name), &route, NULL) != WG_OK)
            continue;
        json_t *request = json_pack("{sO}", "parents", json_object_get(detail, "spans"));
        wg_json_set_ns(request, "since_utc_ns", utc_of(detail, "first_ns"));
        ask_holder(query, add_hop(query, hop, DOWNSTREAM), &route, request);
    }
}

/* From the last of the earlier hop's records to the first of the later one's. */
static void set_delay(hop_t *hop)
{
    const json_t *mine = json_object_get(hop->row, "detail");
    const json_t *other = json_object_get(hop->via->row, "detail");
    const json_t *earlier = hop->direction == UPSTREAM ? mine : other;
    const json_t *later = hop->direction == UPSTREAM ? other : mine;
    int64_t from_ns = wg_json_integer_of(earlier, "last_ns");
    int64_t to_ns = wg_json_integer_of(later, "first_ns");
    if (strcmp(wg_json_text_of(mine, "clock"), wg_json_text_of(other, "clock")) != 0) {
        from_ns = utc_of(earlier, "last_ns");
        to_ns = utc_of(later, "first_ns");
        wg_json_set_ns(hop->row, "delay_error_ns",
                       wg_json_integer_of(mine, "utc_error_ns") +
                           wg_json_integer_of(other, "utc_error_ns"));
    }
    if (from_ns != WG_NO_TIME && to_ns != WG_NO_TIME)
        wg_json_set_ns(hop->row, "delay_ns", to_ns - from_ns);
}

static void set_sample(wg_query_t *query, hop_t *hop, const wg_descriptor_t *descriptor)
{
    wg_buffer_t payload = {0};
    if (wg_json_base64(json_object_get(json_object_get(hop->row, "detail"), "sample"), &payload) &&
        wg_query_allows(query, WG_MAY_READ, descriptor) &&
        (descriptor->identity.route.variant != WG_VARIANT_PAYLOAD ||
         wg_query_allows(query, WG_MAY_OPEN_PAYLOAD, descriptor))) {
        wg_record_t record = wg_record(wg_buffer_bytes(&payload));
        wg_batch_t *batch = wg_query_redact(query, descriptor, wg_batch_of(&record));
        wg_records_t records;
        if (batch && (wg_records_open(&records, batch), wg_records_next(&records, &record)))
            json_object_set_new(hop->row, "fields",
                                wg_fields_json(descriptor->schema.type, record.payload));
        wg_batch_release(batch);
    }
    wg_buffer_free(&payload);
}

static bool is_new(wg_query_t *query, const hop_t *hop)
{
    json_t *seen = ((trace_t *)query->state)->seen;
    wg_buffer_t key = {0};
    wg_buffer_printf(&key, "%s %lld %d", wg_json_text_of(hop->row, "id"),
                     (long long)wg_json_integer_of(hop->row, "count"), hop->direction);
    size_t before = json_object_size(seen);
    wg_json_set_flag(seen, wg_buffer_text(&key), true);
    wg_buffer_free(&key);
    return json_object_size(seen) > before;
}

/* The descriptor that says who may trace a hop. A scatter's spool is private, and holds only what
 * its destination gets, so a trace may pass through it as it may through that. */
static const wg_descriptor_t *guard_of(const wg_query_t *query, const hop_t *hop,
                                       const wg_descriptor_t *descriptor)
{
    const wg_deployment_t *deployment = query->node->deployment;
    if (!descriptor || !hop->via || !wg_is_spool(&descriptor->identity.route))
        return descriptor;
    for (size_t i = 0; i < deployment->edges.count; i++) {
        const wg_planned_edge_t *edge = &deployment->edges.items[i];
        if (!wg_route_equal(&edge->from, &descriptor->identity.route))
            continue;
        wg_route_t spool = wg_spool_of(&edge->to);
        if (wg_route_equal(&spool, &edge->from))
            return wg_query_descriptor(query, wg_route_short(&edge->to).text);
    }
    return descriptor;
}

static void follow(wg_query_t *query, hop_t *hop, json_t *row)
{
    const wg_descriptor_t *descriptor = wg_query_descriptor(query, wg_json_text_of(row, "route"));
    const wg_descriptor_t *guard = guard_of(query, hop, descriptor);
    if (!guard || !wg_query_permits(query, WG_MAY_DEBUG, guard)) {
        json_object_clear(hop->row);
        wg_json_set_text(hop->row, "state", "denied");
        return;
    }
    const json_t *detail = json_object_get(row, "detail");
    if (!detail || !guard->debug.trace) {
        wg_json_set_route(hop->row, "route", &descriptor->identity.route);
        wg_json_set_text(hop->row, "state", detail ? "hidden" : "expired");
        return;
    }
    json_object_update(hop->row, row);
    set_sample(query, hop, descriptor);
    if (hop->via)
        set_delay(hop);
    if (!is_new(query, hop))
        return;
    if (hop->direction != DOWNSTREAM)
        go_upstream(query, hop, json_object_get(detail, "parents"));
    if (hop->direction != UPSTREAM)
        go_downstream(query, hop, detail);
}

static void take_hop(wg_query_t *query, void *context, json_t *rows)
{
    hop_t *hop = context;
    if (json_array_size(rows))
        follow(query, hop, json_array_get(rows, 0));
    else if (rows && hop->direction == UPSTREAM)
        wg_json_set_text(hop->row, "state", "expired");
    else if (rows)
        hop->barren = true;
}

static bool has_parent_among(const json_t *row, const json_t *rows)
{
    const json_t *parents = json_object_get(json_object_get(row, "detail"), "parents");
    for (size_t p = 0; p < json_array_size(parents); p++) {
        for (size_t i = 0; i < json_array_size(rows); i++) {
            const json_t *other = json_array_get(rows, i);
            if (other != row && json_equal(json_object_get(other, "id"),
                                           json_object_get(json_array_get(parents, p), "id")))
                return true;
        }
    }
    return false;
}

/* Records that only inherited the name turn up downstream of those that were given it. */
static void start_from_found(wg_query_t *query)
{
    size_t i;
    json_t *rows = query->facts.rows, *row;
    json_array_foreach (rows, i, row) {
        if (json_object_get(row, "detail") && !has_parent_among(row, rows))
            follow(query, add_hop(query, NULL, START), row);
    }
    json_array_clear(rows);
}

static void search_by_name(wg_query_t *query, wg_bytes_t name)
{
    json_t *request = json_pack("{ssss}", "query", "trace_step", "pattern",
                                query->pattern[0] ? query->pattern : "*");
    wg_json_set_base64(request, "name", name);
    wg_json_set_ns(request, "since_utc_ns", query->since_utc_ns);
    int64_t now_ns = query->mesh->loop->now_ns;
    wg_query_gather(query, request, now_ns + (query->deadline_ns - now_ns) / 2);
    json_decref(request);
    query->then = start_from_found;
}

static void release_trace(void *state)
{
    trace_t *trace = state;
    WG_LIST_EACH (hop_t, hop, &trace->hops, link) {
        json_decref(hop->row);
        free(hop);
    }
    json_decref(trace->seen);
    free(trace);
}

/* Whichever id the request gives, as text. */
static void read_name(const json_t *request, wg_buffer_t *name)
{
    static const char *const keys[] = {"trace_id", "causality_id", "correlation_id"};
    wg_buffer_t bytes = {0};
    wg_buffer_printf(name, "%s", wg_json_text_of(request, "id"));
    for (size_t i = 0; i < WG_COUNT(keys) && !name->size; i++) {
        if (wg_json_base64(json_object_get(request, keys[i]), &bytes))
            wg_name_format(wg_buffer_bytes(&bytes), name);
    }
    wg_buffer_free(&bytes);
}

void wg_trace_lead(wg_query_t *query)
{
    trace_t *trace = query->state = WG_NEW(trace_t);
    trace->seen = json_object();
    query->release = release_trace;
    wg_buffer_t name = {0};
    wg_address_t address;
    wg_route_t route;
    read_name(query->spec.request, &name);
    if (wg_id_parse(wg_buffer_text(&name), &address) &&
        wg_find_route(query->mesh, address.route_id, &route))
        ask_for_spans(query, add_hop(query, NULL, START),
                      json_pack("[{sssi}]", "id", wg_buffer_text(&name), "count", 1));
    else if (name.size)
        search_by_name(query, wg_buffer_bytes(&name));
    else if (query->exact)
        ask_holder(query, add_hop(query, NULL, START), &query->route, json_object());
    else
        wg_fail(&query->error, WG_INVALID, "a trace needs an id, or one route");
    wg_buffer_free(&name);
}

static void list_hops(wg_query_t *query, const hop_t *via, size_t via_number)
{
    static const char *const directions[] = {"start", "upstream", "downstream"};
    WG_LIST_EACH (hop_t, hop, &((trace_t *)query->state)->hops, link) {
        if (hop->via != via || hop->barren)
            continue;
        const wg_descriptor_t *guard =
            guard_of(query, hop, wg_query_descriptor(query, wg_json_text_of(hop->row, "route")));
        if (guard && !wg_query_allows(query, WG_MAY_DEBUG, guard)) {
            json_object_clear(hop->row);
            wg_json_set_text(hop->row, "state", "denied");
        }
        json_object_del(hop->row, "detail");
        json_array_append(query->facts.rows, hop->row);
        size_t number = json_array_size(query->facts.rows);
        wg_json_set_count(hop->row, "hop", number);
        wg_json_set_count(hop->row, "via", via_number);
        wg_json_set_count(hop->row, "depth", hop->depth);
        wg_json_set_text(hop->row, "direction", directions[hop->direction]);
        list_hops(query, hop, number);
    }
}

void wg_trace_finish(wg_query_t *query)
{
    list_hops(query, NULL, 0);
    if (json_array_size(query->facts.rows) ||
        json_array_size(json_object_get(query->response, "missing")))
        return;
    if (query->exact && !*wg_json_text_of(query->spec.request, "id"))
        wg_fail(&query->error, WG_NOT_FOUND, "%s has no record yet", query->pattern);
    else
        wg_fail(&query->error, WG_NOT_FOUND,
                "found no record with that id; --since looks further back");
}
