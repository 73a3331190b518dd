#include "core/graph/cells.h"

enum {
    STEP = 32,
    STEPPED_CLASSES = 32,
    /* A slot's share of the buckets, the heap and the list of changes, and malloc's header. */
    OVERHEAD = 80,
    CACHED_SLOTS = 64,
    PREFETCHED_LINES = 4,
};

static size_t class_bytes(unsigned size_class)
{
    return size_class <= STEPPED_CLASSES
               ? (size_t)size_class * STEP
               : (size_t)STEPPED_CLASSES * STEP << (size_class - STEPPED_CLASSES);
}

static size_t padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static unsigned class_for(size_t key_size, size_t size)
{
    size_t bytes = sizeof(wg_slot_t) + padded(key_size) + size;
    unsigned size_class = (unsigned)WG_MIN((bytes + STEP - 1) / STEP, STEPPED_CLASSES);
    while (class_bytes(size_class) < bytes)
        size_class++;
    return size_class;
}

static void drain_pools(wg_cells_t *cells)
{
    for (size_t i = 0; i < WG_BLOCK_CLASSES; i++) {
        while (cells->pools[i]) {
            wg_slot_t *slot = cells->pools[i];
            cells->pools[i] = slot->chain;
            free(slot);
        }
    }
    cells->pooled_bytes = 0;
}

/* NULL if it would take more than `limit` in all. */
static wg_slot_t *take_block(wg_cells_t *cells, wg_bytes_t key, size_t size, uint64_t limit)
{
    if (size > WG_MIN(limit, SIZE_MAX / 4))
        return NULL;
    unsigned size_class = class_for(key.size, size);
    size_t cost = class_bytes(size_class) + OVERHEAD;
    if (cells->used_bytes + cost > limit)
        return NULL;
    cells->used_bytes += cost;
    wg_slot_t *slot = cells->pools[size_class];
    if (slot) {
        cells->pools[size_class] = slot->chain;
        cells->pooled_bytes -= cost;
    } else {
        if (cells->pooled_bytes && cells->used_bytes + cells->pooled_bytes > cells->budget_bytes)
            drain_pools(cells);
        slot = wg_resize(NULL, class_bytes(size_class));
    }
    *slot =
        (wg_slot_t){{wg_bytes(slot->data, key.size), (char *)slot->data + padded(key.size), size},
                    .due_ns = WG_NEVER,
                    .size_class = (uint8_t)size_class};
    if (key.size)
        memcpy(slot->data, key.data, key.size);
    return slot;
}

static void give_block(wg_cells_t *cells, wg_slot_t *slot)
{
    size_t cost = class_bytes(slot->size_class) + OVERHEAD;
    cells->used_bytes -= cost;
    cells->pooled_bytes += cost;
    slot->chain = cells->pools[slot->size_class];
    cells->pools[slot->size_class] = slot;
}

static void touch(wg_cells_t *cells, wg_slot_t *slot)
{
    if (!cells->tracked || slot->changed_index)
        return;
    WG_PUSH(cells->changed, slot);
    slot->changed_index = (uint32_t)cells->changed.count;
}

static wg_slot_t **bucket_of(const wg_cells_t *cells, uint32_t hash)
{
    return &cells->buckets[hash & (cells->bucket_count - 1)];
}

static void chain_in(wg_cells_t *cells, wg_slot_t *slot)
{
    wg_slot_t **bucket = bucket_of(cells, slot->hash);
    slot->chain = *bucket;
    *bucket = slot;
}

static void chain_out(wg_cells_t *cells, const wg_slot_t *slot)
{
    wg_slot_t **at = bucket_of(cells, slot->hash);
    while (*at != slot)
        at = &(*at)->chain;
    *at = slot->chain;
}

static void add_keyed(wg_cells_t *cells, wg_slot_t *slot)
{
    if (++cells->keyed_count > cells->bucket_count / 3) {
        wg_slot_t **old = cells->buckets;
        size_t count = cells->bucket_count;
        cells->bucket_count = count ? count * 2 : 16;
        cells->buckets = wg_alloc(cells->bucket_count * sizeof *old);
        for (size_t i = 0; i < count; i++) {
            while (old[i]) {
                wg_slot_t *moved = old[i];
                old[i] = moved->chain;
                chain_in(cells, moved);
            }
        }
        free(old);
    }
    chain_in(cells, slot);
}

/* Most keys are a word or two, for which a call costs more than the work. */
static inline bool is_short(wg_bytes_t key)
{
    return key.size == 8 || key.size == 16;
}

