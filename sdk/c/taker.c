/* A consumer of a mailbox, through the calls of mailbox.proto. */
#include "core/flow/mailboxes.h"
#include "proto/batch_codec.h"
#include "proto/descriptor_codec.h"
#include "view.h"
#include "wiregraph/v1/mailbox.pb-c.h"

#define WAIT_NS WG_SECONDS(5)
#define REPLY_NS WG_SECONDS(5) /* For the node to answer, beyond the wait. */
#define RETRY_NS WG_MS(200)
enum { LETTERS_MAX = 256 }; /* Of each kind in one call. */

typedef WG_VECTOR(uint64_t) ids_t;

struct wg_taker {
    wg_link_t link;
    wg_connection_t *connection;
    char mailbox[WG_NAME_SIZE], group[WG_NAME_SIZE];
    uint64_t consumer;
    uint32_t prefetch;
    ids_t acks, returns;
    wg_arena_t arena;
    const Wiregraph__V1__Taken *taken; /* In the arena; may be NULL. */
    size_t next;                       /* Of its letters. */
    wg_view_t view;
};

static void remove_first(ids_t *ids, size_t count)
{
    ids->count -= count;
    if (count)
        memmove(ids->items, ids->items + count, ids->count * sizeof *ids->items);
}

static wg_status_t check_fields(const wg_taker_t *taker, const Wiregraph__V1__Taken *taken,
                                wg_error_t *error)
{
    wg_descriptor_t *descriptor;
    WG_TRY(wg_descriptor_decode(wg_from_binary(taken->declaration), &descriptor, error));
    wg_status_t status = wg_port_check(taker->view.schema, descriptor, error);
    wg_descriptor_release(descriptor);
    return status;
}

/* One call: reports the first verdicts, and takes up to `most`. With none, it leaves unless it
 * `stays`. */
static wg_status_t exchange(wg_taker_t *taker, uint32_t most, int64_t wait_ns, bool stays,
                            wg_error_t *error)
{
    Wiregraph__V1__Take request = WIREGRAPH__V1__TAKE__INIT;
    request.mailbox = taker->mailbox;
    request.group = taker->group;
    request.consumer = taker->consumer;
    request.acks = taker->acks.items;
    request.n_acks = WG_MIN(taker->acks.count, LETTERS_MAX);
    request.returns = taker->returns.items;
    request.n_returns = WG_MIN(taker->returns.count, LETTERS_MAX);
    request.most = most;
    request.wait_ns = (uint64_t)wait_ns;
    request.stays = stays;
    wg_arena_t arena = {0};
    void *taken;
    wg_senders_flush(&taker->connection->senders);
    wg_status_t status =
        wg_client_ask(&taker->connection->client, "mailbox.take", &request, wait_ns + REPLY_NS,
                      &wiregraph__v1__taken__descriptor, &arena, &taken, error);
    if (status == WG_OK) {
        remove_first(&taker->acks, request.n_acks);
        remove_first(&taker->returns, request.n_returns);
        status = check_fields(taker, taken, error);
    }
    if (status == WG_OK && most) {
        wg_arena_t last = taker->arena;
        taker->arena = arena;
        arena = last;
        taker->taken = taken;
        taker->next = 0;
    }
    wg_arena_clear(&arena);
    return status;
}

/* The same until the node answers, or the deadline has passed. */
static wg_status_t persist(wg_taker_t *taker, uint32_t most, int64_t deadline_ns, wg_error_t *error)
{
    for (wg_error_t failure;;) {
        int64_t wait_ns = most ? WG_MAX(deadline_ns - wg_monotonic_ns(), 0) : 0;
        wg_status_t status = exchange(taker, most, WG_MIN(wait_ns, WAIT_NS), true, &failure);
        int64_t now_ns = wg_monotonic_ns(), again_ns = WG_MIN(now_ns + RETRY_NS, deadline_ns);
        if (status != WG_UNAVAILABLE && status != WG_TIMEOUT)
            return status == WG_OK ? WG_OK : wg_fail(error, status, "%s", failure.message);
        if (now_ns >= deadline_ns)
            return wg_fail(error, WG_TIMEOUT, "gave up waiting for mailbox %s: %s", taker->mailbox,
                           failure.message);
        while (wg_monotonic_ns() < again_ns)
            wg_poller_step(&taker->connection->client.poller, again_ns);
    }
}

static void destroy(wg_taker_t *taker)
{
    wg_list_remove(&taker->link);
    wg_view_clear(&taker->view);
    wg_arena_clear(&taker->arena);
    free(taker->acks.items);
    free(taker->returns.items);
    free(taker);
}

