/* What holds of a store whatever its backend. Each test runs on both. */
#include "storage/layout.h"
#include "support/store_rig.h"
#include "unit.h"

#define START ((wg_cursor_t){WG_RIG_EPOCH, 0})

static void commit(wg_rig_t *rig, wg_kv_txn_t *txn)
{
    bool done = false;
    wg_rig_sync(rig);
    txn->done = wg_rig_set_flag;
    txn->context = &done;
    rig->kv->commit(rig->kv, txn);
    while (!done)
        wg_rig_step(rig);
    ck_assert_int_eq(txn->result.status, WG_OK);
    wg_kv_txn_free(txn);
}

START_TEST(a_transaction_applies_its_changes_in_order)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){0});
    wg_kv_txn_t txn = {0};
    wg_kv_put(&txn, wg_text("x2"), wg_text("old"));
    wg_kv_put(&txn, wg_text("x1"), wg_text(""));
    wg_kv_put(&txn, wg_text("x3"), wg_text("gone"));
    wg_kv_put(&txn, wg_text("y"), wg_text("other"));
    wg_kv_put(&txn, wg_text("x2"), wg_text("new"));
    wg_kv_put_lost(&txn, wg_text("x4"));
    wg_kv_erase(&txn, wg_text("x3"));
    wg_kv_erase(&txn, wg_text("never"));
    commit(rig, &txn);

    bool done = false;
    wg_kv_fetch_t fetch = {
        .prefix_size = 1, .max_bytes = 1000, .done = wg_rig_set_flag, .context = &done};
    wg_buffer_byte(&fetch.from, 'x');
    rig->kv->fetch(rig->kv, &fetch);
    while (!done)
        wg_rig_step(rig);
    ck_assert_uint_eq(fetch.items.count, 3);
    ck_assert(!fetch.more);
    ck_assert_uint_eq(fetch.items.items[0].value->size, 0);
    ck_assert_mem_eq(fetch.items.items[1].value->data, "new", 3);
    ck_assert_ptr_null(fetch.items.items[2].value);
    wg_kv_fetch_clear(&fetch);
    wg_rig_destroy(rig);
}

static bool list_value(void *out, wg_bytes_t key, wg_bytes_t value)
{
    wg_buffer_printf(out, "%.*s=%.*s ", (int)key.size, key.data, (int)value.size, value.data);
    return true;
}

static void assert_values(wg_rig_t *rig, const char *expected)
{
    wg_buffer_t text = {0};
    ck_assert_int_eq(wg_store_scan(rig->store, wg_text("a/"), list_value, &text), WG_OK);
    ck_assert_str_eq(wg_buffer_text(&text), expected);
    wg_buffer_free(&text);
}

START_TEST(staged_values_hide_committed_ones_and_a_crash_loses_them)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){0});
    wg_store_put(rig->store, wg_text("a/2"), wg_text("two"));
    wg_store_put(rig->store, wg_text("a/4"), wg_text("four"));
    wg_store_put(rig->store, wg_text("b/1"), wg_text("other"));
    wg_rig_sync(rig);
    uint64_t identity = wg_store_identity(rig->store);
    wg_store_put(rig->store, wg_text("a/5"), wg_text("five"));
    wg_store_put(rig->store, wg_text("a/1"), wg_text("one"));
    wg_store_put(rig->store, wg_text("a/4"), wg_text("FOUR"));
    wg_store_delete(rig->store, wg_text("a/2"));
    assert_values(rig, "a/1=one a/4=FOUR a/5=five ");
    wg_buffer_t value = {0};
    ck_assert_int_eq(wg_store_get(rig->store, wg_text("a/2"), &value), WG_NOT_FOUND);

    wg_rig_restart(rig);
    assert_values(rig, "a/2=two a/4=four ");
    ck_assert_uint_eq(wg_store_identity(rig->store), identity);
    wg_rig_destroy(rig);
}

START_TEST(batches_of_every_size_come_back_after_restarts)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){0});
    static const uint64_t SIZES[] = {1, 1, 3, 1, 20, 61, 1, 300, 1024, 2, 9000};
    uint64_t random = 5, total = 0;
    for (int round = 0; round < 12; round++) {
        for (int i = 0; i < 10; i++) {
            uint64_t count = SIZES[wg_random_next(&random) % WG_COUNT(SIZES)];
            wg_rig_append(rig, rig->log, count);
            total += count;
        }
        wg_rig_sync(rig);
        if (round % 3 == 2)
            wg_rig_restart(rig);
        ck_assert_uint_eq(wg_log_durable(rig->log).offset, total);
        ck_assert_uint_eq(wg_log_next_sequence(rig->log, WG_RIG_INCARNATION), total);
        uint64_t from = wg_random_next(&random) % total;
        ck_assert_uint_eq(wg_rig_read(rig, rig->log, (wg_cursor_t){WG_RIG_EPOCH, from}).records,
                          total - from);
    }
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, total);
    ck_assert(!wg_log_in_doubt(rig->log));
    wg_rig_destroy(rig);
}

START_TEST(the_oldest_records_go_when_a_log_passes_its_size)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){.max_bytes = 500000});
    for (int i = 0; i < 30; i++)
        wg_rig_append(rig, rig->log, 1000);
    wg_rig_sync(rig);
    for (int run = 0; run < 2; run++, wg_rig_restart(rig)) {
        ck_assert_uint_le(wg_log_bytes(rig->log), 500000);
        wg_rig_tally_t tally = wg_rig_read(rig, rig->log, START);
        ck_assert_uint_eq(tally.records, 7000);
        ck_assert_uint_eq(tally.gaps[WG_GAP_EVICTED], 23000);
    }
    wg_rig_destroy(rig);
}

