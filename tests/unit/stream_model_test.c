/* Every kind of window and join against a plain model, on seeded input that is out of order,
 * partly late and full of equal times. The rig cuts, interleaves, crashes and reloads. */
#include <math.h>

#include "support/rig.h"
#include "unit.h"

enum { SEEDS = 25, RECORDS = 160, KEYS = 4 };

#define OUT "  read.raw.a.a.out:\n    from: read.raw.a.a.left\n    ops:\n    - "
#define AGGREGATE                                                                                  \
    "late: read.raw.a.a.late, aggregate: {n: count, sum: sum(x), mean: mean(x), min: min(x), "     \
    "max: max(x), stddev: stddev(x), first: first(x), last: last(x)}"
#define PAIR                                                                                       \
    "with: read.raw.a.a.right, late: read.raw.a.a.late, with_late: read.raw.a.a.late2, "           \
    "select: {a: left.x, b: right.x}"

typedef struct {
    int t, k, x;
    int watermark; /* That it met. */
} sample_t;

typedef struct {
    uint64_t seed, random;
    int lateness;
    sample_t left[RECORDS], right[RECORDS];
    rig_rows_t expected;
} trial_t;

static int below(trial_t *trial, int bound)
{
    return (int)(wg_random_next(&trial->random) % (uint64_t)bound);
}

/* Each x is different, and so names its record. */
static void draw(trial_t *trial, sample_t *samples)
{
    for (int i = 0, now = -100, newest = -1000; i < RECORDS; i++) {
        now += below(trial, 10) ? below(trial, 4) : below(trial, 40);
        int t = now - (below(trial, 3) ? 0 : below(trial, 30));
        newest = WG_MAX(newest, t);
        samples[i] =
            (sample_t){t, below(trial, KEYS), (i * 37) % RECORDS - 50, newest - trial->lateness};
    }
}

static trial_t begin(uint64_t seed)
{
    trial_t trial = {seed, seed};
    trial.lateness = below(&trial, 3) ? below(&trial, 25) : 0;
    draw(&trial, trial.left);
    draw(&trial, trial.right);
    return trial;
}

static void play(const trial_t *trial, rig_t *rig)
{
    for (int i = 0; i < RECORDS; i++) {
        rig_write(rig, "left", trial->left[i].t, trial->left[i].k, trial->left[i].x);
        rig_write(rig, "right", trial->right[i].t, trial->right[i].k, trial->right[i].x);
        if (i % 50 == 0)
            rig_run(rig, 0);
    }
    rig_finish(rig);
}

static int by_fields(const void *a, const void *b)
{
    const double *x = ((const rig_row_t *)a)->fields, *y = ((const rig_row_t *)b)->fields;
    for (int i = 0; i < RIG_FIELDS; i++)
        if (fabs(x[i] - y[i]) > 1e-9)
            return x[i] < y[i] ? -1 : 1;
    return 0;
}

/* The route has had just the expected rows, and with `ordered` in order of time. */
static void expect(trial_t *trial, rig_t *rig, const char *name, bool ordered)
{
    rig_rows_t *got = rig_rows(rig, name), *expected = &trial->expected;
    int seed = (int)trial->seed;
    ck_assert_msg(got->count == expected->count, "seed %d: %s has %zu rows, not %zu", seed, name,
                  got->count, expected->count);
    for (size_t i = 1; ordered && i < got->count; i++)
        ck_assert_msg(got->items[i - 1].time_ns <= got->items[i].time_ns, "seed %d: disorder",
                      seed);
    if (got->count) {
        qsort(got->items, got->count, sizeof(rig_row_t), by_fields);
        qsort(expected->items, got->count, sizeof(rig_row_t), by_fields);
    }
    for (size_t i = 0; i < got->count; i++)
        if (by_fields(&got->items[i], &expected->items[i]))
            ck_abort_msg("seed %d: row %zu of %s differs", seed, i, name);
    free(expected->items);
    *expected = (rig_rows_t){0};
}

static bool is_late(const sample_t *sample)
{
    return sample->t < sample->watermark;
}

static void expect_late(trial_t *trial, rig_t *rig, const char *name, const sample_t *samples)
{
    for (const sample_t *at = samples; at < samples + RECORDS; at++)
        if (is_late(at))
            WG_PUSH(trial->expected, (rig_row_t){{at->t, at->k, at->x}});
    expect(trial, rig, name, false);
}

/* Adds the row of one window: the records of the key in it that found it open, or for a session
 * that were not late. */
