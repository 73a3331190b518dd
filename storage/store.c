/* Group commit, and what follows when one fails. */
#include "core/base/text.h"
#include "storage/internal.h"

enum {
    ROOM_BYTES = 8 << 20,
    SHARE_MIN_BYTES = 64 << 10,
    SHARES_PER_DISK = 16,
    ALWAYS_TAKEN_BYTES = 256 << 10, /* An ordinary batch waits for a full disk instead. */
    DEFERRALS_MAX = 8,
    RELIEF_MIN_BYTES = 32 << 10,
    RELIEF_CHUNKS = 64,
    /* Free space may be in pieces too small to use, but a disk may also stay full whatever is
     * erased. So past this much, history is given up only slowly. */
    RELIEF_FACTOR = 4,
    RELIEF_ALLOWANCE_BYTES = 1 << 20,
};

#define RETRY_NS WG_MS(500)
#define ALLOWANCE_NS WG_SECONDS(20)
#define TIMELINE_NS WG_SECONDS(60)

size_t wg_store_share(const wg_store_t *store, size_t bytes)
{
    return (size_t)WG_MIN(bytes, WG_MAX(store->capacity_bytes / SHARES_PER_DISK, SHARE_MIN_BYTES));
}

static size_t staged_bytes(const wg_store_t *store)
{
    return store->staged.bytes + store->staged.txn.bytes;
}

static int64_t commit_due_ns(const wg_store_t *store)
{
    int64_t now_ns = store->loop->now_ns;
    if (store->trouble.status)
        return store->next_commit_ns;
    if (store->hurried || !wg_store_has_room(store))
        return now_ns;
    return store->spec.sync_ns ? store->next_commit_ns
                               : wg_pacer_due(&store->pacer, staged_bytes(store), now_ns);
}

void wg_store_schedule(wg_store_t *store)
{
    if (store->busy || !(store->staged.used || store->committing.used || store->reviews.first))
        return;
    int64_t due_ns = commit_due_ns(store);
    if (store->loop->now_ns >= due_ns)
        wg_task_when_idle(&store->commit);
    else if (!wg_task_pending(&store->wake))
        wg_task_at(&store->wake, due_ns);
}

static void wake(void *context)
{
    wg_store_schedule(context);
}

void wg_store_stage(wg_store_t *store, size_t bytes)
{
    store->staged.used = true;
    store->staged.bytes += bytes;
    wg_store_schedule(store);
}

void wg_store_watch_clock(wg_store_t *store, int64_t behind_ns)
{
    wg_timeline_look(&store->timeline, store->loop);
    if (store->timeline.unsaved_ns <= behind_ns)
        return;
    wg_buffer_t value = {0};
    wg_timeline_encode(&store->timeline, &value);
    wg_store_key_t key = wg_key_of(WG_KEY_TIMES);
    wg_kv_put(&store->staged.txn, wg_key_bytes(&key), wg_buffer_bytes(&value));
    wg_buffer_free(&value);
    wg_store_stage(store, 0);
}

static void submit(wg_store_t *store, wg_kv_txn_t *txn, wg_callback_t *done)
{
    txn->done = done;
    txn->context = store;
    store->busy = true;
    wg_task_cancel(&store->commit);
    wg_task_cancel(&store->wake);
    store->kv->commit(store->kv, txn);
}

static void retry_after(wg_store_t *store, int64_t delay_ns)
{
    store->next_commit_ns = store->loop->now_ns + delay_ns;
    wg_store_schedule(store);
}

static void relieved(void *context);

/* Erases old records in a transaction of its own, which is small enough for a full disk. */
static bool relieve(wg_store_t *store)
{
    const wg_kv_txn_t *txn = &store->committing.txn;
    uint64_t rounds = 1 + (uint64_t)((store->loop->now_ns - store->troubled_ns) / ALLOWANCE_NS);
    uint64_t allowed = RELIEF_FACTOR * (uint64_t)txn->bytes + rounds * RELIEF_ALLOWANCE_BYTES;
    uint64_t wanted =
        WG_MAX(txn->lacking_bytes, WG_MAX(store->relieved_bytes / 4, RELIEF_MIN_BYTES));
    if ((!store->committing.used && !store->reviews.first) || store->relieved_bytes >= allowed ||
        txn->lacking_bytes > wg_eviction_stock(store) ||
        !wg_eviction_plan_relief(store, &store->relief, wanted, store->relief_chunks))
        return false;
    submit(store, &store->relief, relieved);
    return true;
}

