/* Random records through the builder, the codec, compression and cutting, against a plain array. */
#include "core/model/columns.h"
#include "core/model/compression.h"
#include "links/seen.h"
#include "proto/batch_codec.h"
#include "unit.h"

enum { SEEDS = 300, RECORDS_MAX = 40, OWN_ROUTE = 99 };

static const uint8_t TEXT[] = "the same few words, the same few words, the same few words again";

typedef struct {
    wg_record_t record;
    wg_address_t root; /* Zero if it has no parents. */
} expected_t;

static wg_bytes_t some_bytes(uint64_t *seed)
{
    return wg_bytes(TEXT + wg_random_next(seed) % 8, wg_random_next(seed) % 50);
}

/* Each bit of `shape` switches one column on. */
static expected_t add_record(wg_builder_t *builder, uint64_t shape, uint64_t *seed)
{
    uint64_t dice = shape & wg_random_next(seed);
    expected_t expected = {wg_record(shape & 1 ? some_bytes(seed) : wg_bytes(TEXT, 20))};
    wg_record_t *record = &expected.record;
    if (dice & 2)
        record->logical_ns = (int64_t)(wg_random_next(seed) | 1);
    if (dice & 4)
        record->device_ns = 0;
    if (dice & 8)
        record->taints = WG_TIME_ESTIMATED;
    if (dice & 16)
        record->key = some_bytes(seed);
    if (dice & 32)
        record->extra = some_bytes(seed);
    wg_builder_add(builder, record);
    if (shape & 64) {
        expected.root = (wg_address_t){1, {2, builder->count + (dice & 128)}};
        wg_builder_parents(builder, (wg_parents_t){expected.root, dice & 256 ? 3 : 1});
    }
    if (dice & 64) {
        expected.root = (wg_address_t){3, {4, builder->count}};
        wg_builder_parents(builder, (wg_parents_t){expected.root, 1, .root = true});
    }
    return expected;
}

static void expect(const wg_batch_t *batch, const expected_t *expected, size_t count)
{
    wg_error_t error;
    ck_assert_ok(wg_batch_check(batch, &error), error);
    wg_records_t records;
    wg_records_open(&records, batch);
    wg_record_t got;
    for (size_t i = 0; i < count; i++) {
        const wg_record_t *wanted = &expected[i].record;
        ck_assert(wg_records_next(&records, &got));
        ck_assert(wg_bytes_equal(got.payload, wanted->payload) &&
                  wg_bytes_equal(got.key, wanted->key) && wg_bytes_equal(got.extra, wanted->extra));
        ck_assert(got.logical_ns == wanted->logical_ns && got.device_ns == wanted->device_ns &&
                  got.taints == wanted->taints);
        wg_address_t own = {OWN_ROUTE, {batch->at.epoch, batch->at.offset + i}};
        wg_address_t root = expected[i].root.route_id ? expected[i].root : own;
        wg_address_t searched = wg_record_root(batch, OWN_ROUTE, i);
        wg_address_t walked = wg_records_root(&records, OWN_ROUTE);
        ck_assert_mem_eq(&searched, &root, sizeof root);
        ck_assert_mem_eq(&walked, &root, sizeof root);
    }
    ck_assert(!wg_records_next(&records, &got));
}

static wg_batch_t *through_the_wire(wg_batch_t *batch, wg_batch_context_t contexts[2])
{
    wg_buffer_t bytes = {0};
    wg_batch_encode_head(&contexts[0], batch, &bytes);
    wg_buffer_append(&bytes, batch->columns.data, batch->columns.size);
    wg_batch_t *decoded;
    wg_error_t error;
    ck_assert_ok(wg_batch_decode(&contexts[1], wg_buffer_bytes(&bytes), NULL, &decoded, &error),
                 error);
    ck_assert(wg_cursor_equal(decoded->at, batch->at) && decoded->sequence == batch->sequence &&
              decoded->ingest_ns == batch->ingest_ns &&
              wg_origin_equal(&decoded->origin, &batch->origin));
    wg_batch_release(batch);
    wg_buffer_free(&bytes);
    return decoded;
}

START_TEST(records_come_out_as_they_went_in)
{
    wg_builder_t builder = {0};
    wg_batch_context_t contexts[2] = {0};
    size_t compressed = 0;
    for (uint64_t round = 0; round < SEEDS; round++) {
        uint64_t seed = round, shape = wg_random_next(&seed);
        size_t count = 1 + wg_random_next(&seed) % RECORDS_MAX,
               skip = wg_random_next(&seed) % count;
        expected_t expected[RECORDS_MAX];
        for (size_t i = 0; i < count; i++)
            expected[i] = add_record(&builder, shape, &seed);
        wg_batch_t *batch = wg_builder_finish(&builder);
        batch->at = (wg_cursor_t){1 + round / 7, shape >> 50};
        batch->sequence = shape >> 40;
        batch->ingest_ns = (int64_t)shape;
        batch->origin.incarnation = round / 3;
        expect(batch, expected, count);

        batch = through_the_wire(round % 2 ? wg_batch_compress(batch, 3) : batch, contexts);
        compressed += wg_batch_is_compressed(batch);
        wg_batch_t *rest = wg_batch_expand(wg_batch_skip(batch, skip));
        expect(rest, expected + skip, count - skip);
        wg_batch_release(rest);
        wg_batch_release(batch);
    }
    ck_assert_uint_gt(compressed, SEEDS / 4);
    wg_builder_free(&builder);
}
END_TEST

START_TEST(only_what_is_new_of_a_repeated_batch_passes)
{
    static const struct {
        uint64_t incarnation, sequence, count, passes;
    } arrivals[] = {{1, 0, 5, 5}, {1, 0, 5, 0},  {2, 0, 2, 2},
                    {1, 3, 5, 3}, {1, 20, 1, 1}, {1, 8, 3, 0}};
    wg_seen_t seen = {0};
    wg_builder_t builder = {0};
    for (size_t i = 0; i < WG_COUNT(arrivals); i++) {
        while (builder.count < arrivals[i].count)
            add_record(&builder, 0, &(uint64_t){0});
        wg_batch_t *batch = wg_builder_finish(&builder);
        batch->origin.incarnation = arrivals[i].incarnation;
        batch->sequence = arrivals[i].sequence;
        batch = wg_seen_filter(&seen, batch, 0);
        ck_assert_uint_eq(batch ? batch->count : 0, arrivals[i].passes);
        wg_batch_release(batch);
    }
    wg_builder_free(&builder);
    free(seen.items);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, records_come_out_as_they_went_in);
    tcase_add_test(cases, only_what_is_new_of_a_repeated_batch_passes);
}
