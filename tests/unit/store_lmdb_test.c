/* What only a real file can do: be cut short, overwritten, or hit a size limit. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "storage/host/salvage.h"
#include "support/store_rig.h"
#include "unit.h"

#define START ((wg_cursor_t){WG_RIG_EPOCH, 0})

enum { PAGE = 4096, BATCHES = 400, BATCH_RECORDS = 60, RECORDS = BATCHES * BATCH_RECORDS };

static wg_path_t data_file(const wg_rig_t *rig)
{
    return wg_path(rig->directory.text, "store/data.mdb");
}

static off_t file_size(const wg_rig_t *rig)
{
    struct stat file;
    ck_assert_int_eq(stat(data_file(rig).text, &file), 0);
    return file.st_size;
}

/* Written in one commit, so that its pages lie the same way in every run. */
static wg_rig_t *stopped_store(void)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_LMDB, (wg_log_spec_t){0});
    for (int i = 0; i < BATCHES; i++)
        wg_rig_append(rig, rig->log, BATCH_RECORDS);
    wg_rig_sync(rig);
    wg_rig_stop(rig);
    return rig;
}

static void overwrite(const wg_rig_t *rig, off_t at, size_t size, uint64_t seed)
{
    uint8_t noise[PAGE];
    for (size_t i = 0; i < size; i++)
        noise[i] = (uint8_t)wg_random_next(&seed);
    int fd = open(data_file(rig).text, O_WRONLY);
    ck_assert_int_eq(pwrite(fd, noise, size, at), size);
    close(fd);
    unlink(wg_path(rig->directory.text, "store/clean").text);
}

/* The offset of the `wanted`th page that LMDB marks as a leaf of its tree. */
static off_t leaf_page(const wg_rig_t *rig, int wanted)
{
    struct {
        size_t number;
        uint16_t pad, flags;
    } header;
    int fd = open(data_file(rig).text, O_RDONLY);
    off_t at = 0;
    for (; wanted; wanted -= header.number == (size_t)(at / PAGE) && header.flags == 2)
        ck_assert_int_eq(pread(fd, &header, sizeof header, at += PAGE), sizeof header);
    close(fd);
    return at;
}

static wg_rig_tally_t start_salvaged(wg_rig_t *rig)
{
    wg_rig_start(rig);
    ck_assert(wg_path_exists(wg_path(rig->directory.text, "store.damaged.1/data.mdb").text));
    wg_rig_sync(rig);
    wg_rig_tally_t tally = wg_rig_read(rig, rig->log, START);
    wg_rig_append(rig, rig->log, 1);
    wg_rig_sync(rig);
    return tally;
}

START_TEST(a_changed_value_costs_only_its_chunk)
{
    wg_rig_t *rig = stopped_store();
    overwrite(rig, leaf_page(rig, 1) + PAGE + 500, 8, 1);
    wg_rig_tally_t tally = start_salvaged(rig);
    ck_assert(wg_log_in_doubt(rig->log));
    ck_assert_uint_eq(tally.gaps[WG_GAP_DAMAGED], BATCH_RECORDS);
    ck_assert_uint_eq(tally.records, RECORDS - BATCH_RECORDS);
    wg_rig_destroy(rig);
}

START_TEST(records_beyond_a_destroyed_page_are_salvaged)
{
    wg_rig_t *rig = stopped_store();
    overwrite(rig, leaf_page(rig, 2 + _i), PAGE, (uint64_t)_i);
    wg_rig_tally_t tally = start_salvaged(rig);
    ck_assert(wg_log_in_doubt(rig->log));
    ck_assert_uint_gt(tally.records, RECORDS * 3 / 4);
    wg_rig_destroy(rig);
}

START_TEST(a_node_starts_on_a_file_that_was_cut_short)
{
    wg_rig_t *rig = stopped_store();
    const off_t sizes[] = {100, file_size(rig) / 2};
    ck_assert_int_eq(truncate(data_file(rig).text, sizes[_i]), 0);
    ck_assert_uint_lt(start_salvaged(rig).records, RECORDS);
    wg_rig_destroy(rig);
}

