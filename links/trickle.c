#include "links/trickle.h"

/* A slice is 5 ms of the rate, but fills a packet if that takes no more than a quarter second. */
enum { SLICES_PER_SECOND = 200, PACKET_BYTES = 1200, LEAST_PER_SECOND = 4 };
#define CATCH_UP_NS WG_MS(5)

static void pass(wg_trickle_t *trickle, size_t size)
{
    for (const wg_chunk_t *chunk; size && (chunk = wg_outbox_at(&trickle->held, 0));) {
        wg_bytes_t part = wg_bytes(chunk->bytes.data, WG_MIN(size, chunk->bytes.size));
        trickle->pipe->ops->write(trickle->pipe, chunk->blob, part);
        wg_outbox_consume(&trickle->held, part.size);
        size -= part.size;
    }
}

static void release(wg_trickle_t *trickle)
{
    int64_t now_ns = trickle->release.loop->now_ns;
    uint64_t rate = trickle->bytes_per_second;
    uint64_t slice =
        WG_MAX(rate / SLICES_PER_SECOND, WG_MIN(rate / LEAST_PER_SECOND + 1, PACKET_BYTES));
    if (!rate)
        pass(trickle, trickle->held.bytes);
    while (rate && trickle->held.bytes && trickle->next_ns <= now_ns) {
        size_t size = (size_t)WG_MIN(slice, trickle->held.bytes);
        pass(trickle, size);
        trickle->next_ns = WG_MAX(trickle->next_ns, now_ns - CATCH_UP_NS) +
                           (int64_t)((uint64_t)WG_SECONDS(size) / rate);
    }
    wg_task_at(&trickle->release, trickle->held.bytes ? trickle->next_ns : WG_NEVER);
}

static void on_time(void *context)
{
    wg_trickle_t *trickle = context;
    release(trickle);
    if (!trickle->held.bytes)
        wg_task_soon(trickle->emptied);
}

void wg_trickle_init(wg_trickle_t *trickle, wg_pipe_t *pipe, wg_task_t *emptied)
{
    *trickle = (wg_trickle_t){pipe, .emptied = emptied};
    wg_task_init(&trickle->release, emptied->loop, on_time, trickle);
}

void wg_trickle_write(wg_trickle_t *trickle, uint64_t bytes_per_second, wg_blob_t *blob,
                      wg_bytes_t bytes)
{
    if (!bytes_per_second && !trickle->held.bytes) {
        trickle->pipe->ops->write(trickle->pipe, blob, bytes);
        return;
    }
    trickle->bytes_per_second = bytes_per_second;
    wg_outbox_push(&trickle->held, blob, bytes);
    if (!wg_task_pending(&trickle->release))
        release(trickle);
}

void wg_trickle_clear(wg_trickle_t *trickle)
{
    pass(trickle, trickle->held.bytes);
    wg_outbox_clear(&trickle->held);
    wg_task_cancel(&trickle->release);
    trickle->pipe = NULL;
}
