/* Borrowed bytes, and a buffer that grows. */
#pragma once

#include "core/base/memory.h"

static inline wg_bytes_t wg_bytes(const void *data, size_t size)
{
    return (wg_bytes_t){data, size};
}

static inline wg_bytes_t wg_text(const char *text)
{
    return wg_bytes(text, strlen(text));
}

static inline bool wg_bytes_equal(wg_bytes_t a, wg_bytes_t b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* xxh3: for tables, ids and checksums, not for security. */
uint64_t wg_hash(wg_bytes_t bytes);

/* Zero is empty. Set `size` to 0 to reuse it. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
} wg_buffer_t;

void wg_buffer_grow(wg_buffer_t *buffer, size_t more);

/* Room for `more` bytes at the end; the caller adds what it used to `size`. */
static inline uint8_t *wg_buffer_reserve(wg_buffer_t *buffer, size_t more)
{
    if (buffer->capacity - buffer->size <= more)
        wg_buffer_grow(buffer, more);
    return buffer->data + buffer->size;
}

static inline void wg_buffer_append(wg_buffer_t *buffer, const void *data, size_t size)
{
    if (size)
        memcpy(wg_buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

static inline void wg_buffer_byte(wg_buffer_t *buffer, uint8_t byte)
{
    *wg_buffer_reserve(buffer, 1) = byte;
    buffer->size++;
}

static inline wg_bytes_t wg_buffer_bytes(const wg_buffer_t *buffer)
{
    return wg_bytes(buffer->data, buffer->size);
}

void wg_buffer_printf(wg_buffer_t *buffer, const char *format, ...) WG_PRINTF(2);
/* The content with a NUL after it, valid until the next change. */
const char *wg_buffer_text(wg_buffer_t *buffer);
/* Removes the first `size` bytes. */
void wg_buffer_consume(wg_buffer_t *buffer, size_t size);
void wg_buffer_free(wg_buffer_t *buffer);
