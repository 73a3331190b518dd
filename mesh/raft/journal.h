/* What one Raft member must not forget: its term, vote, log and snapshot. Every change is staged in
 * the store at once; wg_store_is_synced says when it is safe to act on. */
#pragma once

#include "core/model/route.h"
#include "storage/store.h"

typedef struct {
    uint64_t index, term;
} wg_raft_place_t;

typedef struct {
    uint64_t term;
    wg_blob_t *command; /* Empty in the entry that opens a term. */
} wg_raft_entry_t;

typedef struct {
    wg_store_t *store;
    char prefix[WG_NAME_SIZE + 8];
    wg_buffer_t key, value;

    uint64_t term;
    uint64_t vote; /* The hash of a member's name, or 0. */
    /* After a loss of the journal: the most that it may have acknowledged before. */
    wg_raft_place_t floor;
    wg_raft_place_t base; /* The last entry that the snapshot covers. */
    wg_buffer_t snapshot;
    WG_VECTOR(wg_raft_entry_t) entries; /* Those after `base`. */
} wg_journal_t;

/* WG_NOT_FOUND if there is none, and WG_DAMAGED if it was not whole; both leave it empty.
 * WG_INCOMPLETE if its store was restored or salvaged: it is loaded, but is as it once was, and
 * more may have been promised since. The first change to it vouches for it again. */
WG_NODISCARD wg_status_t wg_journal_open(wg_journal_t *journal, wg_store_t *store,
                                         const char *group);
void wg_journal_close(wg_journal_t *journal);

wg_raft_place_t wg_journal_last(const wg_journal_t *journal);
/* NULL outside the entries held. */
const wg_raft_entry_t *wg_journal_entry(const wg_journal_t *journal, uint64_t index);
/* Of `base` or an entry held; otherwise 0. */
uint64_t wg_journal_term_at(const wg_journal_t *journal, uint64_t index);

void wg_journal_set_vote(wg_journal_t *journal, uint64_t term, uint64_t vote);
void wg_journal_append(wg_journal_t *journal, uint64_t term, wg_bytes_t command);
/* Removes `index` and all after it. */
void wg_journal_truncate(wg_journal_t *journal, uint64_t index);
/* Replaces the entries up to `base` with a snapshot. Later ones stay only if the log holds `base`.
 */
void wg_journal_compact(wg_journal_t *journal, wg_raft_place_t base, wg_bytes_t snapshot);
