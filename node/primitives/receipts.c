#include "node/primitives/receipts.h"

#include "core/base/varint.h"
#include "mesh/calls.h"

#define PAUSE_NS WG_MS(250)
#define RETRY_NS WG_SECONDS(2)

struct wg_receipts {
    const wg_conduit_t *carrier;
    wg_task_t begin, send;
    bool under_way;
    wg_cursor_t place; /* Of the last receipt. */
    uint64_t mark;     /* The store's, for the records before `place`. */
    wg_call_t *call;
};

static wg_cursor_t place_of(const wg_receipts_t *self)
{
    return self->carrier->inputs[0].progress.next;
}

static void on_reply(void *context, const wg_error_t *error, wg_bytes_t body)
{
    (void)body;
    wg_receipts_t *self = context;
    self->call = NULL;
    if (error)
        self->place = (wg_cursor_t){0};
    wg_task_after(&self->begin, error ? RETRY_NS : PAUSE_NS);
}

static void send_when_synced(void *context)
{
    wg_receipts_t *self = context;
    const wg_conduit_t *carrier = self->carrier;
    if (!wg_store_is_synced(carrier->mesh->store, self->mark)) {
        wg_store_when_synced(carrier->mesh->store, &self->send);
        return;
    }
    wg_buffer_t body = {0};
    wg_varint_put(&body, carrier->inputs[0].route_id);
    wg_varint_put(&body, self->place.epoch);
    wg_varint_put(&body, self->place.offset);
    self->call = wg_channel_call(
        wg_mesh_channel(carrier->mesh, carrier->plan.spool_node, WG_LANE_METADATA),
        &(wg_call_spec_t){WG_RECEIPT_SERVICE, wg_buffer_bytes(&body), 0, on_reply, self});
    wg_buffer_free(&body);
}

static void begin(void *context)
{
    wg_receipts_t *self = context;
    self->under_way = !wg_cursor_equal(self->place, place_of(self));
    if (!self->under_way)
        return;
    self->place = place_of(self);
    self->mark = wg_store_mark(self->carrier->mesh->store);
    send_when_synced(self);
}

wg_receipts_t *wg_receipts_create(const wg_conduit_t *carrier)
{
    wg_receipts_t *self = WG_NEW(wg_receipts_t);
    self->carrier = carrier;
    wg_task_init(&self->begin, carrier->mesh->loop, begin, self);
    wg_task_init(&self->send, carrier->mesh->loop, send_when_synced, self);
    wg_receipts_owe(self); /* An earlier run may have stopped short of its last. */
    return self;
}

void wg_receipts_owe(wg_receipts_t *receipts)
{
    if (!receipts->under_way)
        wg_task_soon(&receipts->begin);
    receipts->under_way = true;
}

void wg_receipts_destroy(wg_receipts_t *receipts)
{
    if (!receipts)
        return;
    wg_call_cancel(receipts->call);
    wg_task_cancel(&receipts->begin);
    wg_task_cancel(&receipts->send);
    free(receipts);
}

void wg_receipt_take(wg_conduit_t *conduit, wg_bytes_t body)
{
    uint64_t spool_id;
    wg_cursor_t place;
    wg_route_facts_t spool;
    if (!conduit->plan.spools || !wg_varint_take(&body, &spool_id) ||
        spool_id != wg_route_id(&conduit->plan.output) || !wg_varint_take(&body, &place.epoch) ||
        !wg_varint_take(&body, &place.offset) ||
        !wg_mesh_route_facts(conduit->mesh, &conduit->plan.output, &spool) ||
        !wg_cursor_equal(place, spool.end))
        return;
    ++*wg_counter(conduit->mesh->loop, "scatter_spools_emptied_total");
    wg_conduit_note_backlog(conduit, false);
}
