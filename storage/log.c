#include "storage/internal.h"

/* Eviction takes whole chunks, so none may be more than this share of a limit. */
enum { CHUNKS_PER_LIMIT = 8 };

wg_log_t *wg_log_of(wg_store_t *store, uint64_t id)
{
    wg_log_t *log = wg_map_get(&store->logs, WG_KEY(id));
    if (!log) {
        log = WG_NEW(wg_log_t);
        log->store = store;
        log->id = id;
        wg_task_init(&log->age, store->loop, wg_eviction_review, log);
        wg_map_put(&store->logs, WG_KEY(id), log);
    }
    return log;
}

static void drop_sealed(wg_sealed_t *sealed)
{
    wg_list_remove(&sealed->link);
    wg_blob_release(sealed->bytes);
    free(sealed);
}

void wg_log_destroy(void *context)
{
    wg_log_t *log = context;
    wg_task_cancel(&log->age);
    WG_LIST_EACH (wg_sealed_t, sealed, &log->sealed, link)
        drop_sealed(sealed);
    wg_queue_clear(&log->unjournaled);
    wg_buffer_free(&log->open.bytes);
    wg_map_clear(&log->sequences, free);
    free(log->spans.items);
    free(log);
}

static void stage(wg_log_t *log, size_t bytes)
{
    if (!log->staged_link.list)
        wg_list_append(&log->store->staged.logs, &log->staged_link);
    wg_store_stage(log->store, bytes);
}

void wg_log_change_head(wg_log_t *log)
{
    log->head_changed = true;
    stage(log, 0);
}

wg_log_t *wg_log_open(wg_store_t *store, const wg_route_t *route, const wg_log_spec_t *spec)
{
    wg_log_t *log = wg_log_of(store, wg_route_id(route));
    if (!log->name.text[0] || log->spec.max_bytes != spec->max_bytes ||
        log->spec.max_age_ns != spec->max_age_ns) {
        wg_log_change_head(log);
        wg_eviction_review(log);
    }
    log->name = wg_route_text(route);
    log->spec = *spec;
    return log;
}

void wg_log_close(wg_log_t *log)
{
    if (log)
        log->spec.synced = NULL;
}

size_t wg_log_spans(const wg_log_t *log, const wg_span_t **spans)
{
    *spans = log->spans.items;
    return log->spans.count;
}

wg_span_t *wg_log_last_span(const wg_log_t *log)
{
    return log->spans.count ? &log->spans.items[log->spans.count - 1] : NULL;
}

wg_span_t *wg_log_span_of(const wg_log_t *log, uint64_t epoch)
{
    for (size_t i = log->spans.count; i--;) {
        if (log->spans.items[i].epoch == epoch)
            return &log->spans.items[i];
    }
    return NULL;
}

wg_cursor_t wg_log_durable(const wg_log_t *log)
{
    if (!log->has_durable)
        return (wg_cursor_t){0};
    const wg_span_t *span = &log->spans.items[log->durable.span - log->first_span];
    return (wg_cursor_t){span->epoch, log->durable.offset};
}

bool wg_log_in_doubt(const wg_log_t *log)
{
    return log->in_doubt;
}

void wg_log_doubt(wg_store_t *store, const wg_route_t *route)
{
    uint64_t id = wg_route_id(route);
    wg_log_t *log = wg_map_get(&store->logs, WG_KEY(id));
    if (!log || !log->spans.count || log->in_doubt)
        return;
    log->in_doubt = true;
    wg_log_change_head(log);
}

uint64_t wg_log_bytes(const wg_log_t *log)
{
    return log->written_bytes - WG_MIN(log->written_bytes, log->evicted.bytes) +
           log->open.bytes.size;
}

/* Stages the chunk, with `tail` after its bytes, and empties it. */
static void write_chunk(wg_log_t *log, wg_log_chunk_t *chunk, wg_kv_piece_t tail)
{
    wg_store_t *store = log->store;
    wg_sealed_t *sealed = WG_NEW(wg_sealed_t);
    sealed->extent = chunk->extent;
    sealed->mark = store->staged_mark;
    sealed->bytes = wg_blob_create(chunk->bytes.size);
    memcpy(sealed->bytes->data, chunk->bytes.data, chunk->bytes.size);
    wg_list_append(&log->sealed, &sealed->link);

    wg_store_key_t key = wg_key_of_chunk(log->id, &chunk->extent);
    wg_kv_piece_t head = {wg_bytes(sealed->bytes->data, sealed->bytes->size), sealed->bytes};
    wg_kv_put_pieces(&store->staged.txn, wg_key_bytes(&key), head, tail);
    sealed->cost = wg_chunk_cost(head.bytes.size + tail.bytes.size + WG_KV_CHECKSUM_BYTES);
    log->written_bytes += sealed->cost;
    wg_buffer_free(&chunk->bytes);
    wg_log_change_head(log);
}

