/* The records inside a batch: building and reading the `Columns` message of link.proto. */
#pragma once

#include "core/model/batch.h"

enum { WG_KEY_MAX_BYTES = 1024, WG_EXTRA_MAX_BYTES = 16 << 10 };

/* A view of one record. Start from wg_record(), because a time of 0 is a time. */
typedef struct {
    wg_bytes_t payload;
    wg_bytes_t key;                /* The partition key. */
    wg_bytes_t extra;              /* A `RecordExtra`: the envelope fields that few records have. */
    int64_t logical_ns, device_ns; /* Or WG_NO_TIME. */
    wg_taints_t taints;            /* When read, those of its batch too. */
} wg_record_t;

static inline wg_record_t wg_record(wg_bytes_t payload)
{
    return (wg_record_t){.payload = payload, .logical_ns = WG_NO_TIME, .device_ns = WG_NO_TIME};
}

/* Consecutive records that a derived record came from. */
typedef struct {
    wg_address_t first;
    uint64_t count;
    /* Not a parent but the reading at the start of the chain, which gives the trace id. Needed
     * only where that is not the first parent. */
    bool root;
} wg_parents_t;

/* `children` records from `child` on. One child has all of `parents`; several have one each. */
typedef struct {
    uint64_t child, children;
    wg_parents_t parents;
} wg_lineage_t;

/* Zero is ready for use. It keeps its memory from batch to batch. */
typedef struct {
    uint32_t count;
    wg_blob_t *payloads;
    size_t payload_bytes, first_size, hint_bytes;
    wg_buffer_t sizes, logical, device, taints, key_sizes, keys, extra_sizes, extras, tail;
    int64_t last_logical_ns, last_device_ns;
    WG_VECTOR(wg_lineage_t) lineage;
    size_t side_bytes;
} wg_builder_t;

/* Copies the record, which must be within the limits. Finish the batch when it is full. */
void wg_builder_add(wg_builder_t *builder, const wg_record_t *record);
/* Says where the record added last came from. Runs of one-to-one parents are merged. */
void wg_builder_parents(wg_builder_t *builder, wg_parents_t parents);

static inline bool wg_builder_full(const wg_builder_t *builder)
{
    return builder->payload_bytes + builder->side_bytes >= WG_BATCH_TARGET_BYTES ||
           builder->count >= WG_BATCH_MAX_RECORDS;
}

/* The batch of what was added, with an empty head; NULL if nothing was. */
wg_batch_t *wg_builder_finish(wg_builder_t *builder);
void wg_builder_free(wg_builder_t *builder);

/* A batch of one record. */
wg_batch_t *wg_batch_of(const wg_record_t *record);

/* Reads the records of a batch in order, without allocating. A gap has none. */
typedef struct {
    const wg_batch_t *batch;
    uint64_t index; /* Of the next record. */
    uint64_t count;
    size_t uniform_size;
    bool plain; /* Has only payloads. */
    wg_bytes_t payloads, sizes, logical, device, taints, key_sizes, keys, extra_sizes, extras;
    wg_bytes_t sources, lineage;
    int64_t last_logical_ns, last_device_ns;
    wg_lineage_t last_lineage, first_parent, first_root;
} wg_records_t;

/* Borrows the batch. Reading malformed columns is safe and stops early; a node refuses them
 * with wg_batch_check where they enter the mesh. */
void wg_records_open(wg_records_t *records, const wg_batch_t *batch);
bool wg_records_next(wg_records_t *records, wg_record_t *record);
enum { WG_RUN_MAX = 64 };

/* Consecutive records, member by member. */
typedef struct {
    wg_bytes_t payloads[WG_RUN_MAX], keys[WG_RUN_MAX], extras[WG_RUN_MAX];
    int64_t logical_ns[WG_RUN_MAX], device_ns[WG_RUN_MAX];
    wg_taints_t taints[WG_RUN_MAX];
} wg_record_run_t;

/* wg_records_next for up to `most` records, which is at most WG_RUN_MAX. Returns how many it read.
 * `run` must be the same from the first record on, and `most` must not grow. */
size_t wg_records_next_run(wg_records_t *records, size_t most, wg_record_run_t *run);

static inline wg_record_t wg_record_in(const wg_record_run_t *run, size_t row)
{
    return (wg_record_t){run->payloads[row],   run->keys[row],      run->extras[row],
                         run->logical_ns[row], run->device_ns[row], run->taints[row]};
}

/* The lineage entries, by rising `child`; independent of wg_records_next. */
bool wg_records_next_lineage(wg_records_t *records, wg_lineage_t *lineage);
/* The same, but only entries that begin at or before the record read last. */
bool wg_records_next_begun(wg_records_t *records, wg_lineage_t *lineage);
/* What `lineage` says of record `index`; false if nothing. */
bool wg_lineage_of(const wg_lineage_t *lineage, uint64_t index, wg_parents_t *parents);

WG_NODISCARD wg_status_t wg_batch_check(const wg_batch_t *batch, wg_error_t *error);

/* The time that windows and joins use: the logical time, else the ingest time in UTC, else the
 * ingest time as it is. */
int64_t wg_record_time(const wg_batch_t *batch, const wg_record_t *record);
/* The reading that record `index` goes back to: its trace id, unless `extra` names another. */
wg_address_t wg_record_root(const wg_batch_t *batch, uint64_t route_id, uint64_t index);

/* The same for the record read last, without searching from the start. It uses up the lineage. */
wg_address_t wg_records_root(wg_records_t *records, uint64_t route_id);

/* Changes `record`, which is number `index` of its batch. What it points the record at must
 * last until the next call. */
typedef void wg_rewrite_t(void *context, uint64_t index, wg_record_t *record);

/* A new batch of `count` records from `skip` on, with their head and lineage. `rewrite` may be
 * NULL. */
wg_batch_t *wg_batch_rewrite(const wg_batch_t *batch, uint64_t skip, uint64_t count,
                             wg_rewrite_t *rewrite, void *context);
/* Takes a batch and returns its first `count` records, or NULL for none. */
wg_batch_t *wg_batch_cut(wg_batch_t *batch, uint64_t count);
/* The batch without its first `skip` offsets: a new reference. */
wg_batch_t *wg_batch_skip(const wg_batch_t *batch, uint64_t skip);