static void model_window(trial_t *trial, int k, int start, int end, bool session)
{
    double n = 0, sum = 0, squares = 0, min = INFINITY, max = -INFINITY;
    const sample_t *first = NULL, *last = NULL;
    for (const sample_t *at = trial->left; at < trial->left + RECORDS; at++) {
        if (at->k != k || at->t < start || at->t >= end ||
            (session ? is_late(at) : end <= at->watermark))
            continue;
        n++;
        sum += at->x;
        squares += at->x * at->x;
        min = fmin(min, at->x);
        max = fmax(max, at->x);
        first = !first || at->t < first->t ? at : first;
        last = !last || at->t >= last->t ? at : last;
    }
    if (first)
        WG_PUSH(trial->expected,
                (rig_row_t){{k, start / 1e3, end / 1e3, n, sum, sum / n, min, max,
                             sqrt(n * squares - sum * sum) / n, first->x, last->x}});
}

static void check_fixed_windows(trial_t *trial, int width, int slide)
{
    rig_t *rig = rig_create(trial->seed,
                            OUT "window: {width: %dms, slide: %dms, lateness: %dms, " AGGREGATE "}",
                            width, slide, trial->lateness);
    play(trial, rig);
    for (int start = -300 * slide; start < 3000; start += slide)
        for (int k = 0; k < KEYS; k++)
            model_window(trial, k, start, start + width, false);
    expect(trial, rig, "out", true);

    for (const sample_t *at = trial->left; at < trial->left + RECORDS; at++) {
        int start = -300 * slide;
        while (start + width <= at->t)
            start += slide;
        if (start + width <= at->watermark)
            WG_PUSH(trial->expected, (rig_row_t){{at->t, at->k, at->x}});
    }
    expect(trial, rig, "late", false);
    rig_destroy(rig);
}

START_TEST(tumbling_windows_equal_the_model)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        trial_t trial = begin(seed);
        int width = 1 + below(&trial, 40);
        check_fixed_windows(&trial, width, width);
    }
}
END_TEST

START_TEST(sliding_windows_equal_the_model)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        trial_t trial = begin(seed);
        int slide = 2 + below(&trial, 10);
        check_fixed_windows(&trial, slide + 1 + below(&trial, 30), slide);
    }
}
END_TEST

/* So many cells that they are fetched ahead. */
START_TEST(windows_of_many_keys_equal_the_model)
{
    enum { MANY = 2500, SLIDES = 4, EACH = 3000 };
    static int counts[SLIDES + 1][MANY];
    trial_t trial = begin(1);
    rig_t *rig = rig_create(1, OUT "window: {width: 20ms, slide: 10ms, aggregate: {n: count}}");
    for (int i = 0; i < SLIDES * EACH; i++) {
        int k = below(&trial, MANY);
        rig_write(rig, "left", i * 10 / EACH, k, 0);
        counts[i / EACH][k]++;
        counts[i / EACH + 1][k]++;
    }
    rig_steady(rig);
    rig_finish(rig);
    for (int w = 0; w <= SLIDES; w++)
        for (int k = 0; k < MANY; k++)
            if (counts[w][k])
                WG_PUSH(trial.expected,
                        (rig_row_t){{k, (w - 1) / 100.0, (w + 1) / 100.0, counts[w][k]}});
    expect(&trial, rig, "out", true);
    rig_destroy(rig);
}
END_TEST

static bool occurs(const trial_t *trial, int k, int t)
{
    for (const sample_t *at = trial->left; at < trial->left + RECORDS; at++)
        if (at->k == k && at->t == t && !is_late(at))
            return true;
    return false;
}

START_TEST(session_windows_equal_the_model)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        trial_t trial = begin(seed);
        int gap = 1 + below(&trial, 20);
        rig_t *rig = rig_create(seed, OUT "window: {gap: %dms, lateness: %dms, " AGGREGATE "}", gap,
                                trial.lateness);
        play(&trial, rig);
        for (int k = 0; k < KEYS; k++) {
            for (int t = -200, start = 0, end = -1000; t < 3000; t++) {
                if (t == end)
                    model_window(&trial, k, start, end, true);
                if (occurs(&trial, k, t)) {
                    start = t < end ? start : t;
                    end = t + gap;
                }
            }
        }
        expect(&trial, rig, "out", true);
        expect_late(&trial, rig, "late", trial.left);
        rig_destroy(rig);
    }
}
END_TEST

static void check_pairs(trial_t *trial, rig_t *rig, int before, int after, bool keyed)
{
    play(trial, rig);
    for (const sample_t *a = trial->left; a < trial->left + RECORDS; a++)
        for (const sample_t *b = trial->right; b < trial->right + RECORDS; b++)
            if (!is_late(a) && !is_late(b) && (!keyed || a->k == b->k) && b->t >= a->t - before &&
                b->t <= a->t + after)
                WG_PUSH(trial->expected, (rig_row_t){{a->x, b->x}});
    expect(trial, rig, "out", true);
    expect_late(trial, rig, "late", trial->left);
    expect_late(trial, rig, "late2", trial->right);
    rig_destroy(rig);
}

