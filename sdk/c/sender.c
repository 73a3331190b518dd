#include "connection.h"
#include "core/model/columns.h"
#include "node/payload/source.h"

struct wg_sender {
    wg_link_t link;
    wg_connection_t *connection;
    wg_schema_t *schema;
    wg_publication_t *publication;
    const wg_write_state_t *state;
    wg_builder_t builder;
    wg_buffer_t payload, framed, extra;
    wg_supplier_t *source;
    int64_t given_ns; /* On a write route: when the first record in `builder` was sent. */
};

static wg_status_t check_state(const wg_sender_t *sender, wg_error_t *error)
{
    const wg_error_t *failure = &sender->state->error;
    return sender->state->failed ? wg_fail(error, failure->status, "%s", failure->message) : WG_OK;
}

static wg_status_t await_route(wg_sender_t *sender, int64_t deadline_ns, wg_error_t *error)
{
    while (!sender->state->descriptor && !sender->state->failed)
        WG_TRY(wg_connection_wait(sender->connection, deadline_ns, "the route's owner", error));
    WG_TRY(check_state(sender, error));
    return wg_port_check(sender->schema, sender->state->descriptor, error);
}

static wg_status_t require_lazy(const wg_sender_t *sender, wg_error_t *error)
{
    const wg_descriptor_t *descriptor = sender->state->descriptor;
    return descriptor->schema.lazy ? WG_OK
                                   : wg_fail(error, WG_INVALID, "%s is not a lazy route",
                                             wg_route_short(&descriptor->identity.route).text);
}

static wg_status_t serve(wg_sender_t *sender, const wg_sender_spec_t *spec, wg_error_t *error)
{
    WG_TRY(require_lazy(sender, error));
    wg_client_t *client = &sender->connection->client;
    wg_supplier_spec_t source = {sender->state->descriptor->identity.route, spec->source,
                                 spec->context};
    wg_entropy(source.secret, sizeof source.secret);
    sender->source = wg_supplier_create(&client->poller.loop, client->channel, &source);
    return WG_OK;
}

wg_status_t wg_sender_open(wg_connection_t *connection, const wg_write_port_t *port,
                           const wg_sender_spec_t *spec, int64_t timeout_ns, wg_sender_t **out,
                           wg_error_t *error)
{
    const char *producer = spec && spec->producer ? spec->producer : "c";
    wg_schema_t *schema;
    WG_TRY(wg_name_check("the producer", producer, error));
    WG_TRY(wg_port_schema(&port->route, port->fields, port->field_count, &schema, error));
    wg_descriptor_t *proposal = wg_descriptor_create(&port->route, "any");
    proposal->schema.type = wg_schema_retain(schema);
    proposal->retention.retained = spec && spec->retain;
    wg_write_spec_t request = {.route = port->route,
                               .declare = spec && spec->source ? NULL : proposal};
    WG_SET_TEXT(request.producer, producer);

    wg_sender_t *sender = WG_NEW(wg_sender_t);
    *sender =
        (wg_sender_t){.connection = connection,
                      .schema = schema,
                      .publication = wg_publication_open(connection->client.channel, &request)};
    sender->state = wg_publication_state(sender->publication);
    wg_descriptor_release(proposal);
    wg_list_append(&connection->senders, &sender->link);
    wg_status_t status = await_route(sender, wg_deadline_after(timeout_ns), error);
    if (status == WG_OK && spec && spec->source)
        status = serve(sender, spec, error);
    if (status == WG_OK)
        *out = sender;
    else
        wg_sender_close(sender);
    return status;
}

void wg_senders_flush(wg_list_t *senders)
{
    WG_LIST_EACH (wg_sender_t, sender, senders, link) {
        if (!sender->builder.count || !wg_publication_has_room(sender->publication))
            continue;
        wg_batch_t *batch = wg_builder_finish(&sender->builder);
        batch->ingest_ns = sender->given_ns;
        wg_publication_write(sender->publication, batch);
    }
}

static wg_status_t hand_over(wg_sender_t *sender, int64_t deadline_ns, wg_error_t *error)
{
    wg_connection_t *connection = sender->connection;
    while (sender->builder.count && !wg_publication_has_room(sender->publication)) {
        WG_TRY(check_state(sender, error));
        WG_TRY(wg_connection_wait(connection, deadline_ns, "credit", error));
    }
    wg_connection_work(connection);
    /* The program may not call again for long, and a command leaves only with its expiry. */
    while (wg_publication_asks_time(sender->publication) &&
           connection->client.poller.loop.now_ns - sender->given_ns <
               sender->state->descriptor->time.ttl_ns)
        WG_TRY(wg_connection_wait(connection, deadline_ns, "the node's time", error));
    return check_state(sender, error);
}

