/* The bytes written to a pipe that have not left yet, held without copying. Zero is empty. */
#pragma once

#include "core/base/buffer.h"

typedef struct {
    wg_blob_t *blob;
    wg_bytes_t bytes;
} wg_chunk_t;

typedef struct {
    WG_VECTOR(wg_chunk_t) chunks;
    size_t head;
    size_t bytes;
} wg_outbox_t;

/* Retains `blob`. */
void wg_outbox_push(wg_outbox_t *outbox, wg_blob_t *blob, wg_bytes_t bytes);
/* NULL past the last. */
const wg_chunk_t *wg_outbox_at(const wg_outbox_t *outbox, size_t index);
void wg_outbox_consume(wg_outbox_t *outbox, size_t size);
void wg_outbox_clear(wg_outbox_t *outbox);