static inline uint64_t word_at(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static inline uint32_t hash_of(wg_bytes_t key)
{
    if (!is_short(key))
        return (uint32_t)wg_hash(key);
    uint64_t mixed =
        word_at(key.data) * UINT64_C(0x9e3779b97f4a7c15) + word_at(key.data + key.size - 8);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
    return (uint32_t)((mixed ^ mixed >> 29) * UINT64_C(0x94d049bb133111eb) >> 32);
}

static inline bool has_key(const wg_slot_t *slot, wg_bytes_t key)
{
    if (!is_short(key) || slot->cell.key.size != key.size)
        return wg_bytes_equal(slot->cell.key, key);
    return slot->data[0] == word_at(key.data) &&
           slot->data[key.size / 8 - 1] == word_at(key.data + key.size - 8);
}

static inline wg_slot_t *find_hashed(const wg_cells_t *cells, wg_bytes_t key, uint32_t hash)
{
    wg_slot_t *slot = cells->bucket_count ? *bucket_of(cells, hash) : NULL;
    while (slot && (slot->hash != hash || !has_key(slot, key)))
        slot = slot->chain;
    return slot;
}

wg_slot_t *wg_cells_find(const wg_cells_t *cells, wg_bytes_t key)
{
    return find_hashed(cells, key, hash_of(key));
}

static wg_slot_t *move_to_larger(wg_cells_t *cells, wg_slot_t *old, size_t size)
{
    wg_slot_t *slot = take_block(cells, old->cell.key, size,
                                 cells->budget_bytes + class_bytes(old->size_class) + OVERHEAD);
    if (!slot)
        return NULL;
    wg_slot_t head = *slot;
    *slot = *old;
    slot->cell.key = head.cell.key;
    slot->cell.value = memcpy(head.cell.value, old->cell.value, old->cell.size);
    slot->size_class = head.size_class;
    chain_out(cells, old);
    chain_in(cells, slot);
    if (slot->heap_index)
        cells->heap.items[slot->heap_index - 1] = slot;
    if (slot->changed_index)
        cells->changed.items[slot->changed_index - 1] = slot;
    give_block(cells, old);
    return slot;
}

wg_slot_t *wg_cells_put(wg_cells_t *cells, wg_bytes_t key, size_t size)
{
    uint32_t hash = hash_of(key);
    wg_slot_t *slot = find_hashed(cells, key, hash);
    if (!slot) {
        slot = take_block(cells, key, size, cells->budget_bytes);
        if (!slot)
            return NULL;
        slot->serial = (uint64_t)WG_RANK_KEYED << WG_RANK_SHIFT | cells->next_serial++;
        slot->hash = hash;
        slot->cell.size = 0;
        add_keyed(cells, slot);
    }
    if (size > slot->cell.size) {
        if (size > class_bytes(slot->size_class) - sizeof *slot - padded(key.size))
            slot = move_to_larger(cells, slot, size);
        if (!slot)
            return NULL;
        memset((char *)slot->cell.value + slot->cell.size, 0, size - slot->cell.size);
    }
    slot->cell.size = size;
    touch(cells, slot);
    return slot;
}

/* With many keys, the cost is the wait for each bucket and slot. Here those waits overlap. */
size_t wg_cells_put_each(wg_cells_t *cells, const wg_bytes_t *keys, size_t count, size_t size,
                         wg_cell_t **out)
{
    uint32_t hashes[WG_RUN_MAX];
    for (size_t i = 0; i < count; i++)
        hashes[i] = hash_of(keys[i]);
    for (size_t i = 0; cells->keyed_count > CACHED_SLOTS && i < count; i++) {
        const char *slot = (const char *)*bucket_of(cells, hashes[i]);
#pragma GCC unroll 4
        for (size_t line = 0; line < PREFETCHED_LINES; line++)
            __builtin_prefetch(slot ? slot + 64 * line : NULL);
    }
    size_t refused = 0;
    for (size_t i = 0; i < count; i++) {
        wg_slot_t *slot = find_hashed(cells, keys[i], hashes[i]);
        if (slot && slot->cell.size == size)
            touch(cells, slot);
        else
            refused += !(slot = wg_cells_put(cells, keys[i], size));
        out[i] = (wg_cell_t *)slot;
    }
    return refused;
}

static inline bool earlier(const wg_slot_t *a, const wg_slot_t *b)
{
    return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->serial < b->serial;
}

/* Puts `slot` in the heap, starting from the free place `at`. A slot is seldom due before others,
 * so the free place goes all the way down first, which takes half the comparisons. */
static void settle(wg_cells_t *cells, wg_slot_t *slot, size_t at)
{
    wg_slot_t **heap = cells->heap.items;
    size_t count = cells->heap.count;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && earlier(heap[child + 1], heap[child]))
            child++;
        heap[at] = heap[child];
        heap[at]->heap_index = (uint32_t)at + 1;
    }
    for (; at > 0 && earlier(slot, heap[(at - 1) / 2]); at = (at - 1) / 2) {
        heap[at] = heap[(at - 1) / 2];
        heap[at]->heap_index = (uint32_t)at + 1;
    }
    heap[at] = slot;
    slot->heap_index = (uint32_t)at + 1;
}