static void relieved(void *context)
{
    wg_store_t *store = context;
    wg_status_t status = store->relief.result.status;
    uint64_t before = *store->counters.evicted_bytes;
    store->busy = false;
    wg_eviction_settle(store, status == WG_OK);
    wg_kv_truncate(&store->relief, 0);
    store->relieved_bytes += *store->counters.evicted_bytes - before;
    if (status == WG_FULL && store->relief_chunks > 1) {
        store->relief_chunks /= 2;
        if (relieve(store))
            return;
    }
    retry_after(store, status == WG_OK ? 0 : RETRY_NS);
}

static void failed(wg_store_t *store, const wg_error_t *error)
{
    ++*store->counters.failures;
    if (!store->trouble.status)
        store->troubled_ns = store->loop->now_ns;
    store->trouble = *error;
    if (error->status == WG_FULL && relieve(store))
        return;
    retry_after(store, RETRY_NS);
}

/* On a disk that stays full, every few commits fail and recover: say so once a minute. */
static void report(wg_store_t *store, const wg_error_t *result)
{
    if (result->status && !store->trouble.status && store->loop->now_ns >= store->next_report_ns) {
        store->next_report_ns = store->loop->now_ns + WG_SECONDS(60);
        store->reported = true;
        wg_log(store->loop, WG_LOG_ERROR, "the store cannot commit: %s; %s", result->message,
               result->status == WG_FULL ? "evicting the oldest records" : "retrying");
    } else if (!result->status && store->reported) {
        store->reported = false;
        wg_log(store->loop, WG_LOG_INFO, "the store commits again, after evicting %s",
               wg_size_text(store->relieved_bytes).text);
    }
}

static void finish_group(wg_store_t *store)
{
    wg_commit_group_t *group = &store->committing;
    group->used = false;
    store->synced_mark++;
    wg_values_clear(group);
    WG_LIST_EACH (wg_log_t, log, &group->logs, commit_link)
        wg_log_commit(log);
    wg_eviction_settle(store, true);
    while (store->waiters.first)
        wg_task_soon(WG_OWNER(store->waiters.first, wg_task_t, link));
    WG_LIST_EACH (wg_log_t, log, &group->logs, commit_link) {
        wg_list_remove(&log->commit_link);
        if (log->spec.synced)
            log->spec.synced(log->spec.context);
    }
}

static void committed(void *context)
{
    wg_store_t *store = context;
    wg_kv_txn_t *txn = &store->committing.txn;
    store->busy = false;
    store->capacity_bytes = txn->capacity_bytes;
    report(store, &txn->result);
    if (txn->result.status != WG_OK) {
        wg_eviction_settle(store, false);
        wg_kv_truncate(txn, store->group_changes);
        failed(store, &txn->result);
        return;
    }
    ++*store->counters.commits;
    *store->counters.written_bytes += txn->bytes;
    store->trouble.status = WG_OK;
    store->relieved_bytes = 0;
    store->relief_chunks = RELIEF_CHUNKS;
    size_t bytes = txn->bytes;
    wg_kv_truncate(txn, 0);
    if (store->committing.used) {
        wg_pacer_end(&store->pacer, bytes, store->loop->now_ns);
        finish_group(store);
    } else {
        wg_eviction_settle(store, true);
    }
    wg_store_schedule(store);
}

static void take_group(wg_store_t *store)
{
    wg_commit_group_t *from = &store->staged, *to = &store->committing;
    wg_store_watch_clock(store, TIMELINE_NS);
    wg_pacer_begin(&store->pacer, store->loop->now_ns);
    wg_journal_write(store);
    wg_values_write(from);
    WG_LIST_EACH (wg_log_t, log, &from->logs, staged_link) {
        wg_list_remove(&log->staged_link);
        wg_list_append(&to->logs, &log->commit_link);
        wg_log_take(log, &from->txn);
    }
    WG_MAP_EACH (entry, &from->values)
        wg_map_put(&to->values, wg_bytes(entry->key, entry->key_size), entry->value);
    wg_map_clear(&from->values, NULL);

    wg_kv_txn_t spare = to->txn;
    to->txn = from->txn;
    from->txn = spare;
    from->bytes = 0;
    from->used = store->hurried = false;
    to->used = true;
    store->staged_mark++;
}

