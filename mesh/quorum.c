#include "mesh/quorum.h"

size_t wg_ballot_support(const wg_ballot_t *ballot, uint64_t choice)
{
    size_t support = 0;
    for (size_t member = 0; member < WG_QUORUM_MAX; member++)
        support += wg_ballot_has(ballot, member) && ballot->choices[member] == choice;
    return support;
}

size_t wg_ballot_cast(wg_ballot_t *ballot, size_t member, uint64_t choice)
{
    WG_ASSERT(member < WG_QUORUM_MAX);
    ballot->cast |= UINT32_C(1) << member;
    ballot->choices[member] = choice;
    return wg_ballot_support(ballot, choice);
}

uint64_t wg_quorum_frontier(const uint64_t *positions, size_t members, size_t threshold)
{
    uint64_t frontier = 0;
    for (size_t i = 0; i < members; i++) {
        size_t reached = 0;
        for (size_t other = 0; other < members; other++)
            reached += positions[other] >= positions[i];
        if (reached >= threshold)
            frontier = WG_MAX(frontier, positions[i]);
    }
    return frontier;
}