static void set_due(wg_cells_t *cells, wg_slot_t *slot, int64_t due_ns)
{
    slot->due_ns = due_ns;
    if (due_ns != WG_NEVER) {
        if (!slot->heap_index) {
            WG_PUSH(cells->heap, slot);
            slot->heap_index = (uint32_t)cells->heap.count;
        }
        settle(cells, slot, slot->heap_index - 1);
    } else if (slot->heap_index) {
        wg_slot_t *last = cells->heap.items[--cells->heap.count];
        if (last != slot)
            settle(cells, last, slot->heap_index - 1);
        slot->heap_index = 0;
    }
}

void wg_cells_schedule(wg_cells_t *cells, wg_slot_t *slot, int64_t due_ns)
{
    if (slot->due_ns == due_ns)
        return;
    set_due(cells, slot, due_ns);
    touch(cells, slot);
}

bool wg_cells_hold(wg_cells_t *cells, unsigned rank, int64_t due_ns, wg_bytes_t value)
{
    wg_slot_t *slot = take_block(cells, (wg_bytes_t){0}, value.size, cells->budget_bytes);
    if (!slot)
        return false;
    memcpy(slot->cell.value, value.data, value.size);
    slot->serial = (uint64_t)rank << WG_RANK_SHIFT | cells->next_serial++;
    cells->held_count++;
    wg_cells_schedule(cells, slot, due_ns);
    return true;
}

void wg_cells_load(wg_cells_t *cells, uint64_t serial, int64_t due_ns, wg_bytes_t key,
                   wg_bytes_t value, bool stored)
{
    wg_slot_t *slot = take_block(cells, key, value.size, UINT64_MAX);
    if (value.size)
        memcpy(slot->cell.value, value.data, value.size);
    slot->serial = serial;
    slot->stored = stored;
    uint64_t count = serial & ((UINT64_C(1) << WG_RANK_SHIFT) - 1);
    cells->next_serial = WG_MAX(cells->next_serial, count + 1);
    if (wg_slot_is_held(slot)) {
        cells->held_count++;
    } else {
        slot->hash = hash_of(key);
        add_keyed(cells, slot);
    }
    set_due(cells, slot, due_ns);
    if (!stored)
        touch(cells, slot);
}

void wg_cells_remove(wg_cells_t *cells, wg_slot_t *slot)
{
    set_due(cells, slot, WG_NEVER);
    if (wg_slot_is_held(slot)) {
        cells->held_count--;
    } else {
        chain_out(cells, slot);
        cells->keyed_count--;
    }
    if (slot->changed_index) {
        wg_slot_t *last = cells->changed.items[--cells->changed.count];
        cells->changed.items[slot->changed_index - 1] = last;
        last->changed_index = slot->changed_index;
    }
    if (slot->stored && cells->tracked)
        WG_PUSH(cells->removed, slot->serial);
    give_block(cells, slot);
}

wg_slot_t *wg_cells_next(const wg_cells_t *cells, const wg_slot_t *slot)
{
    if (slot && slot->chain)
        return slot->chain;
    size_t bucket = slot ? (slot->hash & (cells->bucket_count - 1)) + 1 : 0;
    while (bucket < cells->bucket_count && !cells->buckets[bucket])
        bucket++;
    return bucket < cells->bucket_count ? cells->buckets[bucket] : NULL;
}

void wg_cells_clear(wg_cells_t *cells)
{
    for (size_t i = 0; i < cells->heap.count; i++)
        if (wg_slot_is_held(cells->heap.items[i]))
            free(cells->heap.items[i]);
    for (wg_slot_t *slot = wg_cells_next(cells, NULL), *next; slot; slot = next) {
        next = wg_cells_next(cells, slot);
        free(slot);
    }
    drain_pools(cells);
    free(cells->buckets);
    free(cells->heap.items);
    free(cells->changed.items);
    free(cells->removed.items);
    *cells = (wg_cells_t){0};
}
