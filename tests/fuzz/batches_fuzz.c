/* A descriptor as a piece, then a batch, through all that reads one. */
#include "core/model/columns.h"
#include "fuzz.h"
#include "node/format/export.h"
#include "node/security/policy.h"
#include "proto/batch_codec.h"
#include "proto/descriptor_codec.h"
#include "proto/envelope_codec.h"
#include "proto/guard_codec.h"

enum { RECORDS_READ = 16 };

static wg_descriptor_t *descriptor_of(wg_bytes_t bytes)
{
    wg_descriptor_t *descriptor, *again;
    wg_route_t route;
    if (wg_descriptor_decode(bytes, &descriptor, NULL) != WG_OK) {
        WG_ASSERT(wg_route_parse("read.raw.a.a.a", &route, NULL) == WG_OK);
        descriptor = wg_descriptor_create(&route, "a");
        descriptor->schema.type = wg_fuzz_schema();
    }
    wg_buffer_t encoded = {0};
    wg_descriptor_encode(descriptor, &encoded);
    WG_ASSERT(wg_descriptor_decode(wg_buffer_bytes(&encoded), &again, NULL) == WG_OK);
    wg_descriptor_release(again);
    wg_buffer_free(&encoded);
    return descriptor;
}

static void read_records(const wg_descriptor_t *descriptor, const wg_batch_t *batch)
{
    wg_arena_t arena = {0};
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; records.index < RECORDS_READ && wg_records_next(&records, &record);) {
        wg_schedule_t schedule = wg_schedule_none();
        wg_batch_t *single;
        wg_schedule_take(record.extra, &schedule);
        if (wg_envelope_to_batch(
                descriptor, wg_envelope_of(descriptor, batch, records.index - 1, &record, &arena),
                &single, NULL) == WG_OK)
            wg_batch_release(single);
    }
    wg_arena_clear(&arena);

    wg_buffer_t text = {0};
    for (wg_format_t format = WG_FORMAT_LINES; format <= WG_FORMAT_CSV; format++) {
        wg_exporter_t exporter = {format, .envelope = format != WG_FORMAT_LINES, .terminal = true};
        wg_export(&exporter, descriptor, batch, RECORDS_READ, &text);
        wg_exporter_free(&exporter);
    }
    wg_buffer_free(&text);
}

static void compare_with_runs(const wg_schema_t *schema, const wg_batch_t *batch)
{
    wg_records_t singly, together;
    wg_records_open(&singly, batch);
    wg_records_open(&together, batch);
    wg_record_run_t run;
    wg_record_t record;
    for (size_t count;
         together.index < RECORDS_READ && (count = wg_records_next_run(&together, 5, &run));) {
        wg_value_t columns[5 * WG_FIELDS_MAX], values[WG_FIELDS_MAX];
        uint64_t malformed =
            schema ? wg_schema_decode_each(schema, run.payloads, count, columns) : 0;
        for (size_t row = 0; row < count; row++) {
            wg_record_t other = wg_record_in(&run, row);
            WG_ASSERT(wg_records_next(&singly, &record));
            WG_ASSERT(wg_bytes_equal(record.payload, other.payload) &&
                      wg_bytes_equal(record.key, other.key) &&
                      wg_bytes_equal(record.extra, other.extra) &&
                      record.logical_ns == other.logical_ns &&
                      record.device_ns == other.device_ns && record.taints == other.taints);
            bool sound = !schema || wg_schema_decode(schema, record.payload, values);
            WG_ASSERT(sound == !(malformed >> row & 1));
            for (size_t i = 0; schema && sound && i < schema->count; i++)
                WG_ASSERT(values[i].u == columns[i * count + row].u);
        }
    }
    WG_ASSERT(together.index >= RECORDS_READ || !wg_records_next(&singly, &record));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    wg_bytes_t in = wg_bytes(data, size);
    wg_descriptor_t *descriptor = descriptor_of(wg_fuzz_piece(&in));
    wg_batch_t *batch;
    if (wg_batch_decode(&(wg_batch_context_t){0}, in, NULL, &batch, NULL) == WG_OK) {
        bool sound = wg_batch_check(batch, NULL) == WG_OK;
        if (!batch->gap.cause) {
            read_records(descriptor, batch);
            compare_with_runs(descriptor->schema.type, batch);
            wg_batch_t *rest = wg_redact(descriptor, wg_batch_skip(batch, batch->count / 2));
            WG_ASSERT(!sound || (!rest->gap.cause && wg_batch_check(rest, NULL) == WG_OK));
            wg_batch_release(rest);
        }
        wg_batch_release(batch);
    }
    wg_descriptor_release(descriptor);
    return 0;
}