static void commit(void *context)
{
    wg_store_t *store = context;
    /* The other idle tasks of this turn may stage what belongs with the rest. */
    if (store->loop->idle.first && store->deferrals++ < DEFERRALS_MAX) {
        wg_task_when_idle(&store->commit);
        return;
    }
    store->deferrals = 0;
    if (!store->committing.used && store->staged.used)
        take_group(store);
    wg_kv_txn_t *txn = &store->committing.txn;
    store->group_changes = txn->changes.count;
    wg_eviction_plan(store, txn);
    if (!store->committing.used && !txn->changes.count) {
        store->trouble.status = WG_OK;
        return;
    }
    store->next_commit_ns = store->loop->now_ns + store->spec.sync_ns;
    txn->frees = !store->committing.used;
    submit(store, txn, committed);
}

wg_status_t wg_store_open(wg_loop_t *loop, wg_kv_t *kv, const wg_store_spec_t *spec,
                          wg_store_t **out, wg_error_t *error)
{
    wg_store_t *store = WG_NEW(wg_store_t);
    store->loop = loop;
    store->kv = kv;
    store->spec = *spec;
    store->staged_mark = 1;
    store->relief.frees = true;
    store->relief_chunks = RELIEF_CHUNKS;
    store->next_commit_ns = store->next_report_ns = loop->now_ns;
    wg_pacer_init(&store->pacer, loop->now_ns);
    store->counters.commits = wg_counter(loop, "store_commits_total");
    store->counters.failures = wg_counter(loop, "store_commit_failures_total");
    store->counters.written_bytes = wg_counter(loop, "store_written_bytes_total");
    store->counters.evicted_bytes = wg_counter(loop, "store_evicted_bytes_total");
    store->counters.damage = wg_counter(loop, "store_damaged_reads_total");
    wg_task_init(&store->commit, loop, commit, store);
    wg_task_init(&store->wake, loop, wake, store);
    wg_status_t status = wg_store_load(store, error);
    if (status != WG_OK) {
        wg_store_destroy(store);
        return status;
    }
    *out = store;
    return WG_OK;
}

void wg_store_destroy(wg_store_t *store)
{
    if (!store)
        return;
    store->kv->abandon(store->kv);
    wg_task_cancel(&store->commit);
    wg_task_cancel(&store->wake);
    while (store->waiters.first)
        wg_list_remove(store->waiters.first);
    wg_reads_destroy(store);
    wg_journal_clear(store);
    wg_map_clear(&store->logs, wg_log_destroy);
    wg_map_clear(&store->users, free);
    wg_values_clear(&store->staged);
    wg_values_clear(&store->committing);
    wg_kv_txn_free(&store->staged.txn);
    wg_kv_txn_free(&store->committing.txn);
    wg_kv_txn_free(&store->relief);
    free(store);
}

uint64_t wg_store_identity(const wg_store_t *store)
{
    return store->identity;
}

const wg_error_t *wg_store_trouble(const wg_store_t *store)
{
    return store->trouble.status ? &store->trouble : NULL;
}

bool wg_store_has_room(const wg_store_t *store)
{
    return staged_bytes(store) < wg_store_share(store, ROOM_BYTES);
}

wg_status_t wg_store_check_fit(const wg_store_t *store, size_t bytes, wg_error_t *error)
{
    if (bytes <= ALWAYS_TAKEN_BYTES || !store->capacity_bytes || bytes <= store->capacity_bytes / 2)
        return WG_OK;
    return wg_fail(error, WG_LIMIT,
                   "%s at once is more than half of the %s that the store has on its disk",
                   wg_size_text(bytes).text, wg_size_text(store->capacity_bytes).text);
}

uint64_t wg_store_mark(const wg_store_t *store)
{
    return store->staged_mark - !store->staged.used;
}

bool wg_store_is_synced(const wg_store_t *store, uint64_t mark)
{
    return store->synced_mark >= mark;
}

void wg_store_when_synced(wg_store_t *store, wg_task_t *task)
{
    if (!task->link.list)
        wg_list_append(&store->waiters, &task->link);
}

void wg_store_hurry(wg_store_t *store)
{
    store->hurried = store->staged.used;
    wg_store_schedule(store);
}