wg_status_t wg_taker_open(wg_connection_t *connection, const wg_read_port_t *egress,
                          const wg_taker_spec_t *spec, int64_t timeout_ns, wg_taker_t **out,
                          wg_error_t *error)
{
    spec = spec ? spec : &(const wg_taker_spec_t){0};
    if (spec->group)
        WG_TRY(wg_name_check("the group", spec->group, error));
    if (spec->prefetch > LETTERS_MAX)
        return wg_fail(error, WG_LIMIT, "a taker fetches at most %d records at once", LETTERS_MAX);
    WG_TRY(wg_route_check(&egress->route, error));
    wg_route_t expected = wg_mailbox_route(egress->route.owner, "egress");
    if (!wg_route_equal(&egress->route, &expected))
        return wg_fail(error, WG_INVALID, "%s is not the egress of a mailbox",
                       wg_route_short(&egress->route).text);
    wg_schema_t *schema;
    WG_TRY(wg_port_schema(&egress->route, egress->fields, egress->field_count, &schema, error));
    wg_taker_t *taker = WG_NEW(wg_taker_t);
    taker->connection = connection;
    taker->consumer = wg_random(&connection->client.poller.loop) | 1;
    taker->prefetch = WG_MAX(spec->prefetch, 1);
    taker->view.schema = schema;
    WG_SET_TEXT(taker->mailbox, egress->route.owner);
    WG_SET_TEXT(taker->group, spec->group ? spec->group : "");
    wg_list_append(&connection->takers, &taker->link);
    wg_status_t status = persist(taker, 0, wg_deadline_after(timeout_ns), error);
    if (status == WG_OK)
        *out = taker;
    else if (status == WG_TIMEOUT)
        destroy(taker);
    else
        wg_taker_close(taker);
    return status;
}

static bool has_letter(const wg_taker_t *taker)
{
    return taker->taken && taker->next < taker->taken->n_letters;
}

wg_status_t wg_take(wg_taker_t *taker, int64_t timeout_ns, const wg_received_t **out,
                    wg_error_t *error)
{
    wg_view_t *view = &taker->view;
    int64_t deadline_ns = wg_deadline_after(timeout_ns);
    *out = NULL;
    wg_view_begin(view, NULL);
    while (!has_letter(taker)) {
        WG_TRY(persist(taker, taker->prefetch, deadline_ns, error));
        if (!has_letter(taker) && wg_monotonic_ns() >= deadline_ns)
            return wg_fail(error, WG_TIMEOUT, "nothing came from mailbox %s", taker->mailbox);
    }
    const Wiregraph__V1__Letter *letter = taker->taken->letters[taker->next++];
    wg_batch_t *batch;
    WG_TRY(wg_batch_decode(&(wg_batch_context_t){0}, wg_from_binary(letter->batch), NULL, &batch,
                           error));
    wg_view_begin(view, batch);
    view->received.lease.id = letter->id;
    view->received.attempt = letter->attempt;
    if (wg_records_next(&view->records, &view->record))
        return wg_view_show(view, out, error);
    *out = &view->received;
    return WG_OK;
}

wg_status_t wg_taker_open_payload(wg_taker_t *taker, wg_bytes_t *out, wg_error_t *error)
{
    return wg_view_open_payload(&taker->view, taker->connection, out, error);
}

void wg_taker_ack(wg_taker_t *taker, wg_lease_t lease)
{
    if (lease.id)
        WG_PUSH(taker->acks, lease.id);
}

void wg_taker_nack(wg_taker_t *taker, wg_lease_t lease)
{
    if (lease.id)
        WG_PUSH(taker->returns, lease.id);
}

wg_status_t wg_taker_settle(wg_taker_t *taker, int64_t timeout_ns, wg_error_t *error)
{
    int64_t deadline_ns = wg_deadline_after(timeout_ns);
    while (taker->acks.count || taker->returns.count)
        WG_TRY(persist(taker, 0, deadline_ns, error));
    return WG_OK;
}

void wg_taker_close(wg_taker_t *taker)
{
    if (!taker)
        return;
    wg_error_t ignored;
    for (bool more = true; more;) {
        more = taker->acks.count > LETTERS_MAX;
        more = exchange(taker, 0, 0, more, &ignored) == WG_OK && more;
    }
    destroy(taker);
}

void wg_takers_close(wg_list_t *takers)
{
    WG_LIST_EACH (wg_taker_t, taker, takers, link)
        wg_taker_close(taker);
}
