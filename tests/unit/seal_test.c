#include "links/host/secure/seal.h"

#include "links/limiter.h"
#include "unit.h"

typedef struct {
    wg_seal_t *seal;
    wg_buffer_t sent; /* Its latest datagram. */
} end_t;

static void keep(void *context, const char *address, wg_bytes_t datagram)
{
    (void)address;
    end_t *end = context;
    end->sent.size = 0;
    wg_buffer_append(&end->sent, datagram.data, datagram.size);
}

static void stop(end_t *end)
{
    wg_seal_destroy(end->seal);
    wg_buffer_free(&end->sent);
}

static void start(end_t *end, uint32_t version, uint8_t key)
{
    *end = (end_t){wg_seal_create(version, (uint8_t[WG_SEAL_KEY_BYTES]){key}, keep, end)};
}

static wg_seal_result_t deliver(end_t *to, const wg_buffer_t *datagram, const char *expected)
{
    wg_bytes_t payload;
    wg_seal_result_t result = wg_seal_open(to->seal, "peer", wg_buffer_bytes(datagram), &payload);
    ck_assert(result != WG_SEAL_OPENED || (expected && wg_bytes_equal(payload, wg_text(expected))));
    return result;
}

static void introduce(end_t *from, end_t *to, const char *address)
{
    wg_seal_send(from->seal, address, wg_text("first"));
    ck_assert_int_eq(deliver(to, &from->sent, NULL), WG_SEAL_HANDLED);
    ck_assert_int_eq(deliver(from, &to->sent, NULL), WG_SEAL_HANDLED);
    ck_assert_int_eq(deliver(to, &from->sent, "first"), WG_SEAL_OPENED);
}

START_TEST(a_datagram_is_good_once_at_one_run_of_one_receiver)
{
    end_t a, b, c;
    start(&a, 1, 1), start(&b, 1, 1), start(&c, 1, 1);
    introduce(&a, &b, "b");
    introduce(&a, &c, "c");
    wg_seal_send(a.seal, "b", wg_text("route names"));
    ck_assert_ptr_null(memmem(a.sent.data, a.sent.size, "route", 5));
    ck_assert_int_eq(deliver(&b, &a.sent, "route names"), WG_SEAL_OPENED);
    ck_assert_int_eq(deliver(&b, &a.sent, NULL), WG_SEAL_REPLAYED);
    ck_assert_int_eq(deliver(&c, &a.sent, NULL), WG_SEAL_HANDLED);

    stop(&b), start(&b, 1, 1);
    ck_assert_int_eq(deliver(&b, &a.sent, NULL), WG_SEAL_HANDLED);
    ck_assert_int_eq(deliver(&b, &a.sent, NULL), WG_SEAL_REPLAYED);
    introduce(&a, &b, "b");
    stop(&a), stop(&b), stop(&c);
}

START_TEST(datagrams_may_be_reordered)
{
    end_t a, b;
    start(&a, 1, 1), start(&b, 1, 1);
    introduce(&a, &b, "b");
    wg_seal_send(a.seal, "b", wg_text("slow"));
    wg_buffer_t slow = a.sent;
    a.sent = (wg_buffer_t){0};
    wg_seal_send(a.seal, "b", wg_text("fast"));
    ck_assert_int_eq(deliver(&b, &a.sent, "fast"), WG_SEAL_OPENED);
    ck_assert_int_eq(deliver(&b, &slow, "slow"), WG_SEAL_OPENED);
    ck_assert_int_eq(deliver(&b, &slow, NULL), WG_SEAL_REPLAYED);
    wg_buffer_free(&slow);
    stop(&a), stop(&b);
}

START_TEST(no_changed_or_shortened_datagram_opens)
{
    end_t a, b;
    start(&a, 1, 1), start(&b, 1, 1);
    introduce(&a, &b, "b");
    wg_seal_send(a.seal, "b", wg_text("genuine"));
    for (size_t bit = 0; bit < 8 * a.sent.size; bit++) {
        a.sent.data[bit / 8] ^= 1U << bit % 8;
        bool in_version = bit / 8 >= 1 && bit / 8 < 5;
        ck_assert_int_eq(deliver(&b, &a.sent, NULL),
                         in_version ? WG_SEAL_OTHER_KEY : WG_SEAL_FORGED);
        a.sent.data[bit / 8] ^= 1U << bit % 8;
    }
    for (wg_buffer_t cut = a.sent; cut.size--;)
        ck_assert_int_eq(deliver(&b, &cut, NULL), WG_SEAL_FORGED);
    ck_assert_int_eq(deliver(&b, &a.sent, "genuine"), WG_SEAL_OPENED);
    stop(&a), stop(&b);
}

START_TEST(another_key_is_refused_and_gets_no_answer)
{
    end_t stranger, revoked, b;
    start(&stranger, 2, 9), start(&revoked, 1, 1), start(&b, 2, 2);
    wg_seal_send(stranger.seal, "b", wg_text("hello"));
    wg_seal_send(revoked.seal, "b", wg_text("hello"));
    ck_assert_int_eq(deliver(&b, &stranger.sent, NULL), WG_SEAL_FORGED);
    ck_assert_int_eq(deliver(&b, &revoked.sent, NULL), WG_SEAL_OTHER_KEY);
    ck_assert_uint_eq(b.sent.size, 0);
    stop(&stranger), stop(&revoked), stop(&b);
}

START_TEST(a_broadcast_opens_once_without_a_ticket)
{
    end_t a, b;
    start(&a, 1, 1), start(&b, 1, 1);
    wg_seal_broadcast(a.seal, "all", wg_text("here"));
    ck_assert_int_eq(deliver(&b, &a.sent, "here"), WG_SEAL_OPENED);
    ck_assert_int_eq(deliver(&b, &a.sent, NULL), WG_SEAL_REPLAYED);
    stop(&a), stop(&b);
}

START_TEST(a_limiter_allows_a_burst_and_then_its_rate_to_each_key)
{
    wg_limiter_t limiter = {0};
    int allowed = 0;
    for (int i = 0; i < 100; i++)
        allowed += wg_limiter_allows(&limiter, wg_text("a"), 10, 0);
    ck_assert_int_eq(allowed, 10 * WG_BURST_SECONDS);
    ck_assert(wg_limiter_allows(&limiter, wg_text("b"), 10, 0));
    ck_assert(!wg_limiter_allows(&limiter, wg_text("a"), 10, WG_MS(99)));
    ck_assert(wg_limiter_allows(&limiter, wg_text("a"), 10, WG_MS(100)));
    wg_limiter_clear(&limiter);
}

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, a_datagram_is_good_once_at_one_run_of_one_receiver);
    tcase_add_test(cases, datagrams_may_be_reordered);
    tcase_add_test(cases, no_changed_or_shortened_datagram_opens);
    tcase_add_test(cases, another_key_is_refused_and_gets_no_answer);
    tcase_add_test(cases, a_broadcast_opens_once_without_a_ticket);
    tcase_add_test(cases, a_limiter_allows_a_burst_and_then_its_rate_to_each_key);
}
