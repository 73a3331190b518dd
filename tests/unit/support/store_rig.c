#include "support/store_rig.h"

#include <ftw.h>
#include <stdio.h>

#include "core/base/varint.h"
#include "core/model/columns.h"
#include "unit.h"

wg_rig_t *wg_rig_create(int backend, wg_log_spec_t log_spec)
{
    wg_rig_t *rig = WG_NEW(wg_rig_t);
    wg_error_t error;
    rig->loop = &rig->poller.loop;
    rig->log_spec = log_spec;
    if (backend == WG_RIG_MEMORY) {
        wg_loop_init(rig->loop, 1, WG_SECONDS(1));
        rig->loop->utc_offset_ns = WG_SECONDS(1700000000);
        rig->disk = wg_memory_kv_create();
        wg_memory_kv_faults(rig->disk)->commit_ns = WG_MS(2);
    } else {
        ck_assert_ok(wg_poller_init(&rig->poller, &error), error);
        rig->directory = wg_path(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "wg-store-XXXXXX");
        ck_assert(mkdtemp(rig->directory.text));
    }
    wg_rig_start(rig);
    return rig;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *walk)
{
    (void)file, (void)type, (void)walk;
    return remove(path);
}

void wg_rig_destroy(wg_rig_t *rig)
{
    wg_rig_stop(rig);
    if (rig->disk) {
        wg_memory_kv_destroy(rig->disk);
        wg_loop_clear(rig->loop);
    } else {
        wg_poller_clear(&rig->poller);
        nftw(rig->directory.text, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    }
    free(rig);
}

void wg_rig_stop(wg_rig_t *rig)
{
    wg_store_destroy(rig->store);
    if (!rig->disk)
        wg_lmdb_close(rig->kv);
    rig->store = NULL;
    rig->kv = NULL;
}

void wg_rig_start(wg_rig_t *rig)
{
    wg_error_t error;
    if (rig->disk)
        rig->kv = wg_memory_kv_attach(rig->disk, rig->loop);
    else
        ck_assert_ok(wg_lmdb_open(&rig->poller, rig->directory.text, &rig->kv, &error), error);
    ck_assert_ok(wg_store_open(rig->loop, rig->kv, &rig->store_spec, &rig->store, &error), error);
    rig->log = wg_rig_log(rig, 0);
}

void wg_rig_restart(wg_rig_t *rig)
{
    wg_rig_stop(rig);
    wg_rig_start(rig);
}

void wg_rig_step(wg_rig_t *rig)
{
    if (!rig->disk) {
        wg_poller_step(&rig->poller, wg_monotonic_ns() + WG_MS(50));
        return;
    }
    WG_ASSERT(wg_loop_due(rig->loop) != WG_NEVER);
    wg_loop_turn(rig->loop, wg_loop_due(rig->loop));
}

void wg_rig_pass(wg_rig_t *rig, int64_t ns)
{
    int64_t end_ns = rig->loop->now_ns + ns;
    while (wg_loop_due(rig->loop) <= end_ns)
        wg_rig_step(rig);
    wg_loop_turn(rig->loop, end_ns);
}

static void await_mark(wg_rig_t *rig)
{
    for (uint64_t mark = wg_store_mark(rig->store); !wg_store_is_synced(rig->store, mark);)
        wg_rig_step(rig);
}

void wg_rig_sync(wg_rig_t *rig)
{
    await_mark(rig);
    if (!rig->log_spec.max_bytes)
        return;
    /* Eviction rides on the next commit. */
    wg_store_delete(rig->store, wg_text("rig/nothing"));
    await_mark(rig);
}

void wg_rig_set_flag(void *flag)
{
    *(bool *)flag = true;
}

wg_log_t *wg_rig_log(wg_rig_t *rig, unsigned number)
{
    char name[64];
    wg_route_t route;
    snprintf(name, sizeof name, "read.raw.rig.sensor.n%u", number);
    WG_ASSERT(wg_route_parse(name, &route, NULL) == WG_OK);
    wg_log_t *log = wg_log_open(rig->store, &route, &rig->log_spec);
    const wg_span_t *spans;
    if (!wg_log_spans(log, &spans))
        wg_log_begin(log, (wg_cursor_t){WG_RIG_EPOCH, 0});
    return log;
}

static wg_bytes_t payload_of(uint64_t offset, uint8_t payload[WG_RIG_RECORD_BYTES])
{
    for (size_t i = 0; i < WG_RIG_RECORD_BYTES; i += 8)
        wg_le_store(payload + i, wg_random_next(&offset), 8);
    return wg_bytes(payload, WG_RIG_RECORD_BYTES);
}

wg_batch_t *wg_rig_batch(wg_rig_t *rig, wg_cursor_t at, uint64_t count)
{
    wg_builder_t builder = {0};
    for (uint64_t i = 0; i < count; i++) {
        uint8_t payload[WG_RIG_RECORD_BYTES];
        wg_record_t record = wg_record(payload_of(at.offset + i, payload));
        wg_builder_add(&builder, &record);
    }
    wg_batch_t *batch = wg_builder_finish(&builder);
    wg_builder_free(&builder);
    batch->at = at;
    batch->sequence = at.offset;
    batch->ingest_ns = rig->loop->now_ns;
    batch->origin = (wg_origin_t){"sensor", WG_PRODUCER_DEVICE,      WG_RIG_INCARNATION, "mast",
                                  1,        rig->loop->utc_offset_ns};
    return batch;
}

wg_span_t wg_rig_last_span(const wg_log_t *log)
{
    const wg_span_t *spans;
    size_t count = wg_log_spans(log, &spans);
    return spans[count - 1];
}

void wg_rig_append(wg_rig_t *rig, wg_log_t *log, uint64_t count)
{
    wg_span_t last = wg_rig_last_span(log);
    wg_batch_t *batch = wg_rig_batch(rig, (wg_cursor_t){last.epoch, last.end}, count);
    wg_log_append(log, batch);
    wg_batch_release(batch);
}

static void tally_batch(wg_rig_tally_t *tally, const wg_batch_t *batch, uint64_t from)
{
    uint64_t count = wg_batch_end(batch).offset - from;
    if (batch->gap.cause == WG_GAP_DAMAGED && !tally->first_damaged_count) {
        tally->first_damaged = batch->at;
        tally->first_damaged_count = batch->count;
    }
    *(batch->gap.cause ? &tally->gaps[batch->gap.cause] : &tally->records) += count;
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record);) {
        uint8_t payload[WG_RIG_RECORD_BYTES];
        WG_ASSERT(wg_bytes_equal(record.payload,
                                 payload_of(batch->at.offset + records.index - 1, payload)));
    }
    WG_ASSERT(batch->gap.cause || records.index == batch->count);
}

wg_rig_tally_t wg_rig_read(wg_rig_t *rig, wg_log_t *log, wg_cursor_t from)
{
    const wg_span_t *span;
    wg_log_spans(log, &span);
    while (span->epoch != from.epoch)
        span++;
    wg_rig_tally_t tally = {0};
    for (uint64_t end = span->end; from.offset < end;) {
        wg_queue_t queue = {0};
        bool done = false;
        wg_log_read(log, from, &queue, wg_rig_set_flag, &done);
        while (!done)
            wg_rig_step(rig);
        ck_assert(queue.count > 0);
        for (wg_batch_t *batch; (batch = wg_queue_pop(&queue)); wg_batch_release(batch)) {
            WG_ASSERT(batch->at.epoch == from.epoch && batch->at.offset <= from.offset &&
                      wg_batch_end(batch).offset > from.offset);
            tally_batch(&tally, batch, from.offset);
            from = wg_batch_end(batch);
        }
        wg_queue_clear(&queue);
    }
    return tally;
}
