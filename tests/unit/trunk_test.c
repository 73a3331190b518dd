/* Pipes over a 9600 bit/s radio, in virtual time. */
#include "links/carriers/carrier.h"
#include "links/carriers/trunk.h"
#include "unit.h"

enum { BULK_BYTES = 150000 };

typedef struct {
    wg_carrier_t *carrier;
    wg_trunk_t *trunk;
} end_t;

typedef struct {
    wg_pipe_t *pipe;
    size_t received;
    int64_t last_ns;
    bool closed;
} user_t;

static wg_loop_t loop;
static wg_list_t channel;
static end_t ends[2];
static user_t users[4]; /* Two that dial, and the two that they reach. */
static size_t accepted;

static void on_bytes(void *context, wg_bytes_t bytes)
{
    user_t *user = context;
    for (size_t i = 0; i < bytes.size; i++)
        WG_ASSERT(bytes.data[i] == (user->received + i) % 251);
    user->received += bytes.size;
    user->last_ns = loop.now_ns;
}

static void on_drained(void *context)
{
    (void)context;
}

static void on_closed(void *context, const char *reason)
{
    ((user_t *)context)->closed = reason != NULL;
}

static void adopt(user_t *user, wg_pipe_t *pipe)
{
    static const wg_pipe_events_t EVENTS = {on_bytes, on_drained, on_closed};
    user->pipe = pipe;
    pipe->events = &EVENTS;
    pipe->context = user;
}

static void accept_pipe(void *context, wg_pipe_t *pipe)
{
    (void)context;
    adopt(&users[2 + accepted++], pipe);
}

static bool send_message(void *context, wg_bytes_t message)
{
    wg_carrier_t *carrier = ((end_t *)context)->carrier;
    return carrier->ops->send(carrier, message);
}

static void on_changed(void *context, wg_carrier_event_t event, const char *reason)
{
    (void)reason;
    wg_trunk_link(((end_t *)context)->trunk, event <= WG_CARRIER_WRITABLE);
}

static void on_message(void *context, wg_bytes_t message)
{
    WG_ASSERT(wg_trunk_receive(((end_t *)context)->trunk, message));
}

static void run_for(int64_t span_ns)
{
    int64_t end_ns = loop.now_ns + span_ns;
    for (int64_t due_ns = loop.now_ns; due_ns < end_ns;)
        due_ns = wg_loop_turn(&loop, due_ns);
    wg_loop_turn(&loop, end_ns);
}

static void write_count(user_t *user, size_t size)
{
    wg_blob_t *blob = wg_blob_create(size);
    for (size_t i = 0; i < size; i++)
        blob->data[i] = (uint8_t)(i % 251);
    user->pipe->ops->write(user->pipe, blob, wg_bytes(blob->data, size));
    wg_blob_release(blob);
}

static void set_up(void)
{
    static const wg_link_spec_t SPEC = {WG_LINK_RADIO,   "air",     .mtu = 64,
                                        .bitrate = 9600, .duty = 1, .timeout_ns = WG_SECONDS(120)};
    static const wg_carrier_events_t EVENTS = {on_changed, on_message};
    wg_loop_init(&loop, 1, 0);
    for (end_t *end = ends; end < ends + 2; end++) {
        end->carrier = wg_framed_carrier(
            &loop,
            wg_radio_carrier(&loop, wg_in_process_carrier(&loop, &channel, &SPEC), &SPEC, ""),
            &SPEC, "");
        end->carrier->events = &EVENTS;
        end->carrier->context = end;
        end->trunk = wg_trunk_create(
            &loop, &(wg_trunk_spec_t){end == ends, 114, 0, "", send_message, accept_pipe, end});
    }
    ck_assert(!wg_trunk_dial(ends[0].trunk));
    run_for(WG_SECONDS(1));
    adopt(&users[0], wg_trunk_dial(ends[0].trunk));
    adopt(&users[1], wg_trunk_dial(ends[0].trunk));
    run_for(WG_SECONDS(1));
}

/* A frame is 67 ms on the air. */
START_TEST(a_command_waits_a_few_frames_behind_bulk_data)
{
    write_count(&users[0], BULK_BYTES);
    run_for(WG_SECONDS(10));
    int64_t sent_ns = loop.now_ns;
    write_count(&users[1], 20);
    run_for(WG_SECONDS(200));
    ck_assert_uint_eq(users[3].received, 20);
    ck_assert_int_lt(users[3].last_ns - sent_ns, 5 * WG_MS(67));
    ck_assert_uint_eq(users[2].received, BULK_BYTES);
}
END_TEST

START_TEST(a_paused_pipe_holds_back_only_itself)
{
    users[2].pipe->ops->pause(users[2].pipe, true);
    write_count(&users[0], BULK_BYTES);
    write_count(&users[1], BULK_BYTES);
    run_for(WG_SECONDS(400));
    ck_assert_uint_eq(users[3].received, BULK_BYTES);
    ck_assert_uint_eq(users[0].pipe->ops->queued(users[0].pipe), BULK_BYTES - (64 << 10));
    users[2].pipe->ops->pause(users[2].pipe, false);
    run_for(WG_SECONDS(200));
    ck_assert_uint_eq(users[2].received, BULK_BYTES);
}
END_TEST

START_TEST(last_words_arrive_and_a_lost_link_closes_the_rest)
{
    write_count(&users[0], 100);
    users[0].pipe->ops->destroy(users[0].pipe);
    users[0].pipe = NULL;
    run_for(WG_SECONDS(1));
    ck_assert(users[2].received == 100 && users[2].closed && !users[3].closed);
    wg_carrier_destroy(ends[0].carrier);
    ends[0].carrier = NULL;
    run_for(WG_SECONDS(1));
    ck_assert(users[3].closed);
}
END_TEST

static void tear_down(void)
{
    for (size_t i = 0; i < 2; i++) {
        wg_carrier_destroy(ends[i].carrier);
        wg_trunk_destroy(ends[i].trunk);
    }
    for (size_t i = 0; i < WG_COUNT(users); i++) {
        if (users[i].pipe)
            users[i].pipe->ops->destroy(users[i].pipe);
    }
    wg_loop_clear(&loop);
}

void wg_test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_command_waits_a_few_frames_behind_bulk_data);
    tcase_add_test(cases, a_paused_pipe_holds_back_only_itself);
    tcase_add_test(cases, last_words_arrive_and_a_lost_link_closes_the_rest);
}
