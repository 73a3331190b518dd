#include <inttypes.h>

#include "storage/internal.h"

enum { READ_BYTES = 1 << 20 };

struct wg_log_read {
    wg_log_t *log;
    wg_link_t link;
    wg_task_t task;
    wg_callback_t *done; /* NULL once cancelled. */
    void *context;

    wg_cursor_t at; /* The next offset to add to `into`. */
    uint64_t limit;
    wg_queue_t *into;
    wg_kv_fetch_t fetch;
    bool fetching;

    wg_cursor_t *found; /* Set for a search, which reads into `searched`. */
    int64_t utc_ns;
    wg_queue_t searched;
};

static void destroy(wg_log_read_t *read)
{
    wg_list_remove(&read->link);
    wg_task_cancel(&read->task);
    wg_kv_fetch_clear(&read->fetch);
    wg_queue_clear(&read->searched);
    free(read);
}

void wg_reads_destroy(wg_store_t *store)
{
    WG_LIST_EACH (wg_log_read_t, read, &store->reads, link)
        destroy(read);
}

void wg_log_cancel(wg_log_read_t *read)
{
    if (read && read->fetching)
        read->done = NULL;
    else if (read)
        destroy(read);
}

static void finish(wg_log_read_t *read)
{
    wg_callback_t *done = read->done;
    void *context = read->context;
    destroy(read);
    done(context);
}

static uint64_t number_of(const wg_log_t *log, const wg_span_t *span)
{
    return log->first_span + (uint64_t)(span - log->spans.items);
}

static uint64_t durable_end(const wg_log_t *log, const wg_span_t *span)
{
    uint64_t number = number_of(log, span);
    if (!log->has_durable || number > log->durable.span)
        return span->first;
    return number == log->durable.span ? log->durable.offset : span->end;
}

static void add_gap(wg_log_read_t *read, uint64_t end, wg_gap_cause_t cause)
{
    if (end <= read->at.offset)
        return;
    uint64_t count = end - read->at.offset;
    wg_queue_push(read->into, wg_batch_create_gap(read->at, count, (wg_gap_t){cause, count}));
    read->at.offset = end;
}

/* Accounts for records that the disk did not give. It may have evicted them in a commit of which
 * the log has yet to hear. */
static void add_missing(wg_log_read_t *read, uint64_t end)
{
    wg_log_t *log = read->log;
    const wg_span_t *span = wg_log_span_of(log, read->at.epoch);
    wg_log_place_t evicted = log->evicting.until;
    end = WG_MIN(end, read->limit);
    if (!span || number_of(log, span) < evicted.span)
        add_gap(read, end, WG_GAP_EVICTED);
    else if (number_of(log, span) == evicted.span)
        add_gap(read, WG_MIN(end, evicted.offset), WG_GAP_EVICTED);
    if (read->at.offset >= end)
        return;
    ++*log->store->counters.damage;
    wg_log(log->store->loop, WG_LOG_WARNING,
           "the store cannot read %" PRIu64 " records of %s from offset %" PRIu64,
           end - read->at.offset, log->name.text, read->at.offset);
    add_gap(read, end, WG_GAP_DAMAGED);
}

static void add_chunk(wg_log_read_t *read, wg_bytes_t bytes, wg_blob_t *blob)
{
    wg_batch_context_t context = {0};
    wg_batch_t *batch;
    while (read->at.offset < read->limit && (batch = wg_entry_take(&context, &bytes, blob))) {
        uint64_t end = wg_batch_end(batch).offset;
        if (batch->at.epoch == read->at.epoch && batch->at.offset <= read->at.offset &&
            end > read->at.offset) {
            wg_queue_push(read->into, batch);
            read->at.offset = end;
        } else {
            wg_batch_release(batch);
        }
    }
}

/* Moves a search on to the next durable record; false if there is none. */
static bool advance_search(wg_log_read_t *read)
{
    const wg_log_t *log = read->log;
    const wg_span_t *span = wg_log_span_of(log, read->at.epoch);
    for (size_t i = span ? (size_t)(span - log->spans.items) : 0; i < log->spans.count; i++) {
        span = &log->spans.items[i];
        if (span->epoch != read->at.epoch || read->at.offset < span->first)
            read->at = (wg_cursor_t){span->epoch, span->first};
        if (read->at.offset < durable_end(log, span))
            return true;
    }
    return false;
}

static void deliver(wg_log_read_t *read)
{
    for (size_t i = 0; read->found && i < read->searched.count; i++) {
        const wg_batch_t *batch = wg_queue_at(&read->searched, i);
        int64_t utc_ns = wg_batch_utc(batch);
        if (utc_ns != WG_NO_TIME && utc_ns >= read->utc_ns) {
            *read->found = batch->at;
            read->found = NULL;
        }
    }
    if (!read->found) {
        finish(read);
        return;
    }
    wg_queue_clear(&read->searched);
    wg_task_soon(&read->task);
}

