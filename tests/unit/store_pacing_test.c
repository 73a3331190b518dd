/* How often a store commits when it is left to choose, under virtual time. */
#include "storage/pacer.h"
#include "support/store_rig.h"
#include "unit.h"

#define COMMIT_NS WG_US(400)
#define TICK_NS WG_US(100)

enum { SECONDS = 5, ROUTES_MAX = 1000, BUDGET = 40 + 40 * SECONDS };

typedef struct {
    unsigned routes;   /* That write in turn without waiting, */
    int64_t period_ns; /* each this often. */
} trickle_t;

typedef struct {
    uint64_t commits, answers, slow_answers;
    int64_t longest_ns; /* From a record of the trickle to its commit. */
} outcome_t;

typedef enum { NOBODY, PUBLISHER, SERVICE } waiter_t;

static void write_for(wg_rig_t *rig, waiter_t waiter, wg_log_t *log)
{
    if (waiter == PUBLISHER)
        wg_rig_append(rig, log, 1);
    else
        wg_store_put(rig->store, wg_text("test/entry"), wg_text("value"));
}

static outcome_t run(trickle_t trickle, waiter_t waiter)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    wg_memory_kv_faults(rig->disk)->commit_ns = COMMIT_NS;
    wg_log_t *logs[ROUTES_MAX], *own = wg_rig_log(rig, ROUTES_MAX);
    for (unsigned i = 0; i < trickle.routes; i++)
        logs[i] = wg_rig_log(rig, i);
    outcome_t outcome = {0};
    uint64_t sent = 0, awaited = 0, watched = 0;
    int64_t asked_ns = 0, watched_ns = 0;
    for (int64_t at_ns = 0; at_ns < WG_SECONDS(SECONDS); at_ns += TICK_NS) {
        if (watched && wg_store_is_synced(rig->store, watched)) {
            outcome.longest_ns = WG_MAX(outcome.longest_ns, at_ns - watched_ns);
            watched = 0;
        }
        while (trickle.routes && (int64_t)sent * trickle.period_ns / trickle.routes <= at_ns) {
            wg_rig_append(rig, logs[sent++ % trickle.routes], 1);
            watched_ns = watched ? watched_ns : at_ns;
            watched = watched ? watched : wg_store_mark(rig->store);
        }
        if (waiter && wg_store_is_synced(rig->store, awaited)) {
            outcome.answers++;
            outcome.slow_answers += at_ns - asked_ns > 3 * COMMIT_NS;
            write_for(rig, waiter, own);
            awaited = wg_store_mark(rig->store);
            asked_ns = at_ns;
        }
        wg_rig_pass(rig, TICK_NS);
    }
    outcome.commits = wg_memory_kv_usage(rig->disk).commits;
    wg_rig_destroy(rig);
    return outcome;
}

START_TEST(a_trickle_is_grouped_and_waits_one_hold_at_most)
{
    const trickle_t trickles[] = {{1000, WG_MS(100)}, {100, WG_MS(25)}, {100, WG_MS(30)},
                                  {10, WG_MS(20)},    {1, WG_MS(12)},   {50, WG_MS(50)}};
    outcome_t outcome = run(trickles[_i], NOBODY);
    ck_assert_uint_le(outcome.commits, 3 * BUDGET);
    ck_assert_int_le(outcome.longest_ns, WG_HOLD_NS + 3 * COMMIT_NS);
}

START_TEST(a_fast_writer_is_not_taken_for_a_waiting_one_for_long)
{
    /* Its first second is committed record by record. */
    ck_assert_uint_le(run((trickle_t){1, WG_MS(2)}, NOBODY).commits, BUDGET + 550);
}

START_TEST(a_slow_route_is_never_held)
{
    ck_assert_int_le(run((trickle_t){1, WG_MS(30)}, NOBODY).longest_ns, 2 * COMMIT_NS);
}

START_TEST(a_waiting_writer_is_held_once_a_second_even_beside_a_trickle)
{
    outcome_t outcome =
        run((trickle_t){_i % 2 ? 200 : 0, WG_MS(100)}, _i / 2 ? SERVICE : PUBLISHER);
    ck_assert_uint_le(outcome.slow_answers, SECONDS);
    ck_assert_uint_ge(outcome.answers, WG_SECONDS(SECONDS) / (2 * COMMIT_NS));
}

START_TEST(large_batches_are_never_held)
{
    wg_rig_t *rig = wg_rig_create(WG_RIG_MEMORY, (wg_log_spec_t){0});
    for (int i = 0; i < 200; i++) {
        wg_rig_append(rig, wg_rig_log(rig, (unsigned)i), 1000);
        wg_rig_pass(rig, WG_MS(2));
        ck_assert(wg_store_is_synced(rig->store, wg_store_mark(rig->store)));
    }
    wg_rig_destroy(rig);
}

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_trickle_is_grouped_and_waits_one_hold_at_most, 0, 6);
    tcase_add_test(cases, a_fast_writer_is_not_taken_for_a_waiting_one_for_long);
    tcase_add_test(cases, a_slow_route_is_never_held);
    tcase_add_loop_test(cases, a_waiting_writer_is_held_once_a_second_even_beside_a_trickle, 0, 4);
    tcase_add_test(cases, large_batches_are_never_held);
}
