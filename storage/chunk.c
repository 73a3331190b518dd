#include "core/base/varint.h"
#include "storage/internal.h"

/* LMDB gives a large value whole pages, the first with a header. */
enum { PAGE_BYTES = 4096, PAGE_HEADER_BYTES = 16, WASTE_DIVISOR = 16 };

void wg_entry_begin(wg_batch_context_t *context, const wg_batch_t *batch, wg_buffer_t *out)
{
    size_t start = out->size;
    wg_batch_encode_head(context, batch, out);
    size_t head_size = out->size - start, length = head_size + batch->columns.size;
    size_t length_size = wg_varint_size(length);
    wg_buffer_reserve(out, length_size);
    memmove(out->data + start + length_size, out->data + start, head_size);
    wg_varint_store(out->data + start, length);
    out->size += length_size;
}

wg_batch_t *wg_entry_take(wg_batch_context_t *context, wg_bytes_t *in, wg_blob_t *blob)
{
    uint64_t length;
    wg_batch_t *batch;
    wg_bytes_t rest = *in;
    if (!wg_varint_take(&rest, &length) || length > rest.size ||
        wg_batch_decode(context, wg_bytes(rest.data, length), blob, &batch, NULL) != WG_OK)
        return NULL;
    *in = wg_bytes(rest.data + length, rest.size - length);
    return batch;
}

void wg_extent_extend(wg_extent_t *extent, const wg_batch_t *batch)
{
    if (!extent->end)
        *extent = (wg_extent_t){batch->at.epoch, 0, batch->at.offset, WG_NO_TIME};
    extent->end = wg_batch_end(batch).offset;
    int64_t utc_ns = wg_batch_utc(batch);
    if (utc_ns != WG_NO_TIME)
        extent->utc_ns = WG_MAX(extent->utc_ns, utc_ns);
    else if (!batch->gap.cause)
        extent->utc_ns = WG_NO_TIME;
}

void wg_chunk_begin_entry(wg_log_chunk_t *chunk, const wg_batch_t *batch)
{
    if (!chunk->bytes.size) {
        chunk->context = (wg_batch_context_t){0};
        chunk->extent = (wg_extent_t){0};
    }
    wg_entry_begin(&chunk->context, batch, &chunk->bytes);
    wg_extent_extend(&chunk->extent, batch);
}

bool wg_chunk_packs_well(size_t size)
{
    size += PAGE_HEADER_BYTES + WG_KV_CHECKSUM_BYTES;
    size_t waste = (PAGE_BYTES - size % PAGE_BYTES) % PAGE_BYTES;
    return waste * WASTE_DIVISOR <= size;
}
