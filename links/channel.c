#include "links/channel_stream.h"

#include "core/base/text.h"
#include "proto/descriptor_codec.h"
#include "proto/message.h"

#define FIRST_RETRY_NS WG_MS(25)
#define LONGEST_RETRY_NS WG_SECONDS(1)
#define UNUSED_FOR_NS WG_SECONDS(10)

struct wg_channel {
    wg_loop_t *loop;
    wg_channel_spec_t spec;
    wg_session_t *session;
    char peer[WG_NAME_SIZE]; /* Empty until it has said hello. */
    uint64_t peer_boot;
    wg_error_t *trouble;
    bool wayless; /* The trouble is that there was nothing to dial. */
    wg_list_t streams;
    wg_map_t open_streams, calls; /* By id. */
    uint64_t last_id;
    int64_t retry_ns;
    wg_task_t dial, retire, changed;
};

struct wg_call {
    wg_channel_t *channel;
    wg_call_spec_t spec;
    uint64_t id;
    wg_buffer_t service, body; /* The request until it is sent, then the reply. */
    wg_error_t error;
    wg_task_t finish;
};

static bool in_use(const wg_channel_t *channel)
{
    return channel->streams.count || channel->calls.entries.count;
}

static void note_use(wg_channel_t *channel)
{
    bool retires = !in_use(channel) && channel->session && channel->spec.node;
    wg_task_after(&channel->retire, retires ? UNUSED_FOR_NS : WG_NEVER);
    if (in_use(channel) && !channel->session && !wg_task_pending(&channel->dial))
        wg_task_soon(&channel->dial);
}

static void notify(wg_task_t *task)
{
    if (task->run)
        wg_task_soon(task);
}

void wg_stream_notify(wg_channel_stream_t *stream)
{
    notify(&stream->changed);
}

static void open_stream(wg_channel_t *channel, wg_channel_stream_t *stream)
{
    stream->session = channel->session;
    stream->id = ++channel->last_id;
    stream->credit = (wg_credit_t){0};
    stream->codec = (wg_batch_context_t){0};
    wg_map_put(&channel->open_streams, WG_KEY(stream->id), stream);
    stream->ops->open(stream);
}

static void send_call(wg_call_t *call)
{
    Wiregraph__V1__Call message = WIREGRAPH__V1__CALL__INIT;
    message.id = call->id;
    message.service = (char *)wg_buffer_text(&call->service);
    message.body = wg_binary(wg_buffer_bytes(&call->body));
    wg_session_send(call->channel->session, WG_FRAME(CALL, call, &message));
    wg_buffer_free(&call->body);
}

/* A call stays in its channel's map until it has finished, so that destroying the channel
 * cancels it. */
static void conclude(wg_call_t *call, const wg_error_t *error, wg_bytes_t body)
{
    if (call->finish.link.list)
        return;
    call->error = error ? *error : (wg_error_t){0};
    call->body.size = 0;
    wg_buffer_append(&call->body, body.data, body.size);
    wg_task_at(&call->finish, WG_NEVER);
    wg_task_soon(&call->finish);
}

static void drop_session(wg_channel_t *channel)
{
    wg_session_destroy(channel->session);
    channel->session = NULL;
    channel->peer[0] = 0;
    wg_map_clear(&channel->open_streams, NULL);
    WG_LIST_EACH (wg_channel_stream_t, stream, &channel->streams, link)
        stream->session = NULL;
    notify(&channel->changed);
}

static void on_ended(void *context, const wg_error_t *why)
{
    wg_channel_t *channel = context;
    if (!channel->trouble)
        channel->trouble = WG_NEW(wg_error_t);
    *channel->trouble = *why;
    if (channel->peer[0] && channel->streams.count)
        *wg_counter(channel->loop, "credit_revocations_total") += channel->streams.count;
    drop_session(channel);
    WG_MAP_EACH (entry, &channel->calls)
        conclude(entry->value, channel->trouble, (wg_bytes_t){0});
    channel->retry_ns = WG_MIN(WG_MAX(channel->retry_ns * 2, FIRST_RETRY_NS), LONGEST_RETRY_NS);
    wg_task_after(&channel->dial, channel->retry_ns);
}

static void forget_trouble(wg_channel_t *channel)
{
    free(channel->trouble);
    channel->trouble = NULL;
}

static wg_status_t on_hello(wg_channel_t *channel, const Wiregraph__V1__Hello *hello,
                            wg_error_t *error)
{
    WG_TRY(wg_name_check("the node", hello->node, error));
    const wg_identity_t *identity = &wg_session_pipe(channel->session)->identity;
    const char *expected = identity->kind == WG_PEER_NODE ? identity->name : hello->node;
    if (strcmp(expected, hello->node) == 0 && channel->spec.expected)
        expected = channel->spec.expected;
    if (strcmp(expected, hello->node) != 0)
        return wg_fail(error, WG_UNAVAILABLE, "node %s answered in place of node %s", hello->node,
                       expected);

    WG_SET_TEXT(channel->peer, hello->node);
    channel->peer_boot = hello->boot;
    forget_trouble(channel);
    WG_LIST_EACH (wg_channel_stream_t, stream, &channel->streams, link)
        open_stream(channel, stream);
    WG_MAP_EACH (entry, &channel->calls) {
        wg_call_t *call = entry->value;
        if (!call->finish.link.list)
            send_call(call);
    }
    notify(&channel->changed);
    note_use(channel);
    return WG_OK;
}

