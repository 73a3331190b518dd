#include "mesh/raft/rules.h"

bool wg_raft_log_suffices(wg_raft_place_t candidate, wg_raft_place_t voter)
{
    return candidate.term != voter.term ? candidate.term > voter.term
                                        : candidate.index >= voter.index;
}

bool wg_raft_may_commit(const wg_journal_t *journal, uint64_t index)
{
    return wg_journal_term_at(journal, index) == journal->term;
}

bool wg_raft_may_read(uint64_t round, uint64_t confirmed)
{
    return confirmed >= round;
}
