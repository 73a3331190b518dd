/* The state of one stage: a hash table with a heap of due times, a budget, and a note of what
 * changed. Blocks are pooled by size, so keys that come and go cost no allocation. */
#pragma once

#include <wiregraph/operator.h>

#include "core/graph/run.h"

enum { WG_BLOCK_CLASSES = 64, WG_RANK_SHIFT = 56, WG_RANK_KEYED = 255 };

typedef struct wg_slot {
    wg_cell_t cell;
    struct wg_slot *chain;
    /* Names it in the store and breaks ties of `due_ns`: a rank in the top byte, then a count.
     * A slot of a rank below WG_RANK_KEYED is a held record, which has no key to be found by. */
    uint64_t serial;
    int64_t due_ns;
    uint32_t hash;
    uint32_t heap_index, changed_index; /* Counted from 1; 0 if it is not there. */
    uint8_t size_class;
    bool stored;
    uint64_t data[]; /* The key, and then the value. */
} wg_slot_t;

/* Zero, with a budget, is empty. */
typedef struct {
    uint64_t budget_bytes, used_bytes, pooled_bytes;
    uint64_t next_serial;
    size_t keyed_count, held_count;
    wg_slot_t **buckets;
    size_t bucket_count;
    WG_VECTOR(wg_slot_t *) heap;
    wg_slot_t *pools[WG_BLOCK_CLASSES];

    bool tracked; /* The two lists below are kept. */
    WG_VECTOR(wg_slot_t *) changed;
    WG_VECTOR(uint64_t) removed; /* The serials of stored slots. */
} wg_cells_t;

static inline bool wg_slot_is_held(const wg_slot_t *slot)
{
    return slot->serial >> WG_RANK_SHIFT != WG_RANK_KEYED;
}

/* When the first slot is due, or WG_NEVER. */
static inline int64_t wg_cells_due(const wg_cells_t *cells)
{
    return cells->heap.count ? cells->heap.items[0]->due_ns : WG_NEVER;
}

wg_slot_t *wg_cells_find(const wg_cells_t *cells, wg_bytes_t key);
/* As wg_cell_put. */
wg_slot_t *wg_cells_put(wg_cells_t *cells, wg_bytes_t key, size_t size);
/* The same for up to WG_RUN_MAX keys in turn, whose cells must be absent or of that size already.
 * Returns how many were refused. */
size_t wg_cells_put_each(wg_cells_t *cells, const wg_bytes_t *keys, size_t count, size_t size,
                         wg_cell_t **out);
/* Adds a copy of `value` with no key; false past the budget. */
bool wg_cells_hold(wg_cells_t *cells, unsigned rank, int64_t due_ns, wg_bytes_t value);
/* Adds a slot as it was saved, whatever the budget. */
void wg_cells_load(wg_cells_t *cells, uint64_t serial, int64_t due_ns, wg_bytes_t key,
                   wg_bytes_t value, bool stored);
void wg_cells_schedule(wg_cells_t *cells, wg_slot_t *slot, int64_t due_ns);
void wg_cells_remove(wg_cells_t *cells, wg_slot_t *slot);
/* The keyed slot after `slot`, or the first after NULL. */
wg_slot_t *wg_cells_next(const wg_cells_t *cells, const wg_slot_t *slot);
void wg_cells_clear(wg_cells_t *cells);
