/* Opens one record's payload, which is in the record or, on a lazy route, fetched on demand. */
#include <inttypes.h>

#include "core/model/extra.h"
#include "node/format/metadata.h"
#include "node/payload/opening.h"
#include "node/query/kinds.h"
#include "node/query/messages.h"

/* Each page of a lazy payload fetches all of it, so those are as large as a reply allows. */
enum { CHUNK_BYTES = 1 << 20, LAZY_CHUNK_BYTES = WG_RECORD_MAX_BYTES - 4096 };

typedef struct {
    wg_address_t address;
    uint64_t start;
    char owner[WG_NAME_SIZE];
    bool found;
    wg_payload_opening_t *opening;
} opened_t;

static void add_chunk(wg_query_t *query, wg_bytes_t payload, size_t most_bytes)
{
    const opened_t *opened = query->state;
    wg_id_text_t id = wg_id_text(opened->address);
    uint64_t start = WG_MIN(opened->start, payload.size);
    size_t size = (size_t)WG_MIN(payload.size - start, most_bytes);
    json_t *row = wg_facts_row(&query->facts, &query->route);
    wg_json_set_text(row, "node", opened->owner);
    wg_json_set_text(row, "id", id.text);
    wg_json_set_count(row, "size", payload.size);
    wg_json_set_count(row, "start", start);
    wg_json_set_base64(row, "data", wg_bytes(size ? payload.data + start : NULL, size));
    if (start + size < payload.size)
        wg_json_set_format(query->response, "next_page", "%" PRIu64 ":%s", start + size, id.text);
}

static void on_fetched(void *context, const wg_error_t *error, wg_bytes_t payload)
{
    wg_query_t *query = context;
    ((opened_t *)query->state)->opening = NULL;
    if (error)
        query->error = *error;
    else
        add_chunk(query, payload, LAZY_CHUNK_BYTES);
    query->held = false;
    wg_task_soon(&query->advance);
}

static void open_record(wg_query_t *query, const wg_record_t *record)
{
    opened_t *opened = query->state;
    wg_bytes_t reference = wg_extra_bytes(record->extra, WG_EXTRA_PAYLOAD_REF);
    if (reference.size && wg_payload_ref_take(reference, &(wg_payload_ref_t){0})) {
        query->held = true;
        opened->opening = wg_payload_open(wg_openings_of(query->node), reference, &query->caller,
                                          on_fetched, query);
        return;
    }
    wg_mesh_event(query->mesh,
                  &(wg_event_t){"payload", "opened", &query->route, wg_caller_name(&query->caller),
                                wg_id_text(opened->address).text});
    add_chunk(query, record->payload, CHUNK_BYTES);
}

static bool take_record(wg_query_t *query, void *context, const wg_descriptor_t *descriptor,
                        const wg_batch_t *found)
{
    opened_t *opened = context;
    wg_batch_t *batch = wg_query_admit(query, descriptor, found);
    if (!batch)
        return false;
    opened->found = true;
    opened->address.at = batch->at;
    WG_SET_TEXT(opened->owner, descriptor->identity.node);
    wg_records_t records;
    wg_record_t record;
    wg_records_open(&records, batch);
    if (wg_records_next(&records, &record))
        open_record(query, &record);
    else
        wg_fail(&query->error, WG_GONE, "that record is gone: %s",
                wg_gap_explanation(batch->gap.cause));
    wg_batch_release(batch);
    return false;
}

static void end_search(wg_query_t *query, void *context, const wg_read_state_t *state)
{
    wg_query_check_scan(query, state);
    if (!query->error.status && !state->error.status && !((opened_t *)context)->found)
        wg_fail(&query->error, WG_NOT_FOUND, "%s has no such record", query->pattern);
}

static void release(void *state)
{
    wg_opening_cancel(((opened_t *)state)->opening);
    free(state);
}

static bool is_id(const char *text)
{
    return wg_id_parse(text, &(wg_address_t){0});
}

void wg_payload_lead(wg_query_t *query)
{
    opened_t *opened = query->state = WG_NEW(opened_t);
    query->release = release;
    const char *id;
    if (!wg_query_read_page(query, is_id, &opened->start, &id))
        return;
    id = *id ? id : wg_json_text_of(query->spec.request, "id");
    if (*id ? !wg_id_parse(id, &opened->address) : !query->exact) {
        wg_fail(&query->error, WG_INVALID,
                "give a record's id, as `--envelope` shows it, or a route");
        return;
    }
    if (*id && !wg_query_adopt_route(query, opened->address.route_id))
        return;
    opened->address.route_id = wg_route_id(&query->route);
    wg_read_spec_t read = {query->route, *id ? WG_START_CURSOR : WG_START_LAST, opened->address.at,
                           .bounded = true};
    wg_query_scan(query, &(wg_scan_spec_t){read, take_record, end_search, opened});
}
