#include "core/base/loop.h"
#include "node/format/export.h"
#include "node/format/fields.h"
#include "node/format/moment.h"
#include "unit.h"

#define SCHEMA "time:f64,label:string,n:i32"
#define CLEAN                                                                                      \
    "{\"time\":0.5,\"label\":\"a, \\\"b\\\"\",\"n\":-1}\n{\"time\":2,\"label\":\"é\",\"n\":7}\n"

static wg_schema_t *schema_of(const char *fields)
{
    wg_schema_t *schema = NULL;
    wg_error_t error;
    if (fields)
        ck_assert_ok(wg_fields_parse_schema("Row", fields, &schema, &error), error);
    return schema;
}

/* Feeds `text` in pieces of that size. Gives the records as JSON Lines, and each fault as a line.
 */
static char *import(wg_format_t format, const char *fields, wg_bytes_t text, size_t piece)
{
    wg_schema_t *schema = schema_of(fields);
    wg_importer_t *importer;
    wg_error_t error;
    ck_assert_ok(wg_importer_create(&(wg_import_spec_t){format, schema}, &importer, &error), error);
    wg_buffer_t out = {0}, held = {0};
    wg_import_result_t result = WG_IMPORT_MORE;
    for (size_t at = 0; at <= text.size && result != WG_IMPORT_FAILED; at += piece) {
        wg_buffer_append(&held, text.data + at, WG_MIN(piece, text.size - at));
        wg_bytes_t rest = wg_buffer_bytes(&held), payload;
        do {
            result = wg_importer_next(importer, &rest, at + piece > text.size, &payload, &error);
            if (result == WG_IMPORT_RECORD && !schema) {
                wg_buffer_printf(&out, "%.*s\n", (int)payload.size, (const char *)payload.data);
            } else if (result == WG_IMPORT_RECORD) {
                wg_buffer_byte(&out, '{');
                wg_fields_write(schema, payload, &out);
                wg_buffer_printf(&out, "}\n");
            } else if (result != WG_IMPORT_MORE) {
                wg_buffer_printf(&out, "%s\n", error.message);
            }
        } while (result == WG_IMPORT_RECORD || result == WG_IMPORT_BAD_ROW);
        wg_buffer_consume(&held, held.size - rest.size);
    }
    wg_buffer_text(&out);
    wg_buffer_free(&held);
    wg_importer_destroy(importer);
    wg_schema_release(schema);
    return (char *)out.data;
}

static const struct {
    wg_format_t format;
    const char *text;
} SAVED[] = {
    {WG_FORMAT_CSV, "time,label,n\n0.5,\"a, \"\"b\"\"\",-1\n2,é,7"},
    {WG_FORMAT_CSV,
     "\xef\xbb\xbf\"Time (s)\",LABEL,N,\r\n0.5,\"a, \"\"b\"\"\",-1,\r\n,,,\r\n2,é,7,\r\n"},
    {WG_FORMAT_CSV, "sep=;\nTrial 4;;\n\nn;note;time;label\n-1;x;0,5;\"a, \"\"b\"\"\"\n7;;2;é\n\n"},
    {WG_FORMAT_CSV, "time\tlabel\tn\r 0.5 \ta, \"b\"\t-1\rtime\tlabel\tn\r2e0\té\t+7\r"},
    {WG_FORMAT_CSV, "time|label|n\r\r\n0.5|a, \"b\"|-1\r\r\n2|é|7\r\r\n"},
    {WG_FORMAT_CSV, "time, label, n\n0.5, \"a, \"\"b\"\"\", -1.0\n2.0, é, 7.0\n"},
    {WG_FORMAT_JSONL, CLEAN},
    {WG_FORMAT_JSONL,
     "\xef\xbb\xbf{\"N\": -1, \"time\": \"0.5\", \"label\": \"a, \\\"b\\\"\"}\r\n\r\n"
     " {\"time\":2,\"label\":\"\\u00e9\",\"n\":7.0,\"more\":[1]}"},
};

START_TEST(a_file_reads_alike_however_it_was_saved_and_cut)
{
    for (size_t piece = 1; piece <= strlen(SAVED[_i].text) + 1; piece++) {
        char *records = import(SAVED[_i].format, SCHEMA, wg_text(SAVED[_i].text), piece);
        ck_assert_str_eq(records, CLEAN);
        free(records);
    }
}
END_TEST

