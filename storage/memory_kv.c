#include "storage/memory_kv.h"

typedef struct {
    size_t key_size, stored_size;
    uint8_t data[]; /* The key, then the stored value. */
} row_t;

struct wg_memory_kv {
    wg_kv_t kv;
    WG_VECTOR(row_t *) rows; /* In key order. */
    wg_memory_faults_t faults;
    wg_memory_usage_t usage;

    wg_kv_txn_t *txn;
    wg_list_t fetches;
    wg_task_t land, report, serve;
};

static wg_bytes_t key_of(const row_t *row)
{
    return wg_bytes(row->data, row->key_size);
}

static size_t size_of(const row_t *row)
{
    return row ? row->key_size + row->stored_size : 0;
}

static size_t seek(const wg_memory_kv_t *disk, wg_bytes_t key)
{
    size_t low = 0, high = disk->rows.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (wg_kv_compare(key_of(disk->rows.items[middle]), key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts `row`, or nothing, under `key`, and returns what was there. */
static row_t *exchange(wg_memory_kv_t *disk, wg_bytes_t key, row_t *row)
{
    size_t at = seek(disk, key), after = disk->rows.count - at;
    row_t *old =
        after && wg_bytes_equal(key_of(disk->rows.items[at]), key) ? disk->rows.items[at] : NULL;
    if (row && !old) {
        WG_PUSH(disk->rows, row);
        memmove(&disk->rows.items[at + 1], &disk->rows.items[at], after * sizeof row);
    } else if (old && !row) {
        memmove(&disk->rows.items[at], &disk->rows.items[at + 1], (after - 1) * sizeof row);
        disk->rows.count--;
    }
    if (row)
        disk->rows.items[at] = row;
    disk->usage.bytes = disk->usage.bytes + size_of(row) - size_of(old);
    return old;
}

static row_t *row_of(wg_bytes_t key, const wg_kv_change_t *change)
{
    if (change->erase)
        return NULL;
    row_t *row = wg_resize(NULL, sizeof *row + key.size + wg_kv_stored_size(change));
    row->key_size = key.size;
    row->stored_size = wg_kv_stored_size(change);
    memcpy(row->data, key.data, key.size);
    wg_kv_store_value(key, change, row->data + key.size);
    return row;
}

static void apply(wg_memory_kv_t *disk, wg_kv_txn_t *txn)
{
    const wg_kv_change_t *changes = txn->changes.items;
    size_t count = txn->changes.count;
    uint64_t before = disk->usage.bytes, capacity = disk->faults.capacity_bytes;
    row_t **replaced = wg_alloc((count + 1) * sizeof *replaced);
    for (size_t i = 0; i < count; i++) {
        wg_bytes_t key = wg_kv_change_key(txn, &changes[i]);
        replaced[i] = exchange(disk, key, row_of(key, &changes[i]));
    }
    bool full = capacity && disk->usage.bytes > WG_MAX(capacity, before);
    txn->lacking_bytes = full ? disk->usage.bytes - WG_MAX(capacity, before) : 0;
    for (size_t i = count; i--;)
        free(full ? exchange(disk, wg_kv_change_key(txn, &changes[i]), replaced[i]) : replaced[i]);
    free(replaced);
    if (full) {
        wg_fail(&txn->result, WG_FULL, "the disk is full");
        return;
    }
    disk->usage.commits++;
    disk->usage.changes += count;
}

static void land(void *context)
{
    wg_memory_kv_t *disk = context;
    disk->txn->result.status = WG_OK;
    disk->txn->capacity_bytes =
        disk->faults.capacity_bytes ? disk->faults.capacity_bytes : UINT64_MAX;
    if (disk->faults.failing)
        wg_fail(&disk->txn->result, WG_IO, "the disk is failing");
    else
        apply(disk, disk->txn);
    wg_task_after(&disk->report, disk->faults.commit_ns / 2);
}

static void report(void *context)
{
    wg_memory_kv_t *disk = context;
    wg_kv_txn_t *txn = disk->txn;
    disk->txn = NULL;
    txn->done(txn->context);
}

static void serve(void *context)
{
    wg_memory_kv_t *disk = context;
    for (size_t left = disk->fetches.count; left && disk->fetches.first; left--) {
        wg_kv_fetch_t *fetch = WG_OWNER(disk->fetches.first, wg_kv_fetch_t, link);
        wg_list_remove(&fetch->link);
        wg_kv_serve_fetch(&disk->kv, fetch);
        fetch->done(fetch->context);
    }
}

static bool scan(wg_kv_t *kv, wg_bytes_t from, wg_kv_visit_t *visit, void *context)
{
    wg_memory_kv_t *disk = (wg_memory_kv_t *)kv;
    for (size_t at = seek(disk, from); at < disk->rows.count; at++) {
        const row_t *row = disk->rows.items[at];
        if (!visit(context, key_of(row), wg_bytes(row->data + row->key_size, row->stored_size)))
            break;
    }
    return true;
}

static void commit(wg_kv_t *kv, wg_kv_txn_t *txn)
{
    wg_memory_kv_t *disk = (wg_memory_kv_t *)kv;
    WG_ASSERT(!disk->txn);
    disk->txn = txn;
    wg_task_after(&disk->land, disk->faults.commit_ns / 2);
}

static void submit_fetch(wg_kv_t *kv, wg_kv_fetch_t *fetch)
{
    wg_memory_kv_t *disk = (wg_memory_kv_t *)kv;
    wg_list_append(&disk->fetches, &fetch->link);
    if (!wg_task_pending(&disk->serve))
        wg_task_after(&disk->serve, disk->faults.fetch_ns);
}

static void abandon(wg_kv_t *kv)
{
    wg_memory_kv_t *disk = (wg_memory_kv_t *)kv;
    wg_task_cancel(&disk->land);
    wg_task_cancel(&disk->report);
    wg_task_cancel(&disk->serve);
    while (disk->fetches.first)
        wg_list_remove(disk->fetches.first);
    disk->txn = NULL;
}

wg_memory_kv_t *wg_memory_kv_create(void)
{
    wg_memory_kv_t *disk = WG_NEW(wg_memory_kv_t);
    disk->kv = (wg_kv_t){scan, commit, submit_fetch, abandon};
    return disk;
}

void wg_memory_kv_destroy(wg_memory_kv_t *disk)
{
    if (!disk)
        return;
    wg_memory_kv_wipe(disk);
    free(disk->rows.items);
    free(disk);
}

wg_kv_t *wg_memory_kv_attach(wg_memory_kv_t *disk, wg_loop_t *loop)
{
    WG_ASSERT(!disk->txn && !disk->fetches.first);
    wg_task_init(&disk->land, loop, land, disk);
    wg_task_init(&disk->report, loop, report, disk);
    wg_task_init(&disk->serve, loop, serve, disk);
    return &disk->kv;
}

wg_memory_faults_t *wg_memory_kv_faults(wg_memory_kv_t *disk)
{
    return &disk->faults;
}

bool wg_memory_kv_flip(wg_memory_kv_t *disk, const char *prefix, uint64_t random)
{
    size_t first = seek(disk, wg_text(prefix)), end = first;
    uint64_t bits = 0;
    while (end < disk->rows.count &&
           wg_kv_has_prefix(key_of(disk->rows.items[end]), wg_text(prefix)))
        bits += 8 * (uint64_t)disk->rows.items[end++]->stored_size;
    if (!bits)
        return false;
    uint64_t bit = random % bits;
    row_t **row = &disk->rows.items[first];
    for (; bit / 8 >= (*row)->stored_size; row++)
        bit -= 8 * (uint64_t)(*row)->stored_size;
    (*row)->data[(*row)->key_size + bit / 8] ^= (uint8_t)(1U << bit % 8);
    return true;
}

void wg_memory_kv_wipe(wg_memory_kv_t *disk)
{
    while (disk->rows.count)
        free(disk->rows.items[--disk->rows.count]);
    disk->usage.bytes = 0;
}

wg_memory_usage_t wg_memory_kv_usage(const wg_memory_kv_t *disk)
{
    return disk->usage;
}
