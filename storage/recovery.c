/* Start-up. It reads the logs' heads and the journal, and walks the chunks only after damage. */
#include <inttypes.h>

#include "core/base/varint.h"
#include "storage/internal.h"

typedef struct {
    wg_store_t *store;
    bool damaged;
    bool replaced;     /* By a salvage or a restore, so any value may be stale or missing. */
    bool lost_records; /* Possibly from the end of any log. */
    WG_VECTOR(int64_t) span_times; /* For the spans of `dating`, to order them. */
    const wg_log_t *dating;
} loading_t;

static bool note_any(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    (void)key, (void)stored;
    *(bool *)context = true;
    return false;
}

/* Leaves `identity` at 0 if the store has none. */
static wg_status_t read_format(loading_t *loading, uint64_t *identity, wg_error_t *error)
{
    wg_kv_t *kv = loading->store->kv;
    wg_store_key_t key = wg_key_of(WG_KEY_FORMAT);
    wg_buffer_t value = {0};
    uint64_t format = 0;
    if (wg_kv_get(kv, wg_key_bytes(&key), &value) == WG_OK) {
        wg_bytes_t in = wg_buffer_bytes(&value);
        if (wg_varint_take(&in, &format))
            wg_varint_take(&in, identity);
    } else {
        kv->scan(kv, (wg_bytes_t){0}, note_any, &loading->damaged);
    }
    wg_buffer_free(&value);
    if (format > WG_STORE_FORMAT)
        return wg_fail(error, WG_UNSUPPORTED,
                       "the store has format %" PRIu64 ", and this version reads up to %d; it is "
                       "untouched, so run a newer wiregraph or use another data directory",
                       format, WG_STORE_FORMAT);
    return WG_OK;
}

static void draw_identity(wg_store_t *store)
{
    store->identity = wg_random(store->loop) | 1;
    wg_buffer_t value = {0};
    wg_varint_put(&value, WG_STORE_FORMAT);
    wg_varint_put(&value, store->identity);
    wg_store_key_t key = wg_key_of(WG_KEY_FORMAT);
    wg_kv_put(&store->staged.txn, wg_key_bytes(&key), wg_buffer_bytes(&value));
    wg_buffer_free(&value);
    wg_store_stage(store, 0);
}

/* A log is headless until its head has been read. */
static wg_log_t *found_log(wg_store_t *store, uint64_t id)
{
    bool known = wg_map_get(&store->logs, WG_KEY(id));
    wg_log_t *log = wg_log_of(store, id);
    log->headless |= !known;
    return log;
}

static bool load_log_part(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    loading_t *loading = context;
    if (key.data[0] != WG_KEY_LOG)
        return false;
    if (key.size < WG_LOG_KEY_BYTES)
        return true;
    wg_log_t *log = found_log(loading->store, wg_key_number(key, 1));
    wg_bytes_t value;
    if (!wg_kv_check(key, stored, &value) || !wg_log_load_part(log, key, value)) {
        loading->damaged = log->forgetful = true;
        wg_kv_erase(&loading->store->staged.txn, key);
    } else if (key.data[WG_LOG_KEY_BYTES - 1] == WG_PART_HEAD) {
        log->headless = false;
    }
    return true;
}

/* Chunks come in the order of their epochs' numbers, which says nothing of their history. */
static void add_span_by_time(loading_t *loading, wg_log_t *log, const wg_extent_t *extent)
{
    if (loading->dating != log)
        loading->span_times.count = 0;
    loading->dating = log;
    WG_PUSH(log->spans, (wg_span_t){0});
    WG_PUSH(loading->span_times, 0);
    size_t at = log->spans.count - 1;
    for (; at && loading->span_times.items[at - 1] > extent->utc_ns; at--) {
        log->spans.items[at] = log->spans.items[at - 1];
        loading->span_times.items[at] = loading->span_times.items[at - 1];
    }
    log->spans.items[at] = (wg_span_t){extent->epoch, extent->first, extent->end};
    loading->span_times.items[at] = extent->utc_ns;
}

/* So that a publisher that sends its last records again is still recognised. */
static void recall_sequences(wg_log_t *log, wg_bytes_t key, wg_bytes_t stored)
{
    wg_batch_context_t context = {0};
    wg_bytes_t in;
    if (!wg_kv_check(key, stored, &in))
        return;
    for (wg_batch_t *batch; (batch = wg_entry_take(&context, &in, NULL)); wg_batch_release(batch)) {
        if (batch->origin.incarnation)
            wg_log_note_sequence(log, batch->origin.incarnation, batch->sequence + batch->count);
    }
}

