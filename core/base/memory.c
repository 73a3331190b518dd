#include "core/base/memory.h"

#include <malloc.h>
#include <stdatomic.h>

enum { ARENA_BLOCK_BYTES = 1000 };

struct wg_arena_block {
    struct wg_arena_block *previous;
    size_t used, size;
    max_align_t data[];
};

static void *checked(void *memory)
{
    if (!memory)
        wg_panic(__FILE__, __LINE__, "out of memory");
    return memory;
}

void *wg_alloc(size_t size)
{
    return checked(calloc(1, size ? size : 1));
}

void *wg_resize(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1));
}

char *wg_strdup(const char *text)
{
    return checked(strdup(text));
}

void *wg_arena_alloc(wg_arena_t *arena, size_t size)
{
    size_t alignment = _Alignof(max_align_t);
    size_t rounded = (size + alignment - 1) / alignment * alignment;
    if (arena->limit_bytes && (rounded < size || rounded > arena->limit_bytes - arena->used_bytes))
        return NULL;
    arena->used_bytes += rounded;

    struct wg_arena_block *block = arena->block;
    if (!block || block->size - block->used < rounded) {
        size_t room = WG_MAX(rounded, WG_MAX(ARENA_BLOCK_BYTES, arena->used_bytes / 4));
        block = wg_resize(NULL, sizeof *block + room);
        *block = (struct wg_arena_block){.previous = arena->block, .size = room};
        arena->block = block;
    }
    void *memory = (uint8_t *)block->data + block->used;
    block->used += rounded;
    return memset(memory, 0, rounded);
}

char *wg_arena_copy(wg_arena_t *arena, const void *data, size_t size)
{
    char *copy = wg_arena_alloc(arena, size + 1);
    if (copy && size)
        memcpy(copy, data, size);
    return copy;
}

void wg_arena_clear(wg_arena_t *arena)
{
    while (arena->block) {
        struct wg_arena_block *previous = arena->block->previous;
        free(arena->block);
        arena->block = previous;
    }
    arena->used_bytes = 0;
}

wg_blob_t *wg_blob_create(size_t size)
{
    wg_blob_t *blob = wg_resize(NULL, sizeof *blob + size);
    atomic_init(&blob->references, 1);
    blob->size = size;
    return blob;
}

wg_blob_t *wg_blob_retain(wg_blob_t *blob)
{
    if (blob)
        atomic_fetch_add_explicit(&blob->references, 1, memory_order_relaxed);
    return blob;
}

void wg_blob_release(wg_blob_t *blob)
{
    if (blob && atomic_fetch_sub_explicit(&blob->references, 1, memory_order_acq_rel) == 1)
        free(blob);
}

void wg_memory_tune(void)
{
#ifdef M_TRIM_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 32 << 20);
#endif
}
