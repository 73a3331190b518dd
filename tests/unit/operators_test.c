/* What each operator makes of a short stream, through crashes and under any cuts. */
#include <stdio.h>

#include "support/rig.h"
#include "unit.h"

enum { SEEDS = 8 };

#define OUT "  read.raw.a.a.out: {from: read.raw.a.a.left, ops: [%s]}"
#define IDLE "[TIME_ESTIMATED, DET_PROCESSING_CLOCK]"
#define X ", map: {x: x}"

/* Input is words: "t,k,x" is a record, "!TAINT" marks the next, "gap" is one, "+N" waits for N ms,
 * and "end" promises that nothing follows. */
static const struct {
    const char *ops, *input, *output;
} CASES[] = {
    {"filter: x > 1, set: {x: x * 2, y: k + 0.5}", "1,1,1 2,1,2", "2,1,4,1.5"},
    {"filter: x > 1", "1,1,5 gap 2,1,6", "1,1,5 gap:upstream:3 2,1,6"},
    {"taint: {marks: TRUST_UNVERIFIED, when: x < 0}" X, "1,1,1 2,1,-1", "1 -1[TRUST_UNVERIFIED]"},
    {"ewma: {field: x, alpha: 0.5}" X, "1,1,10 2,2,100 3,1,20 4,1,25", "10 100 15 20"},
    {"ewma: {field: x, alpha: 0.5, key: []}" X, "1,1,10 2,2,20", "10 15"},
    {"ewma: {field: x, alpha: 0.5, forget: 5ms}" X, "1,1,10 5,1,20 10,1,40", "10 15 40"},
    {"ewma: {field: x, alpha: 0.9999}, map: {t: t}", "!TIME_REPAIRED 1,1,1 2,1,1 3,1,1 4,1,1",
     "1[TIME_REPAIRED] 2[TIME_REPAIRED] 3[TIME_REPAIRED] 4"},
    {"scan: {state: {n: 0, sum: 0}, update: {n: n + 1, sum: sum + x / 2}}", "1,1,1 2,2,5 3,1,2",
     "1,1,0.5 2,1,2.5 1,2,1.5"},
    {"reduce: {update: {x: acc.x * x}}", "1,1,2 !TIME_REPAIRED 2,1,3 3,2,7 4,1,4",
     "1,1,2 2,1,6[TIME_REPAIRED] 3,2,7 4,1,24[TIME_REPAIRED]"},
    {"stateful_map: {state: {was: x}, update: {was: x}, when: x != was, emit: {step: x - was}}",
     "1,1,5 2,1,8 3,1,8 4,1,6", "3 -2"},
    {"aggregate: {fields: {n: count, high: count(x > 4), top: max(x)}}", "1,1,5 2,2,1 3,1,4",
     "1,1,1,5 2,1,0,1 1,2,1,5"},
    {"aggregate: {every: 2, key: [], fields: {s: sum(x)}}", "1,1,1 2,2,2 3,1,3 4,1,4 5,1,5", "3 7"},
    {"hysteresis: {value: x, low: 3, high: 7}", "1,1,5 2,1,7 3,1,4 4,1,8 5,1,3 6,1,6",
     "1,1,5,0 2,1,7,1 5,1,3,0"},
    {"debounce: 10ms" X, "0,1,1 9,1,2 19,1,3 20,2,4 end",
     "2[DELIVERY_COALESCED] 3[DELIVERY_COALESCED] 4[DELIVERY_COALESCED]"},
    {"debounce: 10ms" X, "0,1,1 +9", ""},
    {"debounce: 10ms" X, "0,1,1 +10",
     "1[TIME_ESTIMATED, DELIVERY_COALESCED, DET_PROCESSING_CLOCK]"},
    {"throttle: {every: 10ms, count: 2}" X, "0,1,1 1,1,2 9,1,3 10,1,4",
     "1[DELIVERY_SAMPLED] 2[DELIVERY_SAMPLED] 4[DELIVERY_SAMPLED]"},
    {"throttle: {every: 10ms, time: processing}, map: {t: t}", "0,1,1 50,1,2 +10 51,1,3",
     "0[TIME_PROCESSING, DELIVERY_SAMPLED, DET_PROCESSING_CLOCK] "
     "51[TIME_PROCESSING, DELIVERY_SAMPLED, DET_PROCESSING_CLOCK]"},
    {"sample: {one_in: 2}" X, "1,1,1 2,1,2 3,1,3", "1[DELIVERY_SAMPLED] 3[DELIVERY_SAMPLED]"},
    {"sample: {every: 10ms, key: []}" X, "1,1,1 8,1,2 4,1,3 15,1,4 end",
     "2[DELIVERY_SAMPLED] 4[DELIVERY_SAMPLED]"},
    {"dedupe: {within: 10ms, by: x}", "!DELIVERY_DUPLICATED 0,1,1 9,2,1 9,1,2 10,1,1",
     "0,1,1 9,1,2 10,1,1"},
    {"map: {x: x}, dedupe: 1s", "0,1,0 1,1,0 2,1,3", "0 3"},
    {"resequence: 5ms" X, "!ORDER_POSSIBLY_OUT_OF_ORDER 5,1,1 !DET_NONREPLAYABLE 2,1,2 end",
     "2[ORDER_RESEQUENCED, DET_NONREPLAYABLE] 1[ORDER_RESEQUENCED]"},

    {"window: {width: 10ms, aggregate: {x: count}}" X, "1,1,1 !TIME_REPAIRED 2,1,1 10,1,1 +0 3,1,1",
     "2[TIME_REPAIRED] gap:late:1"},
    {"filter: x > 0, window: {width: 10ms, aggregate: {x: count}}" X, "1,1,1 10,1,0", "1"},
    {"filter: t < 900, window: {width: 10ms, aggregate: {x: count}}" X, "1,1,1 999,1,1 2,1,1 end",
     "2"},
    {"window: {width: 10ms, idle: 20ms, aggregate: {x: count}}" X, "1,1,1 +19", ""},
    {"window: {width: 10ms, idle: 20ms, aggregate: {x: count}}" X, "1,1,1 +999 11,1,1 end",
     "1" IDLE " 1"},
    {"window: {width: 10ms, aggregate: {x: count}}" X, "1,1,1 11,1,1 gap 21,1,1 31,1,1 end",
     "1 gap:upstream:3 1[DELIVERY_DROPPED] 1[DELIVERY_DROPPED] 1"},
    {"window: {width: 10ms, trigger: 2, aggregate: {x: sum(x)}}, map: {x: x, f: final}",
     "1,1,1 2,1,2 3,1,4 end", "3,0 7,1"},
    {"window: {width: 10ms, trigger: 2, after_trigger: discard, aggregate: {x: sum(x)}}" X,
     "1,1,1 2,1,2 3,1,4 end", "3 4"},
    {"window: {width: 10ms, aggregate: {n: count}}, window: {width: 20ms, key: [], aggregate: "
     "{x: max(n)}}" X,
     "1,1,1 2,2,1 11,1,1 12,1,1 20,1,1", "2"},
    {"window: {width: 10ms, time: processing, aggregate: {x: count}}" X, "1,1,1 500,1,1 +10",
     "2[TIME_PROCESSING, DET_PROCESSING_CLOCK]"},
    {"window: {width: 10ms, budget: 500, aggregate: {x: sum(x)}}" X, "1,1,1 2,2,2 +0 3,1,4 end",
     "gap:overflow:1 5"},

    {"affine_clock_repair: {to: utc, offset: -1s, drift_ppm: 100000}, map: {t: meta.time}",
     "!TIME_UNKNOWN 10000,1,1", "10[TIME_REPAIRED]"},
    {"watermark_alignment: utc, map: {t: meta.time}", "+1000 5000,1,1 +2000 6000,1,1",
     "1[TIME_ESTIMATED] 2[TIME_ESTIMATED]"},
    {"pass_through_clock: a" X, "1,1,1", "1"},
    {"unsafe_clock_merge: utc" X, "1,1,1", "1[TIME_UNKNOWN, ORDER_POSSIBLY_OUT_OF_ORDER]"},
};