static void on_reply(wg_channel_t *channel, const Wiregraph__V1__Reply *reply)
{
    wg_call_t *call = wg_map_get(&channel->calls, WG_KEY(reply->id));
    wg_error_t error;
    if (reply->error)
        wg_error_from_message(reply->error, &error);
    if (call)
        conclude(call, reply->error ? &error : NULL, wg_from_binary(reply->body));
}

static wg_status_t on_frame(void *context, const wg_frame_t *frame, wg_error_t *error)
{
    wg_channel_t *channel = context;
    uint64_t id = 0;
    switch (frame->body_case) {
    case WIREGRAPH__V1__FRAME__BODY_HELLO:
        return on_hello(channel, frame->hello, error);
    case WIREGRAPH__V1__FRAME__BODY_TUNNEL:
        return wg_fail(error, WG_INVALID, "a tunnel was asked of the side that dialled");
    case WIREGRAPH__V1__FRAME__BODY_REPLY:
        on_reply(channel, frame->reply);
        break;
    case WIREGRAPH__V1__FRAME__BODY_OPENED:
        id = frame->opened->stream;
        break;
    case WIREGRAPH__V1__FRAME__BODY_CREDIT:
        id = frame->credit->stream;
        break;
    case WIREGRAPH__V1__FRAME__BODY_ACK:
        id = frame->ack->stream;
        break;
    case WIREGRAPH__V1__FRAME__BODY_WATERMARK:
        id = frame->watermark->stream;
        break;
    case WIREGRAPH__V1__FRAME__BODY_PRESENCE:
        id = frame->presence->stream;
        break;
    case WIREGRAPH__V1__FRAME__BODY_CLOSE:
        id = frame->close->stream;
        break;
    default: /* Of a later protocol. */
        break;
    }
    /* Only a session that does some work resets the delay, or a refused one would spin. */
    if (frame->body_case != WIREGRAPH__V1__FRAME__BODY_OPENED)
        channel->retry_ns = 0;
    wg_channel_stream_t *stream = wg_map_get(&channel->open_streams, WG_KEY(id));
    return stream ? stream->ops->frame(stream, frame, error) : WG_OK;
}

static wg_status_t on_batch(void *context, uint64_t id, wg_bytes_t message, wg_blob_t *blob,
                            wg_error_t *error)
{
    wg_channel_t *channel = context;
    wg_channel_stream_t *stream = wg_map_get(&channel->open_streams, WG_KEY(id));
    if (!stream || !stream->ops->batch)
        return WG_OK;
    wg_batch_t *batch;
    WG_TRY(wg_credit_receive(&stream->credit, &stream->codec, message, blob, &batch, error));
    if (!batch->gap.cause && wg_session_pipe(channel->session)->identity.kind == WG_PEER_UNVERIFIED)
        batch->taints |= WG_TRUST_UNVERIFIED;
    WG_TRY(stream->ops->batch(stream, batch, error));
    channel->retry_ns = 0;
    return WG_OK;
}

static void on_drained(void *context)
{
    wg_channel_t *channel = context;
    /* The first goes last, so that one busy stream cannot take all the room. */
    if (channel->streams.first)
        wg_list_append(&channel->streams, channel->streams.first);
    WG_LIST_EACH (wg_channel_stream_t, stream, &channel->streams, link) {
        if (stream->session && stream->ops->drained)
            stream->ops->drained(stream);
    }
}

static void dial(void *context)
{
    static const wg_session_events_t events = {on_frame, on_batch, on_drained, on_ended};
    wg_channel_t *channel = context;
    wg_task_cancel(&channel->dial);
    if (channel->session || !in_use(channel))
        return;
    wg_pipe_t *pipe = channel->spec.dial(channel->spec.context);
    if (channel->wayless)
        forget_trouble(channel);
    channel->wayless = !pipe;
    if (!pipe) {
        wg_error_t error;
        wg_fail(&error, WG_UNAVAILABLE, "no way to the node is known");
        on_ended(channel, &error);
        return;
    }
    channel->session = wg_session_create(channel->loop, pipe, &events, channel);
    wg_session_set_budget(channel->session, channel->spec.budget);
    wg_session_greet(channel->session, channel->spec.mesh, channel->spec.node, channel->spec.lane);
}

static void retire(void *context)
{
    drop_session(context);
}

wg_channel_t *wg_channel_create(wg_loop_t *loop, const wg_channel_spec_t *spec)
{
    wg_channel_t *channel = WG_NEW(wg_channel_t);
    channel->loop = loop;
    channel->spec = *spec;
    wg_task_init(&channel->dial, loop, dial, channel);
    wg_task_init(&channel->retire, loop, retire, channel);
    wg_task_init(&channel->changed, loop, spec->changed, spec->context);
    return channel;
}

