/* Two ends of wiregraph/arq.h, over a link in virtual time. */
#include <wiregraph/arq.h>

#include "core/base/loop.h"
#include "unit.h"

enum { MTU = 40, WINDOW = 32, MESSAGE_MAX = 300, IN_FLIGHT_MAX = 512, TIMEOUT_MS = 20000 };

typedef struct {
    uint8_t bytes[MTU];
    size_t size;
    uint32_t due_ms;
} frame_t;

typedef struct end {
    wg_arq_t arq;
    wg_arq_slot_t slots[2 * WINDOW];
    uint8_t frames[WG_ARQ_FRAME_BYTES(WINDOW, MTU)], message[MESSAGE_MAX];
    struct end *peer;
    frame_t inbound[IN_FLIGHT_MAX];
    uint32_t written, delivered, sessions, transmitted;
    size_t offset;
    bool up;
} end_t;

static end_t ends[2];
static uint64_t random_state;
static uint32_t now_ms, harm_percent;

static bool chance(void)
{
    return wg_random_next(&random_state) % 100 < harm_percent;
}

static size_t make_message(uint32_t number, uint8_t *message)
{
    size_t size = 1 + (size_t)number * 37 % MESSAGE_MAX;
    for (size_t i = 0; i < size; i++)
        message[i] = (uint8_t)(number + i * (number >> 8));
    return size;
}

static void carry(end_t *to, const uint8_t *bytes, size_t size, uint32_t delay_ms)
{
    for (frame_t *frame = to->inbound; frame < to->inbound + IN_FLIGHT_MAX; frame++) {
        if (frame->size)
            continue;
        *frame = (frame_t){.size = size, .due_ms = now_ms + delay_ms};
        memcpy(frame->bytes, bytes, size);
        if (chance())
            frame->bytes[wg_random_next(&random_state) % size] ^=
                1 << wg_random_next(&random_state) % 8;
        return;
    }
}

/* Each harm is as likely: loss, damage, being overtaken, and an echo long afterwards. */
static bool transmit(void *context, const uint8_t *bytes, size_t size)
{
    end_t *end = context;
    ck_assert(size <= MTU);
    end->transmitted++;
    if (!chance())
        carry(end->peer, bytes, size, chance() ? 60 : 10);
    if (chance())
        carry(end->peer, bytes, size, (uint32_t)(wg_random_next(&random_state) % 3000));
    return true;
}

static void deliver(void *context, const uint8_t *message, size_t size)
{
    end_t *end = context;
    uint8_t expected[MESSAGE_MAX];
    if (size != make_message(end->delivered, expected) || memcmp(message, expected, size) != 0)
        ck_abort_msg("message %u is not the one sent", end->delivered);
    end->delivered++;
}

static void on_session(void *context, bool up)
{
    end_t *end = context;
    end->up = up;
    end->sessions += up;
    end->written = end->delivered = 0;
    end->offset = 0;
}

static void boot(end_t *end, uint32_t seed)
{
    on_session(end, false);
    wg_arq_init(&end->arq,
                &(wg_arq_spec_t){MTU, end == ends ? WINDOW : 8, false, 200, TIMEOUT_MS, end->slots,
                                 end->frames, end->message, MESSAGE_MAX, transmit, deliver,
                                 on_session, end},
                seed);
}

static void connect_ends(uint64_t seed, uint32_t harm)
{
    memset(ends, 0, sizeof ends);
    random_state = seed;
    harm_percent = harm;
    now_ms = UINT32_MAX - 5000; /* The clock wraps during each test. */
    for (uint32_t i = 0; i < 2; i++) {
        ends[i].peer = &ends[!i];
        boot(&ends[i], i);
    }
}

