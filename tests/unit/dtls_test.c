/* Two ends of DTLS over a link in memory, under virtual time. */
#include "links/host/secure/dtls.h"

#include "unit.h"

typedef struct end {
    struct link *link;
    struct end *other;
    wg_dtls_t *dtls;
    WG_VECTOR(wg_buffer_t) inbox;
    wg_buffer_t heard, last_sent;
    unsigned sessions, refusals;
} end_t;

typedef struct link {
    wg_loop_t loop;
    end_t client, server;
    unsigned count, lose; /* The number of the datagram to lose, counted from 1. */
} link_t;

static bool on_send(void *context, wg_bytes_t datagram)
{
    end_t *end = context;
    ck_assert_uint_le(datagram.size, WG_DTLS_MIN_MTU);
    end->last_sent.size = 0;
    wg_buffer_append(&end->last_sent, datagram.data, datagram.size);
    if (++end->link->count == end->link->lose)
        return true;
    wg_buffer_t copy = {0};
    wg_buffer_append(&copy, datagram.data, datagram.size);
    WG_PUSH(end->other->inbox, copy);
    return true;
}

static void on_established(void *context)
{
    ((end_t *)context)->sessions++;
}

static void on_received(void *context, wg_bytes_t payload)
{
    wg_buffer_append(&((end_t *)context)->heard, payload.data, payload.size);
}

static void on_refused(void *context, const char *reason)
{
    (void)reason;
    ((end_t *)context)->refusals++;
}

/* In place of the end that was there, whose farewell is lost. */
static void start(end_t *end, const char *key)
{
    unsigned lose = end->link->lose;
    end->link->lose = end->link->count + 1;
    wg_dtls_destroy(end->dtls);
    end->link->lose = lose;
    end->dtls = wg_dtls_create(&end->link->loop,
                               &(wg_dtls_spec_t){end == &end->link->server, wg_text(key),
                                                 wg_text("sensor"), WG_DTLS_MIN_MTU, on_send,
                                                 on_established, on_received, on_refused, end});
}

static void deliver(end_t *end)
{
    for (size_t i = 0; i < end->inbox.count; i++) {
        if (end->dtls)
            wg_dtls_receive(end->dtls, wg_text("peer"), wg_buffer_bytes(&end->inbox.items[i]));
        wg_buffer_free(&end->inbox.items[i]);
    }
    end->inbox.count = 0;
}

static void pass(link_t *link, int seconds)
{
    for (int step = 0; step < 100 * seconds; step++) {
        wg_loop_turn(&link->loop, link->loop.now_ns + WG_MS(10));
        deliver(&link->server);
        deliver(&link->client);
    }
}

#define KEY "sixteen byte key"

static link_t *connected(const char *client_key, unsigned lose)
{
    link_t *link = WG_NEW(link_t);
    wg_loop_init(&link->loop, 1, WG_SECONDS(1));
    link->client = (end_t){link, &link->server};
    link->server = (end_t){link, &link->client};
    link->lose = lose;
    start(&link->server, KEY);
    start(&link->client, client_key);
    pass(link, 10);
    link->lose = 0;
    return link;
}

static void destroy(link_t *link)
{
    end_t *ends[] = {&link->client, &link->server};
    for (size_t i = 0; i < WG_COUNT(ends); i++) {
        wg_dtls_destroy(ends[i]->dtls);
        ends[i]->dtls = NULL;
    }
    for (size_t i = 0; i < WG_COUNT(ends); i++) {
        deliver(ends[i]);
        free(ends[i]->inbox.items);
        wg_buffer_free(&ends[i]->heard);
        wg_buffer_free(&ends[i]->last_sent);
    }
    wg_loop_clear(&link->loop);
    free(link);
}

static void assert_carries(link_t *link)
{
    link->client.heard.size = link->server.heard.size = 0;
    ck_assert(wg_dtls_send(link->client.dtls, wg_text("reading")));
    ck_assert(wg_dtls_send(link->server.dtls, wg_text("command")));
    pass(link, 1);
    ck_assert_str_eq(wg_buffer_text(&link->server.heard), "reading");
    ck_assert_str_eq(wg_buffer_text(&link->client.heard), "command");
}

START_TEST(a_handshake_survives_the_loss_of_any_one_datagram)
{
    link_t *link = connected(KEY, (unsigned)_i);
    assert_carries(link);
    destroy(link);
}

START_TEST(another_key_gets_no_session)
{
    link_t *link = connected("another long key", 0);
    ck_assert(!link->server.sessions && !link->client.sessions && link->server.refusals);
    ck_assert(!wg_dtls_send(link->client.dtls, wg_text("reading")));
    destroy(link);
}

START_TEST(replayed_and_changed_datagrams_are_dropped_and_end_nothing)
{
    link_t *link = connected(KEY, 0);
    link->lose = link->count + 1;
    ck_assert(wg_dtls_send(link->client.dtls, wg_text("reading")));
    wg_buffer_t sent = {0};
    wg_buffer_append(&sent, link->client.last_sent.data, link->client.last_sent.size);
    ck_assert_ptr_null(memmem(sent.data, sent.size, "reading", 7));
    for (size_t bit = 0; bit < 8 * sent.size; bit++) {
        sent.data[bit / 8] ^= 1U << bit % 8;
        wg_dtls_receive(link->server.dtls, wg_text("peer"), wg_buffer_bytes(&sent));
        sent.data[bit / 8] ^= 1U << bit % 8;
    }
    ck_assert_uint_eq(link->server.heard.size, 0);
    for (int copy = 0; copy < 2; copy++)
        wg_dtls_receive(link->server.dtls, wg_text("peer"), wg_buffer_bytes(&sent));
    ck_assert_str_eq(wg_buffer_text(&link->server.heard), "reading");
    assert_carries(link);
    ck_assert_uint_eq(link->server.sessions, 1);
    wg_buffer_free(&sent);
    destroy(link);
}

START_TEST(either_end_may_restart_without_a_word)
{
    link_t *link = connected(KEY, 0);
    start(_i ? &link->server : &link->client, KEY);
    pass(link, 10);
    assert_carries(link);
    destroy(link);
}

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_handshake_survives_the_loss_of_any_one_datagram, 0, 7);
    tcase_add_test(cases, another_key_gets_no_session);
    tcase_add_test(cases, replayed_and_changed_datagrams_are_dropped_and_end_nothing);
    tcase_add_loop_test(cases, either_end_may_restart_without_a_word, 0, 2);
}