void wg_channel_destroy(wg_channel_t *channel)
{
    if (!channel)
        return;
    WG_ASSERT(!channel->streams.count);
    WG_MAP_EACH (entry, &channel->calls)
        wg_call_cancel(entry->value);
    drop_session(channel);
    wg_map_clear(&channel->calls, NULL);
    wg_task_cancel(&channel->dial);
    wg_task_cancel(&channel->retire);
    wg_task_cancel(&channel->changed);
    free(channel->trouble);
    free(channel);
}

const char *wg_channel_peer(const wg_channel_t *channel)
{
    return channel->peer[0] ? channel->peer : NULL;
}

uint64_t wg_channel_peer_boot(const wg_channel_t *channel)
{
    return channel->peer[0] ? channel->peer_boot : 0;
}

const wg_error_t *wg_channel_trouble(const wg_channel_t *channel)
{
    return channel->trouble;
}

void wg_channel_redial(wg_channel_t *channel, bool drop)
{
    if (drop && channel->session) {
        wg_error_t error;
        wg_fail(&error, WG_UNAVAILABLE, "the node has gone or restarted");
        on_ended(channel, &error);
    }
    channel->retry_ns = 0;
    if (!channel->session)
        wg_task_soon(&channel->dial);
}

void wg_stream_init(wg_channel_stream_t *stream, const wg_stream_ops_t *ops, wg_channel_t *channel,
                    wg_callback_t *changed, void *context)
{
    stream->ops = ops;
    wg_task_init(&stream->changed, channel->loop, changed, context);
}

void wg_stream_clear(wg_channel_stream_t *stream)
{
    wg_stream_move(stream, NULL);
    wg_task_cancel(&stream->changed);
    wg_descriptor_release(stream->descriptor);
}

void wg_stream_move(wg_channel_stream_t *stream, wg_channel_t *channel)
{
    wg_channel_t *old = stream->channel;
    if (old == channel)
        return;
    if (stream->session) {
        wg_session_send_close(stream->session, stream->id, NULL);
        wg_map_remove(&old->open_streams, WG_KEY(stream->id));
        stream->session = NULL;
    }
    wg_list_remove(&stream->link);
    if (old)
        note_use(old);
    stream->channel = channel;
    if (!channel)
        return;
    wg_list_append(&channel->streams, &stream->link);
    if (channel->peer[0])
        open_stream(channel, stream);
    note_use(channel);
}

wg_status_t wg_stream_declare(wg_channel_stream_t *stream, const Wiregraph__V1__Opened *opened,
                              wg_error_t *error)
{
    wg_descriptor_t *descriptor;
    WG_TRY(wg_descriptor_decode(wg_from_binary(opened->declaration), &descriptor, error));
    wg_descriptor_release(stream->descriptor);
    stream->descriptor = descriptor;
    wg_stream_notify(stream);
    return WG_OK;
}

static void finish_call(void *context)
{
    wg_call_t *call = context;
    wg_call_t done = *call;
    call->body = (wg_buffer_t){0};
    wg_call_cancel(call);
    if (done.spec.replied)
        done.spec.replied(done.spec.context, done.error.status ? &done.error : NULL,
                          wg_buffer_bytes(&done.body));
    wg_buffer_free(&done.body);
}

wg_call_t *wg_channel_call(wg_channel_t *channel, const wg_call_spec_t *spec)
{
    wg_call_t *call = WG_NEW(wg_call_t);
    *call = (wg_call_t){.channel = channel, .spec = *spec, .id = ++channel->last_id};
    wg_buffer_printf(&call->service, "%s", spec->service);
    wg_buffer_append(&call->body, spec->body.data, spec->body.size);
    wg_map_put(&channel->calls, WG_KEY(call->id), call);

    /* The outcome, unless another comes first. */
    int64_t timeout_ns = spec->timeout_ns ? spec->timeout_ns : WG_SECONDS(5);
    wg_fail(&call->error, WG_TIMEOUT, "no answer within %s", wg_duration_text(timeout_ns).text);
    wg_task_init(&call->finish, channel->loop, finish_call, call);
    wg_task_after(&call->finish, timeout_ns);

    if (spec->body.size > WG_RECORD_MAX_BYTES) {
        wg_fail(&call->error, WG_LIMIT, "a request may hold %d bytes", WG_RECORD_MAX_BYTES);
        wg_task_soon(&call->finish);
    } else if (channel->peer[0]) {
        send_call(call);
    } else if (!channel->session) {
        wg_task_soon(&channel->dial);
    }
    note_use(channel);
    return call;
}

void wg_call_cancel(wg_call_t *call)
{
    if (!call)
        return;
    wg_map_remove(&call->channel->calls, WG_KEY(call->id));
    note_use(call->channel);
    wg_task_cancel(&call->finish);
    wg_buffer_free(&call->service);
    wg_buffer_free(&call->body);
    free(call);
}
