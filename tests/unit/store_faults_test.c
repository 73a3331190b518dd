/* A store on a disk that misbehaves, under virtual time. */
#include "storage/timeline.h"
#include "support/store_rig.h"
#include "unit.h"

#define START ((wg_cursor_t){WG_RIG_EPOCH, 0})

START_TEST(a_power_cut_keeps_what_was_durable_and_a_value_with_its_records)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){.max_bytes = _i % 2 ? 40000 : 0});
    uint64_t random = (uint64_t)_i;
    for (int run = 0; run < 40; run++) {
        for (uint64_t left = wg_random_next(&random) % 60; left; left--) {
            wg_rig_append(rig, rig->log, wg_random_next(&random) % 16 ? 1 : 90);
            uint64_t end = wg_rig_last_span(rig->log).end;
            wg_store_put(rig->store, wg_text("test/end"), WG_KEY(end));
            wg_rig_pass(rig, WG_US(wg_random_next(&random) % 1500));
        }
        uint64_t durable = wg_log_durable(rig->log).offset, end = 0;
        wg_rig_restart(rig);
        wg_buffer_t value = {0};
        if (wg_store_get(rig->store, wg_text("test/end"), &value) == WG_OK)
            memcpy(&end, value.data, sizeof end);
        wg_buffer_free(&value);
        ck_assert_uint_ge(end, durable);
        ck_assert_uint_eq(wg_rig_last_span(rig->log).end, end);
        ck_assert_uint_eq(wg_log_next_sequence(rig->log, WG_RIG_INCARNATION), end);
        wg_rig_tally_t tally = wg_rig_read(rig, rig->log, START);
        ck_assert_uint_eq(tally.records + (_i % 2 ? tally.gaps[WG_GAP_EVICTED] : 0), end);
    }
    wg_rig_destroy(rig);
}

START_TEST(durable_records_stay_readable_while_their_chunk_cannot_be_written)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    wg_rig_append(rig, rig->log, 3);
    wg_rig_sync(rig);
    wg_memory_kv_faults(rig->disk)->failing = true;
    wg_rig_append(rig, rig->log, 2000);
    wg_rig_pass(rig, WG_SECONDS(3));
    ck_assert_ptr_nonnull(wg_store_trouble(rig->store));
    wg_queue_t queue = {0};
    bool done = false;
    wg_log_read(rig->log, START, &queue, wg_rig_set_flag, &done);
    wg_rig_pass(rig, WG_MS(1));
    ck_assert(done && queue.count == 1 && wg_queue_at(&queue, 0)->count == 3);
    ck_assert_int_eq(wg_queue_at(&queue, 0)->gap.cause, WG_GAP_NONE);
    wg_queue_clear(&queue);

    wg_memory_kv_faults(rig->disk)->failing = false;
    wg_rig_sync(rig);
    ck_assert_ptr_null(wg_store_trouble(rig->store));
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 2003);
    wg_rig_destroy(rig);
}

START_TEST(a_full_disk_costs_the_largest_log_its_oldest_records)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    wg_memory_kv_faults(rig->disk)->capacity_bytes = 1 << 20;
    wg_log_t *small = wg_rig_log(rig, 1);
    wg_rig_append(rig, small, 1000);
    for (int i = 0; i < 100; i++) {
        wg_rig_append(rig, rig->log, 1000);
        wg_rig_sync(rig);
    }
    wg_rig_restart(rig);
    wg_rig_tally_t tally = wg_rig_read(rig, rig->log, START);
    ck_assert_uint_ge(tally.records, 12000);
    ck_assert_uint_eq(tally.records + tally.gaps[WG_GAP_EVICTED], 100000);
    ck_assert_uint_eq(wg_rig_read(rig, wg_rig_log(rig, 1), START).records, 1000);
    wg_rig_destroy(rig);
}

START_TEST(a_full_disk_is_shared_evenly_among_the_logs)
{
    enum { LOGS = 4, BATCH_RECORDS = 60 };
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    for (unsigned i = 0; i < 50 * LOGS; i++)
        wg_rig_append(rig, wg_rig_log(rig, i % LOGS), BATCH_RECORDS);
    wg_rig_sync(rig);
    uint64_t full = wg_memory_kv_usage(rig->disk).bytes;
    wg_memory_kv_faults(rig->disk)->capacity_bytes = full;
    wg_rig_append(rig, wg_rig_log(rig, LOGS), 25 * LOGS * BATCH_RECORDS);
    wg_rig_sync(rig);
    for (unsigned i = 0; i < LOGS; i++)
        ck_assert_uint_ge(wg_rig_read(rig, wg_rig_log(rig, i), START).records, 24 * BATCH_RECORDS);
    wg_rig_destroy(rig);
}

START_TEST(nothing_is_evicted_for_a_commit_that_would_still_not_fit)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    for (int i = 0; i < 4; i++)
        wg_rig_append(rig, rig->log, 1000);
    wg_rig_sync(rig);
    wg_memory_kv_faults(rig->disk)->capacity_bytes = wg_memory_kv_usage(rig->disk).bytes;
    wg_rig_append(rig, rig->log, 10000);
    wg_rig_pass(rig, WG_SECONDS(100));
    ck_assert_int_eq(wg_store_trouble(rig->store)->status, WG_FULL);
    wg_memory_kv_faults(rig->disk)->capacity_bytes = 0;
    wg_rig_sync(rig);
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 14000);
    wg_rig_destroy(rig);
}

