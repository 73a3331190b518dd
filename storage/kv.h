/* What a store needs of a disk: ordered keys, and transactions that commit in the background.
 * LMDB (host/lmdb.h) and the simulator's disk (memory_kv.h) both provide it.
 *
 * A value is stored with a checksum of itself and its key after it. */
#pragma once

#include "core/base/loop.h"

enum { WG_KV_KEY_MAX = 511, WG_KV_CHECKSUM_BYTES = 8 };

typedef struct wg_kv wg_kv_t;

/* Bytes, and the blob that keeps them alive. */
typedef struct {
    wg_bytes_t bytes;
    wg_blob_t *blob;
} wg_kv_piece_t;

typedef struct {
    size_t key_at, key_size; /* In the transaction's `keys`. */
    bool erase, lost;
    wg_kv_piece_t pieces[2]; /* The value is one after the other. */
} wg_kv_change_t;

/* Changes that become durable together, applied in order. Zero is empty. */
typedef struct {
    WG_VECTOR(wg_kv_change_t) changes;
    wg_buffer_t keys;
    size_t bytes; /* Of keys and values. */
    bool frees;   /* It is there to make room, so it may use what is kept back for that. */

    wg_callback_t *done;
    void *context;
    wg_error_t result;       /* Its status is WG_OK, WG_FULL or WG_IO by the time of `done`. */
    uint64_t capacity_bytes; /* By then too: the most that the disk could hold of this store. */
    uint64_t lacking_bytes;  /* With WG_FULL, the least that must be erased; 0 if unknown. */
} wg_kv_txn_t;

/* Retains the blobs instead of copying the bytes. Either piece may be empty. */
void wg_kv_put_pieces(wg_kv_txn_t *txn, wg_bytes_t key, wg_kv_piece_t head, wg_kv_piece_t tail);
void wg_kv_put(wg_kv_txn_t *txn, wg_bytes_t key, wg_bytes_t value);
/* Stores nothing, not even a checksum, so that the key reads as damaged and not as absent. */
void wg_kv_put_lost(wg_kv_txn_t *txn, wg_bytes_t key);
/* The key need not exist. */
void wg_kv_erase(wg_kv_txn_t *txn, wg_bytes_t key);
/* Takes back all but the first `count` changes. */
void wg_kv_truncate(wg_kv_txn_t *txn, size_t count);
void wg_kv_txn_free(wg_kv_txn_t *txn);

typedef struct {
    wg_blob_t *key;
    wg_blob_t *value; /* NULL if its checksum is wrong. */
} wg_kv_item_t;

/* A read in the background: the keys from `from` on that share its first `prefix_size` bytes,
 * until `max_bytes` is reached. All come from one committed state. */
typedef struct {
    wg_buffer_t from;
    size_t prefix_size, max_bytes;
    wg_callback_t *done;
    void *context;

    WG_VECTOR(wg_kv_item_t) items;
    bool more;      /* It stopped at `max_bytes`. */
    wg_link_t link; /* The backend's. */
} wg_kv_fetch_t;

/* Leaves it ready for use again. */
void wg_kv_fetch_clear(wg_kv_fetch_t *fetch);

/* `stored` is unchecked, and a backend need not have read it yet; see wg_kv_check. Both last only
 * for the call. Returns whether to go on. */
typedef bool wg_kv_visit_t(void *context, wg_bytes_t key, wg_bytes_t stored);

/* Called on the scheduler thread, and each `done` comes from its loop. What is submitted stays
 * the caller's, who must leave it alone until `done` or `abandon`. */
struct wg_kv {
    /* Visits committed keys in order, from the first that is not before `from`. May be nested.
     * False if it had to stop because the disk is unreadable. */
    bool (*scan)(wg_kv_t *kv, wg_bytes_t from, wg_kv_visit_t *visit, void *context);
    /* One at a time. A transaction that fails changes nothing. */
    void (*commit)(wg_kv_t *kv, wg_kv_txn_t *txn);
    void (*fetch)(wg_kv_t *kv, wg_kv_fetch_t *fetch);
    /* Lets go of all that was submitted and calls no `done`. A commit may or may not have landed.
     */
    void (*abandon)(wg_kv_t *kv);
};

/* Sets `value` to `stored` without its checksum; false if that is wrong. */
bool wg_kv_check(wg_bytes_t key, wg_bytes_t stored, wg_bytes_t *value);
/* Appends a committed value to `out`. WG_NOT_FOUND or WG_DAMAGED otherwise. */
WG_NODISCARD wg_status_t wg_kv_get(wg_kv_t *kv, wg_bytes_t key, wg_buffer_t *out);
/* The order of keys, as memcmp gives it. */
int wg_kv_compare(wg_bytes_t a, wg_bytes_t b);
bool wg_kv_has_prefix(wg_bytes_t key, wg_bytes_t prefix);

/* For backends, on any thread. */
wg_bytes_t wg_kv_change_key(const wg_kv_txn_t *txn, const wg_kv_change_t *change);
size_t wg_kv_stored_size(const wg_kv_change_t *change);
/* Writes the wg_kv_stored_size bytes of a value and its checksum. */
void wg_kv_store_value(wg_bytes_t key, const wg_kv_change_t *change, uint8_t *out);
/* Fills `fetch` by way of `scan`. */
void wg_kv_serve_fetch(wg_kv_t *kv, wg_kv_fetch_t *fetch);