static void fetched(void *context)
{
    wg_log_read_t *read = context;
    read->fetching = false;
    if (!read->done) {
        destroy(read);
        return;
    }
    uint64_t from = read->at.offset, seen = from, id;
    for (size_t i = 0; i < read->fetch.items.count; i++) {
        const wg_kv_item_t *item = &read->fetch.items.items[i];
        wg_extent_t extent;
        if (!wg_key_parse_chunk(wg_bytes(item->key->data, item->key->size), &id, &extent))
            continue;
        seen = WG_MAX(seen, extent.end);
        if (item->value) {
            add_missing(read, extent.first);
            add_chunk(read, wg_bytes(item->value->data, item->value->size), item->value);
        }
    }
    if (!read->fetch.more)
        add_missing(read, read->limit);
    else if (read->at.offset == from)
        add_missing(read, WG_MAX(seen, from + 1));
    wg_kv_fetch_clear(&read->fetch);
    deliver(read);
}

/* Reads from a chunk in memory if it holds `read->at`, and otherwise stops the read short of it. */
static bool try_memory(wg_log_read_t *read, const wg_extent_t *extent, wg_bytes_t bytes)
{
    uint64_t from = read->at.offset;
    if (!bytes.size || extent->epoch != read->at.epoch || extent->end <= from)
        return false;
    if (extent->first > from)
        read->limit = WG_MIN(read->limit, extent->first);
    else
        add_chunk(read, bytes, NULL);
    return read->at.offset > from;
}

static bool read_at_once(wg_log_read_t *read)
{
    wg_log_t *log = read->log;
    const wg_span_t *span = wg_log_span_of(log, read->at.epoch);
    if (!span || read->at.offset < span->first) {
        /* A whole span can go between the call and its turn. */
        add_gap(read, span ? span->first : read->limit, WG_GAP_EVICTED);
        return true;
    }
    read->limit = durable_end(log, span);
    WG_LIST_EACH (wg_sealed_t, sealed, &log->sealed, link) {
        if (try_memory(read, &sealed->extent, wg_bytes(sealed->bytes->data, sealed->bytes->size)))
            return true;
    }
    return try_memory(read, &log->open.extent, wg_buffer_bytes(&log->open.bytes));
}

static void start(void *context)
{
    wg_log_read_t *read = context;
    wg_log_t *log = read->log;
    if (read->found && !advance_search(read)) {
        *read->found = wg_log_durable(log);
        finish(read);
    } else if (read_at_once(read)) {
        deliver(read);
    } else {
        wg_store_key_t key = wg_key_before_chunk(log->id, read->at);
        read->fetch = (wg_kv_fetch_t){.prefix_size = WG_CHUNK_PREFIX_BYTES,
                                      .max_bytes = READ_BYTES,
                                      .done = fetched,
                                      .context = read};
        wg_buffer_append(&read->fetch.from, key.data, key.size);
        read->fetching = true;
        log->store->kv->fetch(log->store->kv, &read->fetch);
    }
}

static wg_log_read_t *create(wg_log_t *log, wg_callback_t *done, void *context)
{
    wg_log_read_t *read = WG_NEW(wg_log_read_t);
    read->log = log;
    read->done = done;
    read->context = context;
    wg_list_append(&log->store->reads, &read->link);
    wg_task_init(&read->task, log->store->loop, start, read);
    wg_task_soon(&read->task);
    return read;
}

wg_log_read_t *wg_log_read(wg_log_t *log, wg_cursor_t from, wg_queue_t *into, wg_callback_t *done,
                           void *context)
{
    const wg_span_t *span = wg_log_span_of(log, from.epoch);
    WG_ASSERT(span && from.offset < durable_end(log, span));
    wg_log_read_t *read = create(log, done, context);
    read->at = from;
    read->limit = durable_end(log, span);
    read->into = into;
    return read;
}

static bool take_extent(void *context, const wg_extent_t *extent, wg_bytes_t key, wg_bytes_t stored)
{
    (void)key, (void)stored;
    *(wg_extent_t *)context = *extent;
    return false;
}

/* Moves `read->at` past the span's chunks that are too early, by bisection over their keys. True
 * if a later one follows. */
static bool skip_early_chunks(wg_log_read_t *read, const wg_span_t *span)
{
    bool later = false;
    for (uint64_t low = span->first, high = durable_end(read->log, span); low < high;) {
        wg_cursor_t middle = {span->epoch, low + (high - low) / 2};
        wg_extent_t extent = {0};
        wg_chunks_scan(read->log->store->kv, read->log->id, middle, take_extent, &extent);
        if (extent.epoch && extent.utc_ns < read->utc_ns) {
            low = extent.end;
            read->at = (wg_cursor_t){span->epoch, low};
        } else {
            high = middle.offset;
            later |= extent.epoch != 0;
        }
    }
    return later;
}

wg_log_read_t *wg_log_find(wg_log_t *log, int64_t utc_ns, wg_cursor_t *found, wg_callback_t *done,
                           void *context)
{
    wg_log_read_t *read = create(log, done, context);
    read->found = found;
    read->utc_ns = utc_ns;
    read->into = &read->searched;
    for (size_t i = 0; i < log->spans.count && !skip_early_chunks(read, &log->spans.items[i]);)
        i++;
    return read;
}
