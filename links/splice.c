#include "links/splice.h"

enum { EARLY_MAX_BYTES = 64 << 10, PAUSE_BYTES = 1 << 20, QUEUED_MAX_BYTES = 64 << 20 };
#define JOIN_WITHIN_NS WG_SECONDS(10)

typedef struct side {
    wg_splice_t *splice;
    wg_pipe_t *pipe;
    struct side *other;
    bool paused;
} side_t;

struct wg_splice {
    side_t sides[2];
    wg_buffer_t early; /* From the first pipe, until the second comes. */
    wg_task_t end;
    uint64_t *relayed_bytes;
};

void wg_pipe_write_copy(wg_pipe_t *pipe, wg_bytes_t bytes)
{
    if (!bytes.size)
        return;
    wg_blob_t *blob = wg_blob_create(bytes.size);
    memcpy(blob->data, bytes.data, bytes.size);
    pipe->ops->write(pipe, blob, wg_bytes(blob->data, blob->size));
    wg_blob_release(blob);
}

static void set_paused(side_t *side, bool paused)
{
    if (side->pipe && side->paused != paused)
        side->pipe->ops->pause(side->pipe, paused);
    side->paused = paused;
}

static void on_received(void *context, wg_bytes_t bytes)
{
    side_t *side = context;
    wg_splice_t *splice = side->splice;
    wg_pipe_t *to = side->other->pipe;
    size_t waiting = bytes.size + (to ? to->ops->queued(to) : splice->early.size);
    if (splice->end.link.list || waiting > (to ? QUEUED_MAX_BYTES : EARLY_MAX_BYTES)) {
        wg_task_soon(&splice->end);
    } else if (!to) {
        wg_buffer_append(&splice->early, bytes.data, bytes.size);
    } else {
        *splice->relayed_bytes += bytes.size;
        wg_pipe_write_copy(to, bytes);
        set_paused(side, waiting > PAUSE_BYTES);
    }
}

static void on_drained(void *context)
{
    side_t *side = context;
    if (side->pipe->ops->queued(side->pipe) < PAUSE_BYTES)
        set_paused(side->other, false);
}

static void on_closed(void *context, const char *reason)
{
    (void)reason;
    wg_task_soon(&((side_t *)context)->splice->end);
}

static void adopt(side_t *side, wg_pipe_t *pipe, wg_bytes_t unread)
{
    static const wg_pipe_events_t events = {on_received, on_drained, on_closed};
    side->pipe = pipe;
    pipe->events = &events;
    pipe->context = side;
    on_received(side, unread);
}

wg_splice_t *wg_splice_create(wg_loop_t *loop, wg_pipe_t *first, wg_bytes_t unread,
                              wg_callback_t *ended, void *context)
{
    wg_splice_t *splice = WG_NEW(wg_splice_t);
    for (size_t i = 0; i < 2; i++)
        splice->sides[i] = (side_t){.splice = splice, .other = &splice->sides[1 - i]};
    splice->relayed_bytes = wg_counter(loop, "relayed_bytes_total");
    wg_task_init(&splice->end, loop, ended, context);
    wg_task_after(&splice->end, JOIN_WITHIN_NS);
    adopt(&splice->sides[0], first, unread);
    return splice;
}

void wg_splice_join(wg_splice_t *splice, wg_pipe_t *second, wg_bytes_t unread)
{
    wg_task_at(&splice->end, WG_NEVER);
    adopt(&splice->sides[1], second, unread);
    wg_pipe_write_copy(second, wg_buffer_bytes(&splice->early));
    wg_buffer_free(&splice->early);
}

void wg_splice_destroy(wg_splice_t *splice)
{
    for (size_t i = 0; i < 2; i++) {
        if (splice->sides[i].pipe)
            splice->sides[i].pipe->ops->destroy(splice->sides[i].pipe);
    }
    wg_task_cancel(&splice->end);
    wg_buffer_free(&splice->early);
    free(splice);
}
