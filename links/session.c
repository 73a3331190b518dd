#include "links/session.h"

#include "core/base/varint.h"
#include "core/model/descriptor.h"
#include "links/trickle.h"
#include "proto/message.h"

enum {
    LENGTH_BYTES = 4,
    ROOM_BYTES = 1 << 20,
    SHARED_FROM_BYTES = 4 << 10, /* Smaller columns are copied in with their neighbours. */
    BATCH_FIELD = 1,
};

struct wg_session {
    wg_loop_t *loop;
    wg_pipe_t *pipe;
    const wg_session_events_t *events;
    void *context;
    wg_budget_t *budget;
    wg_trickle_t trickle;
    bool greeted, ended, destroyed, dispatching, full, sent_lately;
    bool overrun; /* A frame found no room. None may follow it, and the session ends. */
    uint64_t *sent_bytes, *received_bytes; /* Counters of links between hosts; else NULL. */
    int64_t heard_ns;
    /* How far it may overdraw the budget, so that control never waits for bulk. */
    int64_t grace_ns;
    wg_task_t flush, tick, recheck;
    wg_buffer_t out, head;

    wg_bytes_t unread; /* Of the bytes being dispatched. */
    uint8_t length[LENGTH_BYTES];
    wg_blob_t *partial; /* A frame that spans reads. */
    size_t length_used, partial_used;
};

Wiregraph__V1__Error wg_error_message(const wg_error_t *error)
{
    Wiregraph__V1__Error message = WIREGRAPH__V1__ERROR__INIT;
    message.status = error->status;
    message.message = (char *)error->message;
    return message;
}

wg_status_t wg_error_from_message(const Wiregraph__V1__Error *message, wg_error_t *error)
{
    bool known = message->status > WG_OK && message->status <= WG_INCOMPLETE;
    return wg_fail(error, known ? (wg_status_t)message->status : WG_INVALID, "%s",
                   message->message);
}

static void write_out(wg_session_t *session, wg_blob_t *blob, wg_bytes_t bytes)
{
    bool paced = session->budget && !session->grace_ns;
    wg_trickle_write(&session->trickle, paced ? session->budget->bytes_per_second : 0, blob, bytes);
}

static void flush(void *context)
{
    wg_session_t *session = context;
    if (!session->out.size || !session->pipe)
        return;
    wg_blob_t *blob = wg_blob_create(session->out.size);
    memcpy(blob->data, session->out.data, blob->size);
    write_out(session, blob, wg_bytes(blob->data, blob->size));
    wg_blob_release(blob);
    session->out.size = 0;
    if (session->out.capacity > 4 * SHARED_FROM_BYTES)
        wg_buffer_free(&session->out);
}

static size_t queued(const wg_session_t *session)
{
    return session->out.size + session->trickle.held.bytes +
           session->pipe->ops->queued(session->pipe);
}

static void end(wg_session_t *session, const wg_error_t *why)
{
    if (session->ended || session->destroyed)
        return;
    session->ended = true;
    wg_task_cancel(&session->tick);
    wg_task_cancel(&session->recheck);
    session->events->ended(session->context, why);
}

static void refuse(wg_session_t *session, const wg_error_t *why)
{
    if (session->destroyed)
        return;
    ++*wg_counter(session->loop, "frames_refused_total");
    Wiregraph__V1__Error message = wg_error_message(why);
    wg_session_send(session, WG_FRAME(ERROR, error, &message));
    end(session, why);
}

static wg_status_t dispatch_batch(wg_session_t *session, wg_bytes_t message, wg_blob_t *blob,
                                  wg_error_t *error)
{
    wg_bytes_t in = message;
    for (wg_pb_field_t field; wg_pb_take(&in, &field);) {
        if (field.number == 1)
            return session->events->batch(session->context, field.value, message, blob, error);
    }
    return wg_fail(error, WG_INVALID, "a batch names no stream");
}