START_TEST(keyed_and_repartition_joins_equal_the_model)
{
    static const char *const PLANS[] = {"", ", on: k, repartition: [b]",
                                        ", on: k, repartition: [a, b, a]"};
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        trial_t trial = begin(seed);
        int within = 1 + below(&trial, 20);
        check_pairs(&trial,
                    rig_create(seed, OUT "join: {within: %dms, lateness: %dms, " PAIR "%s}", within,
                               trial.lateness, PLANS[_i]),
                    within, within, true);
    }
}
END_TEST

START_TEST(interval_joins_equal_the_model)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        trial_t trial = begin(seed);
        int before = below(&trial, 8), after = below(&trial, 8);
        check_pairs(
            &trial,
            rig_create(seed,
                       OUT "interval_join: {before: %dms, after: %dms, lateness: %dms, " PAIR "%s}",
                       before, after, trial.lateness, seed % 2 ? "" : ", on: []"),
            before, after, seed % 2);
    }
}
END_TEST

/* In a lookup the latest row counts, and in a mirror the one with the highest x. */
START_TEST(lookup_and_mirror_joins_equal_the_model)
{
    static const char *const JOINS[] = {"lookup_join: {with: state.logical.a.a.table",
                                        "mirror_join: {with: read.raw.a.a.right, version: x"};
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        trial_t trial = begin(seed);
        rig_t *rig = rig_create(
            seed,
            "  state.logical.a.a.table: {from: read.raw.a.a.right, ops: [materialize]}\n" OUT
            "%s, budget: 1MB, as_of: true, lateness: %dms, late: read.raw.a.a.late, "
            "with_late: read.raw.a.a.late2, missing: keep, select: {a: left.x, b: right.x}}",
            JOINS[_i], trial.lateness);
        play(&trial, rig);
        for (const sample_t *a = trial.left; a < trial.left + RECORDS; a++) {
            const sample_t *row = NULL;
            for (const sample_t *b = trial.right; b < trial.right + RECORDS; b++)
                if (!is_late(b) && b->k == a->k && b->t <= a->t &&
                    (!row || (_i ? b->x > row->x : b->t >= row->t)))
                    row = b;
            if (!is_late(a))
                WG_PUSH(trial.expected, (rig_row_t){{a->x, row ? row->x : 0, row != NULL}});
        }
        expect(&trial, rig, "out", true);
        expect_late(&trial, rig, "late2", trial.right);
        rig_destroy(rig);
    }
}
END_TEST

START_TEST(a_mirror_is_the_same_in_any_order_of_updates)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        trial_t trial = begin(seed);
        rig_t *rig = rig_create(seed, OUT "mirror_join: {with: read.raw.a.a.right, version: t, "
                                          "budget: 1MB, select: {x: right.x}}");
        static const int UPDATES[][2] = {{1, 10}, {2, 20}, {3, 31}, {3, 32}, {3, 30}};
        for (int i = 0, at = below(&trial, 5), step = 1 + below(&trial, 4); i < 5; i++, at += step)
            rig_write(rig, "right", UPDATES[at % 5][0], 7, UPDATES[at % 5][1]);
        rig_run(rig, 0);
        rig_write(rig, "left", 0, 7, 0);
        rig_run(rig, 0);
        ck_assert_str_eq(rig_text(rig, "out"), "32[DET_EXTERNAL_LOOKUP]");
        rig_destroy(rig);
    }
}
END_TEST

START_TEST(resequencing_merged_routes_equals_sorting)
{
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        trial_t trial = begin(seed);
        rig_t *rig = rig_create(seed,
                                "  read.raw.a.a.out:\n"
                                "    from: [read.raw.a.a.left, read.raw.a.a.right]\n"
                                "    ops: [resequence: {lateness: %dms, late: read.raw.a.a.late}]",
                                trial.lateness);
        play(&trial, rig);
        const rig_rows_t *got = rig_rows(rig, "out");
        size_t count = 0;
        for (int t = -200; t < 3000; t++) {
            for (int i = 0; i < 2 * RECORDS; i++) {
                const sample_t *at = i < RECORDS ? &trial.left[i] : &trial.right[i - RECORDS];
                if (at->t == t && !is_late(at))
                    ck_assert_msg(count < got->count && got->items[count++].fields[2] == at->x,
                                  "seed %d", (int)seed);
            }
        }
        ck_assert_uint_eq(got->count, count);
        rig_destroy(rig);
    }
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, tumbling_windows_equal_the_model);
    tcase_add_test(cases, sliding_windows_equal_the_model);
    tcase_add_test(cases, windows_of_many_keys_equal_the_model);
    tcase_add_test(cases, session_windows_equal_the_model);
    tcase_add_loop_test(cases, keyed_and_repartition_joins_equal_the_model, 0, 3);
    tcase_add_test(cases, interval_joins_equal_the_model);
    tcase_add_loop_test(cases, lookup_and_mirror_joins_equal_the_model, 0, 2);
    tcase_add_test(cases, a_mirror_is_the_same_in_any_order_of_updates);
    tcase_add_test(cases, resequencing_merged_routes_equals_sorting);
}
