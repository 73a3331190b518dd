/* Threshold rules over a configured set of members, numbered from 0. Gossip never changes the set,
 * or a partition would yield two majorities. */
#pragma once

#include "core/base/status.h"

enum { WG_QUORUM_MAX = 32 };

/* One round of voting. Zero is empty. */
typedef struct {
    uint32_t cast; /* A bit for each member that has voted. */
    uint64_t choices[WG_QUORUM_MAX];
} wg_ballot_t;

static inline size_t wg_majority(size_t members)
{
    return members / 2 + 1;
}

static inline bool wg_ballot_has(const wg_ballot_t *ballot, size_t member)
{
    return ballot->cast >> member & 1;
}

/* Replaces the member's earlier vote, and returns how many now support `choice`. */
size_t wg_ballot_cast(wg_ballot_t *ballot, size_t member, uint64_t choice);
size_t wg_ballot_support(const wg_ballot_t *ballot, uint64_t choice);
/* The highest position that at least `threshold` members have reached. */
uint64_t wg_quorum_frontier(const uint64_t *positions, size_t members, size_t threshold);
