/* Eviction takes a log's oldest committed chunks. It is planned afresh for each attempt to commit,
 * while nothing else is being written, and takes effect in memory only once that has succeeded. */
#include "storage/internal.h"

enum { CHUNKS_PER_COMMIT = 4096, ABSENCES_PER_LIMIT = 8 };

/* The wall clock may be set or stepped, so a distant expiry is looked at again. */
#define AGE_CHECK_MIN_NS WG_MS(100)
#define AGE_CHECK_MAX_NS WG_SECONDS(60)

typedef struct {
    wg_log_t *log;
    wg_kv_txn_t *txn;
    uint64_t wanted_bytes;
    int64_t expired_ns; /* Chunks before this are too old; WG_NO_TIME if none is. */
    size_t chunks_left;
    bool keep_newest, forced;

    /* Chunks of unknown age are taken on trial: one that is too old after them proves them so. */
    wg_evicted_t trial;
    size_t proven_changes;
    int64_t next_utc_ns; /* Of the chunk that it stopped at. */
    bool stopped;
} sweep_t;

/* A date in the future tells nothing of an age. */
static bool is_dated(const wg_log_t *log, const wg_extent_t *extent)
{
    int64_t utc_ns = wg_loop_utc(log->store->loop);
    return extent->utc_ns != WG_NO_TIME &&
           (utc_ns <= 0 || extent->utc_ns <= utc_ns ||
            extent->utc_ns - utc_ns <= log->spec.max_age_ns / ABSENCES_PER_LIMIT);
}

static bool sweep_chunk(void *context, const wg_extent_t *extent, wg_bytes_t key, wg_bytes_t stored)
{
    sweep_t *sweep = context;
    wg_log_t *log = sweep->log;
    const wg_span_t *span = &log->spans.items[sweep->trial.until.span - log->first_span];
    bool newest = span == wg_log_last_span(log) && extent->end >= span->end;
    bool dated = is_dated(log, extent);
    bool due = (dated && extent->utc_ns < sweep->expired_ns) ||
               (sweep->trial.bytes - log->evicted.bytes < sweep->wanted_bytes &&
                !(newest && sweep->keep_newest));
    if (!sweep->chunks_left || (!due && (dated || sweep->expired_ns == WG_NO_TIME))) {
        sweep->next_utc_ns = extent->utc_ns;
        sweep->stopped = true;
        return false;
    }
    sweep->chunks_left--;
    wg_kv_erase(sweep->txn, key);
    sweep->trial.until.offset = WG_MIN(extent->end, span->end);
    sweep->trial.bytes += wg_chunk_cost(stored.size);
    if (due) {
        log->evicting = sweep->trial;
        sweep->proven_changes = sweep->txn->changes.count;
    }
    return true;
}

/* Returns the bytes that it will free. */
static uint64_t run_sweep(sweep_t *sweep)
{
    wg_log_t *log = sweep->log;
    sweep->trial = log->evicted;
    sweep->trial.forced = sweep->forced;
    sweep->proven_changes = sweep->txn->changes.count;
    sweep->next_utc_ns = WG_NO_TIME;
    size_t durable_spans = log->has_durable ? log->durable.span - log->first_span + 1 : 0;
    for (size_t i = 0; i < durable_spans && !sweep->stopped; i++) {
        sweep->trial.until.span = log->first_span + i;
        wg_chunks_scan(log->store->kv, log->id, (wg_cursor_t){log->spans.items[i].epoch, 0},
                       sweep_chunk, sweep);
    }
    wg_kv_truncate(sweep->txn, sweep->proven_changes);
    if (log->evicting.bytes != log->evicted.bytes) {
        wg_log_write_evicted(log, sweep->txn);
        wg_list_append(&log->store->evicting, &log->evict_link);
    }
    return log->evicting.bytes - log->evicted.bytes;
}

static int64_t expired_before(wg_log_t *log)
{
    wg_store_t *store = log->store;
    int64_t limit_ns = log->spec.max_age_ns;
    if (!limit_ns)
        return WG_NO_TIME;
    wg_store_watch_clock(store, limit_ns / ABSENCES_PER_LIMIT / 2);
    return store->timeline.running
               ? wg_timeline_ago(&store->timeline, limit_ns, limit_ns / ABSENCES_PER_LIMIT)
               : WG_NO_TIME;
}

void wg_eviction_review(void *context)
{
    wg_log_t *log = context;
    int64_t utc_ns = log->open.extent.utc_ns;
    int64_t expired_ns = expired_before(log);
    /* A date in the future would pass to all that is added to the chunk. */
    if (utc_ns != WG_NO_TIME && expired_ns != WG_NO_TIME &&
        (utc_ns < expired_ns || !is_dated(log, &log->open.extent)))
        wg_log_seal(log);
    wg_list_append(&log->store->reviews, &log->review_link);
    wg_store_schedule(log->store);
}

