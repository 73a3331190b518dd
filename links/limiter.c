#include "links/limiter.h"

enum { KEYS_MAX = 4096 };

/* A bucket is the time until which its party has spent its allowance. */
bool wg_limiter_allows(wg_limiter_t *limiter, wg_bytes_t key, uint32_t per_second, int64_t now_ns)
{
    int64_t *spent_ns = wg_map_get(&limiter->buckets, key);
    if (!spent_ns) {
        const wg_entry_t *oldest = WG_OWNER(limiter->buckets.entries.first, wg_entry_t, link);
        if (limiter->buckets.entries.count >= KEYS_MAX)
            free(wg_map_remove(&limiter->buckets, wg_bytes(oldest->key, oldest->key_size)));
        spent_ns = WG_NEW(int64_t);
        *spent_ns = now_ns;
        wg_map_put(&limiter->buckets, key, spent_ns);
    }
    int64_t next_ns = WG_MAX(*spent_ns, now_ns) + WG_SECONDS(1) / per_second;
    if (next_ns - now_ns > WG_SECONDS(WG_BURST_SECONDS))
        return false;
    *spent_ns = next_ns;
    return true;
}

void wg_limiter_clear(wg_limiter_t *limiter)
{
    wg_map_clear(&limiter->buckets, free);
}
