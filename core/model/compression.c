#include "core/model/compression.h"

#include <zstd.h>

#include "core/base/varint.h"
#include "core/model/column_numbers.h"

enum { TAG = WG_COLUMN_COMPRESSED << 3 | WG_PB_BYTES, WORTH_TRYING_BYTES = 128 };

bool wg_batch_is_compressed(const wg_batch_t *batch)
{
    return batch->columns.size && batch->columns.data[0] == TAG;
}

static wg_batch_t *with_columns(wg_batch_t *batch, wg_blob_t *blob)
{
    wg_batch_t *changed = wg_batch_copy(batch);
    wg_batch_release(batch);
    wg_blob_release(changed->blob);
    changed->blob = blob;
    changed->columns = blob ? wg_bytes(blob->data, blob->size) : (wg_bytes_t){0};
    return changed;
}

wg_batch_t *wg_batch_compress(wg_batch_t *batch, int level)
{
    if (batch->columns.size < WORTH_TRYING_BYTES)
        return batch;
    size_t room = batch->columns.size - 1 - WG_VARINT_MAX;
    uint8_t *frame = wg_resize(NULL, room);
    size_t size = ZSTD_compress(frame, room, batch->columns.data, batch->columns.size, level);
    if (!ZSTD_isError(size)) {
        wg_blob_t *blob = wg_blob_create(1 + wg_varint_size(size) + size);
        blob->data[0] = TAG;
        memcpy(wg_varint_store(blob->data + 1, size), frame, size);
        batch = with_columns(batch, blob);
    }
    free(frame);
    return batch;
}

wg_batch_t *wg_batch_expand(wg_batch_t *batch)
{
    if (!wg_batch_is_compressed(batch))
        return batch;
    wg_bytes_t in = batch->columns;
    wg_pb_field_t field;
    unsigned long long size = ZSTD_CONTENTSIZE_ERROR;
    if (wg_pb_take(&in, &field))
        size = ZSTD_getFrameContentSize(field.bytes.data, field.bytes.size);
    if (size <= WG_BATCH_MAX_BYTES) {
        wg_blob_t *blob = wg_blob_create(size);
        if (ZSTD_decompress(blob->data, size, field.bytes.data, field.bytes.size) == size && size &&
            blob->data[0] != TAG)
            return with_columns(batch, blob);
        wg_blob_release(blob);
    }
    batch = with_columns(batch, NULL);
    batch->gap = (wg_gap_t){WG_GAP_DAMAGED, batch->count};
    return batch;
}
