/* The node's end of a board, at moments that no real board can be made to hit. */
#include <wiregraph/agent_protocol.h>

#include "core/base/text.h"
#include "core/model/columns.h"
#include "mesh/streams.h"
#include "node/devices/device.h"
#include "node/writes/ack.h"
#include "support/node_rig.h"
#include "unit.h"

#define KEPT "read.raw.b.b.kept"
#define OTHER "read.raw.b.b.other"
#define SPEED "write.raw.b.b.speed"
#define FILE_WITH(other)                                                                           \
    "nodes: {a: {}}\ndevices: {b: {protocol: agent, serial: {path: tty}}}\nroutes:\n"              \
    "  " KEPT ": {schema: {n: u32}, from: {device: b}, retain: true}\n"                            \
    "  " OTHER ": {schema: {n: u32}, from: {device: b}, retain: " other "}\n"                      \
    "writes: {" SPEED ": {schema: {n: u32}, to: {device: b}}}\n"
#define ANNOUNCEMENT(route) route "\0n:u32\0"

extern const wg_service_t wg_device_service;

static wg_node_rig_t rig;
static wg_device_t *device;

static wg_route_t route_of(const char *text)
{
    wg_route_t route;
    ck_assert_int_eq(wg_route_parse(text, &route, NULL), WG_OK);
    return route;
}

/* The board's messages are handed to the driver, past the link. */
static wg_status_t find_no_port(wg_opener_t *opener, const wg_opening_t *opening,
                                wg_carrier_t **out, wg_error_t *error)
{
    (void)opener, (void)opening, (void)out;
    return wg_fail(error, WG_NOT_FOUND, "there is no port");
}

static void open_device(void)
{
    static wg_opener_t opener = {find_no_port};
    const wg_devices_plan_t *plan = wg_deployment_config(rig.deployment, &wg_device_service);
    device = wg_device_create(rig.node, wg_map_get(&plan->devices, wg_text("b")), &opener);
    wg_node_rig_pass_a_second(&rig);
}

static void start_node(void)
{
    wg_node_rig_start(&rig);
    open_device();
}

static void begin(const char *file)
{
    wg_node_rig_init(&rig, file);
    start_node();
}

static void crash(void)
{
    wg_device_destroy(device);
    wg_node_destroy(rig.node);
}

static void reload(void)
{
    wg_device_drain(device);
    wg_device_destroy(device);
    open_device();
}

static void tear_down(void)
{
    wg_device_destroy(device);
    wg_node_rig_clear(&rig);
}

static void hear(wg_bytes_t message)
{
    device->driver->received(device->state, message);
}

/* A session of a board that has had no confirmation: one reading of each channel. */
static void hear_from_the_start(void)
{
    const uint8_t greeting[20] = {WG_AGENT_GREETING, WG_AGENT_PROTOCOL, 7};
    const uint8_t position[13] = {WG_AGENT_POSITION};
    static const char CHANNELS[][40] = {"\xc1\0\0" ANNOUNCEMENT(KEPT),
                                        "\xc1\1\0" ANNOUNCEMENT(OTHER)};
    hear(WG_KEY(greeting));
    hear(WG_KEY(CHANNELS[0]));
    hear(WG_KEY(CHANNELS[1]));
    hear(WG_KEY(position));
    for (uint8_t channel = 0; channel < 2; channel++)
        hear(wg_bytes((uint8_t[8]){WG_AGENT_READING + channel}, 8));
    wg_node_rig_pass_a_second(&rig);
}

static void hold(const char *text, bool held)
{
    wg_route_t route = route_of(text);
    wg_mesh_hold(rig.node->mesh, &route, held);
}

static void expect_one_record(const char *text)
{
    wg_route_t route = route_of(text);
    wg_reader_t *reader = wg_reader_open(
        rig.node->mesh, &(wg_read_spec_t){route, .start = WG_START_FIRST, .bounded = true});
    uint64_t records = 0;
    while (!wg_reader_state(reader)->finished) {
        wg_batch_t *batch = wg_reader_next(reader);
        ck_assert(!batch || !batch->gap.cause);
        records += batch ? batch->count : 0;
        wg_batch_release(batch);
        wg_node_rig_pass_a_second(&rig);
    }
    wg_reader_close(reader);
    ck_assert_uint_eq(records, 1);
}

START_TEST(a_crash_repeats_no_reading_while_another_route_has_no_room)
{
    begin(_i ? FILE_WITH("true") : FILE_WITH("false"));
    hold(OTHER, true);
    hear_from_the_start();
    crash();
    start_node();
    hear_from_the_start();
    expect_one_record(KEPT);
    if (_i)
        expect_one_record(OTHER);
}
END_TEST

START_TEST(a_reload_without_room_neither_repeats_a_reading_nor_calls_it_lost)
{
    begin(FILE_WITH("false"));
    hold(KEPT, true);
    hear_from_the_start();
    reload();
    hold(KEPT, false);
    hear_from_the_start();
    expect_one_record(KEPT);
    expect_one_record(OTHER);
}
END_TEST

START_TEST(a_reload_answers_a_request_whose_age_was_still_being_asked)
{
    begin(FILE_WITH("false"));
    wg_writer_t *writer =
        wg_writer_open(rig.node->mesh, &(wg_write_spec_t){route_of(SPEED), .forwarding = true});
    wg_reader_t *acks = wg_reader_open(rig.node->mesh, &(wg_read_spec_t){route_of(SPEED ".ack")});
    wg_record_t record = wg_record(wg_text("\x08\x01"));
    wg_batch_t *batch = wg_batch_of(&record);
    batch->origin = (wg_origin_t){.emitter = "away", .clock = 7};
    wg_writer_write(writer, batch);
    wg_node_rig_pass_a_second(&rig);
    ck_assert_ptr_null(wg_reader_next(acks));

    reload();
    ck_assert_ptr_nonnull(batch = wg_reader_next(acks));
    wg_records_t records;
    wg_write_ack_t ack;
    wg_records_open(&records, batch);
    ck_assert(wg_records_next(&records, &record) && wg_write_ack_decode(record.payload, &ack));
    ck_assert_int_eq(ack.outcome, WG_OUTCOME_EXPIRED);
    wg_batch_release(batch);
    wg_reader_close(acks);
    wg_writer_close(writer);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, NULL, tear_down);
    tcase_add_loop_test(cases, a_crash_repeats_no_reading_while_another_route_has_no_room, 0, 2);
    tcase_add_test(cases, a_reload_without_room_neither_repeats_a_reading_nor_calls_it_lost);
    tcase_add_test(cases, a_reload_answers_a_request_whose_age_was_still_being_asked);
}