static wg_status_t dispatch_control(wg_session_t *session, const wg_frame_t *frame,
                                    wg_error_t *error)
{
    if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_ERROR) {
        wg_error_from_message(frame->error, error);
        end(session, error);
        return WG_OK;
    }
    bool hello = frame->body_case == WIREGRAPH__V1__FRAME__BODY_HELLO;
    if (session->greeted == (hello || frame->body_case == WIREGRAPH__V1__FRAME__BODY_TUNNEL))
        return wg_fail(error, WG_INVALID, "a session must begin with one hello");
    if (hello && (frame->hello->oldest_protocol > WG_PROTOCOL || !frame->hello->protocol))
        return wg_fail(
            error, WG_UNSUPPORTED,
            "one side speaks protocols %u to %u, and the other only %d; upgrade the older",
            frame->hello->oldest_protocol, frame->hello->protocol, WG_PROTOCOL);
    session->greeted = true;
    if (frame->body_case == WIREGRAPH__V1__FRAME__BODY_PING)
        return WG_OK;
    return session->events->frame(session->context, frame, error);
}

static wg_status_t dispatch(wg_session_t *session, wg_bytes_t bytes, wg_blob_t *blob,
                            wg_error_t *error)
{
    wg_bytes_t rest = bytes;
    wg_pb_field_t body;
    if (!wg_pb_take(&rest, &body) || rest.size || body.type != WG_PB_BYTES)
        return wg_fail(error, WG_INVALID, "a frame is malformed");
    if (body.number == BATCH_FIELD && session->greeted)
        return dispatch_batch(session, body.bytes, blob, error);

    wg_arena_t arena = {0};
    const wg_frame_t *frame = wg_unpack(&wiregraph__v1__frame__descriptor, bytes, &arena);
    wg_status_t status = frame ? dispatch_control(session, frame, error)
                               : wg_fail(error, WG_INVALID, "a frame is malformed");
    wg_arena_clear(&arena);
    return status;
}

static wg_bytes_t take(wg_session_t *session, size_t most)
{
    wg_bytes_t taken = wg_bytes(session->unread.data, WG_MIN(most, session->unread.size));
    session->unread = wg_bytes(taken.data + taken.size, session->unread.size - taken.size);
    return taken;
}

static wg_status_t read_frame(wg_session_t *session, wg_error_t *error)
{
    if (!session->partial) {
        wg_bytes_t piece = take(session, LENGTH_BYTES - session->length_used);
        memcpy(session->length + session->length_used, piece.data, piece.size);
        session->length_used = (session->length_used + piece.size) % LENGTH_BYTES;
        if (session->length_used)
            return WG_OK;
        size_t size = wg_le_load(session->length, LENGTH_BYTES);
        size_t limit = session->greeted ? WG_FRAME_MAX_BYTES : WG_GREETING_MAX_BYTES;
        if (size > limit)
            return wg_fail(error, WG_LIMIT, "a frame of %zu bytes is past the limit of %zu%s", size,
                           limit, session->greeted ? "" : "; does only one side have credentials?");
        if (size <= session->unread.size)
            return dispatch(session, take(session, size), NULL, error);
        session->partial = wg_blob_create(size);
        session->partial_used = 0;
    }
    wg_blob_t *frame = session->partial;
    wg_bytes_t piece = take(session, frame->size - session->partial_used);
    if (piece.data != frame->data + session->partial_used)
        memcpy(frame->data + session->partial_used, piece.data, piece.size);
    session->partial_used += piece.size;
    if (session->partial_used < frame->size)
        return WG_OK;
    session->partial = NULL;
    wg_status_t status = dispatch(session, wg_bytes(frame->data, frame->size), frame, error);
    wg_blob_release(frame);
    return status;
}

static void on_received(void *context, wg_bytes_t bytes)
{
    wg_session_t *session = context;
    session->unread = bytes;
    session->dispatching = true;
    if (session->received_bytes)
        *session->received_bytes += bytes.size;
    while (session->unread.size && !session->ended && !session->destroyed) {
        wg_error_t error;
        if (read_frame(session, &error) != WG_OK)
            refuse(session, &error);
    }
    session->dispatching = false;
    if (session->destroyed)
        free(session);
    else if (session->greeted)
        session->heard_ns = session->loop->now_ns;
}

