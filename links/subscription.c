#include "core/model/compression.h"
#include "links/channel_stream.h"
#include "links/seen.h"

struct wg_subscription {
    wg_channel_stream_t stream;
    wg_read_spec_t spec;
    wg_read_state_t state;
    int64_t opened_ns;
    wg_queue_t queue;
    wg_cursor_t received, stored;
    int64_t watermark_ns; /* Holds once the queue is empty. */
    bool started, closed;
    wg_error_t *why_closed;
    wg_seen_t seen;
    wg_queue_t deferred; /* Gaps to fill in, of which `backfill` reads the first. */
    wg_subscription_t *backfill;
    wg_task_t retry;
};

static void grant(wg_subscription_t *subscription, bool anyway)
{
    wg_channel_stream_t *stream = &subscription->stream;
    if (stream->session && (wg_credit_refill(&stream->credit, subscription->queue.bytes,
                                             stream->changed.loop->now_ns) ||
                            anyway))
        wg_credit_send(&stream->credit, stream->session, stream->id, subscription->stored);
}

static void send_request(wg_channel_stream_t *stream)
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
    request.live_first = spec->live_first;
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

static wg_status_t on_frame(wg_channel_stream_t *stream, const wg_frame_t *frame, wg_error_t *error)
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
    } else if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_PRESENCE) {
        subscription->state.owner_away = frame->presence->owner_away;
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

static wg_status_t on_batch(wg_channel_stream_t *stream, wg_batch_t *batch, wg_error_t *error)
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

static void on_backfill(void *stream)
{
    wg_stream_notify(stream);
}

/* A read that breaks off is begun again from where it was, unless the records are gone. */
static wg_batch_t *end_backfill(wg_subscription_t *subscription)
{
    const wg_read_state_t *state = wg_subscription_state(subscription->backfill);
    wg_batch_t *range = wg_queue_at(&subscription->deferred, 0), *gap = NULL;
    uint64_t done = state->descriptor ? state->cursor.offset - range->at.offset : 0;
    range->at.offset += done;
    range->count -= WG_MIN(done, range->count);
    if (range->count && state->error.status != WG_GONE && state->error.status != WG_DENIED) {
        wg_task_after(&subscription->retry, WG_SECONDS(1));
    } else {
        if (range->count)
            gap = wg_batch_create_gap(range->at, range->count,
                                      (wg_gap_t){WG_GAP_EVICTED, range->count});
        wg_batch_release(wg_queue_pop(&subscription->deferred));
        wg_stream_notify(&subscription->stream);
    }
    wg_subscription_close(subscription->backfill);
    subscription->backfill = NULL;
    return gap;
}

static wg_batch_t *next_deferred(wg_subscription_t *subscription)
{
    if (!subscription->backfill) {
        if (!subscription->stream.channel || wg_task_pending(&subscription->retry))
            return NULL;
        const wg_batch_t *range = wg_queue_at(&subscription->deferred, 0);
        subscription->backfill = wg_subscription_open(
            subscription->stream.channel, &(wg_read_spec_t){.route = subscription->spec.route,
                                                            .start = WG_START_CURSOR,
                                                            .cursor = range->at,
                                                            .bounded = true,
                                                            .limit = range->count,
                                                            .name = "backfill",
                                                            .changed = on_backfill,
                                                            .context = subscription});
    }
    wg_batch_t *batch = wg_subscription_next(subscription->backfill);
    if (batch)
        batch->taints |= WG_ORDER_POSSIBLY_OUT_OF_ORDER;
    else if (wg_subscription_state(subscription->backfill)->finished)
        return end_backfill(subscription);
    return batch;
}

wg_subscription_t *wg_subscription_open(wg_channel_t *channel, const wg_read_spec_t *spec)
{
    static const wg_stream_ops_t ops = {send_request, on_frame, on_batch};
    wg_subscription_t *subscription = WG_NEW(wg_subscription_t);
    subscription->spec = *spec;
    subscription->state.watermark_ns = subscription->watermark_ns = WG_NO_TIME;
    wg_stream_init(&subscription->stream, &ops, channel, spec->changed, spec->context);
    subscription->opened_ns = subscription->stream.changed.loop->now_ns;
    wg_task_init(&subscription->retry, subscription->stream.changed.loop, on_backfill,
                 subscription);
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
        if (batch && batch->gap.cause == WG_GAP_DEFERRED && !subscription->spec.verbatim) {
            wg_queue_push(&subscription->deferred, batch);
            batch = NULL;
        }
        grant(subscription, false);
    }
    catch_up(subscription);
    return batch || !subscription->deferred.count ? batch : next_deferred(subscription);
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
    wg_subscription_close(subscription->backfill);
    wg_task_cancel(&subscription->retry);
    wg_queue_clear(&subscription->deferred);
    wg_queue_clear(&subscription->queue);
    free(subscription->seen.items);
    free(subscription->why_closed);
    free(subscription);
}
