/* The conditions on which Raft's safety rests. They stand apart so that the simulator's planted
 * build can break each in turn, to show that its checkers notice. */
#pragma once

#include "mesh/raft/journal.h"

/* Whether a log that ends at `candidate` is at least as up to date as one that ends at `voter`. */
bool wg_raft_log_suffices(wg_raft_place_t candidate, wg_raft_place_t voter);
/* Whether a leader may commit an entry that a majority holds. One of an earlier term could still
 * be overwritten, and commits only beneath one of the leader's own. */
bool wg_raft_may_commit(const wg_journal_t *journal, uint64_t index);
/* Whether a read that arrived before `round` may be answered, when a majority has echoed up to
 * `confirmed`. Until then another member may have taken over. */
bool wg_raft_may_read(uint64_t round, uint64_t confirmed);