static void seal_with(wg_log_t *log, wg_kv_piece_t tail)
{
    log->store->staged.bytes -= log->unjournaled.bytes;
    wg_queue_clear(&log->unjournaled);
    wg_list_remove(&log->journal_link);
    write_chunk(log, &log->open, tail);
}

void wg_log_seal(wg_log_t *log)
{
    if (log->open.bytes.size)
        seal_with(log, (wg_kv_piece_t){0});
}

static bool is_ripe(const wg_log_t *log, size_t size)
{
    int64_t last_ns = log->open.extent.utc_ns, age_ns = log->spec.max_age_ns;
    return wg_chunk_packs_well(size) ||
           (log->spec.max_bytes && size >= log->spec.max_bytes / CHUNKS_PER_LIMIT) ||
           (age_ns && log->opened_utc_ns != WG_NO_TIME && last_ns > log->opened_utc_ns &&
            (uint64_t)last_ns - (uint64_t)log->opened_utc_ns > (uint64_t)age_ns / CHUNKS_PER_LIMIT);
}

static void forget_oldest_incarnation(wg_log_t *log)
{
    uint64_t incarnation;
    memcpy(&incarnation, WG_OWNER(log->sequences.entries.first, wg_entry_t, link)->key,
           sizeof incarnation);
    free(wg_map_remove(&log->sequences, WG_KEY(incarnation)));
    wg_store_key_t key = wg_key_of_log(log->id, WG_PART_SEQUENCE);
    wg_key_add(&key, incarnation);
    wg_kv_erase(&log->store->staged.txn, wg_key_bytes(&key));
    wg_log_change_head(log);
}

void wg_log_note_sequence(wg_log_t *log, uint64_t incarnation, uint64_t next)
{
    wg_sequence_t *sequence = wg_map_get(&log->sequences, WG_KEY(incarnation));
    if (!sequence || sequence->turn != log->last_turn) {
        sequence =
            sequence ? wg_map_remove(&log->sequences, WG_KEY(incarnation)) : WG_NEW(wg_sequence_t);
        sequence->turn = ++log->last_turn;
        wg_map_put(&log->sequences, WG_KEY(incarnation), sequence);
    }
    sequence->next = WG_MAX(sequence->next, next);
    sequence->changed = true;
    while (log->sequences.entries.count > WG_INCARNATIONS_KEPT)
        forget_oldest_incarnation(log);
}

uint64_t wg_log_next_sequence(const wg_log_t *log, uint64_t incarnation)
{
    const wg_sequence_t *sequence = wg_map_get(&log->sequences, WG_KEY(incarnation));
    return sequence ? sequence->next : 0;
}

void wg_log_skip_to(wg_log_t *log, uint64_t incarnation, uint64_t next_sequence)
{
    if (next_sequence <= wg_log_next_sequence(log, incarnation))
        return;
    wg_log_note_sequence(log, incarnation, next_sequence);
    wg_log_change_head(log);
}

bool wg_log_extend(wg_log_t *log, const wg_batch_t *batch)
{
    if (!log->open.bytes.size || log->opened_utc_ns == WG_NO_TIME)
        log->opened_utc_ns = wg_batch_utc(batch);
    wg_chunk_begin_entry(&log->open, batch);
    wg_log_last_span(log)->end = log->open.extent.end;
    if (batch->origin.incarnation)
        wg_log_note_sequence(log, batch->origin.incarnation, batch->sequence + batch->count);

    bool ripe = is_ripe(log, log->open.bytes.size + batch->columns.size);
    /* Sharing the blob saves a copy, but a batch that the journal replays must stay readable. */
    if (ripe && batch->blob && log->store->loaded) {
        seal_with(log, (wg_kv_piece_t){batch->columns, batch->blob});
        return false;
    }
    wg_buffer_append(&log->open.bytes, batch->columns.data, batch->columns.size);
    if (ripe)
        wg_log_seal(log);
    return !ripe;
}

void wg_log_begin(wg_log_t *log, wg_cursor_t at)
{
    WG_ASSERT(at.epoch && !wg_log_span_of(log, at.epoch));
    wg_log_seal(log);
    WG_PUSH(log->spans, (wg_span_t){at.epoch, at.offset, at.offset});
    log->in_doubt = false;
    wg_log_change_head(log);
}