static uint8_t *destination(void *context, size_t *size)
{
    const wg_session_t *session = context;
    if (!session->partial || session->ended)
        return NULL;
    *size = session->partial->size - session->partial_used;
    return session->partial->data + session->partial_used;
}

static void on_drained(void *context)
{
    wg_session_t *session = context;
    if (session->ended)
        return;
    wg_error_t error;
    if (session->overrun || queued(session) > WG_SESSION_MAX_QUEUED_BYTES) {
        wg_fail(&error, WG_LIMIT, "the other side asks for more than it reads");
        refuse(session, &error);
    } else if (session->full && wg_session_has_room(session)) {
        session->full = false;
        session->events->drained(session->context);
    }
}

static void on_closed(void *context, const char *reason)
{
    wg_error_t error;
    wg_fail(&error, WG_UNAVAILABLE, "%s", reason);
    end(context, &error);
}

static int64_t patience_ns(const wg_session_t *session)
{
    return session->pipe->patience_ns ? session->pipe->patience_ns : WG_SECONDS(10);
}

static void tick(void *context)
{
    wg_session_t *session = context;
    /* The kernel reports the death of a local process, so one may be silent for ever. */
    if (session->greeted && session->pipe->identity.kind == WG_PEER_LOCAL)
        return;
    if (session->loop->now_ns - session->heard_ns >= patience_ns(session)) {
        on_closed(session, "the other side does not answer");
        return;
    }
    Wiregraph__V1__Ping ping = WIREGRAPH__V1__PING__INIT;
    if (session->greeted && !session->sent_lately)
        wg_session_send(session, WG_FRAME(PING, ping, &ping));
    session->sent_lately = false;
    wg_task_after(&session->tick, patience_ns(session) / 5);
}

wg_session_t *wg_session_create(wg_loop_t *loop, wg_pipe_t *pipe, const wg_session_events_t *events,
                                void *context)
{
    static const wg_pipe_events_t pipe_events = {on_received, on_drained, on_closed, destination};
    wg_session_t *session = WG_NEW(wg_session_t);
    *session = (wg_session_t){loop, pipe, events, context, .heard_ns = loop->now_ns};
    if (pipe->identity.kind != WG_PEER_LOCAL) {
        session->sent_bytes = wg_counter(loop, "link_sent_bytes_total");
        session->received_bytes = wg_counter(loop, "link_received_bytes_total");
    }
    pipe->events = &pipe_events;
    pipe->context = session;
    wg_task_init(&session->flush, loop, flush, session);
    wg_task_init(&session->recheck, loop, on_drained, session);
    wg_trickle_init(&session->trickle, pipe, &session->recheck);
    wg_task_init(&session->tick, loop, tick, session);
    wg_task_after(&session->tick, patience_ns(session) / 5);
    return session;
}

void wg_session_destroy(wg_session_t *session)
{
    if (!session)
        return;
    flush(session);
    wg_trickle_clear(&session->trickle);
    if (session->pipe)
        session->pipe->ops->destroy(session->pipe);
    wg_task_cancel(&session->flush);
    wg_task_cancel(&session->tick);
    wg_task_cancel(&session->recheck);
    wg_buffer_free(&session->out);
    wg_buffer_free(&session->head);
    wg_blob_release(session->partial);
    session->destroyed = true;
    if (!session->dispatching)
        free(session);
}

wg_pipe_t *wg_session_detach(wg_session_t *session, wg_buffer_t *unread)
{
    wg_pipe_t *pipe = session->pipe;
    wg_buffer_append(unread, session->unread.data, session->unread.size);
    session->pipe = NULL;
    wg_session_destroy(session);
    return pipe;
}

const wg_pipe_t *wg_session_pipe(const wg_session_t *session)
{
    return session->pipe;
}

void wg_session_set_budget(wg_session_t *session, wg_budget_t *budget)
{
    session->budget = budget;
}

