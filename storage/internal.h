/* What the files of the store share.
 *
 * A log gathers its batches in an open chunk, in memory, and seals it when it fills whole pages.
 * Batches still in an open chunk at a commit go into that commit's journal value, which all logs
 * share and which is erased once they are sealed. So a slow route dirties no page of its own until
 * it can fill one, and a large batch is written once, straight from its blob. */
#pragma once

#include "proto/batch_codec.h"
#include "storage/layout.h"
#include "storage/log.h"
#include "storage/pacer.h"
#include "storage/timeline.h"

enum { WG_INCARNATIONS_KEPT = 256 };

/* Batches, each a varint length and a `Batch` written against the one before. */
typedef struct {
    wg_extent_t extent;
    wg_buffer_t bytes;
    wg_batch_context_t context;
} wg_log_chunk_t;

/* A chunk on its way to the disk, kept for readers of what the journal already made durable. */
typedef struct {
    wg_link_t link;
    wg_extent_t extent;
    wg_blob_t *bytes; /* May lack the columns of its last batch, which is not durable yet. */
    uint64_t mark, cost;
} wg_sealed_t;

typedef struct {
    uint64_t next, turn; /* `turn` orders the incarnations by when they last wrote. */
    bool changed;
} wg_sequence_t;

/* A place in a log. Spans are numbered in the order that they began, and keep their numbers. */
typedef struct {
    uint64_t span, offset;
} wg_log_place_t;

typedef struct {
    wg_log_place_t until;
    uint64_t bytes; /* Since the log was made. */
    bool forced;    /* The last eviction was for a full disk, not by the log's limits. */
} wg_evicted_t;

struct wg_log {
    wg_store_t *store;
    uint64_t id;
    wg_route_text_t name;
    wg_log_spec_t spec;
    bool in_doubt, head_changed;
    bool headless;  /* While loading: its head was lost, so the spans come from what is left. */
    bool forgetful; /* While loading: its sequence numbers may have been lost. */

    WG_VECTOR(wg_span_t) spans;
    uint64_t first_span; /* The number of spans.items[0]. */
    wg_log_place_t committing, durable;
    bool has_durable;

    wg_log_chunk_t open;
    int64_t opened_utc_ns;  /* Of the open chunk's first records. */
    wg_queue_t unjournaled; /* The batches of the open chunk that no commit has taken. */
    uint64_t first_journal; /* The oldest journal value that the open chunk needs. */
    wg_list_t sealed;

    wg_map_t sequences; /* Incarnation to wg_sequence_t, by rising `turn`. */
    uint64_t last_turn;

    uint64_t written_bytes;         /* Of all chunks since the log was made. */
    wg_evicted_t evicted, evicting; /* The second counts the commit in progress too. */
    wg_task_t age;
    wg_cadence_t cadence;

    wg_link_t staged_link, commit_link, journal_link, review_link, evict_link;
};

/* What one commit takes, but for the batches of open chunks. */
typedef struct {
    wg_kv_txn_t txn;
    wg_map_t values; /* Key to the wg_blob_t of a flag that it exists and the value. */
    size_t bytes;    /* Of what is not in `txn` yet. */
    wg_list_t logs;
    bool used;
} wg_commit_group_t;

typedef struct {
    wg_link_t link;
    uint64_t serial;
    size_t size;
} wg_journal_entry_t;

struct wg_store {
    wg_loop_t *loop;
    wg_kv_t *kv;
    wg_store_spec_t spec;
    uint64_t identity;
    bool loaded;
    wg_map_t logs; /* Route id to wg_log_t. */
    wg_list_t reads, waiters;

    wg_commit_group_t staged, committing; /* The second stays until it has succeeded. */
    size_t group_changes;                 /* The changes of `committing` that are not eviction. */
    uint64_t staged_mark, synced_mark;
    bool busy, hurried;
    int64_t next_commit_ns;
    wg_pacer_t pacer;
    wg_map_t users; /* What the keys of named values begin with, to a wg_cadence_t. */
    wg_timeline_t timeline;
    unsigned deferrals;
    wg_task_t commit, wake;

    wg_list_t journal;   /* Of wg_journal_entry_t, oldest first. */
    wg_list_t journaled; /* The logs that need it, by rising `first_journal`. */
    uint64_t next_journal;
    size_t journal_bytes;