static void tick(uint32_t messages)
{
    now_ms += 10;
    for (end_t *end = ends; end < ends + 2; end++) {
        for (frame_t *frame = end->inbound; frame < end->inbound + IN_FLIGHT_MAX; frame++) {
            if (frame->size && (int32_t)(now_ms - frame->due_ms) >= 0) {
                wg_arq_receive(&end->arq, frame->bytes, frame->size, now_ms);
                frame->size = 0;
            }
        }
        for (uint8_t message[MESSAGE_MAX]; end->written < messages;
             end->written++, end->offset = 0) {
            size_t size = make_message(end->written, message);
            end->offset += wg_arq_write(&end->arq, message + end->offset, size - end->offset);
            if (end->offset < size)
                break;
        }
        wg_arq_poll(&end->arq, now_ms);
    }
}

static void exchange(uint32_t messages)
{
    for (int ticks = 0;
         ticks < 60000 && (ends[0].delivered < messages || ends[1].delivered < messages); ticks++)
        tick(messages);
    ck_assert_uint_eq(ends[0].delivered, messages);
    ck_assert_uint_eq(ends[1].delivered, messages);
}

START_TEST(a_bad_link_delivers_everything_once_and_in_order)
{
    connect_ends((uint64_t)_i, 10);
    exchange(200);
    ck_assert_uint_eq(ends[0].sessions, 1);
    ck_assert_uint_gt(ends[0].arq.refused, 0);
    ck_assert_uint_gt(ends[0].arq.retransmitted, 0);
}
END_TEST

START_TEST(a_clean_link_sends_nothing_twice)
{
    connect_ends(1, 0);
    exchange(200);
    ck_assert_uint_eq(ends[0].arq.retransmitted + ends[1].arq.retransmitted, 0);
}
END_TEST

/* With the same seed too, as a board without entropy has. */
START_TEST(a_reboot_begins_a_new_session_that_old_frames_cannot_enter)
{
    connect_ends((uint64_t)_i, 10);
    exchange(20);
    for (int i = 0; i < 50; i++)
        tick(200);
    boot(&ends[1], _i % 2 ? 1 : 77);
    for (int ticks = 0; ticks < 60000 && ends[0].sessions < 2; ticks++)
        tick(0);
    exchange(100);
}
END_TEST

START_TEST(silence_ends_a_session_and_idleness_does_not)
{
    connect_ends(1, 0);
    for (int i = 0; i < 3 * TIMEOUT_MS / 10; i++)
        tick(0);
    ck_assert(ends[0].up && ends[0].sessions == 1);
    harm_percent = 100;
    for (int i = 0; i < 2 * TIMEOUT_MS / 10; i++)
        tick(0);
    ck_assert(!ends[0].up && !ends[1].up);
}
END_TEST

START_TEST(stuffing_survives_every_length_and_finds_its_place_after_noise)
{
    uint8_t frame[600], stuffed[WG_COBS_BYTES(600)], decoded[600];
    wg_cobs_t cobs = {decoded, sizeof decoded};
    for (size_t size = 1; size <= sizeof frame; size++) {
        for (size_t i = 0; i < size; i++)
            frame[i] = size % 2 ? (uint8_t)(i % 3) : 0xee;
        size_t length = wg_cobs_encode(frame, size, stuffed), found = 0;
        ck_assert(length <= WG_COBS_BYTES(size) &&
                  memchr(stuffed, 0, length) == stuffed + length - 1);
        for (size_t i = 0; i <= size * 2; i++)
            wg_cobs_decode(&cobs, (uint8_t)(size * 2 - i));
        for (size_t i = 0; i < length; i++)
            found = wg_cobs_decode(&cobs, stuffed[i]);
        ck_assert(found == size && memcmp(decoded, frame, size) == 0);
    }
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, a_bad_link_delivers_everything_once_and_in_order, 1, 21);
    tcase_add_test(cases, a_clean_link_sends_nothing_twice);
    tcase_add_loop_test(cases, a_reboot_begins_a_new_session_that_old_frames_cannot_enter, 1, 21);
    tcase_add_test(cases, silence_ends_a_session_and_idleness_does_not);
    tcase_add_test(cases, stuffing_survives_every_length_and_finds_its_place_after_noise);
}
