#include "core/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

uint64_t wg_hash(wg_bytes_t bytes)
{
    return XXH3_64bits(bytes.data, bytes.size);
}

void wg_buffer_grow(wg_buffer_t *buffer, size_t more)
{
    buffer->capacity = WG_MAX(buffer->capacity * 2, buffer->size + more + 64);
    buffer->data = wg_resize(buffer->data, buffer->capacity);
}

void wg_buffer_printf(wg_buffer_t *buffer, const char *format, ...)
{
    for (size_t room = 64;;) {
        char *at = (char *)wg_buffer_reserve(buffer, room);
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(at, room, format, arguments);
        va_end(arguments);
        WG_ASSERT(length >= 0);
        if ((size_t)length < room) {
            buffer->size += (size_t)length;
            return;
        }
        room = (size_t)length + 1;
    }
}

const char *wg_buffer_text(wg_buffer_t *buffer)
{
    *wg_buffer_reserve(buffer, 1) = 0;
    return (const char *)buffer->data;
}

void wg_buffer_consume(wg_buffer_t *buffer, size_t size)
{
    WG_ASSERT(size <= buffer->size);
    buffer->size -= size;
    if (size && buffer->size)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

void wg_buffer_free(wg_buffer_t *buffer)
{
    free(buffer->data);
    *buffer = (wg_buffer_t){0};
}