START_TEST(old_records_expire_while_nothing_is_written)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){.max_age_ns = WG_SECONDS(80)});
    for (int i = 0; i < 200; i++) {
        wg_rig_append(rig, rig->log, 1);
        wg_rig_pass(rig, WG_SECONDS(1));
    }
    uint64_t held = wg_rig_read(rig, rig->log, START).records;
    ck_assert(held >= 80 && held <= 92);
    wg_rig_pass(rig, WG_SECONDS(150));
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).gaps[WG_GAP_EVICTED], 200);
    ck_assert_uint_eq(wg_log_bytes(rig->log), 0);
    ck_assert(wg_loop_due(rig->loop) == WG_NEVER);
    wg_rig_destroy(rig);
}

START_TEST(records_of_unknown_age_stay_until_later_ones_expire)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){.max_age_ns = WG_SECONDS(10)});
    rig->loop->utc_offset_ns = WG_NO_TIME;
    wg_rig_append(rig, rig->log, 2000);
    rig->loop->utc_offset_ns = WG_SECONDS(1700000000);
    wg_rig_pass(rig, WG_SECONDS(1000));
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 2000);
    wg_rig_append(rig, rig->log, 1);
    wg_rig_pass(rig, WG_SECONDS(100));
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 0);
    wg_rig_destroy(rig);
}

START_TEST(a_step_of_the_wall_clock_evicts_nothing_fresh)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){.max_age_ns = WG_SECONDS(1000)});
    int64_t step_ns = WG_SECONDS(_i ? 300000000 : -300000000);
    for (int phase = 0; phase < 2; phase++, step_ns = -step_ns) {
        rig->loop->utc_offset_ns += step_ns;
        wg_rig_append(rig, rig->log, 2000);
        wg_rig_pass(rig, WG_SECONDS(200));
    }
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 4000);
    wg_rig_pass(rig, WG_SECONDS(1000));
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 0);
    wg_rig_destroy(rig);
}

static void boot_after(wg_rig_t *rig, int64_t absence_ns)
{
    wg_rig_sync(rig);
    wg_rig_stop(rig);
    rig->loop->utc_offset_ns += absence_ns;
    wg_rig_start(rig);
}

START_TEST(booting_with_a_wrong_clock_evicts_nothing_fresh_however_often)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){.max_age_ns = WG_SECONDS(1000)});
    int64_t step_ns = WG_SECONDS(_i ? 300000000 : -300000000);
    wg_rig_append(rig, rig->log, 2000);
    boot_after(rig, step_ns);
    for (int boot = 0; boot < 2 * WG_STRETCHES_MAX; boot++) {
        wg_rig_append(rig, rig->log, 10);
        wg_rig_pass(rig, WG_SECONDS(1));
        boot_after(rig, WG_SECONDS(1));
    }
    boot_after(rig, -step_ns);
    wg_rig_append(rig, rig->log, 2000);
    wg_rig_pass(rig, WG_SECONDS(400));
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).gaps[WG_GAP_EVICTED], 0);
    wg_rig_pass(rig, WG_SECONDS(700));
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 0);
    wg_rig_destroy(rig);
}

START_TEST(records_expire_on_a_node_that_never_runs_for_long)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){.max_age_ns = WG_SECONDS(8000)});
    wg_rig_append(rig, rig->log, 2000);
    /* Short absences count in full, and long ones as an eighth of the limit. */
    for (int boot = 1; boot <= 5; boot++) {
        wg_rig_pass(rig, WG_SECONDS(800));
        boot_after(rig, WG_SECONDS(_i ? 900 : 100000));
        wg_rig_pass(rig, WG_SECONDS(1));
        if (boot < 5)
            ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 2000);
    }
    wg_rig_pass(rig, WG_SECONDS(800));
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 0);
    wg_rig_destroy(rig);
}

START_TEST(a_damaged_chunk_is_a_gap_until_it_is_repaired)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    for (int i = 0; i < 40; i++)
        wg_rig_append(rig, rig->log, 1000);
    wg_rig_sync(rig);
    ck_assert(wg_memory_kv_flip(rig->disk, "c", (uint64_t)_i * 4000037));
    wg_rig_tally_t tally = wg_rig_read(rig, rig->log, START);
    ck_assert_uint_eq(tally.gaps[WG_GAP_DAMAGED], 1000);

    wg_queue_t good = {0};
    wg_queue_push(&good, wg_rig_batch(rig, tally.first_damaged, tally.first_damaged_count));
    wg_log_repair(rig->log, &good);
    wg_queue_clear(&good);
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 40000);
    wg_rig_sync(rig);
    wg_rig_restart(rig);
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, 40000);
    wg_rig_destroy(rig);
}

