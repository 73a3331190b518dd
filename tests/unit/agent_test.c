/* The firmware agent against a scripted node, in virtual time. */
#include <wiregraph/agent.h>
#include <wiregraph/agent_protocol.h>

#include "core/base/varint.h"
#include "unit.h"

enum { MTU = 48, WINDOW = 4, PAGE_BYTES = 128, PAGES = 4 };
enum { PLAIN, DEADBAND, WINDOWED, COUNTER, CHANNELS };

static uint64_t now_us;
static wg_buffer_t to_node, to_board,
    heard; /* The last describes the entries and results that came. */
static size_t wire_bytes;
static uint8_t flash_bytes[PAGE_BYTES * PAGES];
static uint32_t count, next_entry;
static uint64_t entry_us;
static wg_agent_t agent;
static wg_arq_t node;
static wg_cobs_t cobs;

static uint64_t board_now(void)
{
    return now_us;
}

static bool board_write(const uint8_t *bytes, size_t size)
{
    wg_buffer_append(&to_node, bytes, size);
    wire_bytes += size;
    return true;
}

static size_t board_read(uint8_t *bytes, size_t capacity)
{
    size_t size = WG_MIN(capacity, to_board.size);
    if (size) {
        memcpy(bytes, to_board.data, size);
        wg_buffer_consume(&to_board, size);
    }
    return size;
}

static void flash_read(uint32_t at, uint8_t *bytes, size_t size)
{
    memcpy(bytes, flash_bytes + at, size);
}

static void flash_program(uint32_t at, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        flash_bytes[at + i] &= bytes[i];
}

static void flash_erase(uint32_t page)
{
    memset(flash_bytes + (size_t)page * PAGE_BYTES, 0xff, PAGE_BYTES);
}

static bool add(const uint8_t *values, size_t size)
{
    count += (uint32_t)wg_le_load(values, size);
    return true;
}

static void boot(bool with_flash)
{
    static const wg_agent_board_t BOARD = {board_now, board_write, board_read};
    static const wg_flash_t FLASH = {PAGE_BYTES, PAGES, 16, flash_read, flash_program, flash_erase};
    static const wg_agent_channel_t LIST[] = {
        {"read.raw.b.s.plain", "n:i32"},
        {"read.raw.b.s.deadband", "n:i32", .deadband = 10},
        {"read.raw.b.s.window", "least:i32,mean:i32,most:i32", .window = 3},
        {"write.raw.b.s.counter", "by:u32", .apply = add, .action = true, .state = &count,
         .state_size = 4}};
    static wg_agent_slot_t slots[CHANNELS];
    static wg_arq_slot_t frame_slots[2 * WINDOW];
    static uint8_t ring[5 * 14], frames[WG_ARQ_FRAME_BYTES(WINDOW, MTU)];
    ck_assert(wg_agent_init(&agent, &(wg_agent_spec_t){&BOARD, with_flash ? &FLASH : NULL, LIST,
                                                       slots, CHANNELS, ring, sizeof ring, frames,
                                                       frame_slots, WINDOW, MTU}));
}

static bool node_transmit(void *context, const uint8_t *frame, size_t size)
{
    (void)context;
    to_board.size += wg_cobs_encode(frame, size, wg_buffer_reserve(&to_board, WG_COBS_BYTES(size)));
    return true;
}

static void node_deliver(void *context, const uint8_t *message, size_t size)
{
    (void)context;
    int kind = message[0] & 0xc0;
    if (message[0] == WG_AGENT_POSITION) {
        next_entry = (uint32_t)wg_le_load(message + 1, 4);
        entry_us = wg_le_load(message + 5, 8);
    } else if (message[0] == WG_AGENT_RESULT) {
        wg_buffer_printf(&heard, "result:%d ", message[6]);
    } else if (message[0] < WG_AGENT_GREETING) {
        next_entry++;
        entry_us += kind == WG_AGENT_READING ? wg_le_load(message + 1, 3) : 0;
        wg_buffer_printf(&heard, "%s",
                         kind == WG_AGENT_LOSS          ? "lost:"
                         : kind == WG_AGENT_OLD_READING ? "old:"
                                                        : "");
        for (size_t at = kind == WG_AGENT_READING ? 4 : 1; at < size; at += 4)
            wg_buffer_printf(&heard, "%d ", (int32_t)wg_le_load(message + at, 4));
    }
}

static void node_session(void *context, bool up)
{
    (void)context;
    if (up)
        wg_arq_write(&node, (uint8_t[9]){WG_AGENT_WELCOME, 1}, 9);
}

static void settle(void)
{
    for (int i = 0; i < 30; i++) {
        wg_agent_poll(&agent);
        for (size_t at = 0; at < to_node.size; at++) {
            size_t size = wg_cobs_decode(&cobs, to_node.data[at]);
            if (size)
                wg_arq_receive(&node, cobs.frame, size, (uint32_t)(now_us / 1000));
        }
        to_node.size = 0;
        wg_arq_poll(&node, (uint32_t)(now_us / 1000));
    }
}

