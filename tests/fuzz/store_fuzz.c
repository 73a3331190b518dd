/* Keys and values, as pairs of pieces, with good checksums: what a backup could put in a store. */
#include "core/model/columns.h"
#include "fuzz.h"
#include "storage/log.h"

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

static void fill(wg_loop_t *loop, wg_kv_t *kv, wg_bytes_t in)
{
    bool done = false;
    wg_kv_txn_t txn = {.done = set_flag, .context = &done};
    while (in.size) {
        wg_bytes_t key = wg_fuzz_piece(&in), value = wg_fuzz_piece(&in);
        if (key.size && key.size <= WG_KV_KEY_MAX)
            wg_kv_put(&txn, key, value);
    }
    kv->commit(kv, &txn);
    wg_fuzz_pass(loop, 0);
    wg_kv_txn_free(&txn);
}

/* Whatever is stored, a read moves on without a hole. */
static void read_span(wg_loop_t *loop, wg_log_t *log, wg_span_t span)
{
    wg_queue_t queue = {0};
    bool done = false;
    uint64_t offset = span.first;
    wg_log_read(log, (wg_cursor_t){span.epoch, offset}, &queue, set_flag, &done);
    wg_fuzz_pass(loop, 0);
    WG_ASSERT(done && queue.count);
    for (wg_batch_t *batch; (batch = wg_queue_pop(&queue)); wg_batch_release(batch)) {
        WG_ASSERT(batch->at.epoch == span.epoch && batch->at.offset <= offset &&
                  wg_batch_end(batch).offset > offset);
        offset = wg_batch_end(batch).offset;
    }
    wg_queue_clear(&queue);
}

static void use(wg_loop_t *loop, wg_store_t *store)
{
    wg_route_t route;
    WG_ASSERT(wg_route_parse("read.raw.a.a.kept", &route, NULL) == WG_OK);
    wg_log_t *log = wg_log_open(store, &route, &(wg_log_spec_t){2000, WG_SECONDS(100)});
    const wg_span_t *spans;
    for (size_t i = 0; i < wg_log_spans(log, &spans); i++) {
        if (spans[i].first < spans[i].end)
            read_span(loop, log, spans[i]);
    }
    bool done = false;
    wg_cursor_t found;
    wg_log_find(log, 1000, &found, set_flag, &done);
    wg_fuzz_pass(loop, 0);
    WG_ASSERT(done);

    if (!wg_log_spans(log, &spans) || wg_log_in_doubt(log))
        wg_log_begin(log, (wg_cursor_t){wg_random(loop), 0});
    size_t last = wg_log_spans(log, &spans) - 1;
    wg_record_t record = wg_record(wg_text("more"));
    wg_batch_t *batch = wg_batch_of(&record);
    batch->at = (wg_cursor_t){spans[last].epoch, spans[last].end};
    wg_log_append(log, batch);
    wg_batch_release(batch);
    wg_fuzz_pass(loop, WG_SECONDS(1));
    WG_ASSERT(wg_store_is_synced(store, wg_store_mark(store)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_loop_t loop;
    wg_loop_init(&loop, wg_hash(wg_bytes(data, size)), WG_SECONDS(1));
    loop.utc_offset_ns = WG_SECONDS(1700000000);
    wg_memory_kv_t *disk = wg_memory_kv_create();
    wg_kv_t *kv = wg_memory_kv_attach(disk, &loop);
    fill(&loop, kv, wg_bytes(data, size));
    wg_store_t *store;
    for (int run = 0;
         run < 2 && wg_store_open(&loop, kv, &(wg_store_spec_t){0}, &store, NULL) == WG_OK; run++) {
        use(&loop, store);
        wg_store_destroy(store);
    }
    wg_memory_kv_destroy(disk);
    wg_loop_clear(&loop);
    return 0;
}
