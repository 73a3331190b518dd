/* Allocation. Every queue and parser is bounded, so running out of memory is fatal: the
 * process says so and aborts, and its supervisor restarts it from the store. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "core/base/status.h"

/* Zeroed; never NULL. Release with free(). */
void *wg_alloc(size_t size);
void *wg_resize(void *memory, size_t size);
char *wg_strdup(const char *text);
#define WG_NEW(type) ((type *)wg_alloc(sizeof(type)))

/* For a program that moves batches: keeps freed memory for the next, instead of giving it to the
 * kernel and faulting it in again. */
void wg_memory_tune(void);

/* A growing array; zero is empty. Release with free(vector.items). */
#define WG_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): a type cannot be bracketed */          \
        size_t count, capacity;                                                                    \
    }
#define WG_PUSH(vector, ...)                                                                       \
    do {                                                                                           \
        if ((vector).count == (vector).capacity) {                                                 \
            (vector).capacity = (vector).capacity ? (vector).capacity * 2 : 4;                     \
            (vector).items =                                                                       \
                wg_resize((vector).items, (vector).capacity * sizeof *(vector).items);             \
        }                                                                                          \
        (vector).items[(vector).count] = __VA_ARGS__;                                              \
        (vector).count++;                                                                          \
    } while (0)

/* Memory that is released all at once. Zero is an empty arena with no limit. */
typedef struct {
    struct wg_arena_block *block;
    size_t used_bytes;
    size_t limit_bytes;
} wg_arena_t;

/* Zeroed and aligned; NULL only past the limit. */
void *wg_arena_alloc(wg_arena_t *arena, size_t size);
/* A copy with a NUL after it; NULL only past the limit. */
char *wg_arena_copy(wg_arena_t *arena, const void *data, size_t size);
/* Releases everything; the arena can be used again. */
void wg_arena_clear(wg_arena_t *arena);

/* Shared bytes, immutable once shared. Retain and release work from any thread. */
typedef struct {
    _Atomic size_t references;
    size_t size;
    uint8_t data[];
} wg_blob_t;

/* Not zeroed. */
wg_blob_t *wg_blob_create(size_t size);
wg_blob_t *wg_blob_retain(wg_blob_t *blob);
void wg_blob_release(wg_blob_t *blob);
