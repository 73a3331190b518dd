/* The queries that give records: latest, replay and watch. The leader reads the route
 * like any subscriber, so a copy serves them while the owner is away. */
#include "mesh/catalog.h"
#include "node/format/fields.h"
#include "node/format/metadata.h"
#include "node/query/kinds.h"
#include "node/query/messages.h"
#include "proto/envelope_codec.h"

enum {
    SHOWN_MAX_BYTES = 256 << 10,
    PAGE_BYTES = 512 << 10,
    LATEST_ROUTES_MAX = 500,
};

typedef struct {
    size_t bytes; /* Of the payloads in this page. */
} records_t;

static records_t *begin_records(wg_query_t *query)
{
    query->release = free;
    json_object_set_new(query->response, "items", json_array());
    return query->state = WG_NEW(records_t);
}

static void add_envelope(wg_query_t *query, const wg_descriptor_t *descriptor,
                         const wg_batch_t *batch, uint64_t index, const wg_record_t *record)
{
    wg_arena_t arena = {0};
    wg_buffer_t packed = {0};
    wg_pack(wg_envelope_of(descriptor, batch, index, record, &arena), &packed);
    wg_json_set_base64(query->response, "latest", wg_buffer_bytes(&packed));
    json_array_append(json_object_get(query->response, "items"),
                      json_object_get(query->response, "latest"));
    wg_buffer_free(&packed);
    wg_arena_clear(&arena);
}

static void add_record(wg_query_t *query, const wg_descriptor_t *descriptor,
                       const wg_batch_t *batch, uint64_t index, wg_record_t record)
{
    records_t *records = query->state;
    json_t *row = json_object();
    wg_metadata_set(row, descriptor, batch, index, &record);
    if (record.payload.size > SHOWN_MAX_BYTES || records->bytes > PAGE_BYTES ||
        !descriptor->debug.peek)
        record.payload.size = 0;
    else
        json_object_set_new(row, "fields", wg_fields_json(descriptor->schema.type, record.payload));
    records->bytes += record.payload.size + record.extra.size + record.key.size;
    if (query->spec.typed)
        add_envelope(query, descriptor, batch, index, &record);
    json_array_append_new(query->facts.rows, row);
}

wg_batch_t *wg_query_admit(wg_query_t *query, const wg_descriptor_t *descriptor,
                           const wg_batch_t *batch)
{
    if (!wg_query_permits(query, query->kind->capability, descriptor) ||
        (descriptor->identity.route.variant == WG_VARIANT_PAYLOAD &&
         !wg_query_permits(query, WG_MAY_OPEN_PAYLOAD, descriptor)))
        return NULL;
    wg_batch_t *kept = wg_batch_retain(batch);
    return batch->gap.cause ? kept : wg_query_redact(query, descriptor, kept);
}

static bool take_latest(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                        const wg_batch_t *found)
{
    (void)context;
    wg_batch_t *batch = wg_query_admit(query, descriptor, found);
    if (!batch)
        return false;
    wg_records_t records;
    wg_record_t record;
    wg_records_open(&records, batch);
    if (wg_records_next(&records, &record)) {
        add_record(query, descriptor, batch, 0, record);
    } else {
        json_t *row = json_object();
        wg_metadata_set_gap(row, descriptor, batch);
        json_array_append_new(query->facts.rows, row);
    }
    wg_batch_release(batch);
    return false;
}

static void list_match(void *context, const wg_listing_t *listing)
{
    wg_route_t route;
    if (wg_route_parse(listing->route, &route, NULL) == WG_OK)
        wg_facts_row(context, &route);
}

/* A page is a page of routes, so the rows are first the routes' names. */
void wg_latest_lead(wg_query_t *query)
{
    begin_records(query);
    query->limit = WG_MIN(query->limit, LATEST_ROUTES_MAX);
    wg_catalog_each(query->mesh->catalog, list_match, &query->facts);
    wg_query_cut_page(query, "route", true);
    size_t i;
    const json_t *row;
    json_array_foreach (query->facts.rows, i, row) {
        wg_scan_spec_t scan = {{.start = WG_START_LAST, .bounded = true}, take_latest};
        if (wg_route_parse(wg_json_text_of(row, "route"), &scan.read.route, NULL) == WG_OK)
            wg_query_scan(query, &scan);
    }
    json_array_clear(query->facts.rows);
}

void wg_latest_finish(wg_query_t *query)
{
    wg_query_cut_page(query, "route", false);
    if (json_array_size(query->facts.rows) != 1)
        json_object_del(query->response, "latest");
}

