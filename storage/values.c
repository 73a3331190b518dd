/* Named values. Until it is durable, a change is a blob in its group: a byte that says whether the
 * value exists, then the value. */
#include "storage/internal.h"

enum { KEY_MAX_BYTES = 400 };

typedef struct {
    uint8_t data[1 + KEY_MAX_BYTES];
} full_key_t;

static wg_bytes_t full_key(full_key_t *storage, wg_bytes_t key)
{
    WG_ASSERT(key.size <= KEY_MAX_BYTES);
    storage->data[0] = WG_KEY_VALUE;
    if (key.size)
        memcpy(storage->data + 1, key.data, key.size);
    return wg_bytes(storage->data, 1 + key.size);
}

static wg_bytes_t value_of(const wg_blob_t *change)
{
    return wg_bytes(change->data + 1, change->size - 1);
}

static void note_user(wg_store_t *store, wg_bytes_t key)
{
    const uint8_t *slash = key.size ? memchr(key.data, '/', key.size) : NULL;
    wg_bytes_t user = wg_bytes(key.data, slash ? (size_t)(slash - key.data) : 0);
    wg_cadence_t *cadence = wg_map_get(&store->users, user);
    if (!cadence)
        wg_map_put(&store->users, user, cadence = WG_NEW(wg_cadence_t));
    wg_pacer_note(&store->pacer, cadence, store->staged_mark, store->loop->now_ns);
}

static void stage(wg_store_t *store, wg_bytes_t key, bool exists, wg_bytes_t value)
{
    WG_ASSERT(key.size <= KEY_MAX_BYTES);
    wg_blob_t *change = wg_blob_create(1 + value.size);
    change->data[0] = exists;
    if (value.size)
        memcpy(change->data + 1, value.data, value.size);
    wg_blob_t *replaced = wg_map_put(&store->staged.values, key, change);
    if (replaced)
        store->staged.bytes -= key.size + replaced->size;
    wg_blob_release(replaced);
    note_user(store, key);
    wg_store_stage(store, key.size + change->size);
}

void wg_store_put(wg_store_t *store, wg_bytes_t key, wg_bytes_t value)
{
    stage(store, key, true, value);
}

void wg_store_delete(wg_store_t *store, wg_bytes_t key)
{
    stage(store, key, false, (wg_bytes_t){0});
}

void wg_values_write(wg_commit_group_t *group)
{
    WG_MAP_EACH (entry, &group->values) {
        full_key_t storage;
        wg_bytes_t key = full_key(&storage, wg_bytes(entry->key, entry->key_size));
        wg_blob_t *change = entry->value;
        if (change->data[0])
            wg_kv_put_pieces(&group->txn, key, (wg_kv_piece_t){value_of(change), change},
                             (wg_kv_piece_t){0});
        else
            wg_kv_erase(&group->txn, key);
    }
}

static void release(void *change)
{
    wg_blob_release(change);
}

void wg_values_clear(wg_commit_group_t *group)
{
    wg_map_clear(&group->values, release);
}

static const wg_blob_t *change_of(const wg_store_t *store, wg_bytes_t key)
{
    const wg_blob_t *change = wg_map_get(&store->staged.values, key);
    return change ? change : wg_map_get(&store->committing.values, key);
}

wg_status_t wg_store_get(wg_store_t *store, wg_bytes_t key, wg_buffer_t *out)
{
    const wg_blob_t *change = change_of(store, key);
    if (change) {
        wg_buffer_append(out, change->data + 1, change->size - 1);
        return change->data[0] ? WG_OK : WG_NOT_FOUND;
    }
    full_key_t storage;
    wg_status_t status = wg_kv_get(store->kv, full_key(&storage, key), out);
    *store->counters.damage += status == WG_DAMAGED;
    return status;
}

/* Merges the committed values with the changes. */
typedef struct {
    wg_store_t *store;
    wg_bytes_t prefix;
    bool (*visit)(void *context, wg_bytes_t key, wg_bytes_t value);
    void *context;
    WG_VECTOR(wg_bytes_t) changed; /* Their keys, in order. */
    size_t next;
    bool stopped, damaged;
} merge_t;