static const struct {
    wg_format_t format;
    const char *text, *message;
} FAULTS[] = {
    {WG_FORMAT_CSV, "time,label,n\n1,\"a\nb\",1\nx,a,1\n", "line 4, field time (column 1): 'x' is"},
    {WG_FORMAT_CSV, "time,label,n\n1,a,3000000000\n", "line 2, field n (column 3): 3000000000 is"},
    {WG_FORMAT_CSV, "time,label,n\n,a,1\n", "line 2, field time: it has no value"},
    {WG_FORMAT_CSV, "time,label,n\n1,a\n", "line 2 ends before its field n"},
    {WG_FORMAT_CSV, "time,label,n\n1,5,a,1\n", "line 2 has 4 cells where the header has 3"},
    {WG_FORMAT_CSV, "time,label,n\n1,\"a,1\n", "line 2: a quote is never closed"},
    {WG_FORMAT_CSV, "time,label,n\n1,\"a\"b,1\n", "line 2: text follows a closing quote"},
    {WG_FORMAT_CSV, "time,label,n\n1,\xe9,1\n",
     "line 2, field label (column 2): the text is not UTF-8"},
    {WG_FORMAT_CSV, "time;label;n\n1,234;a;1\n", "the comma in '1,234' may set off thousands"},
    {WG_FORMAT_CSV, "time;label;n\n0,5;a;1\n1.234;a;1\n", "the point in '1.234' may set off"},
    {WG_FORMAT_CSV, "time,label\n1,a\n", "line 1: the header has no column for field n"},
    {WG_FORMAT_CSV, "time,Time (s),label,n\n", "columns 'time' and 'Time (s)' both fit field time"},
    {WG_FORMAT_CSV, "1,a,1\n2,b,2\n", "found no header"},
    {WG_FORMAT_CSV, "\xff\xfet", "the input is UTF-16"},
    {WG_FORMAT_JSONL, "\n{\"time\":1,\"label\":5,\"n\":1}\n",
     "line 2, field label: a value of type"},
    {WG_FORMAT_JSONL, "{\"time\":1,\"label\":\"\",\"n\":1.5}\n",
     "line 1, field n: '1.5' is not a whole"},
    {WG_FORMAT_JSONL, "{\"time\":1,\"Time\":2}\n", "line 1, field time: it is given twice"},
    {WG_FORMAT_JSONL, "[1]\n", "line 1: each line must be one JSON object"},
    {WG_FORMAT_JSONL, "{\"time\":\n", "line 1, column 8"},
};

START_TEST(a_fault_names_its_line_and_field)
{
    char *report = import(FAULTS[_i].format, SCHEMA, wg_text(FAULTS[_i].text), 1000);
    ck_assert_msg(strstr(report, FAULTS[_i].message), "%s", report);
    free(report);
}
END_TEST

#define UNCLEAR                                                                                    \
    "line 1 may be a title or the header of a single column; give --separator, or quote the "      \
    "cells of that column\n"

static const struct {
    const char *text, *read;
} TITLED[] = {
    {"Log of run 3\nt;x\n0,5;1,5\n", "{\"t\":\"0,5\",\"x\":\"1,5\"}\n"},
    {"Log;;\r\n\r\nt;x\r\n1;2", "{\"t\":1,\"x\":2}\n"},
    {"Log\nt,x\na,b\n", "{\"t\":\"a\",\"x\":\"b\"}\n"},
    {"Log\nt\tx\n1\t2\n", "{\"t\":1,\"x\":2}\n"},
    {"Log,deck\nt;x\n", "line 2 ends before its field deck\n"},
    {"Log\nSecond title\nt|x\n1|2\n", "{\"t\":1,\"x\":2}\n"},
    {"Log\n2024\nt,x\n1,2\n", "{\"t\":1,\"x\":2}\n"},
    {"t;\"x\ny\"\n1;2\n", "{\"t\":1,\"x\\ny\":2}\n"},
    {"t,x\r\r\n1\r\r\n", "line 2 ends before its field x\n"},
    {"x\n1\n2\n", "{\"x\":1}\n{\"x\":2}\n"},
    {"note\na;b\nc\n", "{\"note\":\"a;b\"}\n{\"note\":\"c\"}\n"},
    {"note\n\"a;b\"\n\"c;d\"\n", "{\"note\":\"a;b\"}\n{\"note\":\"c;d\"}\n"},
    {"note\na;b\nc;d\n", UNCLEAR},
    {"note\na;b\n", UNCLEAR},
};

START_TEST(without_a_schema_a_title_is_told_from_a_single_column)
{
    wg_bytes_t text = wg_text(TITLED[_i].text);
    for (size_t piece = 1; piece <= text.size + 1; piece++) {
        char *records = import(WG_FORMAT_CSV, NULL, text, piece);
        ck_assert_str_eq(records, TITLED[_i].read);
        free(records);
    }
}
END_TEST

START_TEST(a_row_past_the_limit_is_refused)
{
    size_t size = WG_RECORD_MAX_BYTES + 1;
    uint8_t *text = memset(wg_alloc(size), 'x', size);
    char *report = import((wg_format_t)_i, NULL, wg_bytes(text, size), size + 1);
    ck_assert_msg(strstr(report, "line 1") && strstr(report, "limit"), "%s", report);
    free(report);
    free(text);
}
END_TEST

