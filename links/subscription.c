#include "core/model/compression.h"
#include "links/channel_stream.h"
#include "links/seen.h"

struct wg_subscription {
    wg_stream_t stream;
    wg_read_spec_t spec;
    wg_read_state_t state;
    int64_t opened_ns;
    wg_queue_t queue;
    wg_cursor_t received, stored;
    int64_t watermark_ns; /* Holds once the queue is empty. */
    bool started, closed;
    wg_error_t *why_closed;
    wg_seen_t seen;
};

static void grant(wg_subscription_t *subscription, bool anyway)
{
    wg_stream_t *stream = &subscription->stream;
    if (stream->session && (wg_credit_refill(&stream->credit, subscription->queue.bytes,
                                             stream->changed.loop->now_ns) ||
                            anyway))
        wg_credit_send(&stream->credit, stream->session, stream->id, subscription->stored);
}

static void send_request(wg_stream_t *stream)
{
    wg_subscription_t *subscription = (wg_subscription_t *)stream;
    wg_read_spec_t *spec = &subscription->spec;
    wg_route_text_t route = wg_route_text(&spec->route);
    wg_cursor_t cursor = subscription->started ? subscription->received : spec->cursor;

    Wiregraph__V1__Subscribe request = WIREGRAPH__V1__SUBSCRIBE__INIT;
    request.stream = stream->id;
    request.route = route.text;
    request.start = (int)(subscription->started ? WG_START_CURSOR : spec->start);
    request.epoch = cursor.epoch;
    request.offset = cursor.offset;
    request.since_utc_ns = spec->since_utc_ns;
    request.waited_ns =
        (uint64_t)(spec->waited_ns + stream->changed.loop->now_ns - subscription->opened_ns);
    request.bounded = spec->bounded;
    if (spec->limit)
        request.limit = spec->cursor.offset + spec->limit - cursor.offset;
    request.lossy = spec->lossy;
    request.direct = spec->direct;
    request.as_stored = spec->as_stored;
    request.must_exist = spec->must_exist && !subscription->started;
    request.name = spec->name;
    wg_session_send(stream->session, WG_FRAME(SUBSCRIBE, subscribe, &request));
    grant(subscription, true);
}

/* What holds only after the queued batches have been taken. */
static void catch_up(wg_subscription_t *subscription)
{
    if (subscription->queue.count)
        return;
    subscription->state.watermark_ns = subscription->watermark_ns;
    subscription->state.finished = subscription->closed;
    if (subscription->why_closed)
        subscription->state.error = *subscription->why_closed;
}

static wg_status_t on_frame(wg_stream_t *stream, const wg_frame_t *frame, wg_error_t *error)
{
    wg_subscription_t *subscription = (wg_subscription_t *)stream;
    if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_OPENED) {
        const Wiregraph__V1__Opened *opened = frame->opened;
        WG_TRY(wg_stream_declare(stream, opened, error));
        subscription->state.descriptor = stream->descriptor;
        if (!subscription->started) {
            subscription->state.cursor = subscription->received =
                (wg_cursor_t){opened->epoch, opened->offset};
            subscription->state.end = (wg_cursor_t){opened->end_epoch, opened->end_offset};
        }
        subscription->started = true;
    } else if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_WATERMARK) {
        subscription->watermark_ns =
            WG_MAX(subscription->watermark_ns, frame->watermark->logical_ns);
    } else if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_CLOSE) {
        subscription->closed = true;
        if (frame->close->error) {
            subscription->why_closed = WG_NEW(wg_error_t);
            wg_error_from_message(frame->close->error, subscription->why_closed);
        }
        wg_stream_move(stream, NULL);
    }
    catch_up(subscription);
    wg_stream_notify(stream);
    return WG_OK;
}

static wg_status_t on_batch(wg_stream_t *stream, wg_batch_t *batch, wg_error_t *error)
{
    wg_subscription_t *subscription = (wg_subscription_t *)stream;
    wg_cursor_t expected = subscription->received;
    bool follows = batch->at.epoch == expected.epoch ? batch->at.offset == expected.offset
                                                     : batch->gap.cause && batch->at.epoch;
    if (!subscription->started || !follows) {
        wg_batch_release(batch);
        return wg_fail(error, WG_INVALID, "a batch does not follow the one before it");
    }
    subscription->received = wg_batch_end(batch);
    wg_queue_push(&subscription->queue, batch);
    wg_stream_notify(stream);
    return WG_OK;
}

wg_subscription_t *wg_subscription_open(wg_channel_t *channel, const wg_read_spec_t *spec)
{
    static const wg_stream_ops_t ops = {send_request, on_frame, on_batch};
    wg_subscription_t *subscription = WG_NEW(wg_subscription_t);
    subscription->spec = *spec;
    subscription->state.watermark_ns = subscription->watermark_ns = WG_NO_TIME;
    wg_stream_init(&subscription->stream, &ops, channel, spec->changed, spec->context);
    subscription->opened_ns = subscription->stream.changed.loop->now_ns;
    wg_stream_move(&subscription->stream, channel);
    return subscription;
}

wg_batch_t *wg_subscription_next(wg_subscription_t *subscription)
{
    wg_batch_t *batch = NULL;
    while (!batch && (batch = wg_queue_pop(&subscription->queue))) {
        subscription->state.cursor = wg_batch_end(batch);
        if (!subscription->spec.verbatim)
            batch = wg_seen_filter(&subscription->seen, wg_batch_expand(batch), 0);
        grant(subscription, false);
    }
    catch_up(subscription);
    return batch;
}

const wg_read_state_t *wg_subscription_state(const wg_subscription_t *subscription)
{
    return &subscription->state;
}

void wg_subscription_move(wg_subscription_t *subscription, wg_channel_t *channel)
{
    if (!subscription->closed)
        wg_stream_move(&subscription->stream, channel);
}

void wg_subscription_stored(wg_subscription_t *subscription, wg_cursor_t stored)
{
    subscription->stored = stored;
    grant(subscription, true);
}

void wg_subscription_close(wg_subscription_t *subscription)
{
    if (!subscription)
        return;
    wg_stream_clear(&subscription->stream);
    wg_queue_clear(&subscription->queue);
    free(subscription->seen.items);
    free(subscription->why_closed);
    free(subscription);
}
