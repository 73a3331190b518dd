/* Where a store keeps what. docs/storage.md describes the values. Numbers in keys are big-endian,
 * so that they sort. */
#pragma once

#include "core/model/batch.h"
#include "storage/kv.h"

/* Every format begins the value of WG_KEY_FORMAT with its number, as a varint. */
enum { WG_STORE_FORMAT = 1 };

/* The first byte of a key. */
enum {
    WG_KEY_CHUNK = 'c',   /* Route id, then a wg_extent_t: consecutive batches. */
    WG_KEY_DOUBT = 'd',   /* Alone: left by a salvage or a restore for the next start to act on. */
    WG_KEY_FORMAT = 'f',  /* Alone: the format and the store's identity. */
    WG_KEY_JOURNAL = 'j', /* A serial: the batches of one commit that are in no chunk. */
    WG_KEY_LOG = 'l',     /* Route id, then one of the parts below. */
    WG_KEY_TIMES = 't',   /* Alone: the timeline. */
    WG_KEY_VALUE = 'v',   /* The key of a named value. */
};
enum {
    WG_PART_HEAD = 'a',     /* Name, limits and spans. */
    WG_PART_EVICTED = 'e',  /* How far eviction has got. */
    WG_PART_SEQUENCE = 's', /* Then an incarnation: its next sequence number. */
};

/* No offset or serial comes near it, so sums of a few cannot wrap. */
#define WG_STORED_NUMBER_MAX (UINT64_C(1) << 62)

enum { WG_CHUNK_PREFIX_BYTES = 17, WG_CHUNK_KEY_BYTES = 41, WG_LOG_KEY_BYTES = 10 };

/* What a chunk holds. It is all in the key, so eviction and search read no values. */
typedef struct {
    uint64_t epoch, end, first;
    int64_t utc_ns; /* Of its last records, or WG_NO_TIME. */
} wg_extent_t;

typedef struct {
    uint8_t data[WG_CHUNK_KEY_BYTES];
    size_t size;
} wg_store_key_t;

static inline wg_bytes_t wg_key_bytes(const wg_store_key_t *key)
{
    return wg_bytes(key->data, key->size);
}

wg_store_key_t wg_key_of(uint8_t kind);
void wg_key_add(wg_store_key_t *key, uint64_t number);
uint64_t wg_key_number(wg_bytes_t key, size_t at);
wg_store_key_t wg_key_of_log(uint64_t route_id, uint8_t part);
wg_store_key_t wg_key_of_chunk(uint64_t route_id, const wg_extent_t *extent);
/* Sorts just before the chunk that holds `at`, or the next one. */
wg_store_key_t wg_key_before_chunk(uint64_t route_id, wg_cursor_t at);
/* False if it is not the key of a chunk. */
bool wg_key_parse_chunk(wg_bytes_t key, uint64_t *route_id, wg_extent_t *extent);

/* What a chunk of that stored size counts toward its log's limit. */
static inline uint64_t wg_chunk_cost(size_t stored_size)
{
    return WG_CHUNK_KEY_BYTES + (uint64_t)stored_size;
}

/* Visits the committed chunks of `from`'s epoch that end after it, until `visit` returns false. */
typedef bool wg_chunk_visit_t(void *context, const wg_extent_t *extent, wg_bytes_t key,
                              wg_bytes_t stored);
void wg_chunks_scan(wg_kv_t *kv, uint64_t route_id, wg_cursor_t from, wg_chunk_visit_t *visit,
                    void *context);
