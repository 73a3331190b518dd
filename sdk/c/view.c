#include "view.h"

#include "core/model/extra.h"
#include "node/payload/reference.h"

void wg_view_begin(wg_view_t *view, wg_batch_t *batch)
{
    wg_batch_release(view->batch);
    view->batch = batch;
    view->records = (wg_records_t){0};
    view->record = (wg_record_t){0};
    view->received = (wg_received_t){0};
    if (!batch)
        return;
    wg_records_open(&view->records, batch);
    view->received = (wg_received_t){.gap = batch->gap.cause ? wg_gap_name(batch->gap.cause) : NULL,
                                     .missing = batch->gap.missing,
                                     .producer = batch->origin.producer,
                                     .node = batch->origin.emitter,
                                     .next = {batch->at.epoch, wg_batch_end(batch).offset}};
}

wg_status_t wg_view_show(wg_view_t *view, const wg_received_t **out, wg_error_t *error)
{
    wg_received_t *received = &view->received;
    const wg_record_t *record = &view->record;
    wg_payload_ref_t ref;
    received->payload = record->payload;
    received->key = record->key;
    received->time_ns = wg_record_time(view->batch, record);
    received->taints = record->taints;
    received->next.offset = view->batch->at.offset + view->records.index;
    received->lazy = record->extra.size &&
                     wg_payload_ref_take(wg_extra_bytes(record->extra, WG_EXTRA_PAYLOAD_REF), &ref);
    received->lazy_bytes = received->lazy ? ref.size : 0;
    if (view->schema && !wg_schema_decode(view->schema, record->payload, view->values))
        return wg_fail(error, WG_DAMAGED, "a record does not fit the route's schema");
    received->values = view->schema ? view->values : NULL;
    *out = received;
    return WG_OK;
}

wg_status_t wg_view_open_payload(wg_view_t *view, wg_connection_t *connection, wg_bytes_t *out,
                                 wg_error_t *error)
{
    wg_bytes_t ref = wg_extra_bytes(view->record.extra, WG_EXTRA_PAYLOAD_REF);
    *out = view->record.payload;
    if (!ref.size)
        return WG_OK;
    view->opened.size = 0;
    WG_TRY(wg_client_call(&connection->client, "payload.open", ref, 0, &view->opened, error));
    *out = wg_buffer_bytes(&view->opened);
    return WG_OK;
}

void wg_view_clear(wg_view_t *view)
{
    wg_batch_release(view->batch);
    wg_schema_release(view->schema);
    wg_buffer_free(&view->opened);
}
