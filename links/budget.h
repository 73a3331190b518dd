/* A byte budget: a token bucket that the sessions to one peer share. */
#pragma once

#include "core/base/loop.h"

typedef struct {
    uint64_t bytes_per_second; /* 0 for no limit. */
    int64_t paid_until_ns;     /* When what has been sent will have been earned. */
} wg_budget_t;

static inline void wg_budget_spend(wg_budget_t *budget, int64_t now_ns, size_t bytes)
{
    if (budget->bytes_per_second)
        budget->paid_until_ns = WG_MAX(budget->paid_until_ns, now_ns - WG_MS(100)) +
                                (int64_t)((uint64_t)WG_SECONDS(bytes) / budget->bytes_per_second);
}

static inline bool wg_budget_spent(const wg_budget_t *budget, int64_t now_ns)
{
    return budget->bytes_per_second && budget->paid_until_ns > now_ns;
}
