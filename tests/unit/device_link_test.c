/* The lifecycle supervisor and the radio's budget, on a scripted carrier in virtual time. */
#include "node/devices/supervisor.h"
#include "unit.h"

static wg_loop_t loop;
static wg_link_supervisor_t supervisor;
static wg_status_t opening_gives;
static wg_carrier_t *carrier;
static size_t sent_count;
static wg_buffer_t history;

static bool count_send(wg_carrier_t *self, wg_bytes_t bytes)
{
    (void)self;
    (void)bytes;
    return ++sent_count;
}

static void destroy(wg_carrier_t *self)
{
    free(self);
    carrier = NULL;
}

static wg_status_t open_carrier(wg_opener_t *opener, const wg_opening_t *opening,
                                wg_carrier_t **out, wg_error_t *error)
{
    static const wg_carrier_ops_t OPS = {.send = count_send, .destroy = destroy};
    (void)opener;
    (void)opening;
    if (opening_gives != WG_OK) {
        wg_buffer_printf(&history, "@%d ", (int)(loop.now_ns / WG_MS(1)));
        return wg_fail(error, opening_gives, "no");
    }
    carrier = *out = WG_NEW(wg_carrier_t);
    carrier->ops = &OPS;
    return WG_OK;
}

static void note_state(void *context)
{
    (void)context;
    wg_buffer_printf(&history, "%s ", wg_link_state_names[supervisor.state]);
}

static void run_until(int64_t end_ns)
{
    for (int64_t due_ns = loop.now_ns; due_ns <= end_ns;)
        due_ns = wg_loop_turn(&loop, due_ns);
}

static void begin(wg_retry_t retry, bool keep_alive, wg_status_t status)
{
    static wg_opener_t opener = {open_carrier};
    opening_gives = status;
    wg_loop_init(&loop, 1, 0);
    wg_link_supervisor_init(&supervisor, &loop,
                            &(wg_link_supervisor_spec_t){.opener = &opener, .changed = note_state},
                            &(wg_intent_t){WG_TARGET_CONNECTED, retry, keep_alive});
    run_until(WG_SECONDS(1));
}

static const struct {
    wg_retry_t retry;
    wg_status_t status;
    const char *history;
} FAILURES[] = {
    {{WG_RETRY_NONE}, WG_IO, "@0 failed "},
    {{WG_RETRY_MANUAL_ONLY}, WG_IO, "@0 disconnected "},
    {{WG_RETRY_IMMEDIATE, 3, WG_MS(500)}, WG_IO, "@0 backing_off @20 @40 failed "},
    {{WG_RETRY_FIXED_BACKOFF, 0, WG_MS(400)}, WG_IO, "@0 backing_off @400 @800 "},
    {{WG_RETRY_EXPONENTIAL_BACKOFF, 0, WG_MS(100), WG_MS(300)},
     WG_IO,
     "@0 backing_off @100 @300 @600 @900 "},
    {{WG_RETRY_FIXED_BACKOFF, 0, WG_SECONDS(60)}, WG_NOT_FOUND, "@0 absent @250 @500 @750 @1000 "},
};

START_TEST(each_retry_mode_keeps_its_times)
{
    begin(FAILURES[_i].retry, true, FAILURES[_i].status);
    ck_assert_str_eq(wg_buffer_text(&history), FAILURES[_i].history);
}
END_TEST

START_TEST(a_lost_link_is_reopened_only_with_keep_alive)
{
    begin(wg_intent_default().retry, _i, WG_OK);
    wg_carrier_tell(carrier, WG_CARRIER_OPENED, NULL);
    wg_carrier_tell(carrier, WG_CARRIER_FAILED, "unplugged");
    run_until(WG_SECONDS(60));
    ck_assert_str_eq(wg_buffer_text(&history),
                     _i ? "connecting connected disconnected backing_off connecting "
                        : "connecting connected disconnected ");
    ck_assert((carrier != NULL) == _i);
}
END_TEST

START_TEST(a_quiesced_link_stays_open_and_sends_nothing)
{
    begin(wg_intent_default().retry, true, WG_OK);
    wg_carrier_tell(carrier, WG_CARRIER_OPENED, NULL);
    wg_intent_t intent = wg_intent_default();
    intent.target = WG_TARGET_QUIESCED;
    wg_link_supervisor_intend(&supervisor, &intent, false);
    ck_assert(carrier && !wg_link_supervisor_send(&supervisor, wg_text("x")));
    ck_assert_str_eq(wg_buffer_text(&history), "connecting connected quiesced ");
}
END_TEST

static void fill_the_air(void *context, wg_carrier_event_t event, const char *reason)
{
    (void)event;
    (void)reason;
    static const uint8_t DATAGRAM[59];
    for (wg_carrier_t *radio = context; radio->ops->send(radio, WG_KEY(DATAGRAM));)
        continue;
}

/* Each datagram is half a second on the air, so 1% of an hour is 72 of them. */
START_TEST(a_radio_keeps_to_its_share_of_the_airtime)
{
    static const wg_carrier_events_t EVENTS = {fill_the_air};
    wg_loop_init(&loop, 1, 0);
    wg_carrier_t *modem;
    ck_assert(open_carrier(NULL, NULL, &modem, NULL) == WG_OK);
    wg_carrier_t *radio = wg_radio_carrier(
        &loop, modem, &(wg_link_spec_t){.mtu = 64, .bitrate = 1200, .duty = _i ? 0.01 : 1}, "");
    radio->events = &EVENTS;
    radio->context = radio;
    fill_the_air(radio, WG_CARRIER_OPENED, NULL);
    run_until(WG_SECONDS(3599) + WG_MS(900));
    ck_assert_uint_eq(sent_count, _i ? 72 : 7200);
    wg_carrier_destroy(radio);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, each_retry_mode_keeps_its_times, 0, WG_COUNT(FAILURES));
    tcase_add_loop_test(cases, a_lost_link_is_reopened_only_with_keep_alive, 0, 2);
    tcase_add_test(cases, a_quiesced_link_stays_open_and_sends_nothing);
    tcase_add_loop_test(cases, a_radio_keeps_to_its_share_of_the_airtime, 0, 2);
}
