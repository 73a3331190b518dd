#include "node/raft/pairs.h"

#include <inttypes.h>

#include "core/base/varint.h"
#include "proto/message.h"

/* Of RaftState, and of its Pair. */
enum { PAIRS_FIELD = 1 };
enum { KEY_FIELD = 1, VALUE_FIELD, REVISION_FIELD };

enum { PAIR_OVERHEAD_BYTES = 32 };

static uint64_t digest_of(wg_bytes_t key, const wg_pair_t *pair)
{
    return (wg_hash(key) ^ pair->revision) * (wg_hash(wg_bytes(pair->value, pair->size)) | 1);
}

static void erase(wg_pairs_t *pairs, wg_bytes_t key)
{
    wg_pair_t *old = wg_map_remove(&pairs->by_key, key);
    if (!old)
        return;
    pairs->bytes -= key.size + old->size + PAIR_OVERHEAD_BYTES;
    pairs->digest -= digest_of(key, old);
    free(old);
}

static void set(wg_pairs_t *pairs, wg_bytes_t key, wg_bytes_t value, uint64_t revision)
{
    erase(pairs, key);
    wg_pair_t *pair = wg_alloc(sizeof *pair + value.size);
    pair->revision = revision;
    pair->size = value.size;
    if (value.size)
        memcpy(pair->value, value.data, value.size);
    wg_map_put(&pairs->by_key, key, pair);
    pairs->bytes += key.size + value.size + PAIR_OVERHEAD_BYTES;
    pairs->digest += digest_of(key, pair);
}

wg_status_t wg_pairs_write(wg_pairs_t *pairs, const Wiregraph__V1__RaftRequest *write,
                           uint64_t index, wg_error_t *error)
{
    wg_bytes_t key = wg_from_binary(write->key), value = wg_from_binary(write->value);
    const wg_pair_t *old = wg_map_get(&pairs->by_key, key);
    if (write->operation == WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_DELETE) {
        if (!old)
            return wg_fail(error, WG_NOT_FOUND, "there is no such key");
        erase(pairs, key);
        return WG_OK;
    }
    uint64_t revision = old ? old->revision : 0;
    if (write->operation == WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_SWAP &&
        write->revision != revision)
        return wg_fail(error, WG_CONFLICT, "the key is at revision %" PRIu64 ", not %" PRIu64,
                       revision, write->revision);
    size_t freed = old ? key.size + old->size + PAIR_OVERHEAD_BYTES : 0;
    if (pairs->bytes - freed + key.size + value.size + PAIR_OVERHEAD_BYTES > WG_PAIRS_MAX_BYTES)
        return wg_fail(error, WG_LIMIT, "the group holds at most %d MiB; delete some keys",
                       WG_PAIRS_MAX_BYTES >> 20);
    set(pairs, key, value, index);
    return WG_OK;
}

void wg_pairs_save(const wg_pairs_t *pairs, wg_buffer_t *snapshot)
{
    wg_buffer_t message = {0};
    WG_MAP_EACH (entry, &pairs->by_key) {
        const wg_pair_t *pair = entry->value;
        message.size = 0;
        wg_pb_bytes(&message, KEY_FIELD, wg_bytes(entry->key, entry->key_size));
        wg_pb_bytes(&message, VALUE_FIELD, wg_bytes(pair->value, pair->size));
        wg_pb_varint(&message, REVISION_FIELD, pair->revision);
        wg_pb_bytes(snapshot, PAIRS_FIELD, wg_buffer_bytes(&message));
    }
    wg_buffer_free(&message);
}

void wg_pairs_restore(wg_pairs_t *pairs, wg_bytes_t snapshot)
{
    wg_pairs_clear(pairs);
    for (wg_pb_field_t pair, field; wg_pb_take(&snapshot, &pair);) {
        wg_pb_field_t fields[REVISION_FIELD + 1] = {0};
        while (wg_pb_take(&pair.bytes, &field)) {
            if (field.number <= REVISION_FIELD)
                fields[field.number] = field;
        }
        if (pair.number == PAIRS_FIELD && fields[KEY_FIELD].bytes.size)
            set(pairs, fields[KEY_FIELD].bytes, fields[VALUE_FIELD].bytes,
                fields[REVISION_FIELD].value);
    }
}

void wg_pairs_clear(wg_pairs_t *pairs)
{
    wg_map_clear(&pairs->by_key, free);
    *pairs = (wg_pairs_t){0};
}
