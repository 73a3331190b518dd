/* protobuf-c, with its memory bounded. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "core/base/buffer.h"

/* Unpacks into `arena`, which it limits to 16 times the input plus 64 KiB more than it holds.
 * NULL if malformed or past that. Submessages may be NULL, and enums out of range. */
void *wg_unpack(const ProtobufCMessageDescriptor *type, wg_bytes_t bytes, wg_arena_t *arena);
/* Appends any message. */
void wg_pack(const void *message, wg_buffer_t *out);

static inline ProtobufCBinaryData wg_binary(wg_bytes_t bytes)
{
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}

static inline wg_bytes_t wg_from_binary(ProtobufCBinaryData binary)
{
    return wg_bytes(binary.data, binary.len);
}