START_TEST(eviction_forgets_an_epoch_once_it_has_moved_past_it)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){.max_bytes = 200000});
    wg_rig_append(rig, rig->log, 5);
    wg_log_begin(rig->log, (wg_cursor_t){3, 100});
    wg_rig_append(rig, rig->log, 5);
    wg_rig_sync(rig);
    wg_rig_restart(rig);
    const wg_span_t *spans;
    ck_assert_uint_eq(wg_log_spans(rig->log, &spans), 2);
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 5);
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, (wg_cursor_t){3, 100}).records, 5);

    for (int i = 0; i < 5; i++)
        wg_rig_append(rig, rig->log, 1000);
    wg_rig_sync(rig);
    wg_rig_restart(rig);
    ck_assert_uint_eq(wg_log_spans(rig->log, &spans), 1);
    ck_assert_uint_eq(spans->first, 2105);
    ck_assert_uint_eq(wg_log_durable(rig->log).epoch, 3);
    wg_rig_destroy(rig);
}

START_TEST(a_search_finds_the_first_batch_at_or_after_a_time)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){0});
    for (uint64_t i = 0; i < 300; i++) {
        if (i == 100)
            wg_log_begin(rig->log, (wg_cursor_t){2, i * 10});
        wg_batch_t *batch =
            wg_rig_batch(rig, (wg_cursor_t){i < 100 ? WG_RIG_EPOCH : 2, i * 10}, 10);
        batch->origin.utc_offset_ns = 0;
        batch->ingest_ns = WG_SECONDS(i);
        wg_log_append(rig->log, batch);
        wg_batch_release(batch);
    }
    wg_rig_sync(rig);
    for (uint64_t second = 0; second < 305; second++) {
        bool done = false;
        wg_cursor_t found;
        wg_log_find(rig->log, WG_SECONDS(second) - 1, &found, wg_rig_set_flag, &done);
        while (!done)
            wg_rig_step(rig);
        ck_assert_uint_eq(found.offset, WG_MIN(second, 300) * 10);
        ck_assert_uint_eq(found.epoch, second < 100 ? WG_RIG_EPOCH : 2);
    }
    wg_rig_destroy(rig);
}

START_TEST(a_cancelled_read_never_reports)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){0});
    wg_rig_append(rig, rig->log, 5000);
    wg_rig_sync(rig);
    wg_queue_t queue = {0};
    bool done = false;
    wg_log_cancel(wg_log_read(rig->log, START, &queue, wg_rig_set_flag, &done));
    wg_log_read_t *under_way = wg_log_read(rig->log, START, &queue, wg_rig_set_flag, &done);
    wg_loop_turn(rig->loop, rig->loop->now_ns);
    wg_log_cancel(under_way);
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 5000);
    ck_assert(!done && !queue.count);
    wg_rig_destroy(rig);
}

START_TEST(only_the_latest_incarnations_are_remembered)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){0});
    for (uint64_t i = 0; i < 300; i++) {
        wg_batch_t *batch = wg_rig_batch(rig, (wg_cursor_t){WG_RIG_EPOCH, i}, 1);
        batch->origin.incarnation = 1000 - i;
        wg_log_append(rig->log, batch);
        wg_batch_release(batch);
        if (i % 100 == 99) {
            wg_rig_sync(rig);
            wg_rig_restart(rig);
        }
    }
    for (uint64_t i = 0; i < 300; i++)
        ck_assert_uint_eq(wg_log_next_sequence(rig->log, 1000 - i), i < 44 ? 0 : i + 1);
    wg_rig_destroy(rig);
}

START_TEST(a_newer_format_is_refused_untouched)
{
    wg_rig_t *rig = wg_rig_create(_i, (wg_log_spec_t){0});
    wg_kv_txn_t txn = {0};
    wg_kv_put(&txn, wg_text("f"), wg_text("\x02later"));
    commit(rig, &txn);
    wg_store_destroy(rig->store);
    rig->store = NULL;
    wg_error_t error;
    ck_assert_int_eq(wg_store_open(rig->loop, rig->kv, &rig->store_spec, &rig->store, &error),
                     WG_UNSUPPORTED);
    ck_assert_ptr_nonnull(strstr(error.message, "format 2"));
    ck_assert(wg_loop_due(rig->loop) == WG_NEVER);
    wg_rig_destroy(rig);
}

void wg_test_cases(TCase *cases)
{
    const TTest *tests[] = {a_transaction_applies_its_changes_in_order,
                            staged_values_hide_committed_ones_and_a_crash_loses_them,
                            batches_of_every_size_come_back_after_restarts,
                            the_oldest_records_go_when_a_log_passes_its_size,
                            eviction_forgets_an_epoch_once_it_has_moved_past_it,
                            a_search_finds_the_first_batch_at_or_after_a_time,
                            a_cancelled_read_never_reports,
                            only_the_latest_incarnations_are_remembered,
                            a_newer_format_is_refused_untouched};
    for (size_t i = 0; i < WG_COUNT(tests); i++)
        tcase_add_loop_test(cases, tests[i], 0, WG_RIG_BACKENDS);
}
