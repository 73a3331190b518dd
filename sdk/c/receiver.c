#include "view.h"

/* The public numbers are those of the wire. */
_Static_assert((int)WG_FROM_BOOKMARK == (int)WG_START_CURSOR &&
                   (int)WG_FROM_LAST == (int)WG_START_LAST,
               "the starts differ");

struct wg_receiver {
    wg_link_t link;
    wg_connection_t *connection;
    wg_subscription_t *subscription;
    wg_view_t view;
};

static wg_status_t subscribe(wg_connection_t *connection, const wg_read_port_t *port,
                             const wg_read_spec_t *request, wg_receiver_t **out, wg_error_t *error)
{
    wg_schema_t *schema;
    WG_TRY(wg_port_schema(&port->route, port->fields, port->field_count, &schema, error));
    wg_connection_work(connection); /* Moves the clock, from which a live start is counted. */
    wg_receiver_t *receiver = *out = WG_NEW(wg_receiver_t);
    receiver->connection = connection;
    receiver->view.schema = schema;
    receiver->subscription = wg_subscription_open(connection->client.channel, request);
    wg_list_append(&connection->receivers, &receiver->link);
    wg_connection_work(connection);
    return WG_OK;
}

wg_status_t wg_receiver_open(wg_connection_t *connection, const wg_read_port_t *port,
                             const wg_receiver_spec_t *spec, wg_receiver_t **out, wg_error_t *error)
{
    spec = spec ? spec : &(const wg_receiver_spec_t){0};
    WG_TRY(wg_name_check("the receiver", spec->name ? spec->name : "c", error));
    if (spec->from > WG_FROM_LAST)
        return wg_fail(error, WG_INVALID, "a receiver's `from` is one of wg_from_t");
    wg_read_spec_t request = {.route = port->route,
                              .start = (wg_start_t)spec->from,
                              .cursor = {spec->bookmark.epoch, spec->bookmark.offset},
                              .since_utc_ns = spec->since_utc_ns,
                              .bounded = spec->history,
                              .lossy = spec->lossy};
    if (spec->history && spec->from == WG_FROM_NOW)
        request.start = WG_START_FIRST;
    WG_SET_TEXT(request.name, spec->name ? spec->name : "c");
    return subscribe(connection, port, &request, out, error);
}

static wg_status_t next_batch(wg_receiver_t *receiver, int64_t timeout_ns, wg_error_t *error)
{
    const wg_read_state_t *state = wg_subscription_state(receiver->subscription);
    wg_view_begin(&receiver->view, NULL);
    int64_t deadline_ns = wg_deadline_after(timeout_ns);
    wg_batch_t *batch;
    while (!(batch = wg_subscription_next(receiver->subscription))) {
        if (state->finished)
            return state->error.status
                       ? wg_fail(error, state->error.status, "%s", state->error.message)
                       : WG_OK;
        WG_TRY(wg_connection_wait(receiver->connection, deadline_ns, "a record", error));
    }
    /* Sends the credit that taking the batch may have granted. */
    wg_loop_t *loop = &receiver->connection->client.poller.loop;
    wg_loop_turn(loop, wg_monotonic_ns());
    wg_status_t status = wg_port_check(receiver->view.schema, state->descriptor, error);
    if (status == WG_OK)
        wg_view_begin(&receiver->view, batch);
    else
        wg_batch_release(batch);
    return status;
}

wg_status_t wg_receive(wg_receiver_t *receiver, int64_t timeout_ns, const wg_received_t **out,
                       wg_error_t *error)
{
    wg_view_t *view = &receiver->view;
    *out = NULL;
    while (!wg_records_next(&view->records, &view->record)) {
        WG_TRY(next_batch(receiver, timeout_ns, error));
        if (!view->batch || view->received.gap) {
            *out = view->batch ? &view->received : NULL;
            return WG_OK;
        }
    }
    return wg_view_show(view, out, error);
}

wg_status_t wg_receiver_open_payload(wg_receiver_t *receiver, wg_bytes_t *out, wg_error_t *error)
{
    return wg_view_open_payload(&receiver->view, receiver->connection, out, error);
}

/* Looks at a route without slowing it, through a receiver that lasts until the next look. */
static wg_status_t look(wg_connection_t *connection, const wg_read_port_t *port, wg_start_t start,
                        int64_t timeout_ns, wg_receiver_t **kept, const wg_received_t **out,
                        wg_error_t *error)
{
    wg_read_spec_t request = {port->route,        start,         .bounded = true,
                              .must_exist = true, .lossy = true, .name = "c"};
    wg_receiver_t *last = *kept; /* The port may be in its description. */
    *kept = NULL;
    wg_status_t status = subscribe(connection, port, &request, kept, error);
    wg_receiver_close(last);
    return status == WG_OK ? wg_receive(*kept, timeout_ns, out, error) : status;
}

wg_status_t wg_latest(wg_connection_t *connection, const wg_read_port_t *port, int64_t timeout_ns,
                      const wg_received_t **out, wg_error_t *error)
{
    return look(connection, port, WG_START_LAST, timeout_ns, &connection->latest, out, error);
}

wg_status_t wg_latest_open_payload(wg_connection_t *connection, wg_bytes_t *out, wg_error_t *error)
{
    return connection->latest ? wg_receiver_open_payload(connection->latest, out, error)
                              : wg_fail(error, WG_INVALID, "call wg_latest first");
}

wg_status_t wg_describe(wg_connection_t *connection, const wg_route_t *route, int64_t timeout_ns,
                        const wg_port_spec_t **out, wg_error_t *error)
{
    const wg_received_t *none;
    WG_TRY(look(connection, &(wg_read_port_t){*route}, WG_START_LIVE, timeout_ns,
                &connection->describing, &none, error));
    const wg_descriptor_t *descriptor =
        wg_subscription_state(connection->describing->subscription)->descriptor;
    if (!descriptor)
        return wg_fail(error, WG_UNAVAILABLE, "the node did not describe the route");
    connection->description = wg_port_spec_of(descriptor, &connection->lists);
    *out = &connection->description;
    return WG_OK;
}

void wg_receiver_close(wg_receiver_t *receiver)
{
    if (!receiver)
        return;
    wg_list_remove(&receiver->link);
    wg_subscription_close(receiver->subscription);
    wg_view_clear(&receiver->view);
    free(receiver);
}

void wg_receivers_close(wg_list_t *receivers)
{
    WG_LIST_EACH (wg_receiver_t, receiver, receivers, link)
        wg_receiver_close(receiver);
}
