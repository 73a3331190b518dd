/* The `Batch` message of link.proto, on the wire and on disk. Columns pass through unread. */
#pragma once

#include "core/model/batch.h"

/* What the previous batch said, against which the next is written. Zero before the first. */
typedef struct {
    wg_cursor_t end;
    uint64_t sequence;
    int64_t ingest_ns;
    bool has_origin;
    wg_origin_t origin;
} wg_batch_context_t;

/* Appends all of the message but the bytes of `batch->columns`, which must follow it. */
void wg_batch_encode_head(wg_batch_context_t *context, const wg_batch_t *batch, wg_buffer_t *out);

/* If `blob` holds `message`, the batch shares it; with NULL the columns are copied. */
WG_NODISCARD wg_status_t wg_batch_decode(wg_batch_context_t *context, wg_bytes_t message,
                                         wg_blob_t *blob, wg_batch_t **out, wg_error_t *error);
