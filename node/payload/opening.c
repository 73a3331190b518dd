#include "node/payload/opening.h"

#include "core/base/text.h"
#include "core/model/columns.h"
#include "mesh/membership.h"

#define FETCH_NS WG_SECONDS(20)

struct wg_payload_opening {
    wg_link_t link;
    wg_openings_t *openings;
    char id[WG_PAYLOAD_ID_MAX_BYTES + 1];
    const char *place; /* In `id`, after the route. */
    wg_route_t route;
    uint64_t size;
    uint8_t digest[WG_DIGEST_BYTES];
    bool has_digest, has_caller, permitted;
    wg_caller_t caller;
    wg_replied_t *opened;
    void *context;

    int64_t asked_ns;
    wg_task_t finish;
    wg_reader_t *reader;
    wg_call_t *call;
    wg_buffer_t bytes;
    wg_error_t error;
};

static void admit_waiting(wg_openings_t *openings);

void wg_opening_cancel(wg_payload_opening_t *self)
{
    if (!self)
        return;
    wg_openings_t *openings = self->openings;
    if (self->link.list == &openings->running)
        openings->reserved_bytes -= self->size;
    wg_list_remove(&self->link);
    wg_task_cancel(&self->finish);
    wg_reader_close(self->reader);
    wg_call_cancel(self->call);
    wg_buffer_free(&self->bytes);
    free(self);
    admit_waiting(openings);
}

static wg_status_t verify(wg_payload_opening_t *self)
{
    uint8_t digest[WG_DIGEST_BYTES];
    if (self->has_digest)
        wg_payload_digest(wg_buffer_bytes(&self->bytes), digest);
    if (self->bytes.size != self->size ||
        (self->has_digest && memcmp(digest, self->digest, sizeof digest) != 0))
        return wg_fail(&self->error, WG_DAMAGED, "the payload does not match its size and digest");
    return WG_OK;
}

static void finish(void *context)
{
    wg_payload_opening_t *self = context;
    wg_mesh_t *mesh = self->openings->mesh;
    if (!self->error.status && verify(self) == WG_OK) {
        ++*wg_counter(mesh->loop, "payloads_opened_total");
        *wg_counter(mesh->loop, "payload_bytes_opened_total") += self->size;
        wg_mesh_event(mesh, &(wg_event_t){"payload", "opened", &self->route,
                                          self->has_caller ? wg_caller_name(&self->caller) : NULL,
                                          self->id});
    }
    self->opened(self->context, self->error.status ? &self->error : NULL,
                 wg_buffer_bytes(&self->bytes));
    wg_opening_cancel(self);
}

static wg_status_t permit(wg_payload_opening_t *self, const wg_descriptor_t *descriptor)
{
    if (self->has_caller && !self->permitted)
        WG_TRY(wg_mesh_check(self->openings->mesh, &self->caller, WG_MAY_OPEN_PAYLOAD, descriptor,
                             &self->error));
    self->permitted = true;
    return WG_OK;
}

static wg_status_t take_chunks(wg_payload_opening_t *self, const wg_read_state_t *state)
{
    WG_TRY(state->descriptor ? permit(self, state->descriptor) : WG_OK);
    for (wg_batch_t *batch; (batch = wg_reader_next(self->reader));) {
        wg_gap_cause_t cause = batch->gap.cause;
        wg_records_t records;
        wg_records_open(&records, batch);
        for (wg_record_t chunk; wg_records_next(&records, &chunk);)
            wg_buffer_append(&self->bytes, chunk.payload.data, chunk.payload.size);
        wg_batch_release(batch);
        if (cause)
            return wg_fail(&self->error, WG_GONE, "the payload is gone: %s",
                           cause == WG_GAP_EVICTED ? "its lease has lapsed"
                                                   : wg_gap_explanation(cause));
    }
    self->error = state->error;
    return self->error.status;
}

static void on_chunks(void *context)
{
    wg_payload_opening_t *self = context;
    const wg_read_state_t *state = wg_reader_state(self->reader);
    if (!self->error.status && (take_chunks(self, state) != WG_OK || state->finished))
        wg_task_soon(&self->finish);
}

static wg_status_t read_chunks(wg_payload_opening_t *self)
{
    char *colon, *end;
    wg_cursor_t at = {strtoull(self->place, &colon, 16)};
    at.offset = strtoull(colon + (*colon == ':'), &end, 10);
    if (*colon != ':' || *end || !self->size || at.offset >> 62)
        return wg_fail(&self->error, WG_INVALID, "the payload's id is malformed");
    self->reader = wg_reader_open(
        self->openings->mesh, &(wg_read_spec_t){.route = self->route,
                                                .start = WG_START_CURSOR,
                                                .cursor = at,
                                                .bounded = true,
                                                .limit = (self->size + WG_PAYLOAD_CHUNK_BYTES - 1) /
                                                         WG_PAYLOAD_CHUNK_BYTES,
                                                .name = "open",
                                                .changed = on_chunks,
                                                .context = self});
    return WG_OK;
}

static void on_fetched(void *context, const wg_error_t *error, wg_bytes_t body)
{
    wg_payload_opening_t *self = context;
    self->call = NULL;
    if (error)
        self->error = *error;
    wg_buffer_append(&self->bytes, body.data, body.size);
    finish(self);
}

