/* What `wiregraph check` refuses in a graph, where it points, and the remedy that it gives. */
#include "node/config/deployment.h"
#include "unit.h"

#define FILE_HEAD                                                                                  \
    "nodes: {a: {}, b: {}}\n"                                                                      \
    "schemas: {In: {t: f64, k: u32, j: u32, s: string}}\n"                                         \
    "routes:\n"                                                                                    \
    "  read.raw.a.a.in: {node: a, schema: In, time: {field: t, unit: s}, key: k}\n"                \
    "  read.raw.a.a.same: {node: b, schema: In, time: {field: t, unit: s}, key: k, clock: a}\n"    \
    "  read.raw.a.a.far: {node: b, schema: In, time: {field: t, unit: s}, key: k}\n"               \
    "  read.raw.a.a.byj: {node: a, schema: In, time: {field: t, unit: s}, key: j}\n"               \
    "  read.raw.a.a.bytes: {node: a}\n"

/* The operator is on line 12, from column 7. */
#define OP(text) "  read.raw.a.a.out:\n    from: read.raw.a.a.in\n    ops:\n    - " text
#define COUNT "aggregate: {n: count}"

static const char *const CASES[][3] = {
    {OP("filtr: t > 0"), "12:7", "did you mean 'filter'?"},
    {OP("filter: tt > 0"), "12:15", "did you mean 't'?"},
    {OP("filter: t + 1"), "12:15", "compare it with something"},
    {OP("filter: t > 0\n      map: {t: t}"), "12:7", "is one operator"},
    {OP("map: {a: t, b: s * 2}"), "12:22", "'*' takes numbers, not string"},
    {OP("map: {a: pow(t, 2)}"), "12:16", "in quotes"},
    {OP("ewma: {field: t, alpa: 0.5}"), "12:24", "'alpha'"},
    {OP("ewma: {field: t, alpha: 2}"), "12:31", "at most 1"},
    {OP("ewma: {field: s, alpha: 1}"), "12:21", "not a number"},
    {OP("scan: {state: {n: 0}, update: {m: 1}}"), "12:41", "not a field of the state"},
    {OP("scan: {state: {t: 0}, update: {t: t}}"), "12:41", "write in.t or state.t"},
    {OP("window: {" COUNT "}"), "12:15", "either a 'width'"},
    {OP("window: {width: 1s, slide: 2s, " COUNT "}"), "12:34", "records would be lost"},
    {OP("window: {width: 1s, aggregate: {m: meen(t)}}"), "12:42", "did you mean 'mean'?"},
    {OP("window: {width: 1s, aggregate: {m: max(t) - min(t)}}"), "12:42", "a later map"},
    {OP("window: {width: 1s, aggregate: {k: count}}"), "12:42", "two fields named 'k'"},
    {OP("window: {width: 1s, time: processing, idle: 1s, " COUNT "}"), "12:33", "nothing is late"},
    {OP("materialize"), "10:5", "last operator of a state.* route"},
    {OP("pass_through_clock: utc"), "12:27", "the input's clock is 'a'"},
    {OP("sample: 1s\n    taints: TIME_REPAIRED"), "10:5", "may bear ORDER_KEYED, DELIVERY_SAMPLED"},
    {OP("map: {t: t}\n    schema: In"), "10:5", "In needs 'k'"},

    {OP("join: {with: read.raw.a.a.same, on: []}"), "12:13", "cross product would keep every"},
    {OP("join: {with: read.raw.a.a.same, on: [], within: 1s}"), "12:13", "'unsafe_cross: true'"},
    {OP("join: {with: read.raw.a.a.same}"), "12:13", "bound it with 'within'"},
    {OP("join: {with: read.raw.a.a.far, within: 1s}"), "12:13", "clock 'a' cannot be compared"},
    {OP("join: {with: read.raw.a.a.far, on: k, within: 1s, repartition: a}"), "12:13", "clock 'b'"},
    {OP("join: {with: read.raw.a.a.byj, on: k, within: 1s}"), "12:42", "add 'repartition"},
    {OP("join: {with: read.raw.a.a.byj, within: 1s}"), "12:13", "by k and by j"},
    {OP("join: {with: read.raw.a.a.same, on: k, with_on: s, within: 1s}"), "12:43", "convert one"},
    {OP("join: {with: read.raw.a.a.byj, on: k, within: 1s, repartition: c}"), "12:5",
     "no node 'c'"},
    {OP("join: {with: read.raw.a.a.sam, within: 1s}"), "12:20", "did you mean 'read.raw.a.a.same'"},
    {OP("lookup_join: {with: read.raw.a.a.same}"), "12:27", "must be a state.* route"},
    {OP("mirror_join: {with: read.raw.a.a.same, budget: 1MB}"), "12:20", "as 'version'"},
    {OP("mirror_join: {with: read.raw.a.a.same, version: t}"), "12:20", "'budget'"},

    {"  state.raw.a.a.out: {from: read.raw.a.a.in}", "9:22", "end its ops with materialize"},
    {"  state.raw.a.a.out: {node: a}", "9:3", "only operators can feed"},
    {"  read.raw.a.a.out: {from: read.raw.a.a.out}", "9:3", "feeds itself"},
    {"  read.raw.a.a.out: {node: a, schema: In, from: read.raw.a.a.out}", "9:", "cycle"},
    {"  read.raw.a.a.out: {node: a, ops: [materialize]}", "9:31", "needs 'from: ROUTE'"},
    {"  read.raw.a.a.out: {from: read.raw.a.a.bytes, ops: [filter: t > 0]}", "9:62", "raw bytes"},
    {"  read.raw.a.a.out: {from: [read.raw.a.a.in, read.raw.a.a.bytes]}", "9:28",
     "different schemas"},
    {"  read.raw.a.a.out: {from: [read.raw.a.a.in, read.raw.a.a.far], ops: [resequence]}", "9:71",
     "mixes clock domains"},
    {"libraries: [absent.so]", "9:13", "cannot load"},
};

START_TEST(refuses_with_place_and_remedy)
{
    wg_buffer_t text = {0}, place = {0};
    wg_buffer_printf(&text, FILE_HEAD "%s\n", CASES[_i][0]);
    wg_buffer_printf(&place, "file:%s", CASES[_i][1]);
    wg_deployment_t *deployment;
    wg_error_t error;
    ck_assert_msg(wg_deployment_parse("file", wg_buffer_bytes(&text), &deployment, &error) ==
                      WG_INVALID,
                  "accepted %s", CASES[_i][0]);
    ck_assert_msg(strncmp(error.message, wg_buffer_text(&place), place.size) == 0 &&
                      strstr(error.message, CASES[_i][2]),
                  "%s gave %s", CASES[_i][0], error.message);
    wg_buffer_free(&text);
    wg_buffer_free(&place);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, refuses_with_place_and_remedy, 0, WG_COUNT(CASES));
}
