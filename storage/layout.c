#include "storage/layout.h"

/* Makes signed times sort as unsigned ones. */
#define TIME_BIAS (UINT64_C(1) << 63)

wg_store_key_t wg_key_of(uint8_t kind)
{
    return (wg_store_key_t){{kind}, 1};
}

void wg_key_add(wg_store_key_t *key, uint64_t number)
{
    for (int shift = 56; shift >= 0; shift -= 8)
        key->data[key->size++] = (uint8_t)(number >> shift);
}

uint64_t wg_key_number(wg_bytes_t key, size_t at)
{
    uint64_t number = 0;
    for (size_t i = at; i < at + 8 && i < key.size; i++)
        number = number << 8 | key.data[i];
    return number;
}

wg_store_key_t wg_key_of_log(uint64_t route_id, uint8_t part)
{
    wg_store_key_t key = wg_key_of(WG_KEY_LOG);
    wg_key_add(&key, route_id);
    key.data[key.size++] = part;
    return key;
}

wg_store_key_t wg_key_of_chunk(uint64_t route_id, const wg_extent_t *extent)
{
    wg_store_key_t key = wg_key_of(WG_KEY_CHUNK);
    wg_key_add(&key, route_id);
    wg_key_add(&key, extent->epoch);
    wg_key_add(&key, extent->end);
    wg_key_add(&key, extent->first);
    wg_key_add(&key, (uint64_t)extent->utc_ns ^ TIME_BIAS);
    return key;
}

wg_store_key_t wg_key_before_chunk(uint64_t route_id, wg_cursor_t at)
{
    return wg_key_of_chunk(route_id, &(wg_extent_t){at.epoch, at.offset + 1, 0, WG_NO_TIME});
}

bool wg_key_parse_chunk(wg_bytes_t key, uint64_t *route_id, wg_extent_t *extent)
{
    if (key.size != WG_CHUNK_KEY_BYTES || key.data[0] != WG_KEY_CHUNK)
        return false;
    *route_id = wg_key_number(key, 1);
    *extent = (wg_extent_t){wg_key_number(key, 9), wg_key_number(key, 17), wg_key_number(key, 25),
                            (int64_t)(wg_key_number(key, 33) ^ TIME_BIAS)};
    return extent->first < extent->end && extent->end < WG_STORED_NUMBER_MAX;
}

typedef struct {
    wg_bytes_t prefix;
    wg_chunk_visit_t *visit;
    void *context;
} chunk_scan_t;

static bool visit_chunk(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    chunk_scan_t *scan = context;
    uint64_t route_id;
    wg_extent_t extent;
    if (!wg_kv_has_prefix(key, scan->prefix))
        return false;
    return !wg_key_parse_chunk(key, &route_id, &extent) ||
           scan->visit(scan->context, &extent, key, stored);
}

void wg_chunks_scan(wg_kv_t *kv, uint64_t route_id, wg_cursor_t from, wg_chunk_visit_t *visit,
                    void *context)
{
    wg_store_key_t start = wg_key_before_chunk(route_id, from);
    chunk_scan_t scan = {wg_bytes(start.data, WG_CHUNK_PREFIX_BYTES), visit, context};
    kv->scan(kv, wg_key_bytes(&start), visit_chunk, &scan);
}
