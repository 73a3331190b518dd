#include "storage/kv.h"

#include <xxhash.h>

#include "core/base/varint.h"

static wg_blob_t *blob_of(wg_bytes_t bytes)
{
    wg_blob_t *blob = wg_blob_create(bytes.size);
    if (bytes.size)
        memcpy(blob->data, bytes.data, bytes.size);
    return blob;
}

static void add(wg_kv_txn_t *txn, wg_bytes_t key, wg_kv_change_t change)
{
    WG_ASSERT(key.size > 0 && key.size <= WG_KV_KEY_MAX);
    change.key_at = txn->keys.size;
    change.key_size = key.size;
    wg_buffer_append(&txn->keys, key.data, key.size);
    txn->bytes += key.size + wg_kv_stored_size(&change);
    WG_PUSH(txn->changes, change);
}

void wg_kv_put_pieces(wg_kv_txn_t *txn, wg_bytes_t key, wg_kv_piece_t head, wg_kv_piece_t tail)
{
    wg_blob_retain(head.blob);
    wg_blob_retain(tail.blob);
    add(txn, key, (wg_kv_change_t){.pieces = {head, tail}});
}

void wg_kv_put(wg_kv_txn_t *txn, wg_bytes_t key, wg_bytes_t value)
{
    wg_blob_t *blob = blob_of(value);
    add(txn, key, (wg_kv_change_t){.pieces = {{wg_bytes(blob->data, blob->size), blob}}});
}

void wg_kv_put_lost(wg_kv_txn_t *txn, wg_bytes_t key)
{
    add(txn, key, (wg_kv_change_t){.lost = true});
}

void wg_kv_erase(wg_kv_txn_t *txn, wg_bytes_t key)
{
    add(txn, key, (wg_kv_change_t){.erase = true});
}

void wg_kv_truncate(wg_kv_txn_t *txn, size_t count)
{
    while (txn->changes.count > count) {
        wg_kv_change_t *change = &txn->changes.items[--txn->changes.count];
        txn->bytes -= change->key_size + wg_kv_stored_size(change);
        txn->keys.size = change->key_at;
        wg_blob_release(change->pieces[0].blob);
        wg_blob_release(change->pieces[1].blob);
    }
}

void wg_kv_txn_free(wg_kv_txn_t *txn)
{
    wg_kv_truncate(txn, 0);
    free(txn->changes.items);
    wg_buffer_free(&txn->keys);
    *txn = (wg_kv_txn_t){0};
}

void wg_kv_fetch_clear(wg_kv_fetch_t *fetch)
{
    for (size_t i = 0; i < fetch->items.count; i++) {
        wg_blob_release(fetch->items.items[i].key);
        wg_blob_release(fetch->items.items[i].value);
    }
    free(fetch->items.items);
    wg_buffer_free(&fetch->from);
    *fetch = (wg_kv_fetch_t){0};
}

/* Seeded by the key, so that a good value under the wrong key is caught too. */
static uint64_t checksum(wg_bytes_t key, const uint8_t *value, size_t size)
{
    return XXH3_64bits_withSeed(value, size, XXH3_64bits(key.data, key.size));
}

bool wg_kv_check(wg_bytes_t key, wg_bytes_t stored, wg_bytes_t *value)
{
    if (stored.size < WG_KV_CHECKSUM_BYTES)
        return false;
    *value = wg_bytes(stored.data, stored.size - WG_KV_CHECKSUM_BYTES);
    return checksum(key, value->data, value->size) ==
           wg_le_load(value->data + value->size, WG_KV_CHECKSUM_BYTES);
}

typedef struct {
    wg_bytes_t key;
    wg_buffer_t *out;
    wg_status_t status;
} lookup_t;

static bool look_up(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    lookup_t *lookup = context;
    wg_bytes_t value;
    if (!wg_bytes_equal(key, lookup->key))
        return false;
    lookup->status = wg_kv_check(key, stored, &value) ? WG_OK : WG_DAMAGED;
    if (lookup->status == WG_OK)
        wg_buffer_append(lookup->out, value.data, value.size);
    return false;
}

wg_status_t wg_kv_get(wg_kv_t *kv, wg_bytes_t key, wg_buffer_t *out)
{
    lookup_t lookup = {key, out, WG_NOT_FOUND};
    return kv->scan(kv, key, look_up, &lookup) ? lookup.status : WG_DAMAGED;
}

int wg_kv_compare(wg_bytes_t a, wg_bytes_t b)
{
    size_t shared = WG_MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

bool wg_kv_has_prefix(wg_bytes_t key, wg_bytes_t prefix)
{
    return key.size >= prefix.size && wg_bytes_equal(wg_bytes(key.data, prefix.size), prefix);
}

wg_bytes_t wg_kv_change_key(const wg_kv_txn_t *txn, const wg_kv_change_t *change)
{
    return wg_bytes(txn->keys.data + change->key_at, change->key_size);
}

size_t wg_kv_stored_size(const wg_kv_change_t *change)
{
    if (change->erase || change->lost)
        return 0;
    return change->pieces[0].bytes.size + change->pieces[1].bytes.size + WG_KV_CHECKSUM_BYTES;
}

void wg_kv_store_value(wg_bytes_t key, const wg_kv_change_t *change, uint8_t *out)
{
    if (change->lost)
        return;
    size_t size = 0;
    for (size_t i = 0; i < WG_COUNT(change->pieces); i++) {
        wg_bytes_t piece = change->pieces[i].bytes;
        if (piece.size)
            memcpy(out + size, piece.data, piece.size);
        size += piece.size;
    }
    wg_le_store(out + size, checksum(key, out, size), WG_KV_CHECKSUM_BYTES);
}

typedef struct {
    wg_kv_fetch_t *fetch;
    size_t bytes;
} serving_t;

static bool serve_item(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    serving_t *serving = context;
    wg_kv_fetch_t *fetch = serving->fetch;
    if (!wg_kv_has_prefix(key, wg_bytes(fetch->from.data, fetch->prefix_size)))
        return false;
    wg_bytes_t value;
    bool sound = wg_kv_check(key, stored, &value);
    WG_PUSH(fetch->items, (wg_kv_item_t){blob_of(key), sound ? blob_of(value) : NULL});
    serving->bytes += key.size + stored.size;
    fetch->more = serving->bytes >= fetch->max_bytes;
    return !fetch->more;
}

void wg_kv_serve_fetch(wg_kv_t *kv, wg_kv_fetch_t *fetch)
{
    serving_t serving = {fetch, 0};
    kv->scan(kv, wg_buffer_bytes(&fetch->from), serve_item, &serving);
}
