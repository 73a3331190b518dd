#include "links/outbox.h"

void wg_outbox_push(wg_outbox_t *outbox, wg_blob_t *blob, wg_bytes_t bytes)
{
    if (!bytes.size)
        return;
    WG_PUSH(outbox->chunks, (wg_chunk_t){wg_blob_retain(blob), bytes});
    outbox->bytes += bytes.size;
}

const wg_chunk_t *wg_outbox_at(const wg_outbox_t *outbox, size_t index)
{
    index += outbox->head;
    return index < outbox->chunks.count ? &outbox->chunks.items[index] : NULL;
}

void wg_outbox_consume(wg_outbox_t *outbox, size_t size)
{
    WG_ASSERT(size <= outbox->bytes);
    outbox->bytes -= size;
    while (size) {
        wg_chunk_t *chunk = &outbox->chunks.items[outbox->head];
        size_t taken = WG_MIN(size, chunk->bytes.size);
        chunk->bytes = wg_bytes(chunk->bytes.data + taken, chunk->bytes.size - taken);
        size -= taken;
        if (!chunk->bytes.size) {
            wg_blob_release(chunk->blob);
            outbox->head++;
        }
    }
    if (outbox->head && outbox->head * 2 >= outbox->chunks.count) {
        outbox->chunks.count -= outbox->head;
        memmove(outbox->chunks.items, outbox->chunks.items + outbox->head,
                outbox->chunks.count * sizeof(wg_chunk_t));
        outbox->head = 0;
    }
}

void wg_outbox_clear(wg_outbox_t *outbox)
{
    wg_outbox_consume(outbox, outbox->bytes);
    free(outbox->chunks.items);
    *outbox = (wg_outbox_t){0};
}
