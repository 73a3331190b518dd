#include "connection.h"
#include "core/model/columns.h"
#include "core/model/extra.h"

/* The public numbers are those of the wire. */
_Static_assert((int)WG_FROM_BOOKMARK == (int)WG_START_CURSOR &&
                   (int)WG_FROM_LAST == (int)WG_START_LAST,
               "the starts differ");

struct wg_receiver {
    wg_link_t link;
    wg_connection_t *connection;
    wg_schema_t *schema;
    wg_subscription_t *subscription;
    wg_batch_t *batch;
    wg_records_t records;
    wg_record_t record;
    wg_received_t received;
    wg_buffer_t opened;
    wg_value_t values[WG_FIELDS_MAX];
};

wg_status_t wg_receiver_open(wg_connection_t *connection, const wg_read_port_t *port,
                             const wg_receiver_spec_t *spec, wg_receiver_t **out, wg_error_t *error)
{
    spec = spec ? spec : &(const wg_receiver_spec_t){0};
    wg_schema_t *schema;
    WG_TRY(wg_name_check("the receiver", spec->name ? spec->name : "c", error));
    WG_TRY(wg_port_schema(&port->route, port->fields, port->field_count, &schema, error));
    wg_read_spec_t request = {.route = port->route,
                              .start = (wg_start_t)spec->from,
                              .cursor = {spec->bookmark.epoch, spec->bookmark.offset},
                              .since_utc_ns = spec->since_utc_ns,
                              .bounded = spec->history,
                              .lossy = spec->lossy};
    if (spec->history && spec->from == WG_FROM_NOW)
        request.start = WG_START_FIRST;
    WG_SET_TEXT(request.name, spec->name ? spec->name : "c");
    wg_connection_work(connection); /* Moves the clock, from which a live start is counted. */
    wg_receiver_t *receiver = *out = WG_NEW(wg_receiver_t);
    receiver->connection = connection;
    receiver->schema = schema;
    receiver->subscription = wg_subscription_open(connection->client.channel, &request);
    wg_list_append(&connection->receivers, &receiver->link);
    wg_connection_work(connection);
    return WG_OK;
}

static wg_status_t next_batch(wg_receiver_t *receiver, int64_t timeout_ns, wg_error_t *error)
{
    const wg_read_state_t *state = wg_subscription_state(receiver->subscription);
    wg_batch_release(receiver->batch);
    receiver->records = (wg_records_t){0};
    int64_t deadline_ns = wg_deadline_after(timeout_ns);
    while (!(receiver->batch = wg_subscription_next(receiver->subscription))) {
        if (state->finished)
            return state->error.status
                       ? wg_fail(error, state->error.status, "%s", state->error.message)
                       : WG_OK;
        WG_TRY(wg_connection_wait(receiver->connection, deadline_ns, "a record", error));
    }
    /* Sends the credit that taking the batch may have granted. */
    wg_loop_t *loop = &receiver->connection->client.poller.loop;
    wg_loop_turn(loop, wg_monotonic_ns());
    WG_TRY(wg_port_check(receiver->schema, state->descriptor, error));
    const wg_batch_t *batch = receiver->batch;
    wg_records_open(&receiver->records, batch);
    receiver->received =
        (wg_received_t){.gap = batch->gap.cause ? wg_gap_name(batch->gap.cause) : NULL,
                        .missing = batch->gap.missing,
                        .producer = batch->origin.producer,
                        .node = batch->origin.emitter,
                        .next = {batch->at.epoch, wg_batch_end(batch).offset}};
    return WG_OK;
}

wg_status_t wg_receive(wg_receiver_t *receiver, int64_t timeout_ns, const wg_received_t **out,
                       wg_error_t *error)
{
    wg_received_t *received = &receiver->received;
    wg_record_t *record = &receiver->record;
    *out = NULL;
    while (!wg_records_next(&receiver->records, record)) {
        *record = (wg_record_t){0};
        WG_TRY(next_batch(receiver, timeout_ns, error));
        if (!receiver->batch || received->gap) {
            *out = receiver->batch ? received : NULL;
            return WG_OK;
        }
    }
    received->payload = record->payload;
    received->key = record->key;
    received->time_ns = wg_record_time(receiver->batch, record);
    received->taints = record->taints;
    received->next.offset = receiver->batch->at.offset + receiver->records.index;
    if (receiver->schema && !wg_schema_decode(receiver->schema, record->payload, receiver->values))
        return wg_fail(error, WG_DAMAGED, "a record does not fit the route's schema");
    received->values = receiver->schema ? receiver->values : NULL;
    *out = received;
    return WG_OK;
}

wg_status_t wg_receiver_open_payload(wg_receiver_t *receiver, wg_bytes_t *out, wg_error_t *error)
{
    wg_bytes_t ref = wg_extra_bytes(receiver->record.extra, WG_EXTRA_PAYLOAD_REF);
    *out = receiver->record.payload;
    if (!ref.size)
        return WG_OK;
    receiver->opened.size = 0;
    WG_TRY(wg_client_call(&receiver->connection->client, "payload.open", ref, 0, &receiver->opened,
                          error));
    *out = wg_buffer_bytes(&receiver->opened);
    return WG_OK;
}

void wg_receiver_close(wg_receiver_t *receiver)
{
    if (!receiver)
        return;
    wg_list_remove(&receiver->link);
    wg_subscription_close(receiver->subscription);
    wg_batch_release(receiver->batch);
    wg_schema_release(receiver->schema);
    wg_buffer_free(&receiver->opened);
    free(receiver);
}

void wg_receivers_close(wg_list_t *receivers)
{
    WG_LIST_EACH (wg_receiver_t, receiver, receivers, link)
        wg_receiver_close(receiver);
}