static void set_next(wg_query_t *query, wg_cursor_t at)
{
    wg_json_set_text(query->response, "next_page",
                     wg_id_text((wg_address_t){wg_route_id(&query->route), at}).text);
}

static bool page_is_full(const wg_query_t *query)
{
    return json_array_size(query->facts.rows) >= query->limit ||
           ((records_t *)query->state)->bytes >= PAGE_BYTES;
}

static bool take_page(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                      const wg_batch_t *found)
{
    (void)context;
    wg_batch_t *batch = wg_query_admit(query, descriptor, found);
    if (!batch)
        return false;
    uint64_t index = 0;
    if (batch->gap.cause) {
        json_t *row = json_object();
        wg_metadata_set_gap(row, descriptor, batch);
        json_array_append_new(query->facts.rows, row);
        index = batch->count;
    }
    const json_t *since = json_object_get(query->spec.request, "since");
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; !page_is_full(query) && wg_records_next(&records, &record); index++) {
        if (!since || wg_record_time(batch, &record) >= wg_json_integer_of(since, "monotonic_ns"))
            add_record(query, descriptor, batch, index, record);
    }
    set_next(query, (wg_cursor_t){batch->at.epoch, batch->at.offset + index});
    wg_batch_release(batch);
    return !page_is_full(query);
}

void wg_query_check_scan(wg_query_t *query, const wg_read_state_t *state)
{
    wg_status_t status = state->error.status;
    if (status != WG_OK && status != WG_TIMEOUT && status != WG_UNAVAILABLE)
        query->error = state->error;
    else if (state->descriptor)
        wg_query_permits(query, query->kind->capability, state->descriptor);
}

static void end_page(wg_query_t *query, void *context, const wg_read_state_t *state)
{
    (void)context;
    bool live = strcmp(query->kind->name, "watch") == 0;
    wg_query_check_scan(query, state);
    json_object_del(query->response, "latest");
    if (live && state->descriptor && json_array_size(query->facts.rows) == 0)
        set_next(query, state->cursor);
    if (!live && !page_is_full(query) && state->error.status == WG_OK)
        wg_json_set_text(query->response, "next_page", "");
}

static void scan_page(wg_query_t *query, wg_read_spec_t read)
{
    const char *page = wg_json_text_of(query->spec.request, "page");
    wg_address_t address;
    read.route = query->route;
    if (*page && (!wg_id_parse(page, &address) || address.route_id != wg_route_id(&query->route))) {
        wg_fail(&query->error, WG_INVALID, "'%.60s' is no page of %s", page, query->pattern);
        return;
    }
    if (*page) {
        read.start = WG_START_CURSOR;
        read.cursor = address.at;
    }
    wg_query_scan(query, &(wg_scan_spec_t){read, take_page, end_page, .until_idle = !read.bounded});
}

static bool stop_at_once(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                         const wg_batch_t *batch)
{
    (void)query, (void)context, (void)descriptor, (void)batch;
    return false;
}

static void scan_last(wg_query_t *query, void *context, const wg_read_state_t *state)
{
    (void)context;
    wg_query_check_scan(query, state);
    wg_cursor_t at = state->cursor;
    at.offset -= WG_MIN(at.offset, (uint64_t)wg_json_integer_of(query->spec.request, "last"));
    if (state->descriptor && state->error.status == WG_OK)
        scan_page(query, (wg_read_spec_t){.start = WG_START_CURSOR, .cursor = at, .bounded = true});
}

void wg_replay_lead(wg_query_t *query)
{
    begin_records(query);
    wg_mesh_event(query->mesh, &(wg_event_t){"replay", "replaying", &query->route,
                                             wg_caller_name(&query->caller)});
    if (wg_json_integer_of(query->spec.request, "last"))
        wg_query_scan(query, &(wg_scan_spec_t){{query->route, WG_START_LAST, .bounded = true},
                                               stop_at_once,
                                               scan_last});
    else
        scan_page(query,
                  (wg_read_spec_t){.start = query->since_utc_ns ? WG_START_TIME : WG_START_FIRST,
                                   .since_utc_ns = query->since_utc_ns,
                                   .bounded = true});
}

/* A cursor reaches into history, which takes the right to replay. */
static void check_history(wg_query_t *query)
{
    const wg_descriptor_t *descriptor = wg_query_descriptor(query, query->pattern);
    if (*wg_json_text_of(query->spec.request, "page") && descriptor &&
        descriptor->retention.retained)
        wg_query_permits(query, WG_MAY_REPLAY, descriptor);
}

void wg_watch_lead(wg_query_t *query)
{
    begin_records(query);
    scan_page(query, (wg_read_spec_t){.start = WG_START_LIVE});
    query->then = check_history;
}