wg_status_t wg_sender_flush(wg_sender_t *sender, wg_error_t *error)
{
    return hand_over(sender, WG_NEVER, error);
}

static inline wg_status_t add(wg_sender_t *sender, const wg_record_t *record, wg_error_t *error)
{
    if (record->payload.size > WG_RECORD_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "a record may hold %d bytes", WG_RECORD_MAX_BYTES);
    if (sender->state->failed)
        return check_state(sender, error);
    if (!sender->builder.count && sender->state->descriptor->identity.route.plane == WG_PLANE_WRITE)
        sender->given_ns = wg_monotonic_ns();
    wg_builder_add(&sender->builder, record);
    return wg_builder_full(&sender->builder) ? hand_over(sender, WG_NEVER, error) : WG_OK;
}

wg_status_t wg_send(wg_sender_t *sender, wg_bytes_t payload, wg_error_t *error)
{
    wg_record_t record = wg_record(payload);
    return add(sender, &record, error);
}

static wg_status_t encode(wg_sender_t *sender, const wg_value_t *values, wg_error_t *error)
{
    if (!sender->schema)
        return wg_fail(error, WG_INVALID, "the port has no fields; send bytes");
    WG_TRY(wg_values_check(sender->schema, values, error));
    sender->payload.size = 0;
    wg_schema_encode(sender->schema, values, &sender->payload);
    return WG_OK;
}

wg_status_t wg_send_values(wg_sender_t *sender, const wg_value_t *values, wg_error_t *error)
{
    WG_TRY(encode(sender, values, error));
    return wg_send(sender, wg_buffer_bytes(&sender->payload), error);
}

/* Makes a header into the record that payload.proto describes. */
static wg_status_t attach(wg_sender_t *sender, const wg_outgoing_t *outgoing, wg_record_t *record,
                          wg_error_t *error)
{
    WG_TRY(require_lazy(sender, error));
    bool typed = sender->state->descriptor->schema.type;
    if (WG_MAX(outgoing->attachment.size, outgoing->deferred_bytes) > WG_PAYLOAD_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "a lazy payload may hold %d bytes", WG_PAYLOAD_MAX_BYTES);
    if (!typed && record->payload.size)
        return wg_fail(error, WG_INVALID, "a lazy route without a schema has no headers");
    if (outgoing->deferred_bytes && (outgoing->attachment.size || !sender->source))
        return wg_fail(error, WG_INVALID,
                       "a deferred payload needs a sender with a source, and no attachment");
    sender->framed.size = sender->extra.size = 0;
    if (outgoing->deferred_bytes) {
        wg_supplier_refer(sender->source, outgoing->token, outgoing->deferred_bytes,
                          &sender->extra);
        record->extra = wg_buffer_bytes(&sender->extra);
        return WG_OK;
    }
    if (typed)
        wg_payload_frame(record->payload, &sender->framed);
    wg_buffer_append(&sender->framed, outgoing->attachment.data, outgoing->attachment.size);
    record->payload = wg_buffer_bytes(&sender->framed);
    return WG_OK;
}

wg_status_t wg_send_record(wg_sender_t *sender, const wg_outgoing_t *record, wg_error_t *error)
{
    if (record->key.size > WG_KEY_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "a key may hold %d bytes", WG_KEY_MAX_BYTES);
    if (record->values)
        WG_TRY(encode(sender, record->values, error));
    wg_record_t sent =
        wg_record(record->values ? wg_buffer_bytes(&sender->payload) : record->payload);
    sent.key = record->key;
    sent.logical_ns = record->timed ? record->time_ns : WG_NO_TIME;
    sent.taints = record->taints;
    if (record->attachment.size || record->deferred_bytes)
        WG_TRY(attach(sender, record, &sent, error));
    return add(sender, &sent, error);
}

wg_status_t wg_sender_settle(wg_sender_t *sender, int64_t timeout_ns, wg_error_t *error)
{
    int64_t deadline_ns = wg_deadline_after(timeout_ns);
    WG_TRY(hand_over(sender, deadline_ns, error));
    while (sender->state->settled < sender->state->written && !sender->state->failed)
        WG_TRY(wg_connection_wait(sender->connection, deadline_ns, "the acknowledgement", error));
    return check_state(sender, error);
}

void wg_sender_close(wg_sender_t *sender)
{
    if (!sender)
        return;
    wg_list_remove(&sender->link);
    wg_publication_close(sender->publication);
    wg_schema_release(sender->schema);
    wg_builder_free(&sender->builder);
    wg_supplier_destroy(sender->source);
    wg_buffer_free(&sender->payload);
    wg_buffer_free(&sender->framed);
    wg_buffer_free(&sender->extra);
    free(sender);
}

void wg_senders_close(wg_list_t *senders)
{
    WG_LIST_EACH (wg_sender_t, sender, senders, link)
        wg_sender_close(sender);
}
