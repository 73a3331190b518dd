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

typedef struct {
    size_t number;
    uint16_t pad, flags;
} page_header_t;

/* The offset of the `wanted`th page that LMDB marks as a leaf of its tree. */
static off_t leaf_page(const wg_rig_t *rig, int wanted)
{
    page_header_t header;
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

START_TEST(a_destroyed_page_of_keys_costs_no_record)
{
    wg_rig_t *rig = stopped_store();
    overwrite(rig, leaf_page(rig, 2 + _i), PAGE, (uint64_t)_i);
    ck_assert_uint_eq(start_salvaged(rig).records, RECORDS);
    ck_assert(wg_log_in_doubt(rig->log));
    wg_rig_destroy(rig);
}

START_TEST(a_file_that_was_cut_short_gives_what_it_still_holds)
{
    wg_rig_t *rig = stopped_store();
    const off_t sizes[] = {100, file_size(rig) / 2};
    ck_assert_int_eq(truncate(data_file(rig).text, sizes[_i]), 0);
    uint64_t records = start_salvaged(rig).records;
    ck_assert(_i ? records > RECORDS * 2 / 5 && records < RECORDS : records == 0);
    wg_rig_destroy(rig);
}

enum { USED_ROUTES = 3, USED_ROUNDS = 30, USED_RECORDS = USED_ROUNDS * (2 * BATCH_RECORDS + 1) };

/* One with free pages, which hold a deleted value and old versions of another. */
static wg_rig_t *used_store(void)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_LMDB, (wg_log_spec_t){0});
    rig->store_spec.sync_ns = 1;
    wg_rig_restart(rig);
    for (uint64_t round = 1; round <= USED_ROUNDS; round++) {
        for (unsigned route = 0; route < USED_ROUTES; route++) {
            for (int i = 0; i < 3; i++)
                wg_rig_append(rig, wg_rig_log(rig, route), i < 2 ? BATCH_RECORDS : 1);
        }
        wg_store_put(rig->store, wg_text("test/round"), WG_KEY(round));
        if (round < USED_ROUNDS)
            wg_store_put(rig->store, wg_text("test/gone"), WG_KEY(round));
        else
            wg_store_delete(rig->store, wg_text("test/gone"));
        if (round % 10 == 0 || round == USED_ROUNDS - 1)
            wg_rig_sync(rig);
    }
    /* So that both of LMDB's headers lead to all of that. */
    wg_store_put(rig->store, wg_text("test/last"), wg_text(""));
    wg_rig_sync(rig);
    wg_rig_stop(rig);
    return rig;
}

/* Starts it, checks that nothing stale has come back, and returns how many records are lost. */
static uint64_t start_used(wg_rig_t *rig)
{
    wg_rig_start(rig);
    wg_rig_sync(rig);
    uint64_t lost = 0, round = USED_ROUNDS;
    for (unsigned route = 0; route < USED_ROUTES; route++) {
        wg_log_t *log = wg_rig_log(rig, route);
        wg_rig_sync(rig);
        wg_rig_tally_t tally = wg_rig_read(rig, log, START);
        lost += USED_RECORDS - tally.records;
        ck_assert(tally.records == USED_RECORDS || wg_log_in_doubt(log));
        ck_assert_uint_ge(wg_log_next_sequence(log, WG_RIG_INCARNATION), tally.records);
    }
    wg_buffer_t value = {0};
    ck_assert_int_ne(wg_store_get(rig->store, wg_text("test/gone"), &value), WG_OK);
    if (wg_store_get(rig->store, wg_text("test/round"), &value) == WG_OK)
        ck_assert(wg_bytes_equal(wg_buffer_bytes(&value), WG_KEY(round)));
    wg_buffer_free(&value);
    wg_rig_stop(rig);
    return lost;
}

static void put_back(const wg_rig_t *rig, const wg_buffer_t *file)
{
    wg_folder_remove(wg_path(rig->directory.text, "store.damaged.1").text);
    int fd = open(data_file(rig).text, O_WRONLY | O_TRUNC);
    ck_assert(wg_file_write_all(fd, wg_buffer_bytes(file)));
    close(fd);
}