static bool count_chunk(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    loading_t *loading = context;
    uint64_t id;
    wg_extent_t extent;
    if (key.data[0] != WG_KEY_CHUNK)
        return false;
    if (!wg_key_parse_chunk(key, &id, &extent) || !extent.epoch)
        return true;
    wg_log_t *log = found_log(loading->store, id);
    wg_span_t *span = wg_log_span_of(log, extent.epoch);
    if (span && log->headless)
        span->end = WG_MAX(span->end, extent.end);
    else if (log->headless)
        add_span_by_time(loading, log, &extent);
    /* A salvage may bring back one that was evicted, or never committed. */
    if (!log->headless && (!span || extent.end <= span->first || extent.end > span->end)) {
        wg_kv_erase(&loading->store->staged.txn, key);
        return true;
    }
    log->written_bytes += wg_chunk_cost(stored.size);
    if (log->headless || log->forgetful)
        recall_sequences(log, key, stored);
    return true;
}

/* Rebuilds from the chunks what the logs' own values no longer tell. */
static void recount(loading_t *loading)
{
    wg_store_t *store = loading->store;
    WG_MAP_EACH (entry, &store->logs) {
        wg_log_t *log = entry->value;
        log->written_bytes = log->evicted.bytes;
        log->forgetful |= !log->sequences.entries.count;
        if (log->headless) {
            log->spans.count = 0;
            log->first_span = log->evicted.until.span + 1;
        }
    }
    wg_store_key_t key = wg_key_of(WG_KEY_CHUNK);
    store->kv->scan(store->kv, wg_key_bytes(&key), count_chunk, loading);
    free(loading->span_times.items);
}

static bool load_journal_value(void *context, wg_bytes_t key, wg_bytes_t stored)
{
    loading_t *loading = context;
    wg_bytes_t value;
    if (key.data[0] != WG_KEY_JOURNAL)
        return false;
    bool sound = wg_kv_check(key, stored, &value);
    if (!wg_journal_replay(loading->store, wg_key_number(key, 1), sound ? &value : NULL)) {
        loading->lost_records = true;
        wg_kv_erase(&loading->store->staged.txn, key);
    }
    return true;
}

static void scan_kind(loading_t *loading, uint8_t kind, wg_kv_visit_t *visit)
{
    wg_store_key_t key = wg_key_of(kind);
    if (!loading->store->kv->scan(loading->store->kv, wg_key_bytes(&key), visit, loading))
        loading->damaged = loading->lost_records = true;
}

static void take_doubt(loading_t *loading)
{
    wg_store_key_t key = wg_key_of(WG_KEY_DOUBT);
    wg_buffer_t value = {0};
    if (wg_kv_get(loading->store->kv, wg_key_bytes(&key), &value) != WG_NOT_FOUND) {
        loading->damaged = loading->lost_records = loading->replaced = true;
        wg_kv_erase(&loading->store->staged.txn, wg_key_bytes(&key));
    }
    wg_buffer_free(&value);
}

static void load_timeline(wg_store_t *store)
{
    wg_store_key_t key = wg_key_of(WG_KEY_TIMES);
    wg_buffer_t value = {0};
    if (wg_kv_get(store->kv, wg_key_bytes(&key), &value) == WG_OK)
        wg_timeline_decode(&store->timeline, wg_buffer_bytes(&value));
    wg_buffer_free(&value);
}

static void settle(const loading_t *loading, wg_log_t *log)
{
    if (loading->lost_records || log->headless) {
        log->in_doubt = true;
        wg_log_seal(log);
    }
    if (loading->damaged || loading->lost_records || log->headless)
        wg_log_change_head(log);
    log->headless = false;
    log->has_durable = log->spans.count > 0;
    if (log->has_durable)
        log->durable =
            (wg_log_place_t){log->first_span + log->spans.count - 1, wg_log_last_span(log)->end};
    wg_eviction_review(log);
}

wg_status_t wg_store_load(wg_store_t *store, wg_error_t *error)
{
    loading_t loading = {.store = store};
    uint64_t identity = 0;
    WG_TRY(read_format(&loading, &identity, error));
    take_doubt(&loading);
    load_timeline(store);
    scan_kind(&loading, WG_KEY_LOG, load_log_part);
    WG_MAP_EACH (entry, &store->logs) {
        wg_eviction_apply(entry->value);
        loading.damaged |= ((wg_log_t *)entry->value)->headless;
    }
    if (loading.damaged)
        recount(&loading);
    scan_kind(&loading, WG_KEY_JOURNAL, load_journal_value);
    WG_MAP_EACH (entry, &store->logs)
        settle(&loading, entry->value);

    if (loading.damaged || loading.lost_records) {
        wg_log(store->loop, WG_LOG_WARNING,
               "the store was damaged or restored; readers get a gap for whatever it lacks");
        wg_store_stage(store, 0);
    }
    store->identity = identity;
    if (!identity || loading.replaced)
        draw_identity(store);
    store->loaded = true;
    return WG_OK;
}
