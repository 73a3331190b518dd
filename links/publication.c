#include "core/base/text.h"
#include "core/model/columns.h"
#include "links/channel_stream.h"
#include "links/peer_clock.h"
#include "proto/descriptor_codec.h"
#include "proto/message.h"

enum { UNSETTLED_MAX_BYTES = 8 << 20, UNSENT_MAX_BYTES = 256 << 10 };

struct wg_publication {
    wg_channel_stream_t stream;
    wg_write_spec_t spec;
    wg_write_state_t state;
    wg_buffer_t declaration;
    wg_queue_t unsettled;
    size_t sent; /* How many of those this session has carried. */
    size_t sent_bytes;
    int64_t watermark_ns, sent_watermark_ns;
    wg_peer_clock_t clock;
};

typedef struct {
    wg_schedule_t schedule;
    wg_buffer_t extra;
} expiry_t;

static void add_expiry(void *context, uint64_t index, wg_record_t *record)
{
    (void)index;
    expiry_t *expiry = context;
    expiry->extra.size = 0;
    wg_buffer_append(&expiry->extra, record->extra.data, record->extra.size);
    wg_schedule_put(&expiry->schedule, &expiry->extra);
    record->extra = wg_buffer_bytes(&expiry->extra);
}

/* The node would count a command's life from its arrival, so the client sets the end of it. That
 * is done once: to a later run of the node, the command has expired. False while it cannot yet. */
static bool set_expiry(wg_publication_t *publication)
{
    wg_batch_t *batch = wg_queue_at(&publication->unsettled, publication->sent);
    const wg_descriptor_t *descriptor = publication->state.descriptor;
    if (publication->spec.route.plane != WG_PLANE_WRITE || publication->spec.forwarding ||
        !batch->ingest_ns || batch->gap.cause || !descriptor || !descriptor->time.ttl_ns)
        return true;
    expiry_t expiry = {wg_schedule_none()};
    if (!wg_peer_clock_translate(&publication->clock, publication->stream.channel, batch->ingest_ns,
                                 descriptor->time.ttl_ns, &expiry.schedule.expires))
        return false;
    wg_batch_t *guarded = wg_batch_rewrite(batch, 0, batch->count, add_expiry, &expiry);
    guarded->ingest_ns = 0;
    wg_queue_replace(&publication->unsettled, publication->sent, guarded);
    wg_buffer_free(&expiry.extra);
    return true;
}

static void pump(wg_channel_stream_t *stream)
{
    wg_publication_t *publication = (wg_publication_t *)stream;
    if (!stream->session)
        return;
    while (publication->sent < publication->unsettled.count) {
        if (!wg_credit_left(&stream->credit) || !wg_session_has_room(stream->session) ||
            !set_expiry(publication))
            return;
        const wg_batch_t *batch = wg_queue_at(&publication->unsettled, publication->sent++);
        publication->sent_bytes += wg_batch_cost(batch);
        wg_credit_use(&stream->credit, batch);
        wg_session_send_batch(stream->session, stream->id, &stream->codec, batch);
    }
    if (publication->watermark_ns > publication->sent_watermark_ns) {
        publication->sent_watermark_ns = publication->watermark_ns;
        wg_session_send_watermark(stream->session, stream->id, publication->watermark_ns);
    }
}

static void send_request(wg_channel_stream_t *stream)
{
    wg_publication_t *publication = (wg_publication_t *)stream;
    publication->sent = publication->sent_bytes = 0;
    publication->sent_watermark_ns = WG_NO_TIME;
    wg_route_text_t route = wg_route_text(&publication->spec.route);
    Wiregraph__V1__Publish request = WIREGRAPH__V1__PUBLISH__INIT;
    request.stream = stream->id;
    request.route = route.text;
    request.declaration = wg_binary(wg_buffer_bytes(&publication->declaration));
    wg_session_send(stream->session, WG_FRAME(PUBLISH, publish, &request));
}

static void raise_to(uint64_t *level, uint64_t value, uint64_t most)
{
    *level = WG_MAX(*level, WG_MIN(value, most));
}

static void on_ack(wg_publication_t *publication, const Wiregraph__V1__Ack *ack)
{
    wg_write_state_t *state = &publication->state;
    raise_to(&state->accepted, ack->accepted, state->written);
    raise_to(&state->durable, ack->durable, state->written);
    raise_to(&state->replicated, ack->replicated, state->written);
    raise_to(&state->settled, ack->settled, state->written);
    while (publication->unsettled.count) {
        wg_batch_t *oldest = wg_queue_at(&publication->unsettled, 0);
        if (oldest->sequence + oldest->count > state->settled)
            break;
        if (publication->sent) {
            publication->sent--;
            publication->sent_bytes -= wg_batch_cost(oldest);
        }
        wg_batch_release(wg_queue_pop(&publication->unsettled));
    }
}