static void watch_age(wg_log_t *log, int64_t oldest_ns, int64_t expired_ns)
{
    if (!log->spec.max_age_ns || !wg_log_bytes(log) || log->sealed.count) {
        wg_task_cancel(&log->age); /* The log's next commit sets it again. */
        return;
    }
    if (oldest_ns == WG_NO_TIME && log->open.bytes.size)
        oldest_ns = log->open.extent.utc_ns;
    int64_t wait_ns = AGE_CHECK_MAX_NS;
    if (oldest_ns != WG_NO_TIME && expired_ns != WG_NO_TIME && oldest_ns < expired_ns + wait_ns)
        wait_ns = oldest_ns < expired_ns ? 0 : oldest_ns - expired_ns;
    wg_task_after(&log->age, wait_ns + AGE_CHECK_MIN_NS);
}

void wg_eviction_plan(wg_store_t *store, wg_kv_txn_t *txn)
{
    size_t chunks_left = CHUNKS_PER_COMMIT;
    WG_LIST_EACH (wg_log_t, log, &store->reviews, review_link) {
        uint64_t bytes = wg_log_bytes(log), limit = log->spec.max_bytes;
        sweep_t sweep = {.log = log,
                         .txn = txn,
                         .wanted_bytes = limit && bytes > limit ? bytes - limit : 0,
                         .expired_ns = expired_before(log),
                         .chunks_left = chunks_left,
                         .keep_newest = true};
        bool freed = run_sweep(&sweep) > 0;
        watch_age(log, sweep.next_utc_ns, sweep.expired_ns);
        if (freed && !sweep.chunks_left)
            return; /* This log and the rest are looked at again for the next commit. */
        if (freed)
            chunks_left = sweep.chunks_left;
        wg_list_remove(&log->review_link);
    }
}

/* Without what has yet to reach the disk. */
static uint64_t evictable_bytes(const wg_log_t *log)
{
    uint64_t bytes = log->has_durable ? wg_log_bytes(log) - log->open.bytes.size : 0;
    WG_LIST_EACH (wg_sealed_t, sealed, &log->sealed, link)
        bytes -= WG_MIN(bytes, sealed->cost);
    return bytes;
}

static uint64_t bytes_above(const wg_store_t *store, uint64_t level)
{
    uint64_t bytes = 0;
    WG_MAP_EACH (entry, &store->logs)
        bytes += WG_MAX(evictable_bytes(entry->value), level) - level;
    return bytes;
}

uint64_t wg_eviction_stock(const wg_store_t *store)
{
    return bytes_above(store, 0);
}

/* The highest size such that cutting all logs down to it frees that much. */
static uint64_t level_for(const wg_store_t *store, uint64_t bytes)
{
    uint64_t low = 0;
    for (uint64_t high = wg_eviction_stock(store); low < high;) {
        uint64_t middle = high - (high - low) / 2;
        if (bytes_above(store, middle) >= bytes)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Cuts logs down to `level` until `pattern` has what it wants. */
static uint64_t cut_down(wg_store_t *store, uint64_t level, sweep_t pattern)
{
    uint64_t freed = 0;
    WG_MAP_EACH (entry, &store->logs) {
        uint64_t bytes = evictable_bytes(entry->value);
        if (bytes <= level || freed >= pattern.wanted_bytes || !pattern.chunks_left)
            continue;
        sweep_t sweep = pattern;
        sweep.log = entry->value;
        sweep.wanted_bytes = WG_MIN(bytes - level, pattern.wanted_bytes - freed);
        freed += run_sweep(&sweep);
        pattern.chunks_left = sweep.chunks_left;
    }
    return freed;
}

uint64_t wg_eviction_plan_relief(wg_store_t *store, wg_kv_txn_t *txn, uint64_t bytes, size_t chunks)
{
    sweep_t pattern = {.txn = txn,
                       .wanted_bytes = bytes,
                       .expired_ns = WG_NO_TIME,
                       .chunks_left = chunks,
                       .keep_newest = true,
                       .forced = true};
    uint64_t level = level_for(store, bytes), freed = cut_down(store, level, pattern);
    /* A log's newest chunk goes only when no log has an older one. */
    if (!freed)
        freed = cut_down(store, 0, pattern);
    pattern.keep_newest = false;
    return freed ? freed : cut_down(store, level, pattern);
}

bool wg_log_was_cut_short(const wg_log_t *log)
{
    return log->evicted.forced;
}

void wg_eviction_apply(wg_log_t *log)
{
    wg_log_place_t until = log->evicted.until;
    log->evicting = log->evicted;
    if (until.span < log->first_span || until.span - log->first_span >= log->spans.count)
        return;
    size_t dropped = until.span - log->first_span;
    log->spans.count -= dropped;
    log->first_span = until.span;
    wg_span_t *spans = log->spans.items;
    memmove(spans, spans + dropped, log->spans.count * sizeof *spans);
    spans->first = WG_MAX(spans->first, WG_MIN(until.offset, spans->end));
}

void wg_eviction_settle(wg_store_t *store, bool committed)
{
    WG_LIST_EACH (wg_log_t, log, &store->evicting, evict_link) {
        wg_list_remove(&log->evict_link);
        if (committed) {
            *store->counters.evicted_bytes += log->evicting.bytes - log->evicted.bytes;
            log->evicted = log->evicting;
            wg_eviction_apply(log);
        } else {
            log->evicting = log->evicted;
            wg_list_append(&store->reviews, &log->review_link);
        }
    }
}