void wg_log_append(wg_log_t *log, const wg_batch_t *batch)
{
    const wg_span_t *last = wg_log_last_span(log);
    WG_ASSERT(last && batch->count && batch->at.epoch == last->epoch &&
              batch->at.offset == last->end);
    wg_store_t *store = log->store;
    wg_pacer_note(&store->pacer, &log->cadence, store->staged_mark, store->loop->now_ns);
    if (wg_log_extend(log, batch)) {
        wg_queue_push(&log->unjournaled, wg_batch_retain(batch));
        stage(log, wg_batch_cost(batch));
    }
}

void wg_log_take(wg_log_t *log, wg_kv_txn_t *txn)
{
    if (log->head_changed)
        wg_log_write_head(log, txn);
    log->head_changed = false;
    if (log->spans.count)
        log->committing =
            (wg_log_place_t){log->first_span + log->spans.count - 1, wg_log_last_span(log)->end};
    else
        log->committing.span = UINT64_MAX;
}

void wg_log_commit(wg_log_t *log)
{
    if (log->committing.span != UINT64_MAX) {
        log->durable = log->committing;
        log->has_durable = true;
    }
    bool grew = false;
    WG_LIST_EACH (wg_sealed_t, sealed, &log->sealed, link) {
        if (sealed->mark > log->store->synced_mark)
            break;
        drop_sealed(sealed);
        grew = true;
    }
    bool too_large = log->spec.max_bytes && wg_log_bytes(log) > log->spec.max_bytes;
    if ((grew && too_large) || (log->spec.max_age_ns && !wg_task_pending(&log->age)))
        wg_eviction_review(log);
}

typedef struct {
    uint64_t end;
    bool sound; /* Some chunk in the range is. */
    wg_kv_txn_t *erase;
    uint64_t erased_bytes;
} overlap_t;

static bool visit_overlap(void *context, const wg_extent_t *extent, wg_bytes_t key,
                          wg_bytes_t stored)
{
    overlap_t *overlap = context;
    wg_bytes_t value;
    if (extent->first >= overlap->end)
        return false;
    if (overlap->erase) {
        wg_kv_erase(overlap->erase, key);
        overlap->erased_bytes += wg_chunk_cost(stored.size);
    } else {
        overlap->sound = wg_kv_check(key, stored, &value);
    }
    return !overlap->sound;
}

static bool overlaps(const wg_extent_t *extent, wg_cursor_t from, uint64_t end)
{
    return extent->epoch == from.epoch && extent->first < end && extent->end > from.offset;
}

/* False if the range has been evicted or repaired since it was read. */
static bool is_damaged(wg_log_t *log, wg_cursor_t from, uint64_t end)
{
    const wg_span_t *span = wg_log_span_of(log, from.epoch);
    if (!span || from.offset < span->first || end > span->end ||
        (log->open.bytes.size && overlaps(&log->open.extent, from, end)))
        return false;
    WG_LIST_EACH (wg_sealed_t, sealed, &log->sealed, link) {
        if (overlaps(&sealed->extent, from, end))
            return false;
    }
    overlap_t overlap = {.end = end};
    wg_chunks_scan(log->store->kv, log->id, from, visit_overlap, &overlap);
    return !overlap.sound;
}

void wg_log_repair(wg_log_t *log, const wg_queue_t *batches)
{
    if (!batches->count)
        return;
    wg_cursor_t from = wg_queue_at(batches, 0)->at;
    uint64_t end = wg_batch_end(wg_queue_at(batches, batches->count - 1)).offset;
    if (!is_damaged(log, from, end))
        return;
    overlap_t overlap = {.end = end, .erase = &log->store->staged.txn};
    wg_chunks_scan(log->store->kv, log->id, from, visit_overlap, &overlap);
    log->written_bytes -= WG_MIN(log->written_bytes, overlap.erased_bytes);

    wg_log_chunk_t chunk = {0};
    for (size_t i = 0; i < batches->count; i++) {
        const wg_batch_t *batch = wg_queue_at(batches, i);
        wg_chunk_begin_entry(&chunk, batch);
        wg_buffer_append(&chunk.bytes, batch->columns.data, batch->columns.size);
        if (i + 1 == batches->count || wg_chunk_packs_well(chunk.bytes.size))
            write_chunk(log, &chunk, (wg_kv_piece_t){0});
    }
}