static void play(rig_t *rig, const char *input)
{
    char *copy = wg_strdup(input), *rest = copy;
    for (char *word; (word = strsep(&rest, " "));) {
        if (word[0] == '!') {
            rig_taint(rig, wg_taint_find(word + 1));
        } else if (word[0] == '+') {
            rig_run(rig, WG_MS(strtol(word, NULL, 10)));
        } else if (word[0] == 'g') {
            rig_gap(rig, "left", 3);
        } else if (word[0] == 'e') {
            rig_finish(rig);
        } else {
            long t = strtol(word, &word, 10), k = strtol(word + 1, &word, 10);
            rig_write(rig, "left", t, k, strtol(word + 1, NULL, 10));
        }
    }
    rig_run(rig, 0);
    free(copy);
}

START_TEST(gives_its_documented_output)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        rig_t *rig = rig_create(seed, OUT, CASES[_i].ops);
        play(rig, CASES[_i].input);
        ck_assert_msg(strcmp(rig_text(rig, "out"), CASES[_i].output) == 0,
                      "%s gave '%s' at seed %d", CASES[_i].ops, rig_text(rig, "out"), (int)seed);
        rig_destroy(rig);
    }
}
END_TEST

START_TEST(an_idle_input_stops_holding_a_join_back)
{
    rig_t *rig = rig_create(1, OUT,
                            "lookup_join: {with: state.raw.a.a.table, as_of: true, idle: 1s, "
                            "select: {x: right.x}}]}\n"
                            "  state.raw.a.a.table: {from: read.raw.a.a.right, ops: [materialize");
    rig_write(rig, "right", 0, 1, 7);
    play(rig, "5,1,0 +600 6,1,0 +0");
    ck_assert_str_eq(rig_text(rig, "out"), "");
    play(rig, "+1000");
    ck_assert_str_eq(rig_text(rig, "out"), "7" IDLE " 7" IDLE);
    rig_destroy(rig);
}
END_TEST

