/* The key/value state that a Raft group agrees on. */
#pragma once

#include "core/base/map.h"
#include "wiregraph/v1/raft.pb-c.h"

enum { WG_PAIR_KEY_MAX = 256, WG_PAIR_VALUE_MAX = 64 << 10, WG_PAIRS_MAX_BYTES = 4 << 20 };

typedef struct {
    uint64_t revision;
    size_t size;
    uint8_t value[];
} wg_pair_t;

/* Zero is empty. */
typedef struct {
    wg_map_t by_key; /* Of wg_pair_t. */
    size_t bytes;    /* At least the size of a snapshot. */
    uint64_t digest; /* Equal for equal states. */
} wg_pairs_t;

/* Carries out a write as entry `index`. WG_NOT_FOUND, WG_CONFLICT and WG_LIMIT change nothing. */
wg_status_t wg_pairs_write(wg_pairs_t *pairs, const Wiregraph__V1__RaftRequest *write,
                           uint64_t index, wg_error_t *error);
void wg_pairs_save(const wg_pairs_t *pairs, wg_buffer_t *snapshot);
void wg_pairs_restore(wg_pairs_t *pairs, wg_bytes_t snapshot);
void wg_pairs_clear(wg_pairs_t *pairs);