static wg_status_t ask_source(wg_payload_opening_t *self)
{
    wg_mesh_t *mesh = self->openings->mesh;
    char node[WG_NAME_SIZE];
    WG_SET_TEXT(node, self->place);
    node[strcspn(node, "/")] = 0;
    if (!self->permitted || !wg_membership_find(mesh->membership, node))
        return wg_fail(&self->error, WG_NOT_FOUND,
                       "this node's deployment has no route %s, or the mesh no node %s",
                       wg_route_short(&self->route).text, node);
    self->call = wg_channel_call(
        wg_mesh_channel(mesh, node, WG_LANE_PAYLOAD),
        &(wg_call_spec_t){"payload.fetch", wg_text(self->id), FETCH_NS, on_fetched, self});
    return WG_OK;
}

static void admit_waiting(wg_openings_t *openings)
{
    WG_LIST_EACH (wg_payload_opening_t, self, &openings->waiting, link) {
        if (openings->reserved_bytes + self->size > WG_OPEN_CREDIT_BYTES)
            return;
        wg_list_append(&openings->running, &self->link);
        openings->reserved_bytes += self->size;
        openings->granted_bytes += self->size;
        openings->largest_reservation = WG_MAX(openings->largest_reservation, self->size);
        openings->waited_ns += openings->mesh->loop->now_ns - self->asked_ns;
        if ((strchr(self->place, '/') ? ask_source(self) : read_chunks(self)) != WG_OK)
            wg_task_soon(&self->finish);
    }
}

static wg_status_t read_reference(wg_payload_opening_t *self, wg_bytes_t message)
{
    wg_payload_ref_t ref;
    if (!wg_payload_ref_take(message, &ref) || ref.size > WG_PAYLOAD_MAX_BYTES)
        return wg_fail(&self->error, WG_INVALID, "the record has no lazy payload");
    memcpy(self->id, ref.id.data, ref.id.size);
    self->size = ref.size;
    self->has_digest = ref.digest.size;
    if (self->has_digest)
        memcpy(self->digest, ref.digest.data, sizeof self->digest);
    char route[WG_ROUTE_TEXT_SIZE];
    WG_SET_TEXT(route, self->id);
    route[strcspn(route, "@")] = 0;
    self->place = strchr(self->id, '@');
    if (!self->place++ || wg_route_parse(route, &self->route, NULL) != WG_OK ||
        self->route.variant != WG_VARIANT_PAYLOAD)
        return wg_fail(&self->error, WG_INVALID, "the payload's id is malformed");
    const wg_descriptor_t *descriptor = wg_mesh_descriptor(self->openings->mesh, &self->route);
    return descriptor ? permit(self, descriptor) : WG_OK;
}

wg_payload_opening_t *wg_payload_open(wg_openings_t *openings, wg_bytes_t ref,
                                      const wg_caller_t *caller, wg_replied_t *opened,
                                      void *context)
{
    wg_loop_t *loop = openings->mesh->loop;
    wg_payload_opening_t *self = WG_NEW(wg_payload_opening_t);
    *self = (wg_payload_opening_t){.openings = openings,
                                   .has_caller = caller,

                                   .opened = opened,
                                   .context = context,
                                   .asked_ns = loop->now_ns};
    if (caller)
        self->caller = *caller;
    wg_task_init(&self->finish, loop, finish, self);
    if (openings->waiting.count >= WG_OPENINGS_MAX)
        wg_fail(&self->error, WG_LIMIT, "%d payloads are waiting to be opened", WG_OPENINGS_MAX);
    if (self->error.status || read_reference(self, ref) != WG_OK) {
        self->size = 0;
        wg_list_append(&openings->running, &self->link);
        wg_task_soon(&self->finish);
        return self;
    }
    openings->route = self->route;
    wg_list_append(&openings->waiting, &self->link);
    admit_waiting(openings);
    openings->waits += self->link.list == &openings->waiting;
    return self;
}

void wg_openings_abort(wg_openings_t *openings)
{
    for (wg_link_t *link; (link = openings->running.first);) {
        wg_payload_opening_t *self = WG_OWNER(link, wg_payload_opening_t, link);
        wg_fail(&self->error, WG_UNAVAILABLE, "the node is stopping");
        finish(self);
    }
}

void wg_openings_report(void *context, wg_facts_t *facts)
{
    const wg_openings_t *openings = context;
    if (openings->granted_bytes)
        wg_facts_credit(
            facts, &(wg_credit_fact_t){
                       .route = &openings->route,
                       .name = "payload opening",
                       .credit_records = (int64_t)(WG_OPENINGS_MAX - openings->waiting.count),
                       .credit_bytes = (int64_t)(WG_OPEN_CREDIT_BYTES - openings->reserved_bytes),
                       .granted_bytes = openings->granted_bytes,
                       .largest_reservation = openings->largest_reservation,
                       .waits = openings->waits,
                       .opened_ns = openings->opened_ns,
                       .waited_ns = openings->waited_ns,
                       .blocked = openings->waiting.count});
}
