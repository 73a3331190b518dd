/* A journal value is a run of route ids, each followed by one entry as in a chunk. */
#include "core/base/varint.h"
#include "storage/internal.h"

/* The journal is replayed at every start, so it is bounded: by enough for each log that uses it to
 * fill a chunk at the common pace. A log that is slower is sealed early. */
enum { BASE_BYTES = 512 << 10, BYTES_PER_LOG = 16 << 10, ENTRY_COST = 32, ID_BYTES = 8 };

static wg_store_key_t key_of(uint64_t serial)
{
    wg_store_key_t key = wg_key_of(WG_KEY_JOURNAL);
    wg_key_add(&key, serial);
    return key;
}

static void remember(wg_store_t *store, uint64_t serial, size_t size)
{
    wg_journal_entry_t *entry = WG_NEW(wg_journal_entry_t);
    *entry = (wg_journal_entry_t){.serial = serial, .size = size + ENTRY_COST};
    wg_list_append(&store->journal, &entry->link);
    store->journal_bytes += entry->size;
    store->next_journal = serial + 1;
}

static void forget(wg_store_t *store, wg_journal_entry_t *entry)
{
    store->journal_bytes -= entry->size;
    wg_list_remove(&entry->link);
    free(entry);
}

static void depend(wg_log_t *log, uint64_t serial)
{
    if (log->journal_link.list)
        return;
    log->first_journal = serial;
    wg_list_append(&log->store->journaled, &log->journal_link);
}

static void trim(wg_store_t *store)
{
    size_t limit = BASE_BYTES + BYTES_PER_LOG * store->journaled.count;
    if (store->capacity_bytes)
        limit = wg_store_share(store, limit);
    WG_LIST_EACH (wg_journal_entry_t, entry, &store->journal, link) {
        wg_log_t *log;
        while ((log = WG_OWNER(store->journaled.first, wg_log_t, journal_link)) &&
               log->first_journal <= entry->serial) {
            if (store->journal_bytes <= limit)
                return;
            wg_log_seal(log);
        }
        wg_store_key_t key = key_of(entry->serial);
        wg_kv_erase(&store->staged.txn, wg_key_bytes(&key));
        forget(store, entry);
    }
}

void wg_journal_write(wg_store_t *store)
{
    trim(store);
    wg_buffer_t value = {0};
    wg_batch_context_t context = {0};
    WG_LIST_EACH (wg_log_t, log, &store->staged.logs, staged_link) {
        store->staged.bytes -= log->unjournaled.bytes;
        for (wg_batch_t *batch; (batch = wg_queue_pop(&log->unjournaled));) {
            wg_le_store(wg_buffer_reserve(&value, ID_BYTES), log->id, ID_BYTES);
            value.size += ID_BYTES;
            wg_entry_begin(&context, batch, &value);
            wg_buffer_append(&value, batch->columns.data, batch->columns.size);
            wg_batch_release(batch);
            depend(log, store->next_journal);
        }
    }
    if (value.size) {
        wg_store_key_t key = key_of(store->next_journal);
        wg_kv_put(&store->staged.txn, wg_key_bytes(&key), wg_buffer_bytes(&value));
        remember(store, store->next_journal, value.size);
    }
    wg_buffer_free(&value);
}

static void replay_batch(wg_log_t *log, const wg_batch_t *batch, uint64_t serial)
{
    if (log->headless && !wg_log_span_of(log, batch->at.epoch))
        wg_log_begin(log, batch->at);
    const wg_span_t *last = wg_log_last_span(log);
    if (!last || last->epoch != batch->at.epoch || batch->at.offset < last->end)
        return; /* It has been sealed since. */
    if (batch->at.offset > last->end) {
        /* What is between was in a damaged value, and will read as a gap. */
        wg_log_seal(log);
        wg_log_change_head(log);
    }
    if (wg_log_extend(log, batch))
        depend(log, serial);
}

bool wg_journal_replay(wg_store_t *store, uint64_t serial, const wg_bytes_t *value)
{
    remember(store, serial, value ? value->size : 0);
    if (!value)
        return false;
    wg_batch_context_t context = {0};
    for (wg_bytes_t in = *value; in.size;) {
        if (in.size < ID_BYTES)
            return false;
        uint64_t id = wg_le_load(in.data, ID_BYTES);
        in = wg_bytes(in.data + ID_BYTES, in.size - ID_BYTES);
        wg_batch_t *batch = wg_entry_take(&context, &in, NULL);
        if (!batch)
            return false;
        bool known = wg_map_get(&store->logs, WG_KEY(id));
        wg_log_t *log = wg_log_of(store, id);
        log->headless |= !known;
        if (batch->at.epoch && batch->count)
            replay_batch(log, batch, serial);
        wg_batch_release(batch);
    }
    return true;
}

void wg_journal_clear(wg_store_t *store)
{
    WG_LIST_EACH (wg_journal_entry_t, entry, &store->journal, link)
        forget(store, entry);
}
