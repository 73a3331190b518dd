/* Serves a Publish: into a writer, answering with credits and acks. */
#include "core/model/columns.h"
#include "mesh/serving/visitor.h"
#include "mesh/streams/writer.h"
#include "proto/descriptor_codec.h"
#include "proto/message.h"

/* An ack wakes the publisher, which delays whatever it is waiting for. So a run of small batches on
 * an unretained route is acknowledged only this often, or with the next credit. */
#define ACK_INTERVAL_NS WG_MS(5)

typedef struct {
    wg_served_t served;
    wg_writer_t *writer;
    uint64_t incarnation;
    Wiregraph__V1__Ack ack; /* The last one sent. */
    int64_t quiet_until_ns;
    wg_task_t later;
} publisher_t;

static wg_status_t declare(publisher_t *self, const wg_descriptor_t *descriptor, wg_error_t *error)
{
    wg_served_t *served = &self->served;
    wg_visitor_t *visitor = served->visitor;
    WG_TRY(wg_writer_permit(visitor->mesh, &visitor->caller, descriptor, error));
    Wiregraph__V1__Opened opened = WIREGRAPH__V1__OPENED__INIT;
    opened.created = wg_writer_state(self->writer)->created;
    wg_served_declare(served, descriptor, &opened);
    return WG_OK;
}

static void acknowledge(publisher_t *self, const wg_write_state_t *state, bool at_once)
{
    Wiregraph__V1__Ack *ack = &self->ack;
    if (ack->accepted == state->accepted && ack->durable == state->durable &&
        ack->replicated == state->replicated && ack->settled == state->settled)
        return;
    int64_t now_ns = self->later.loop->now_ns;
    if (!at_once && now_ns < self->quiet_until_ns) {
        if (!wg_task_pending(&self->later))
            wg_task_at(&self->later, self->quiet_until_ns);
        return;
    }
    if (state->descriptor && !state->descriptor->retention.retained)
        self->quiet_until_ns = now_ns + ACK_INTERVAL_NS;
    ack->stream = self->served.id;
    ack->accepted = state->accepted;
    ack->durable = state->durable;
    ack->replicated = state->replicated;
    ack->settled = state->settled;
    wg_session_send(self->served.visitor->session, WG_FRAME(ACK, ack, ack));
}

static void grant(publisher_t *self, const wg_write_state_t *state)
{
    wg_served_t *served = &self->served;
    acknowledge(self, state, true);
    wg_credit_send(&served->credit, served->visitor->session, served->id, (wg_cursor_t){0});
}

static void pump(void *context)
{
    publisher_t *self = context;
    wg_served_t *served = &self->served;
    const wg_write_state_t *state = wg_writer_state(self->writer);
    wg_error_t error;
    acknowledge(self, state, state->failed);
    /* What was accepted before a refusal is settled first, so the publisher knows how far it got.
     */
    if (state->failed && state->settled < state->accepted && state->error.status != WG_GONE &&
        !self->writer->publication)
        return;
    if (state->failed)
        wg_served_end(served, &state->error);
    else if (state->descriptor != served->declared &&
             declare(self, state->descriptor, &error) != WG_OK)
        wg_served_end(served, &error);
    else if (served->declared && wg_credit_refill(&served->credit, self->writer->waiting.bytes,
                                                  served->visitor->mesh->loop->now_ns))
        grant(self, state);
}

static wg_status_t check_batch(publisher_t *self, const wg_batch_t *batch, wg_error_t *error)
{
    if (!self->incarnation)
        self->incarnation = batch->origin.incarnation;
    if (!self->incarnation || batch->origin.incarnation != self->incarnation ||
        batch->sequence < wg_writer_state(self->writer)->written)
        return wg_fail(error, WG_INVALID, "a stream's batches must be one producer's, in order");
    if (batch->gap.cause && batch->count != 1)
        return wg_fail(error, WG_INVALID, "a published gap record must have a count of 1");
    return wg_batch_check(batch, error);
}

static wg_status_t on_batch(wg_served_t *served, wg_batch_t *batch, wg_error_t *error)
{
    publisher_t *self = (publisher_t *)served;
    const wg_caller_t *caller = &served->visitor->caller;
    bool first = !self->incarnation;
    if (check_batch(self, batch, error) != WG_OK) {
        wg_batch_release(batch);
        return error->status;
    }
    if (first)
        wg_mesh_event(served->visitor->mesh,
                      &(wg_event_t){"audit", "publishing", &served->route, wg_caller_name(caller),
                                    batch->origin.producer});
    if (!caller->node[0])
        batch->origin.emitter[0] = 0;
    if (caller->identity.kind == WG_PEER_UNVERIFIED)
        batch->taints |= WG_TRUST_UNVERIFIED;
    wg_writer_write(self->writer, batch);
    return WG_OK;
}

static void on_frame(wg_served_t *served, const wg_frame_t *frame)
{
    if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_WATERMARK && served->declared)
        wg_writer_watermark(((publisher_t *)served)->writer, frame->watermark->logical_ns);
}

static void close_writer(wg_served_t *served)
{
    publisher_t *self = (publisher_t *)served;
    wg_task_cancel(&self->later);
    wg_writer_close(self->writer);
}

void wg_serve_publish(wg_visitor_t *visitor, const Wiregraph__V1__Publish *request)
{
    static const wg_served_ops_t ops = {on_frame, on_batch, pump, close_writer};
    publisher_t *self = WG_NEW(publisher_t);
    *self = (publisher_t){{&ops, visitor, request->stream}, .ack = WIREGRAPH__V1__ACK__INIT};
    if (!wg_served_begin(&self->served, request->route))
        return;
    wg_task_init(&self->later, visitor->mesh->loop, pump, self);
    wg_descriptor_t *proposal = NULL;
    wg_error_t error;
    if (request->declaration.len &&
        wg_descriptor_decode(wg_from_binary(request->declaration), &proposal, &error) != WG_OK) {
        wg_served_end(&self->served, &error);
        return;
    }
    wg_write_spec_t spec = {.route = self->served.route,
                            .declare = proposal,
                            .forwarding = true,
                            .changed = pump,
                            .context = self};
    self->writer = wg_writer_open_for(visitor->mesh, &spec, &visitor->caller, &self->served.credit);
    wg_descriptor_release(proposal);
}
