#include "links/pipe.h"

#include "core/base/text.h"
#include "links/outbox.h"

typedef struct end {
    wg_pipe_t pipe;
    struct end *other; /* NULL once that is destroyed. */
    wg_outbox_t inbox;
    wg_task_t deliver, drained;
    bool paused, told;
} end_t;

/* One chunk per run, because the handler may destroy this end. */
static void deliver(void *context)
{
    end_t *end = context;
    if (end->paused || end->told)
        return;
    if (!end->inbox.bytes) {
        end->told = !end->other;
        if (end->told)
            end->pipe.events->closed(end->pipe.context, "closed by the other end");
        return;
    }
    wg_chunk_t chunk = *wg_outbox_at(&end->inbox, 0);
    wg_blob_retain(chunk.blob);
    wg_outbox_consume(&end->inbox, chunk.bytes.size);
    wg_task_soon(&end->deliver);
    if (end->other)
        wg_task_soon(&end->other->drained);
    end->pipe.events->received(end->pipe.context, chunk.bytes);
    wg_blob_release(chunk.blob);
}

static void tell_drained(void *context)
{
    end_t *end = context;
    if (!end->told)
        end->pipe.events->drained(end->pipe.context);
}

static void pair_write(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes)
{
    end_t *other = ((end_t *)pipe)->other;
    if (!other)
        return;
    wg_outbox_push(&other->inbox, blob, bytes);
    wg_task_soon(&other->deliver);
}

static size_t pair_queued(const wg_pipe_t *pipe)
{
    const end_t *other = ((const end_t *)pipe)->other;
    return other ? other->inbox.bytes : 0;
}

static void pair_pause(wg_pipe_t *pipe, bool paused)
{
    end_t *end = (end_t *)pipe;
    end->paused = paused;
    wg_task_soon(&end->deliver);
}

static void pair_destroy(wg_pipe_t *pipe)
{
    end_t *end = (end_t *)pipe;
    if (end->other) {
        end->other->other = NULL;
        wg_task_soon(&end->other->deliver);
    }
    wg_task_cancel(&end->deliver);
    wg_task_cancel(&end->drained);
    wg_outbox_clear(&end->inbox);
    free(end);
}

void wg_pipe_pair(wg_loop_t *loop, wg_pipe_t **a, wg_pipe_t **b)
{
    static const wg_pipe_ops_t ops = {pair_write, pair_queued, pair_pause, pair_destroy};
    end_t *ends[] = {WG_NEW(end_t), WG_NEW(end_t)};
    for (size_t i = 0; i < 2; i++) {
        ends[i]->pipe = (wg_pipe_t){.ops = &ops, .identity.kind = WG_PEER_LOCAL};
        WG_SET_TEXT(ends[i]->pipe.address, "in-process");
        ends[i]->other = ends[1 - i];
        wg_task_init(&ends[i]->deliver, loop, deliver, ends[i]);
        wg_task_init(&ends[i]->drained, loop, tell_drained, ends[i]);
    }
    *a = &ends[0]->pipe;
    *b = &ends[1]->pipe;
}
