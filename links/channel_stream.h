/* What a channel asks of the subscriptions and publications on it. Internal to this layer. */
#pragma once

#include "links/channel.h"
#include "links/credit.h"

typedef struct wg_channel_stream wg_channel_stream_t;

typedef struct {
    /* Sends the request, in a new session or on a new channel. */
    void (*open)(wg_channel_stream_t *stream);
    /* A frame that names the stream. A failure ends the session. */
    wg_status_t (*frame)(wg_channel_stream_t *stream, const wg_frame_t *frame, wg_error_t *error);
    /* NULL for a publication. Takes the batch. */
    wg_status_t (*batch)(wg_channel_stream_t *stream, wg_batch_t *batch, wg_error_t *error);
    /* Optional: the session has room again. */
    void (*drained)(wg_channel_stream_t *stream);
} wg_stream_ops_t;

/* The first member of each. */
struct wg_channel_stream {
    const wg_stream_ops_t *ops;
    wg_channel_t *channel; /* NULL once it has left. */
    wg_link_t link;
    wg_task_t changed;
    wg_descriptor_t *descriptor;

    /* These last one session. */
    wg_session_t *session;
    uint64_t id;
    wg_credit_t credit;
    wg_batch_context_t codec;
};

/* On the loop of `channel`, which it has not joined yet. */
void wg_stream_init(wg_channel_stream_t *stream, const wg_stream_ops_t *ops, wg_channel_t *channel,
                    wg_callback_t *changed, void *context);
void wg_stream_clear(wg_channel_stream_t *stream);
/* Leaves its channel, telling the other side, and joins `channel` unless that is NULL. */
void wg_stream_move(wg_channel_stream_t *stream, wg_channel_t *channel);
/* Replaces `descriptor` with the one that `opened` declares. */
WG_NODISCARD wg_status_t wg_stream_declare(wg_channel_stream_t *stream,
                                           const Wiregraph__V1__Opened *opened, wg_error_t *error);
/* Has the owner's `changed` called. */
void wg_stream_notify(wg_channel_stream_t *stream);
