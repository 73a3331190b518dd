#include "proto/message.h"

static void *arena_alloc(void *arena, size_t size)
{
    return wg_arena_alloc(arena, size);
}

static void arena_free(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

void *wg_unpack(const ProtobufCMessageDescriptor *type, wg_bytes_t bytes, wg_arena_t *arena)
{
    size_t limit_bytes = arena->limit_bytes;
    arena->limit_bytes = arena->used_bytes + 16 * bytes.size + (64 << 10);
    ProtobufCAllocator allocator = {arena_alloc, arena_free, arena};
    void *message = protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
    arena->limit_bytes = limit_bytes;
    return message;
}

void wg_pack(const void *message, wg_buffer_t *out)
{
    uint8_t *at = wg_buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    out->size += protobuf_c_message_pack(message, at);
}