START_TEST(a_sound_store_is_kept_after_an_unclean_stop)
{
    wg_rig_t *rig = stopped_store();
    ck_assert(wg_environment_is_clean(wg_path(rig->directory.text, "store").text));
    for (int run = 0; run < 3; run++) {
        ck_assert_int_eq(unlink(wg_path(rig->directory.text, "store/clean").text), 0);
        wg_rig_start(rig);
        ck_assert(!wg_log_in_doubt(rig->log));
        ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, RECORDS + run);
        wg_rig_append(rig, rig->log, 1);
        wg_rig_sync(rig);
        wg_rig_stop(rig);
    }
    wg_rig_destroy(rig);
}

START_TEST(recording_goes_on_when_the_file_cannot_grow)
{
    struct rlimit before, limit;
    getrlimit(RLIMIT_FSIZE, &before);
    limit = (struct rlimit){4 << 20, before.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
    wg_rig_t *rig = wg_rig_create(WG_RIG_LMDB, (wg_log_spec_t){0});
    for (int i = 0; i < 50; i++) {
        for (int j = 0; j < 3; j++)
            wg_rig_append(rig, rig->log, 1000);
        wg_rig_sync(rig);
    }
    wg_rig_tally_t tally = wg_rig_read(rig, rig->log, START);
    ck_assert_uint_ge(tally.records, 3000);
    ck_assert_uint_eq(tally.records + tally.gaps[WG_GAP_EVICTED], 150000);
    wg_rig_destroy(rig);
    setrlimit(RLIMIT_FSIZE, &before);
}

START_TEST(the_map_grows_and_large_batches_cost_little_more_than_their_payload)
{
    enum { COUNT = 1100 * 1024 };
    wg_rig_t *rig = wg_rig_create(WG_RIG_LMDB, (wg_log_spec_t){0});
    for (int i = 0; i < COUNT / 1024; i++) {
        if (!wg_store_has_room(rig->store))
            wg_rig_sync(rig);
        wg_rig_append(rig, rig->log, 1024);
    }
    wg_rig_sync(rig);
    ck_assert_uint_eq(wg_rig_read(rig, rig->log, START).records, COUNT);
    ck_assert_int_le(file_size(rig), COUNT * (WG_RIG_RECORD_BYTES + 16));
    wg_rig_destroy(rig);
}

START_TEST(slow_records_cost_at_most_48_bytes_each)
{
    enum { ROUTES = 20, TICKS = 3000 };
    wg_rig_t *rig = wg_rig_create(WG_RIG_LMDB, (wg_log_spec_t){0});
    for (uint64_t tick = 0; tick < TICKS; tick++) {
        for (unsigned route = 0; route < ROUTES; route++) {
            wg_batch_t *batch = wg_rig_batch(rig, (wg_cursor_t){WG_RIG_EPOCH, tick}, 1);
            batch->ingest_ns = WG_MS(100 * tick);
            batch->origin.utc_offset_ns = WG_SECONDS(1700000000);
            wg_log_append(wg_rig_log(rig, route), batch);
            wg_batch_release(batch);
        }
        if (tick % 30 == 29)
            wg_rig_sync(rig);
    }
    ck_assert_int_le(file_size(rig), ROUTES * TICKS * (WG_RIG_RECORD_BYTES + 48));
    wg_rig_destroy(rig);
}

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, a_changed_value_costs_only_its_chunk);
    tcase_add_loop_test(cases, records_beyond_a_destroyed_page_are_salvaged, 0, 3);
    tcase_add_loop_test(cases, a_node_starts_on_a_file_that_was_cut_short, 0, 2);
    tcase_add_test(cases, a_sound_store_is_kept_after_an_unclean_stop);
    tcase_add_test(cases, recording_goes_on_when_the_file_cannot_grow);
    tcase_add_test(cases, the_map_grows_and_large_batches_cost_little_more_than_their_payload);
    tcase_add_test(cases, slow_records_cost_at_most_48_bytes_each);
}
