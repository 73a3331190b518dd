/* Faults for the simulator's checkers to catch. The linker puts each function here in place of the
 * product's own (see cmake/parts/sim.cmake), and $WG_PLANT names the one that misbehaves. */
#include "core/model/columns.h"
#include "links/channel.h"
#include "links/credit.h"
#include "links/seen.h"
#include "mesh/raft/rules.h"

#define WRAP(type, name, ...)                                                                      \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name);                                        \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type wrap_##name(__VA_ARGS__)

static bool planted(const char *fault)
{
    static const char *chosen;
    if (!chosen)
        chosen = getenv("WG_PLANT");
    return chosen && strcmp(chosen, fault) == 0;
}

WRAP(bool, wg_store_is_synced, const wg_store_t *store, uint64_t mark)
{
    return planted("ack-before-sync") || real_wg_store_is_synced(store, mark);
}

WRAP(wg_batch_t *, wg_seen_filter, wg_seen_t *seen, wg_batch_t *batch, uint64_t at_least)
{
    return planted("deduplication-off") ? batch : real_wg_seen_filter(seen, batch, at_least);
}

WRAP(void, wg_credit_accept, wg_credit_t *credit, const Wiregraph__V1__Credit *grant)
{
    real_wg_credit_accept(credit, grant);
    if (planted("credit-ignored"))
        credit->granted_bytes = UINT64_MAX / 2;
}

WRAP(wg_batch_t *, wg_subscription_next, wg_subscription_t *subscription)
{
    wg_batch_t *batch;
    while ((batch = real_wg_subscription_next(subscription)) && batch->gap.cause &&
           planted("gap-not-reported"))
        wg_batch_release(batch);
    return batch;
}

WRAP(void, wg_journal_set_vote, wg_journal_t *journal, uint64_t term, uint64_t vote)
{
    if (!planted("vote-not-persisted")) {
        real_wg_journal_set_vote(journal, term, vote);
        return;
    }
    real_wg_journal_set_vote(journal, term, 0);
    journal->vote = vote;
}

WRAP(bool, wg_raft_may_commit, const wg_journal_t *journal, uint64_t index)
{
    return planted("commit-by-count") || real_wg_raft_may_commit(journal, index);
}

WRAP(bool, wg_raft_log_suffices, wg_raft_place_t candidate, wg_raft_place_t voter)
{
    return planted("vote-for-stale-log") || real_wg_raft_log_suffices(candidate, voter);
}

WRAP(bool, wg_raft_may_read, uint64_t round, uint64_t confirmed)
{
    return planted("read-without-quorum") || real_wg_raft_may_read(round, confirmed);
}
