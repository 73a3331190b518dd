/* One link session: the frames of link.proto over a pipe, with the greeting and the pings. */
#pragma once

#include "links/budget.h"
#include "links/pipe.h"
#include "proto/batch_codec.h"
#include "wiregraph/v1/link.pb-c.h"

enum {
    WG_PROTOCOL = 1,
    WG_FRAME_MAX_BYTES = WG_BATCH_MAX_BYTES + 4096,
    WG_GREETING_MAX_BYTES = 1024,
    WG_SESSION_MAX_QUEUED_BYTES = 64 << 20,
};

typedef struct wg_session wg_session_t;
typedef Wiregraph__V1__Frame wg_frame_t;

/* A frame whose body is `message`, as in WG_FRAME(ACK, ack, &ack). */
#define WG_FRAME(KIND, member, message)                                                            \
    (&(wg_frame_t){.base = PROTOBUF_C_MESSAGE_INIT(&wiregraph__v1__frame__descriptor),             \
                   .body_case = WIREGRAPH__V1__FRAME__BODY_##KIND,                                 \
                   .member = (message)})

/* A failure ends the session, and the other end is told why. Any handler may destroy it. */
typedef struct {
    /* Any frame but a batch, ping or error. The first is a hello that it can speak, or a tunnel. */
    wg_status_t (*frame)(void *context, const wg_frame_t *frame, wg_error_t *error);
    /* The arguments of wg_batch_decode, and the stream that the batch names. */
    wg_status_t (*batch)(void *context, uint64_t stream, wg_bytes_t message, wg_blob_t *blob,
                         wg_error_t *error);
    /* wg_session_has_room is true again. */
    void (*drained)(void *context);
    /* The last event. The owner still destroys the session. */
    void (*ended)(void *context, const wg_error_t *why);
} wg_session_events_t;

/* Takes the pipe. */
wg_session_t *wg_session_create(wg_loop_t *loop, wg_pipe_t *pipe, const wg_session_events_t *events,
                                void *context);
void wg_session_destroy(wg_session_t *session);
/* From the handler of a tunnel: destroys the session, but returns its pipe, and appends to
 * `unread` what came after that frame. */
wg_pipe_t *wg_session_detach(wg_session_t *session, wg_buffer_t *unread);
const wg_pipe_t *wg_session_pipe(const wg_session_t *session);
/* Charges what it sends to `budget`, which outlives it, and has no room while that is spent. */
void wg_session_set_budget(wg_session_t *session, wg_budget_t *budget);

/* `mesh` and `node` are NULL for a client. */
void wg_session_greet(wg_session_t *session, const char *mesh, const char *node, uint32_t lane);
/* Frames leave together at the end of the turn. */
void wg_session_send(wg_session_t *session, const wg_frame_t *frame);
void wg_session_send_batch(wg_session_t *session, uint64_t stream, wg_batch_context_t *context,
                           const wg_batch_t *batch);
/* `error` is NULL for an orderly end. */
void wg_session_send_close(wg_session_t *session, uint64_t stream, const wg_error_t *error);
void wg_session_send_watermark(wg_session_t *session, uint64_t stream, int64_t logical_ns);
/* Whether to send more batches. After false, `drained` follows. */
bool wg_session_has_room(wg_session_t *session);

/* Appends a frame with its length. */
void wg_frame_pack(const wg_frame_t *frame, wg_buffer_t *out);
/* The message borrows the text. */
Wiregraph__V1__Error wg_error_message(const wg_error_t *error);
wg_status_t wg_error_from_message(const Wiregraph__V1__Error *message, wg_error_t *error);