static wg_bytes_t random_text(uint64_t *seed, wg_buffer_t *text)
{
    static const char *const pieces[] = {"a", "é", "\"", ",", ";",  "\n", "\r",
                                         "=", "'", " ",  "-", "\t", "1"};
    text->size = 0;
    for (uint64_t n = wg_random_next(seed) % 5; n; n--)
        wg_buffer_printf(text, "%s", pieces[wg_random_next(seed) % WG_COUNT(pieces)]);
    return wg_buffer_bytes(text);
}

START_TEST(what_is_exported_imports_to_the_same_values)
{
    const char *fields = "s:string,f:f32,d:f64,u:u64,i:i64,b:bool,raw:bytes";
    wg_descriptor_t descriptor = {.schema.type = schema_of(fields)};
    wg_builder_t builder = {0};
    wg_buffer_t text = {0}, payload = {0}, expected = {0}, exported = {0};
    uint64_t seed = 7;
    for (int n = 0; n < 500; n++, payload.size = 0) {
        uint64_t bits = wg_random_next(&seed);
        wg_value_t values[] = {{.bytes = random_text(&seed, &text)},
                               {.f = (float)(int32_t)bits / 977},
                               {.u = wg_random_next(&seed)},
                               {.u = bits},
                               {.u = bits},
                               {.u = bits & 1},
                               {.bytes = wg_bytes(&bits, bits % 9)}};
        wg_schema_encode(descriptor.schema.type, values, &payload);
        wg_record_t record = wg_record(wg_buffer_bytes(&payload));
        wg_builder_add(&builder, &record);
    }
    wg_batch_t *batch = wg_builder_finish(&builder);
    wg_exporter_t exporter = {(wg_format_t)_i};
    wg_export(&(wg_exporter_t){WG_FORMAT_JSONL}, &descriptor, batch, UINT64_MAX, &expected);
    ck_assert_uint_eq(wg_export(&exporter, &descriptor, batch, UINT64_MAX, &exported), 500);
    ck_assert_ptr_null(strstr(wg_buffer_text(&exported), "\n\"="));
    char *records = import(exporter.format, fields, wg_buffer_bytes(&exported), 37);
    ck_assert(strcmp(records, wg_buffer_text(&expected)) == 0);
    free(records);
    wg_exporter_free(&exporter);
    wg_batch_release(batch);
    wg_builder_free(&builder);
    wg_schema_release(descriptor.schema.type);
    wg_buffer_t *buffers[] = {&text, &payload, &expected, &exported};
    for (size_t i = 0; i < WG_COUNT(buffers); i++)
        wg_buffer_free(buffers[i]);
}
END_TEST

START_TEST(a_moment_is_a_date_or_a_while_ago)
{
    static const struct {
        const char *text;
        int64_t ms;
    } moments[] = {{"1h", 6400000},
                   {"2025-06-01", 1748736000000},
                   {"2025-06-01 14:30", 1748788200000},
                   {"2025-06-01T16:30:00.25+02:00", 1748788200250},
                   {"2025-06-01T14:30:00Z", 1748788200000},
                   {"2025-06-01 14:30:00 UTC", 1748788200000},
                   {"2025-06-01 09:00:00 -0530", 1748788200000},
                   {"2025-06-01T16:30:00,250000000+02:00", 1748788200250},
                   {"2025-06-01 14:30 CEST", -1},
                   {"2025-06-01T14:30 02:00", -1},
                   {"2025-02-30", -1},
                   {"2025-06-01T25:00", -1},
                   {"01/06/2025", -1},
                   {"yesterday", -1}};
    for (size_t i = 0; i < WG_COUNT(moments); i++) {
        int64_t ns;
        bool valid = wg_moment_parse(moments[i].text, WG_SECONDS(10000), &ns, NULL) == WG_OK;
        ck_assert_msg((valid ? ns / WG_MS(1) : -1) == moments[i].ms, "%s", moments[i].text);
    }
    int64_t ns;
    wg_error_t error;
    ck_assert(wg_moment_parse("9999-01-01", 0, &ns, &error) == WG_INVALID);
    ck_assert_str_eq(error.message, "the year of '9999-01-01' is not from 1970 to 2200");
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_file_reads_alike_however_it_was_saved_and_cut, 0, WG_COUNT(SAVED));
    tcase_add_loop_test(cases, a_fault_names_its_line_and_field, 0, WG_COUNT(FAULTS));
    tcase_add_loop_test(cases, a_row_past_the_limit_is_refused, WG_FORMAT_LINES, WG_FORMAT_CSV + 1);
    tcase_add_loop_test(cases, what_is_exported_imports_to_the_same_values, WG_FORMAT_JSONL,
                        WG_FORMAT_CSV + 1);
    tcase_add_loop_test(cases, without_a_schema_a_title_is_told_from_a_single_column, 0,
                        WG_COUNT(TITLED));
    tcase_add_test(cases, a_moment_is_a_date_or_a_while_ago);
}