START_TEST(no_flipped_bit_loses_a_record_silently)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    for (int i = 0; i < 120; i++) {
        wg_rig_append(rig, rig->log, 1);
        wg_rig_sync(rig);
    }
    wg_rig_stop(rig);
    uint64_t random = (uint64_t)_i;
    const char *kinds[] = {"c", "f", "j", "l"};
    ck_assert(wg_memory_kv_flip(rig->disk, kinds[_i % 4], wg_random_next(&random)));
    for (int run = 0; run < 2; run++) {
        wg_rig_start(rig);
        wg_rig_tally_t tally = wg_rig_read(rig, rig->log, START);
        ck_assert_uint_ge(tally.records, 60);
        ck_assert(tally.records + tally.gaps[WG_GAP_DAMAGED] == 120 || wg_log_in_doubt(rig->log));
        wg_rig_sync(rig);
        wg_rig_stop(rig);
    }
    wg_rig_destroy(rig);
}

START_TEST(a_damaged_value_is_not_taken_for_an_absent_one)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    wg_store_put(rig->store, wg_text("test/vote"), wg_text("b"));
    wg_rig_sync(rig);
    ck_assert(wg_memory_kv_flip(rig->disk, "v", 1));
    wg_buffer_t value = {0};
    ck_assert_int_eq(wg_store_get(rig->store, wg_text("test/vote"), &value), WG_DAMAGED);
    wg_rig_destroy(rig);
}

START_TEST(a_sync_interval_delays_durability_and_groups_commits)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    rig->store_spec.sync_ns = WG_SECONDS(1);
    wg_rig_restart(rig);
    for (int i = 0; i < 95; i++) {
        wg_rig_append(rig, rig->log, 1);
        wg_rig_pass(rig, WG_MS(100));
    }
    ck_assert_uint_eq(wg_memory_kv_usage(rig->disk).commits, 10);
    ck_assert_uint_lt(wg_log_durable(rig->log).offset, 95);
    wg_store_hurry(rig->store);
    wg_rig_pass(rig, WG_MS(5));
    ck_assert_uint_eq(wg_log_durable(rig->log).offset, 95);
    wg_rig_destroy(rig);
}

START_TEST(slow_routes_share_the_journal_and_compact_tightly)
{
    enum { ROUTES = 200, TICKS = 300 };
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    wg_log_t *logs[ROUTES];
    for (unsigned i = 0; i < ROUTES; i++)
        logs[i] = wg_rig_log(rig, i);
    for (int tick = 0; tick < TICKS; tick++) {
        for (unsigned i = 0; i < ROUTES; i++)
            wg_rig_append(rig, logs[i], 1);
        wg_rig_pass(rig, WG_MS(100));
    }
    ck_assert_uint_lt(wg_memory_kv_usage(rig->disk).changes, ROUTES * TICKS / 10);
    ck_assert_uint_lt(wg_log_bytes(logs[5]), TICKS * (WG_RIG_RECORD_BYTES + 20));
    wg_rig_destroy(rig);
}

START_TEST(a_silent_route_does_not_pin_the_journal)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){.max_bytes = 50000});
    wg_rig_append(rig, wg_rig_log(rig, 1), 1);
    for (int i = 0; i < 20000; i++) {
        wg_rig_append(rig, rig->log, 1);
        wg_rig_pass(rig, WG_MS(10));
    }
    ck_assert_uint_lt(wg_memory_kv_usage(rig->disk).bytes, 700000);
    wg_rig_restart(rig);
    ck_assert_uint_eq(wg_rig_read(rig, wg_rig_log(rig, 1), START).records, 1);
    wg_rig_destroy(rig);
}

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_power_cut_keeps_what_was_durable_and_a_value_with_its_records, 0,
                        8);
    tcase_add_test(cases, durable_records_stay_readable_while_their_chunk_cannot_be_written);
    tcase_add_test(cases, a_full_disk_costs_the_largest_log_its_oldest_records);
    tcase_add_test(cases, a_full_disk_is_shared_evenly_among_the_logs);
    tcase_add_test(cases, nothing_is_evicted_for_a_commit_that_would_still_not_fit);
    tcase_add_test(cases, old_records_expire_while_nothing_is_written);
    tcase_add_test(cases, records_of_unknown_age_stay_until_later_ones_expire);
    tcase_add_loop_test(cases, a_step_of_the_wall_clock_evicts_nothing_fresh, 0, 2);
    tcase_add_loop_test(cases, booting_with_a_wrong_clock_evicts_nothing_fresh_however_often, 0, 2);
    tcase_add_loop_test(cases, records_expire_on_a_node_that_never_runs_for_long, 0, 2);
    tcase_add_loop_test(cases, a_damaged_chunk_is_a_gap_until_it_is_repaired, 0, 6);
    tcase_add_loop_test(cases, no_flipped_bit_loses_a_record_silently, 0, 40);
    tcase_add_test(cases, a_damaged_value_is_not_taken_for_an_absent_one);
    tcase_add_test(cases, a_sync_interval_delays_durability_and_groups_commits);
    tcase_add_test(cases, slow_routes_share_the_journal_and_compact_tightly);
    tcase_add_test(cases, a_silent_route_does_not_pin_the_journal);
}
