#include "node/console/feed.h"

#include "core/base/text.h"
#include "node/format/fields.h"
#include "node/format/metadata.h"

enum { FILL_BYTES = 16 << 10 };

struct wg_event_feed {
    wg_mesh_t *mesh;
    const wg_caller_t *caller;
    wg_reader_t *reader;
    bool history, placed;
    wg_batch_t *batch;
    wg_records_t records;
};

wg_event_feed_t *wg_event_feed_open(wg_mesh_t *mesh, const wg_caller_t *caller,
                                    const wg_read_spec_t *read)
{
    wg_read_spec_t spec = *read;
    spec.lossy = true;
    WG_SET_TEXT(spec.name, "http");
    wg_event_feed_t *feed = WG_NEW(wg_event_feed_t);
    *feed = (wg_event_feed_t){mesh, caller, wg_reader_open(mesh, &spec),
                              spec.start != WG_START_LIVE && spec.start != WG_START_LAST};
    wg_mesh_event(mesh, &(wg_event_t){"audit", "subscribed", &spec.route, wg_caller_name(caller)});
    return feed;
}

/* At each batch, since a reload may take a right away. */
static wg_status_t authorise(const wg_event_feed_t *feed, const wg_descriptor_t *descriptor,
                             wg_error_t *error)
{
    const wg_route_t *route = &descriptor->identity.route;
    if (!descriptor->debug.peek || !descriptor->visibility.query)
        return wg_fail(error, WG_DENIED, "the payloads of %s are hidden from queries",
                       wg_route_short(route).text);
    if (feed->history && descriptor->retention.retained)
        WG_TRY(wg_mesh_check(feed->mesh, feed->caller, WG_MAY_REPLAY, descriptor, error));
    return wg_mesh_check(feed->mesh, feed->caller,
                         route->plane == WG_PLANE_DEBUG         ? WG_MAY_DEBUG
                         : route->variant == WG_VARIANT_PAYLOAD ? WG_MAY_OPEN_PAYLOAD
                                                                : WG_MAY_READ,
                         descriptor, error);
}

/* Takes `data`. An event's id is the place after it, where a client that reconnects goes on. */
static void write_event(const char *name, const wg_address_t *next, json_t *data, wg_buffer_t *out)
{
    wg_buffer_printf(out, "event: %s\n", name);
    if (next)
        wg_buffer_printf(out, "id: %s\n", wg_id_text(*next).text);
    wg_buffer_printf(out, "data: ");
    wg_json_write(data, out);
    wg_buffer_printf(out, "\n\n");
    json_decref(data);
}

static bool end_with(const wg_error_t *error, wg_buffer_t *out)
{
    json_t *data = json_object();
    wg_json_set_text(data, "error", error->message);
    write_event("end", NULL, data, out);
    return false;
}

static void write_batch(wg_event_feed_t *feed, const wg_descriptor_t *descriptor, wg_buffer_t *out)
{
    const wg_batch_t *batch = feed->batch;
    wg_address_t next = {wg_route_id(&descriptor->identity.route), wg_batch_end(batch)};
    if (batch->gap.cause) {
        json_t *data = json_object();
        wg_metadata_set_gap(data, descriptor, batch);
        write_event("gap", &next, data, out);
    }
    for (wg_record_t record; wg_records_next(&feed->records, &record);) {
        json_t *data = json_object();
        wg_metadata_set(data, descriptor, batch, feed->records.index - 1, &record);
        json_object_set_new(data, "fields",
                            wg_fields_json(descriptor->schema.type, record.payload));
        next.at.offset = batch->at.offset + feed->records.index;
        write_event("record", &next, data, out);
        if (out->size >= FILL_BYTES)
            return;
    }
    wg_batch_release(feed->batch);
    feed->batch = NULL;
}

bool wg_event_feed_fill(wg_event_feed_t *feed, wg_buffer_t *out)
{
    const wg_guard_t *guard = &feed->mesh->guard;
    while (out->size < FILL_BYTES) {
        bool fresh = !feed->batch;
        if (fresh)
            feed->batch = wg_reader_next(feed->reader);
        const wg_read_state_t *state = wg_reader_state(feed->reader);
        wg_error_t error;
        if (state->descriptor && authorise(feed, state->descriptor, &error) != WG_OK)
            return end_with(&error, out);
        /* A client that loses the stream before its first event must know where to go on, too. */
        if (!feed->placed && !feed->batch && state->descriptor && state->cursor.epoch) {
            wg_address_t next = {wg_route_id(&state->descriptor->identity.route), state->cursor};
            wg_buffer_printf(out, "id: %s\n\n", wg_id_text(next).text);
            feed->placed = true;
        }
        feed->placed |= feed->batch != NULL;
        if (!feed->batch)
            return !state->finished || end_with(&state->error, out);
        if (fresh && guard->redact)
            feed->batch =
                guard->redact(guard->context, feed->caller, state->descriptor, feed->batch);
        if (fresh)
            wg_records_open(&feed->records, feed->batch);
        write_batch(feed, state->descriptor, out);
    }
    return true;
}

void wg_event_feed_close(wg_event_feed_t *feed)
{
    if (!feed)
        return;
    wg_batch_release(feed->batch);
    wg_reader_close(feed->reader);
    free(feed);
}