    wg_list_t reviews, evicting; /* Logs that may be past their limits, and that were. */
    wg_kv_txn_t relief;          /* Eviction alone, to make room on a full disk. */
    uint64_t relieved_bytes;     /* Since commits began to fail. */
    int64_t troubled_ns;         /* When they did. */
    uint64_t capacity_bytes;     /* As the disk last told; 0 before it has. */
    size_t relief_chunks;        /* How many the next may take. */

    wg_error_t trouble;
    int64_t next_report_ns;
    bool reported;
    struct {
        uint64_t *commits, *failures, *written_bytes, *evicted_bytes, *damage;
    } counters;
};

/* store.c */
/* Notes that `bytes` more are staged, and sees to a commit. */
void wg_store_stage(wg_store_t *store, size_t bytes);
void wg_store_schedule(wg_store_t *store);
/* At most `bytes`, and less on a disk so small that this would be much of it. */
size_t wg_store_share(const wg_store_t *store, size_t bytes);
/* Brings the timeline up to the present, and stages it if the stored one is that far behind. */
void wg_store_watch_clock(wg_store_t *store, int64_t behind_ns);

/* values.c */
void wg_values_write(wg_commit_group_t *group);
void wg_values_clear(wg_commit_group_t *group);

/* chunk.c */
/* Appends the length and the head of `batch`, which its columns must follow. */
void wg_entry_begin(wg_batch_context_t *context, const wg_batch_t *batch, wg_buffer_t *out);
/* Takes one batch off the front of `in`; NULL at the end. `blob` is as for wg_batch_decode. */
wg_batch_t *wg_entry_take(wg_batch_context_t *context, wg_bytes_t *in, wg_blob_t *blob);
/* Adds the next batch of a chunk. An extent that ends at 0 is empty. */
void wg_extent_extend(wg_extent_t *extent, const wg_batch_t *batch);
/* As wg_entry_begin, and extends the chunk's extent. */
void wg_chunk_begin_entry(wg_log_chunk_t *chunk, const wg_batch_t *batch);
/* Whether a chunk of that size wastes little of its last page. */
bool wg_chunk_packs_well(size_t size);

/* log.c */
wg_log_t *wg_log_of(wg_store_t *store, uint64_t id);
void wg_log_destroy(void *context);
/* NULL if there is none. */
wg_span_t *wg_log_last_span(const wg_log_t *log);
wg_span_t *wg_log_span_of(const wg_log_t *log, uint64_t epoch);
/* Has the next commit take the log's head. */
void wg_log_change_head(wg_log_t *log);
void wg_log_seal(wg_log_t *log);
/* Adds to the open chunk, without the journal. True if the batch is still in it afterwards. */
bool wg_log_extend(wg_log_t *log, const wg_batch_t *batch);
void wg_log_note_sequence(wg_log_t *log, uint64_t incarnation, uint64_t next);
/* Called as a commit takes the log, and when that has succeeded. */
void wg_log_take(wg_log_t *log, wg_kv_txn_t *txn);
void wg_log_commit(wg_log_t *log);

/* log_head.c */
void wg_log_write_head(wg_log_t *log, wg_kv_txn_t *txn);
void wg_log_write_evicted(const wg_log_t *log, wg_kv_txn_t *txn);
/* Takes in any of the log's parts. False if it is malformed. */
bool wg_log_load_part(wg_log_t *log, wg_bytes_t key, wg_bytes_t value);

/* log_read.c */
void wg_reads_destroy(wg_store_t *store);

/* journal.c */
/* Stages the journal value of the next commit, and erases those that no log needs. */
void wg_journal_write(wg_store_t *store);
/* Replays one value at start-up; NULL if it is damaged. False if any of it was lost. */
bool wg_journal_replay(wg_store_t *store, uint64_t serial, const wg_bytes_t *value);
void wg_journal_clear(wg_store_t *store);

/* eviction.c */
/* Has the log's limits looked at before the next commit. */
void wg_eviction_review(void *context);
/* Each adds erasures to `txn`. The logs stay as they are until wg_eviction_settle. */
void wg_eviction_plan(wg_store_t *store, wg_kv_txn_t *txn);
uint64_t wg_eviction_plan_relief(wg_store_t *store, wg_kv_txn_t *txn, uint64_t bytes,
                                 size_t chunks);
/* All that eviction could free. */
uint64_t wg_eviction_stock(const wg_store_t *store);
void wg_eviction_settle(wg_store_t *store, bool committed);
/* Cuts the spans to `log->evicted`. */
void wg_eviction_apply(wg_log_t *log);

/* recovery.c */
WG_NODISCARD wg_status_t wg_store_load(wg_store_t *store, wg_error_t *error);