START_TEST(a_bad_page_of_the_tree_costs_only_the_small_values_in_it)
{
    enum { BRANCH = 1, LEAF = 2, HEADER = 8 };
    wg_rig_t *rig = used_store();
    wg_buffer_t file = {0};
    ck_assert_int_eq(wg_file_read(data_file(rig).text, 1 << 24, &file, NULL), WG_OK);
    unsigned tried = 0;
    for (size_t at = 0; at < file.size; at += PAGE) {
        page_header_t header;
        memcpy(&header, file.data + at, sizeof header);
        if (header.number != at / PAGE || !(header.flags & (BRANCH | LEAF | HEADER)))
            continue;
        put_back(rig, &file);
        overwrite(rig, (off_t)at, _i ? PAGE : 512, at);
        ck_assert_uint_le(start_used(rig), _i && header.flags == LEAF ? USED_ROUTES : 0);
        tried++;
    }
    ck_assert_uint_ge(tried, 8);
    wg_buffer_free(&file);
    wg_rig_destroy(rig);
}

START_TEST(a_changed_byte_in_a_header_costs_no_record)
{
    enum { HEADER_BYTES = 152, FIRST_TREE = 48 };
    wg_rig_t *rig = used_store();
    wg_buffer_t file = {0};
    ck_assert_int_eq(wg_file_read(data_file(rig).text, 1 << 24, &file, NULL), WG_OK);
    for (size_t at = 0; at < HEADER_BYTES; at += at < FIRST_TREE ? 12 : 8) {
        put_back(rig, &file);
        overwrite(rig, (off_t)(_i * PAGE + at), 1, at);
        ck_assert_msg(start_used(rig) == 0, "byte %zu", at);
    }
    wg_buffer_free(&file);
    wg_rig_destroy(rig);
}

START_TEST(records_are_found_without_either_header)
{
    wg_rig_t *rig = used_store();
    overwrite(rig, 0, PAGE, 1);
    overwrite(rig, PAGE, PAGE, 2);
    ck_assert_uint_eq(start_used(rig), 0);
    wg_rig_destroy(rig);
}

START_TEST(random_damage_costs_only_the_chunks_that_it_hits)
{
    wg_rig_t *rig = used_store();
    wg_buffer_t file = {0};
    ck_assert_int_eq(wg_file_read(data_file(rig).text, 1 << 24, &file, NULL), WG_OK);
    for (uint64_t seed = 0; seed < 12; seed++) {
        uint64_t random = seed, hits = 1 + wg_random_next(&random) % 20;
        put_back(rig, &file);
        for (uint64_t hit = 0; hit < hits; hit++)
            overwrite(rig, (off_t)(wg_random_next(&random) % (file.size - 512)), hit % 2 ? 1 : 512,
                      random);
        uint64_t lost = start_used(rig);
        /* A hit may straddle two chunks, and a chunk may have three batches. */
        ck_assert_msg(lost <= hits * 2 * (2 * BATCH_RECORDS + 1), "seed %d lost %d", (int)seed,
                      (int)lost);
    }
    wg_buffer_free(&file);
    wg_rig_destroy(rig);
}

START_TEST(a_sound_store_is_kept_after_an_unclean_stop)
{
    wg_rig_t *rig = stopped_store();
    ck_assert(wg_store_is_clean(wg_path(rig->directory.text, "store").text));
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
    ck_assert_uint_ge(tally.records, 40000);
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
    tcase_add_loop_test(cases, a_destroyed_page_of_keys_costs_no_record, 0, 3);
    tcase_add_loop_test(cases, a_file_that_was_cut_short_gives_what_it_still_holds, 0, 2);
    tcase_add_loop_test(cases, a_bad_page_of_the_tree_costs_only_the_small_values_in_it, 0, 2);
    tcase_add_loop_test(cases, a_changed_byte_in_a_header_costs_no_record, 0, 2);
    tcase_add_test(cases, records_are_found_without_either_header);
    tcase_add_test(cases, random_damage_costs_only_the_chunks_that_it_hits);
    tcase_add_test(cases, a_sound_store_is_kept_after_an_unclean_stop);
    tcase_add_test(cases, recording_goes_on_when_the_file_cannot_grow);
    tcase_add_test(cases, the_map_grows_and_large_batches_cost_little_more_than_their_payload);
    tcase_add_test(cases, slow_records_cost_at_most_48_bytes_each);
}
