/* Limits how often each of many parties may do something: a token bucket per key. Zero is ready. */
#pragma once

#include "core/base/loop.h"

/* A party that has been quiet may use up this many seconds' worth at once. */
enum { WG_BURST_SECONDS = 4 };

typedef struct {
    wg_map_t buckets;
} wg_limiter_t;

/* Takes one of the key's `per_second`, or returns false. It remembers the 4,096 latest keys. */
bool wg_limiter_allows(wg_limiter_t *limiter, wg_bytes_t key, uint32_t per_second, int64_t now_ns);
void wg_limiter_clear(wg_limiter_t *limiter);
