/* The batch: the unit of scheduling, credit, wire and disk. It is a small head, and columns
 * that only the two ends of a stream decode (see columns.h). */
#pragma once

#include <wiregraph/taint.h>

#include "core/base/loop.h"
#include "core/model/route.h"

enum {
    WG_RECORD_MAX_BYTES = 8 << 20,
    WG_BATCH_MAX_BYTES = 9 << 20,
    WG_BATCH_MAX_RECORDS = 1 << 16,
    WG_BATCH_TARGET_BYTES = 64 << 10, /* Where a producer should cut. */
};

/* A place in a route. An epoch is one unbroken history: the owner draws a new one, never 0,
 * whenever it cannot vouch for where the last ended. Offsets in it have no holes. */
typedef struct {
    uint64_t epoch, offset;
} wg_cursor_t;

static inline bool wg_cursor_equal(wg_cursor_t a, wg_cursor_t b)
{
    return a.epoch == b.epoch && a.offset == b.offset;
}

/* Names one record anywhere in the mesh. */
typedef struct {
    uint64_t route_id;
    wg_cursor_t at;
} wg_address_t;

typedef enum {
    WG_PRODUCER_DEVICE = 1,
    WG_PRODUCER_FIRMWARE_AGENT,
    WG_PRODUCER_TRANSFORM,
    WG_PRODUCER_CONTROL_LOOP,
    WG_PRODUCER_MAILBOX,
    WG_PRODUCER_QUERY_SERVICE,
    WG_PRODUCER_APPLICATION,
    WG_PRODUCER_BRIDGE,
    WG_PRODUCER_RECONCILER,
    WG_PRODUCER_LIFECYCLE_SERVICE,
} wg_producer_kind_t;

/* What stays the same from batch to batch of one producer. */
typedef struct {
    char producer[WG_NAME_SIZE];
    wg_producer_kind_t kind;
    uint64_t incarnation;       /* Of the producer; its sequence numbers count within this. */
    char emitter[WG_NAME_SIZE]; /* The node that first accepted the records. */
    uint64_t clock;             /* That node's boot: the domain of the ingest time. */
    int64_t utc_offset_ns;      /* From ingest time to UTC, or WG_NO_TIME. */
    int64_t utc_error_ns;
} wg_origin_t;

/* The numbers travel on the wire. */
typedef enum {
    WG_GAP_NONE = 0,
    WG_GAP_EVICTED,    /* Past the route's retention. */
    WG_GAP_STALLED,    /* The reader fell behind an unretained route. */
    WG_GAP_RESTARTED,  /* The owner began a new epoch. */
    WG_GAP_DAMAGED,    /* The store could not read them. */
    WG_GAP_OVERFLOW,   /* A queue was full and its policy is to drop. */
    WG_GAP_LINK,       /* Lost between a device and its node. */
    WG_GAP_UPSTREAM,   /* An input of this derived route had a gap. */
    WG_GAP_EXPIRED,    /* Their deadline passed. */
    WG_GAP_UNRETAINED, /* Older than what an unretained route keeps in memory. */
    WG_GAP_DEFERRED,   /* Skipped for a subscriber that wants live records first. */
    WG_GAP_LATE,       /* Behind the watermark of a window or a join. */
    WG_GAP_CAUSES,
} wg_gap_cause_t;

/* A gap record is a batch with a cause and no columns. It covers `count` offsets like any other:
 * one if a producer wrote it, as many as are lost if it replaces records, and none at a change
 * of epoch. So the place after any batch is `at.offset + count`. */
typedef struct {
    wg_gap_cause_t cause;
    uint64_t missing; /* Records lost; 0 if unknown. */
} wg_gap_t;

/* Immutable once shared; to change the head, make a copy. Scheduler thread only, but for `blob`. */
typedef struct {
    uint32_t references;
    wg_cursor_t at; /* Of the first record; set by the route's owner. */
    uint64_t count;
    wg_origin_t origin;
    uint64_t sequence; /* Of the first record, counted from 0 by its producer. */
    int64_t ingest_ns;
    wg_taints_t taints; /* Of every record, beside its own. */
    wg_gap_t gap;
    wg_bytes_t columns;
    wg_blob_t *blob; /* Keeps `columns` alive. */
} wg_batch_t;

/* An empty head with no UTC anchor. */
wg_batch_t *wg_batch_create(void);
wg_batch_t *wg_batch_create_gap(wg_cursor_t at, uint64_t count, wg_gap_t gap);
/* A new head on the same columns. */
wg_batch_t *wg_batch_copy(const wg_batch_t *batch);
wg_batch_t *wg_batch_retain(const wg_batch_t *batch);
void wg_batch_release(wg_batch_t *batch);

static inline wg_cursor_t wg_batch_end(const wg_batch_t *batch)
{
    return (wg_cursor_t){batch->at.epoch, batch->at.offset + batch->count};
}

/* What it costs in byte credits and queue limits. The same at both ends of a link. */
static inline size_t wg_batch_cost(const wg_batch_t *batch)
{
    return batch->columns.size + 256;
}

/* The ingest time in UTC, or WG_NO_TIME. */
int64_t wg_batch_utc(const wg_batch_t *batch);
bool wg_origin_equal(const wg_origin_t *a, const wg_origin_t *b);

/* One word, such as "evicted", and a clause that explains it. */
const char *wg_gap_name(wg_gap_cause_t cause);
const char *wg_gap_explanation(wg_gap_cause_t cause);

/* Batches, first in and first out. Zero is empty. */
typedef struct {
    wg_batch_t **slots;
    size_t head, count, capacity;
    size_t bytes; /* The sum of their costs. */
} wg_queue_t;

/* Takes over the caller's reference. */
void wg_queue_push(wg_queue_t *queue, wg_batch_t *batch);
/* Hands over a reference; NULL if empty. */
wg_batch_t *wg_queue_pop(wg_queue_t *queue);
static inline wg_batch_t *wg_queue_at(const wg_queue_t *queue, size_t index)
{
    return queue->slots[(queue->head + index) & (queue->capacity - 1)];
}
/* Takes over the caller's reference, and releases the batch that was there. */
void wg_queue_replace(wg_queue_t *queue, size_t index, wg_batch_t *batch);
void wg_queue_clear(wg_queue_t *queue);