/* Its time of ingest is far ahead of the others' event times. */
START_TEST(a_record_with_no_time_is_late_and_moves_no_watermark)
{
    static const char *const BEFORE[] = {"filter: x > 0",
                                         "affine_clock_repair: {to: b, offset: 1ms}"};
    static const char *const FROM[] = {"left", "between"};
    rig_t *rig =
        rig_create(1,
                   "  read.raw.a.a.between: {from: read.raw.a.a.left, ops: [%s]}\n"
                   "  read.raw.a.a.out: {from: read.raw.a.a.%s, ops: [%s, window: {width: 10ms, "
                   "late: read.raw.a.a.late, aggregate: {x: sum(x)}}" X "]}",
                   BEFORE[_i / 2], FROM[_i % 2], BEFORE[0]);
    play(rig, "+5000 1,1,1 !TIME_UNKNOWN -999999,1,8 2,1,2 50,1,1");
    ck_assert_uint_eq(rig_rows(rig, "out")->count, 1);
    ck_assert_double_eq(rig_rows(rig, "out")->items[0].fields[0], 3);
    ck_assert_uint_eq(rig_rows(rig, "late")->count, 1);
    ck_assert_double_eq(rig_rows(rig, "late")->items[0].fields[2], 8);
    ck_assert(rig_rows(rig, "late")->items[0].taints & WG_TIME_UNKNOWN);
    rig_destroy(rig);
}
END_TEST

START_TEST(a_reload_keeps_the_state_of_unchanged_operators_only)
{
#define COUNT "scan: {state: {n: 0}, update: {n: n + 1}}, "
    rig_t *rig = rig_create(1, OUT, COUNT "aggregate: {fields: {n: last(n), all: count}}");
    play(rig, "1,1,1 2,1,1");
    char routes[300];
    snprintf(routes, sizeof routes, OUT,
             "filter: x > 0, " COUNT "aggregate: {fields: {n: max(n), all: count}}");
    rig_reload(rig, routes);
    play(rig, "3,1,1");
    ck_assert_str_eq(rig_text(rig, "out"), "1,1,1 1,2,2 1,3,1");
    rig_destroy(rig);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, gives_its_documented_output, 0, WG_COUNT(CASES));
    tcase_add_test(cases, an_idle_input_stops_holding_a_join_back);
    tcase_add_loop_test(cases, a_record_with_no_time_is_late_and_moves_no_watermark, 0, 4);
    tcase_add_test(cases, a_reload_keeps_the_state_of_unchanged_operators_only);
}
