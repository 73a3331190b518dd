#include "sim/checks/checks.h"
#include "unit.h"

enum { OPERATIONS = 6 };

/* Tries every order. A write that was never answered may also be left out. */
static bool search(const wg_register_call_t *history, unsigned done, uint64_t value)
{
    bool finished = true;
    for (unsigned i = 0; i < OPERATIONS; i++) {
        if (done >> i & 1)
            continue;
        finished &= history[i].ended_ns == WG_NEVER;
        bool may_go = history[i].writes || history[i].value == value;
        for (unsigned other = 0; other < OPERATIONS; other++)
            may_go &= done >> other & 1 || history[other].ended_ns >= history[i].began_ns;
        if (may_go && search(history, done | 1u << i, history[i].value))
            return true;
    }
    return finished;
}

START_TEST(zones_agree_with_trying_every_order)
{
    size_t sound = 0, rounds = 50000;
    for (uint64_t seed = 0; seed < rounds; seed++) {
        uint64_t random = seed, writes = 1 + wg_random_next(&random) % 3;
        wg_register_call_t history[OPERATIONS];
        for (uint64_t i = 0; i < OPERATIONS; i++) {
            int64_t began_ns = (int64_t)(wg_random_next(&random) % 20);
            bool lost = i < writes && wg_random_next(&random) % 4 == 0;
            history[i] = (wg_register_call_t){
                .value = i < writes ? i + 1 : wg_random_next(&random) % (writes + 1),
                .writes = i < writes,
                .began_ns = began_ns,
                .ended_ns = lost ? WG_NEVER : began_ns + (int64_t)(wg_random_next(&random) % 12)};
        }
        bool expected = search(history, 0, 0);
        sound += expected;
        if (wg_linearizable(history, OPERATIONS, NULL) != expected)
            ck_abort_msg("seed %llu should be %d", (unsigned long long)seed, expected);
    }
    ck_assert(sound > rounds / 20 && sound < rounds - rounds / 20);
}
END_TEST

START_TEST(a_read_of_a_value_never_written_is_named)
{
    wg_register_call_t history[] = {{.value = 9, .ended_ns = WG_SECONDS(2)}};
    wg_error_t why;
    ck_assert(!wg_linearizable(history, 1, &why));
    ck_assert_str_eq(why.message, "a read at 2.000s returned 9, which had not been written");
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, zones_agree_with_trying_every_order);
    tcase_add_test(cases, a_read_of_a_value_never_written_is_named);
}