static int compare_keys(const void *a, const void *b)
{
    return wg_kv_compare(*(const wg_bytes_t *)a, *(const wg_bytes_t *)b);
}

static void gather(merge_t *merge, const wg_commit_group_t *group, wg_bytes_t prefix)
{
    WG_MAP_EACH (entry, &group->values) {
        wg_bytes_t key = wg_bytes(entry->key, entry->key_size);
        if (wg_kv_has_prefix(key, prefix) && change_of(merge->store, key) == entry->value)
            WG_PUSH(merge->changed, key);
    }
}

/* Visits the changes up to and including `until`, or all of them for NULL. */
static void visit_changes(merge_t *merge, const wg_bytes_t *until)
{
    for (; !merge->stopped && merge->next < merge->changed.count; merge->next++) {
        wg_bytes_t key = merge->changed.items[merge->next];
        if (until && wg_kv_compare(key, *until) > 0)
            return;
        const wg_blob_t *change = change_of(merge->store, key);
        merge->stopped = change->data[0] && !merge->visit(merge->context, key, value_of(change));
    }
}

static bool visit_committed(void *context, wg_bytes_t stored_key, wg_bytes_t stored)
{
    merge_t *merge = context;
    if (!wg_kv_has_prefix(stored_key, merge->prefix))
        return false;
    wg_bytes_t key = wg_bytes(stored_key.data + 1, stored_key.size - 1), value;
    visit_changes(merge, &key);
    if (merge->stopped || change_of(merge->store, key))
        return !merge->stopped;
    if (wg_kv_check(stored_key, stored, &value))
        merge->stopped = !merge->visit(merge->context, key, value);
    else
        merge->damaged = true;
    return !merge->stopped;
}

wg_status_t wg_store_scan(wg_store_t *store, wg_bytes_t prefix,
                          bool (*visit)(void *context, wg_bytes_t key, wg_bytes_t value),
                          void *context)
{
    full_key_t storage;
    merge_t merge = {store, full_key(&storage, prefix), visit, context};
    gather(&merge, &store->staged, prefix);
    gather(&merge, &store->committing, prefix);
    if (merge.changed.count)
        qsort(merge.changed.items, merge.changed.count, sizeof(wg_bytes_t), compare_keys);
    if (!store->kv->scan(store->kv, merge.prefix, visit_committed, &merge))
        merge.damaged = true;
    visit_changes(&merge, NULL);
    free(merge.changed.items);
    *store->counters.damage += merge.damaged;
    return merge.damaged ? WG_DAMAGED : WG_OK;
}

typedef struct {
    bool (*keeps)(void *context, wg_bytes_t key, wg_bytes_t value);
    void *context;
    WG_VECTOR(wg_buffer_t) unwanted;
} sweep_t;

static bool sort_out(void *context, wg_bytes_t key, wg_bytes_t value)
{
    sweep_t *sweep = context;
    if (!sweep->keeps(sweep->context, key, value)) {
        WG_PUSH(sweep->unwanted, (wg_buffer_t){0});
        wg_buffer_append(&sweep->unwanted.items[sweep->unwanted.count - 1], key.data, key.size);
    }
    return true;
}

wg_status_t wg_store_sweep(wg_store_t *store, wg_bytes_t prefix,
                           bool (*keeps)(void *context, wg_bytes_t key, wg_bytes_t value),
                           void *context)
{
    sweep_t sweep = {keeps, context};
    wg_status_t status = wg_store_scan(store, prefix, sort_out, &sweep);
    for (size_t i = 0; i < sweep.unwanted.count; i++) {
        wg_store_delete(store, wg_buffer_bytes(&sweep.unwanted.items[i]));
        wg_buffer_free(&sweep.unwanted.items[i]);
    }
    free(sweep.unwanted.items);
    return status;
}