static void start_node(uint32_t seed)
{
    static wg_arq_slot_t slots[2 * WINDOW];
    static uint8_t frames[WG_ARQ_FRAME_BYTES(WINDOW, MTU)], message[256], frame[MTU];
    cobs = (wg_cobs_t){frame, sizeof frame};
    wg_arq_init(&node,
                &(wg_arq_spec_t){MTU, WINDOW, false, 200, 20000, slots, frames, message,
                                 sizeof message, node_transmit, node_deliver, node_session},
                seed);
    settle();
    ck_assert(wg_agent_connected(&agent));
}

static void confirm(void)
{
    uint8_t message[5] = {WG_AGENT_CONFIRM};
    wg_le_store(message + 1, next_entry, 4);
    wg_arq_write(&node, message, sizeof message);
    settle();
}

static void command(uint32_t id, uint64_t deadline_us)
{
    uint8_t message[18] = {WG_AGENT_COMMAND, COUNTER, [14] = 5};
    wg_le_store(message + 2, id, 4);
    wg_le_store(message + 6, deadline_us, 8);
    wg_arq_write(&node, message, sizeof message);
    settle();
}

static void expect(const char *entries)
{
    settle();
    ck_assert_str_eq(wg_buffer_text(&heard), entries);
    heard.size = 0;
}

START_TEST(a_reading_costs_twelve_bytes_more_than_its_values_and_keeps_its_time)
{
    boot(false);
    start_node(5);
    wg_agent_sample(&agent, PLAIN, 1);
    expect("1 ");
    wire_bytes = 0;
    now_us = 1234567;
    wg_agent_sample(&agent, PLAIN, 2);
    expect("2 ");
    ck_assert_uint_eq(wire_bytes, sizeof(int32_t) + 12);
    ck_assert_uint_eq(entry_us, 1234567);
}
END_TEST

START_TEST(unconfirmed_readings_come_again_and_overflow_is_counted)
{
    boot(false);
    for (int32_t n = 0; n < 8; n++)
        ck_assert(wg_agent_sample(&agent, PLAIN, n) == (n < 5));
    start_node(5);
    expect("0 1 2 3 4 ");
    start_node(6);
    expect("0 1 2 3 4 ");
    confirm();
    wg_agent_sample(&agent, PLAIN, 8);
    expect("lost:3 8 ");
}
END_TEST

START_TEST(samples_are_filtered_and_aggregated)
{
    static const int32_t SAMPLES[] = {0, 9, -9, -10, -1, 2};
    boot(false);
    start_node(5);
    for (size_t i = 0; i < WG_COUNT(SAMPLES); i++)
        wg_agent_sample(&agent, DEADBAND, SAMPLES[i]);
    expect("0 -10 2 ");
    confirm();
    for (size_t i = 0; i < WG_COUNT(SAMPLES); i++)
        wg_agent_sample(&agent, WINDOWED, SAMPLES[i]);
    expect("-9 0 9 -10 -3 2 ");
}
END_TEST

START_TEST(a_repeated_action_is_applied_once_and_a_late_one_never)
{
    boot(false);
    start_node(5);
    command(7, 1000);
    start_node(6);
    command(7, 1000);
    now_us = 1001;
    command(8, 1000);
    expect("result:1 result:1 result:3 ");
    ck_assert_uint_eq(count, 5);
}
END_TEST

static void record_offline(int32_t first, int32_t end)
{
    for (int32_t n = first; n < end; n++) {
        ck_assert(wg_agent_sample(&agent, PLAIN, n));
        wg_agent_poll(&agent);
    }
    to_node.size = 0;
}

START_TEST(flash_keeps_readings_across_power_cuts_until_they_are_confirmed)
{
    memset(flash_bytes, 0xff, sizeof flash_bytes);
    boot(true);
    record_offline(0, 9);
    flash_bytes[9 * 16 + 1] = 14; /* The power fails while the tenth is being written. */
    boot(true);
    record_offline(20, 22);
    start_node(5);
    expect("old:0 old:1 old:2 old:3 old:4 old:5 old:6 old:7 old:8 old:20 21 ");
    confirm();

    /* Twice more around the flash, without a reboot. */
    for (uint32_t round = 0; round < 4; round++) {
        wg_arq_reset(&agent.arq);
        record_offline(0, 20);
        start_node(6 + round);
        expect("0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 ");
        confirm();
    }
    boot(true);
    start_node(20);
    expect("");
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, a_reading_costs_twelve_bytes_more_than_its_values_and_keeps_its_time);
    tcase_add_test(cases, unconfirmed_readings_come_again_and_overflow_is_counted);
    tcase_add_test(cases, samples_are_filtered_and_aggregated);
    tcase_add_test(cases, a_repeated_action_is_applied_once_and_a_late_one_never);
    tcase_add_test(cases, flash_keeps_readings_across_power_cuts_until_they_are_confirmed);
}
