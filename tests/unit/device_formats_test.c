#include <math.h>

#include "core/base/loop.h"
#include "node/control/pid.h"
#include "node/devices/formats/binary.h"
#include "node/devices/formats/nmea.h"
#include "node/devices/formats/pattern.h"
#include "unit.h"

START_TEST(a_sentence_gives_signed_degrees_and_utc)
{
    wg_value_t values[WG_FIELDS_MAX];
    int64_t utc_ns;
    ck_assert(wg_nmea_decode(WG_NMEA_RMC,
                             wg_text("$GNRMC,235959.25,A,3330.00,S,07015.00,W,,,311299,,*25"),
                             values, &utc_ns));
    ck_assert_double_eq(values[2].f, -33.5);
    ck_assert_double_eq(values[3].f, -70.25);
    ck_assert(isnan(values[4].f));
    ck_assert_int_eq(utc_ns, WG_SECONDS(946684799) + WG_MS(250));
}
END_TEST

static const char *const BAD_SENTENCES[] = {
    "$GNRMC,235959.25,A,3330.00,S,07015.00,W,,,311299,,*00",
    "$GNRMC,235959.25,A,3330.00,S,07015.00,W,,,311299,,",
    "$GNRMC,235959.25,A,3360.00,S,07015.00,W,,,311299,,*20",
    "$GNRMC,235959.25,A,3330.00,,07015.00,W,,,311299,,*76",
    "$GNRMC,245959.25,A,3330.00,S,07015.00,W,,,311299,,*22",
    "$GNRMC,235959.25,A,3330.00,S,07015.00,W*08",
    "$PGRMC,235959.25,A,3330.00,S,07015.00,W,,,311299,,*3B",
};

START_TEST(an_unsound_sentence_gives_nothing)
{
    wg_value_t values[WG_FIELDS_MAX];
    int64_t utc_ns;
    ck_assert(!wg_nmea_decode(WG_NMEA_RMC, wg_text(BAD_SENTENCES[_i]), values, &utc_ns));
    ck_assert(utc_ns == WG_NO_TIME);
}
END_TEST

/* The check values that CRC catalogues give for "123456789". */
START_TEST(both_crcs_are_the_standard_ones)
{
    wg_binary_layout_t layout = {{'1'}, 1, 11, true, WG_CHECK_CRC16_MODBUS};
    ck_assert(wg_binary_judge(&layout, wg_text("123456789\x37\x4b")) == WG_FRAME_YES);
    ck_assert(wg_binary_judge(&layout, wg_text("123456780\x37\x4b")) == WG_FRAME_NO);
    layout.checksum = WG_CHECK_CRC16_CCITT;
    ck_assert(wg_binary_judge(&layout, wg_text("123456789\x29\xb1")) == WG_FRAME_YES);
    ck_assert(wg_binary_judge(&layout, wg_text("1234")) == WG_FRAME_MAYBE);
}
END_TEST

START_TEST(a_pattern_reads_what_it_writes)
{
    static const wg_field_t FIELDS[] = {
        {"on", WG_TYPE_BOOL}, {"mask", WG_TYPE_U32}, {"x", WG_TYPE_F64}};
    wg_bytes_t text = wg_text("{{{@id} {on:d} {mask:x} {x:.2}}}\r\n");
    wg_schema_t *schema;
    wg_arena_t arena = {0};
    wg_buffer_t out = {0};
    wg_error_t error;
    const wg_pattern_t *fill, *match;
    ck_assert_ok(wg_schema_create("S", 1, FIELDS, 3, &schema, &error), error);
    ck_assert_ok(wg_pattern_compile(&arena, text, schema, WG_PATTERN_FILL, &fill, &error), error);
    ck_assert_ok(wg_pattern_compile(&arena, text, schema, WG_PATTERN_MATCH, &match, &error), error);
    wg_value_t values[] = {{.u = 1}, {.u = 171}, {.f = -1.257}}, read[3];
    ck_assert_ok(wg_pattern_fill(fill, values, 42, &out, &error), error);
    ck_assert_str_eq(wg_buffer_text(&out), "{42 1 AB -1.26}\r\n");
    uint32_t id = 0;
    ck_assert(wg_pattern_match(match, wg_buffer_bytes(&out), read, &id));
    ck_assert(id == 42 && read[0].u == 1 && read[1].u == 171 && read[2].f == -1.26);
    ck_assert(!wg_pattern_match(match, wg_text("{42 1 AB -1.26} more"), read, &id));
    ck_assert(!wg_pattern_match(match, wg_text("{42 1 123456789 -1.26}"), read, &id));
    wg_buffer_free(&out);
    wg_arena_clear(&arena);
    wg_schema_release(schema);
}
END_TEST

START_TEST(a_saturated_pid_does_not_wind_up)
{
    wg_pid_gains_t gains = {.kp = 0.1, .ki = 1, .kd = 0.001, .least = 0, .most = 1};
    wg_pid_t pid = {0};
    double output = 0;
    for (int i = 0; i < 1000; i++)
        output = wg_pid_step(&pid, &gains, 5, 0, 0.01);
    ck_assert_double_eq(output, 1);
    ck_assert_double_eq_tol(wg_pid_step(&pid, &gains, 0, 0, 0.01), 0.5, 1e-9);
    ck_assert(isnan(wg_pid_step(&pid, &gains, 0, NAN, 0.01)));
    ck_assert_double_eq_tol(wg_pid_step(&pid, &gains, 1, 1, 0.01), 0.4, 1e-9);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, a_sentence_gives_signed_degrees_and_utc);
    tcase_add_loop_test(cases, an_unsound_sentence_gives_nothing, 0, WG_COUNT(BAD_SENTENCES));
    tcase_add_test(cases, both_crcs_are_the_standard_ones);
    tcase_add_test(cases, a_pattern_reads_what_it_writes);
    tcase_add_test(cases, a_saturated_pid_does_not_wind_up);
}