bool wg_session_has_room(wg_session_t *session)
{
    bool spent = session->budget &&
                 wg_budget_spent(session->budget, session->loop->now_ns + session->grace_ns);
    if (spent)
        wg_task_at(&session->recheck, session->budget->paid_until_ns - session->grace_ns);
    bool room = !spent && !session->trickle.held.bytes && queued(session) < ROOM_BYTES;
    session->full |= !room;
    return room;
}

static void note_sent(wg_session_t *session, size_t bytes)
{
    session->sent_lately = true;
    if (session->sent_bytes)
        *session->sent_bytes += bytes;
    if (session->budget)
        wg_budget_spend(session->budget, session->loop->now_ns, bytes);
    wg_task_when_idle(&session->flush);
}

void wg_frame_pack(const wg_frame_t *frame, wg_buffer_t *out)
{
    wg_le_store(wg_buffer_reserve(out, LENGTH_BYTES), wiregraph__v1__frame__get_packed_size(frame),
                LENGTH_BYTES);
    out->size += LENGTH_BYTES;
    wg_pack(frame, out);
}

void wg_session_send(wg_session_t *session, const wg_frame_t *frame)
{
    session->overrun |= queued(session) > WG_SESSION_MAX_QUEUED_BYTES;
    if (session->overrun) {
        wg_task_soon(&session->recheck);
        return;
    }
    size_t before = session->out.size;
    wg_frame_pack(frame, &session->out);
    note_sent(session, session->out.size - before);
}

void wg_session_send_batch(wg_session_t *session, uint64_t stream, wg_batch_context_t *context,
                           const wg_batch_t *batch)
{
    if (session->overrun)
        return;
    wg_buffer_t *head = &session->head, *out = &session->out;
    head->size = 0;
    wg_pb_varint(head, 1, stream);
    wg_batch_encode_head(context, batch, head);
    size_t size = head->size + batch->columns.size;
    wg_le_store(wg_buffer_reserve(out, LENGTH_BYTES), 1 + wg_varint_size(size) + size,
                LENGTH_BYTES);
    out->size += LENGTH_BYTES;
    wg_pb_header(out, BATCH_FIELD, size);
    wg_buffer_append(out, head->data, head->size);
    if (batch->columns.size < SHARED_FROM_BYTES) {
        wg_buffer_append(out, batch->columns.data, batch->columns.size);
    } else {
        flush(session);
        write_out(session, batch->blob, batch->columns);
    }
    note_sent(session, LENGTH_BYTES + 1 + wg_varint_size(size) + size);
}

void wg_session_greet(wg_session_t *session, const char *mesh, const char *node, uint32_t lane)
{
    Wiregraph__V1__Hello hello = WIREGRAPH__V1__HELLO__INIT;
    hello.protocol = hello.oldest_protocol = WG_PROTOCOL;
    hello.mesh = (char *)mesh;
    hello.node = (char *)node;
    hello.session = wg_random(session->loop);
    hello.lane = lane;
    hello.boot = session->loop->boot;
    session->grace_ns = lane == WG_LANE_CONTROL ? WG_SECONDS(1) : 0;
    wg_session_send(session, WG_FRAME(HELLO, hello, &hello));
}

void wg_session_send_close(wg_session_t *session, uint64_t stream, const wg_error_t *error)
{
    Wiregraph__V1__Close close = WIREGRAPH__V1__CLOSE__INIT;
    Wiregraph__V1__Error message;
    close.stream = stream;
    if (error && error->status != WG_OK) {
        message = wg_error_message(error);
        close.error = &message;
    }
    wg_session_send(session, WG_FRAME(CLOSE, close, &close));
}

void wg_session_send_watermark(wg_session_t *session, uint64_t stream, int64_t logical_ns)
{
    Wiregraph__V1__Watermark watermark = WIREGRAPH__V1__WATERMARK__INIT;
    watermark.stream = stream;
    watermark.logical_ns = logical_ns;
    wg_session_send(session, WG_FRAME(WATERMARK, watermark, &watermark));
}
