/* The retained history of one route. Columns are stored as they come, undecoded. */
#pragma once

#include "core/model/batch.h"
#include "storage/store.h"

typedef struct wg_log wg_log_t;
typedef struct wg_log_read wg_log_read_t;

/* What a log holds of one epoch: offsets from `first` up to `end`. */
typedef struct {
    uint64_t epoch, first, end;
} wg_span_t;

typedef struct {
    uint64_t max_bytes;
    int64_t max_age_ns; /* 0 for no limit. A record of unknown age is not evicted by age. */
    /* Called after each commit that held some of this log. */
    wg_callback_t *synced;
    void *context;
} wg_log_spec_t;

/* Finds or makes the log. Opening it again replaces the spec. It lives as long as the store. */
wg_log_t *wg_log_open(wg_store_t *store, const wg_route_t *route, const wg_log_spec_t *spec);
/* Stops the callback; the history stays, within its limits. */
void wg_log_close(wg_log_t *log);

/* The epochs held, oldest first, with what is only staged. Valid until the next change or turn.
 * The last is never forgotten, even when all of it is evicted. */
size_t wg_log_spans(const wg_log_t *log, const wg_span_t **spans);
/* Where the durable part ends; epoch 0 if nothing is. */
wg_cursor_t wg_log_durable(const wg_log_t *log);
/* True if records may have followed the last span and been lost, after a salvage or a restore.
 * The owner must then begin an epoch, which clears this. */
bool wg_log_in_doubt(const wg_log_t *log);
/* Makes that true of the route's log, if it has one: records may now pass it by. */
void wg_log_doubt(wg_store_t *store, const wg_route_t *route);
/* True if a full disk has cost it records that its limits would have kept. */
bool wg_log_was_cut_short(const wg_log_t *log);
uint64_t wg_log_bytes(const wg_log_t *log);

/* Starts a span of an epoch that the log does not hold. */
void wg_log_begin(wg_log_t *log, wg_cursor_t at);
/* Retains the batch, which must start where the last span ends and cover at least one offset.
 * It may be a gap. It is always taken: check wg_store_has_room first. */
void wg_log_append(wg_log_t *log, const wg_batch_t *batch);
/* The sequence number after the last one appended by that incarnation, or 0. Durable with the
 * records, for the 256 incarnations that wrote last. */
uint64_t wg_log_next_sequence(const wg_log_t *log, uint64_t incarnation);
/* Raises that number, past records that the owner has taken but does not keep. */
void wg_log_skip_to(wg_log_t *log, uint64_t incarnation, uint64_t next_sequence);

/* Appends to `into` durable batches of `from`'s epoch, in order and without holes, the first of
 * which contains `from`: about 1 MiB of them, and at least one. Records that are evicted or cannot
 * be read come as gaps. Then calls `done`. `from` must be before the durable end of a span. */
wg_log_read_t *wg_log_read(wg_log_t *log, wg_cursor_t from, wg_queue_t *into, wg_callback_t *done,
                           void *context);
/* Sets `found` to the first durable batch ingested at or after that time, or to the durable end.
 * Then calls `done`. */
wg_log_read_t *wg_log_find(wg_log_t *log, int64_t utc_ns, wg_cursor_t *found, wg_callback_t *done,
                           void *context);
/* Before `done` has been called. Accepts NULL. */
void wg_log_cancel(wg_log_read_t *read);

/* Puts good batches from a copy in place of what wg_log_read gave as one damaged gap. They must
 * cover exactly that gap. */
void wg_log_repair(wg_log_t *log, const wg_queue_t *batches);
