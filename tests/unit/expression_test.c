#include "core/expression/expression.h"
#include "unit.h"

static const wg_field_t FIELDS[] = {{"celsius", WG_TYPE_F32}, {"n", WG_TYPE_I32},
                                    {"big", WG_TYPE_U64},     {"name", WG_TYPE_STRING},
                                    {"ok", WG_TYPE_BOOL},     {"order", WG_TYPE_U32}};

/* Each gives "type value", or the message. */
static const char *const CASES[][2] = {
    {"1 + 2 * 3 - 4", "i64 3"},
    {"10 - 3 - 2", "i64 5"},
    {"10\u00a0- \u00a0 3", "i64 7"},
    {"-(n + 1) * 2", "i64 12"},
    {"n / 2", "f64 -3.5"},
    {"n % 4", "i64 -3"},
    {"n % 0", "i64 0"},
    {"1e-3 + .5", "f64 0.501"},
    {"celsius", "f32 0.1"},
    {"celsius == 0.1", "bool true"},
    {"celsius > -40 and not ok", "bool false"},
    {"not n > 0 && (ok || 1 / 0 > 1)", "bool true"},
    {"order > 1 or ok", "bool true"},
    {"big == 18446744073709551615", "bool true"},
    {"big - 1", "u64 18446744073709551614"},
    {"big > n", "bool true"},
    {"sqrt(-1) != sqrt(-1) and isnan(0 / 0)", "bool true"},
    {"clamp(n, -2, 2) + abs(n)", "i64 5"},
    {"round(degrees(atan2(1, 1))) + pow(2, 3)", "f64 53"},
    {"if(ok, name, 'no')", "string it's"},
    {"name == 'it\\'s' and starts_with(name, \"it\") and not ends_with(name, 'it')", "bool true"},
    {"len(name) + i32(contains(name, 't'))", "i64 5"},
    {"u32(n)", "u32 0"},
    {"i32(1e30)", "i32 2147483647"},
    {"i64(big)", "i64 9223372036854775807"},
    {"meta.time", "f64 1.5"},
    {"tainted('time_repaired') and not tainted('TIME_UNKNOWN')", "bool true"},
    {"celcius > 0", "there is no field 'celcius'; did you mean 'celsius'?"},
    {"meta.tme", "there is no field 'meta.tme'; did you mean 'meta.time'?"},
    {"sqr(2)", "there is no function 'sqr'; did you mean 'sqrt'?"},
    {"pow(2)", "pow takes 2 arguments, not 1"},
    {"name > 3", "'>' cannot mix string and i64"},
    {"n and ok", "'and' takes conditions, not i32"},
    {"n = 3", "expected an operator at '= 3'; compare with =="},
    {"(n", "the expression ends where ')' should follow"},
    {"'open", "the expression ends where a closing quote should follow"},
    {"12abc", "'12abc' is not a number"},
    {"", "the expression ends where a value should follow"},
};

static void expect(const char *text, const char *outcome)
{
    wg_error_t error;
    wg_schema_t *schema;
    ck_assert_ok(wg_schema_create("Test", 1, FIELDS, WG_COUNT(FIELDS), &schema, &error), error);
    wg_value_t values[] = {{.f = 0.1F}, {.i = -7}, {.u = UINT64_MAX}, {.bytes = wg_text("it's")},
                           {.u = 1},    {.u = 0}};
    wg_item_t item = {.values = values, .time_ns = WG_MS(1500), .taints = WG_TIME_REPAIRED};

    wg_arena_t arena = {0};
    wg_buffer_t got = {0};
    const wg_expression_t *expression;
    wg_expression_spec_t spec = {.record.schema = schema};
    if (wg_expression_compile(&arena, text, &spec, &expression, &error) == WG_OK) {
        wg_type_t type = wg_expression_type(expression);
        wg_buffer_printf(&got, "%s ", wg_type_name(type));
        wg_value_format(type, wg_expression_evaluate(expression, &item, NULL), &got);
    } else {
        wg_buffer_printf(&got, "%s", error.message);
    }
    ck_assert_str_eq(wg_buffer_text(&got), outcome);
    wg_buffer_free(&got);
    wg_arena_clear(&arena);
    wg_schema_release(schema);
}

START_TEST(gives_the_value_or_names_the_fault)
{
    for (size_t i = 0; i < WG_COUNT(CASES); i++)
        expect(CASES[i][0], CASES[i][1]);
}
END_TEST

START_TEST(refuses_what_would_exhaust_the_stack)
{
    char text[2002] = "";
    memset(text, '(', 2000);
    expect(text, "an expression nests at most 64 deep");
    for (size_t i = 0; i < 2001; i++)
        text[i] = i % 2 ? '+' : 'n';
    expect(text, "an expression chains at most 256 operations; split it with a map");
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, gives_the_value_or_names_the_fault);
    tcase_add_test(cases, refuses_what_would_exhaust_the_stack);
}
