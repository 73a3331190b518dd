/* The golden vectors of proto/vectors, which tests/integration/test_vectors.py holds against
 * Python's protobuf. */
#include <stdio.h>

#include "core/base/text.h"
#include "core/model/extra.h"
#include "proto/envelope_codec.h"
#include "proto/guard_codec.h"
#include "unit.h"

static wg_arena_t arena;
static wg_descriptor_t *descriptor;

static void set_up(void)
{
    wg_route_t route;
    ck_assert(wg_route_parse("read.raw.engine.coolant.temp", &route, NULL) == WG_OK);
    descriptor = wg_descriptor_create(&route, "mast");
    ck_assert(wg_schema_create("Temperature", 1, &(wg_field_t){"celsius", WG_TYPE_F32}, 1,
                               &descriptor->schema.type, NULL) == WG_OK);
}

static wg_bytes_t load_vector(const char *name)
{
    char path[100], digits[3] = "";
    snprintf(path, sizeof path, "proto/vectors/%s.hex", name);
    FILE *file = fopen(path, "r");
    ck_assert_msg(file, "cannot open %s", path);
    uint8_t *bytes = wg_arena_alloc(&arena, 4096);
    size_t size = 0;
    while (size < 4096 && fscanf(file, "%2s", digits) == 1)
        bytes[size++] = (uint8_t)strtoul(digits, NULL, 16);
    fclose(file);
    return wg_bytes(bytes, size);
}

static wg_record_t record_at(const wg_batch_t *batch, uint64_t index)
{
    wg_records_t records;
    wg_record_t record;
    wg_records_open(&records, batch);
    for (uint64_t i = 0; i <= index; i++)
        ck_assert(wg_records_next(&records, &record));
    return record;
}

static void expect_vector(const wg_batch_t *batch, uint64_t index, const char *name)
{
    wg_record_t record = record_at(batch, index);
    wg_buffer_t packed = {0};
    wg_pack(wg_envelope_of(descriptor, batch, index, &record, &arena), &packed);
    ck_assert_msg(wg_bytes_equal(wg_buffer_bytes(&packed), load_vector(name)),
                  "the envelope is not %s", name);
    wg_buffer_free(&packed);
}

static Wiregraph__V1__ClosedEnvelope *load_envelope(const char *name)
{
    return wg_unpack(&wiregraph__v1__closed_envelope__descriptor, load_vector(name), &arena);
}

START_TEST(a_record_of_ours_gives_the_plain_vector)
{
    wg_builder_t builder = {0};
    wg_record_t record = wg_record(wg_bytes("\x0d\0\0\xac\x41", 5));
    wg_builder_add(&builder, &record);
    record.device_ns = 0;
    wg_builder_add(&builder, &record);
    wg_batch_t *batch = wg_builder_finish(&builder);
    batch->origin =
        (wg_origin_t){"engine", WG_PRODUCER_DEVICE, 7, "mast", 0x0807060504030201, 1000, 5};
    batch->at = (wg_cursor_t){3, 40};
    batch->sequence = 10;
    batch->ingest_ns = 123456;
    batch->taints = WG_TIME_REPAIRED;
    expect_vector(batch, 1, "plain");
    wg_batch_release(batch);
    wg_builder_free(&builder);
}
END_TEST

START_TEST(an_envelope_from_elsewhere_comes_back_byte_for_byte)
{
    const char *name = _i ? "foreign" : "plain";
    wg_batch_t *batch;
    wg_error_t error;
    ck_assert_ok(wg_envelope_to_batch(descriptor, load_envelope(name), &batch, &error), error);
    expect_vector(batch, 0, name);
    wg_record_t record = record_at(batch, 0);
    uint64_t epoch = 1;
    if (_i) {
        ck_assert(wg_extra_number(record.extra, WG_EXTRA_CONTROL_EPOCH, &epoch) && epoch == 0);
        ck_assert(
            wg_bytes_equal(wg_extra_bytes(record.extra, WG_EXTRA_IDEMPOTENCY_KEY), wg_text("k")));
        ck_assert(record.taints == (WG_ORDER_KEYED | WG_TRUST_UNVERIFIED) &&
                  record.logical_ns == -5);
    } else {
        ck_assert_uint_eq(record.extra.size, 0);
    }
    wg_batch_release(batch);
}
END_TEST

START_TEST(an_envelope_without_its_references_is_refused)
{
    Wiregraph__V1__ClosedEnvelope *envelope = load_envelope("plain");
    if (_i == 0)
        envelope->route = NULL;
    else if (_i == 1)
        envelope->route->namespace_->layer = 99;
    else if (_i == 2)
        envelope->route->version = 2;
    else if (_i == 3)
        envelope->producer = NULL;
    else
        envelope->ingest_time = NULL;
    wg_batch_t *batch;
    ck_assert_int_eq(wg_envelope_to_batch(descriptor, envelope, &batch, NULL), WG_INVALID);
}
END_TEST

START_TEST(guards_come_back_and_the_stricter_counts)
{
    wg_schedule_t first = {{9, 100}, {9, 900}, -3, 4, WG_LANE_CONTROL, descriptor->identity.route},
                  second = wg_schedule_none(), both;
    second.not_before = (wg_instant_t){9, 200};
    second.expires = (wg_instant_t){9, 950};
    wg_buffer_t extra = {0};
    wg_schedule_put(&first, &extra);
    wg_schedule_put(&second, &extra);
    ck_assert(wg_schedule_take(wg_buffer_bytes(&extra), &both));
    ck_assert(both.not_before.ns == 200 && both.expires.ns == 900 && both.expires.clock == 9);
    ck_assert(both.watermark_ns == -3 && both.epoch == 4 && both.lane == WG_LANE_CONTROL &&
              wg_route_equal(&both.ack, &first.ack));
    second.expires.clock = 8;
    wg_schedule_put(&second, &extra);
    ck_assert(!wg_schedule_take(wg_buffer_bytes(&extra), &both));
    wg_buffer_free(&extra);
}
END_TEST

static void tear_down(void)
{
    wg_descriptor_release(descriptor);
    wg_arena_clear(&arena);
}

void wg_test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_record_of_ours_gives_the_plain_vector);
    tcase_add_loop_test(cases, an_envelope_from_elsewhere_comes_back_byte_for_byte, 0, 2);
    tcase_add_loop_test(cases, an_envelope_without_its_references_is_refused, 0, 5);
    tcase_add_test(cases, guards_come_back_and_the_stricter_counts);
}