static wg_status_t on_frame(wg_channel_stream_t *stream, const wg_frame_t *frame, wg_error_t *error)
{
    wg_publication_t *publication = (wg_publication_t *)stream;
    if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_OPENED) {
        WG_TRY(wg_stream_declare(stream, frame->opened, error));
        publication->state.descriptor = stream->descriptor;
        publication->state.created = frame->opened->created;
        /* A node that restarts without having heard of the owner must not make itself a rival. */
        if (strcmp(stream->descriptor->identity.node, wg_channel_peer(stream->channel)) != 0)
            wg_buffer_free(&publication->declaration);
    } else if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_CREDIT) {
        wg_credit_accept(&stream->credit, frame->credit);
        pump(stream);
    } else if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_ACK) {
        on_ack(publication, frame->ack);
    } else if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_CLOSE) {
        publication->state.failed = true;
        if (frame->close->error)
            wg_error_from_message(frame->close->error, &publication->state.error);
        else
            wg_fail(&publication->state.error, WG_GONE, "the node closed the stream");
        wg_stream_move(stream, NULL);
    }
    wg_stream_notify(stream);
    return WG_OK;
}

static void on_drained(wg_channel_stream_t *stream)
{
    pump(stream);
    wg_stream_notify(stream);
}

static void on_clock(void *stream)
{
    on_drained(stream);
}

wg_publication_t *wg_publication_open(wg_channel_t *channel, const wg_write_spec_t *spec)
{
    static const wg_stream_ops_t ops = {send_request, on_frame, NULL, on_drained};
    wg_publication_t *publication = WG_NEW(wg_publication_t);
    publication->spec = *spec;
    publication->state = wg_write_state_at(spec->sequence);
    publication->watermark_ns = WG_NO_TIME;
    if (spec->declare)
        wg_descriptor_encode(spec->declare, &publication->declaration);
    wg_stream_init(&publication->stream, &ops, channel, spec->changed, spec->context);
    publication->clock = (wg_peer_clock_t){publication->stream.changed.loop, on_clock, publication};
    if (!spec->incarnation)
        publication->spec.incarnation = wg_random(publication->stream.changed.loop) | 1;
    wg_stream_move(&publication->stream, channel);
    return publication;
}

bool wg_publication_has_room(const wg_publication_t *publication)
{
    /* What cannot be sent yet only goes cold here, so little of it is taken while connected. */
    size_t unsent_bytes = publication->unsettled.bytes - publication->sent_bytes;
    return !publication->state.failed && publication->unsettled.bytes < UNSETTLED_MAX_BYTES &&
           (!publication->stream.session || unsent_bytes < UNSENT_MAX_BYTES);
}

void wg_publication_write(wg_publication_t *publication, wg_batch_t *batch)
{
    const wg_write_spec_t *spec = &publication->spec;
    if (!spec->forwarding) {
        WG_SET_TEXT(batch->origin.producer, spec->producer);
        batch->origin.kind = spec->kind ? spec->kind : WG_PRODUCER_APPLICATION;
        batch->origin.incarnation = spec->incarnation;
        batch->sequence = publication->state.written;
    }
    publication->state.written = batch->sequence + batch->count;
    wg_queue_push(&publication->unsettled, batch);
    pump(&publication->stream);
}

bool wg_publication_asks_time(const wg_publication_t *publication)
{
    return publication->clock.call;
}

void wg_publication_watermark(wg_publication_t *publication, int64_t logical_ns)
{
    publication->watermark_ns = WG_MAX(publication->watermark_ns, logical_ns);
    pump(&publication->stream);
}

const wg_write_state_t *wg_publication_state(const wg_publication_t *publication)
{
    return &publication->state;
}

void wg_publication_move(wg_publication_t *publication, wg_channel_t *channel)
{
    if (!publication->state.failed)
        wg_stream_move(&publication->stream, channel);
}

void wg_publication_close(wg_publication_t *publication)
{
    if (!publication)
        return;
    wg_peer_clock_clear(&publication->clock);
    wg_stream_clear(&publication->stream);
    wg_queue_clear(&publication->unsettled);
    wg_buffer_free(&publication->declaration);
    free(publication);
}
