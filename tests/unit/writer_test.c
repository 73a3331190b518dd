/* What becomes of the records that wait for room in the store, when their writer or node ends. */
#include "core/model/columns.h"
#include "mesh/streams.h"
#include "support/node_rig.h"
#include "unit.h"

#define ROUTE "read.raw.a.a.a"
#define SOURCE "read.raw.a.a.source"
enum { RECORD_BYTES = 1 << 20, ROOM = 8, WAITING_MAX = 16 }; /* The last two in such records. */

static wg_node_rig_t rig;
static wg_route_t output;

static void start(void)
{
    wg_node_rig_start(&rig);
    wg_node_rig_pass_a_second(&rig);
}

static void set_up(void)
{
    static const char TEXT[] = "nodes: {a: {}}\nroutes: {" ROUTE ": {retain: true}, " ROUTE
                               "_boxed: {retain: true}, " SOURCE ": {}}\n"
                               "connect: [{from: " SOURCE ", to: " ROUTE
                               ", durable: true}, {from: box, to: " ROUTE "_boxed}]\n"
                               "mailboxes: {box: {delivery: mpsc_serial}}";
    wg_node_rig_init(&rig, TEXT);
    ck_assert_int_eq(wg_route_parse(ROUTE, &output, NULL), WG_OK);
    wg_memory_kv_faults(rig.disk)->capacity_bytes = 1 << 30;
    start();
}

static void tear_down(void)
{
    wg_node_rig_clear(&rig);
}

static wg_writer_t *write_in_one_turn(int count)
{
    static uint8_t payload[RECORD_BYTES];
    wg_writer_t *writer = wg_writer_open(rig.node->mesh, &(wg_write_spec_t){output});
    wg_record_t record = wg_record(WG_KEY(payload));
    while (count--)
        wg_writer_write(writer, wg_batch_of(&record));
    ck_assert_uint_eq(wg_writer_state(writer)->accepted, ROOM);
    return writer;
}

static void expect_history(uint64_t records, uint64_t missing)
{
    wg_reader_t *reader = wg_reader_open(
        rig.node->mesh, &(wg_read_spec_t){output, .start = WG_START_FIRST, .bounded = true});
    while (!wg_reader_state(reader)->finished) {
        wg_batch_t *batch = wg_reader_next(reader);
        if (!batch)
            wg_node_rig_pass_a_second(&rig);
        else if (batch->gap.cause)
            missing -= batch->gap.missing;
        else
            records -= batch->count;
        wg_batch_release(batch);
    }
    wg_reader_close(reader);
    ck_assert_int_eq((int64_t)records, 0);
    ck_assert_int_eq((int64_t)missing, 0);
}

START_TEST(a_closed_writer_leaves_a_gap_for_what_waited)
{
    int beyond = _i ? WAITING_MAX + 2 : 3;
    wg_writer_close(write_in_one_turn(ROOM + beyond));
    wg_node_rig_pass_a_second(&rig);
    expect_history(ROOM, (uint64_t)beyond);
    ck_assert_uint_eq(*wg_counter(&rig.loop, "records_dropped_total"), beyond);
}
END_TEST

START_TEST(a_gap_that_takes_in_one_of_unknown_size_claims_no_count)
{
    wg_writer_t *writer = write_in_one_turn(ROOM + 3);
    wg_writer_write(writer, wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_LINK}));
    wg_writer_close(writer);
    wg_node_rig_pass_a_second(&rig);
    expect_history(ROOM, 0);
}
END_TEST

START_TEST(a_clean_stop_stores_what_waited)
{
    wg_writer_t *writer = write_in_one_turn(ROOM + 3);
    wg_node_drain(rig.node);
    wg_writer_close(writer);
    wg_node_rig_pass_a_second(&rig);
    ck_assert(wg_node_drained(rig.node));
    wg_node_destroy(rig.node);
    start();
    expect_history(ROOM + 3, 0);
}
END_TEST

/* Records of different ingest times make a batch each, and the room ends in the midst of them. */
START_TEST(a_connection_commits_its_output_with_its_cursor)
{
    enum { SMALL = 64 };
    static uint8_t payload[RECORD_BYTES];
    wg_write_spec_t spec = {output};
    wg_writer_t *filler = wg_writer_open(rig.node->mesh, &spec);
    wg_record_t record = wg_record(WG_KEY(payload));
    for (int i = 0; i < ROOM - 1; i++)
        wg_writer_write(filler, wg_batch_of(&record));
    wg_writer_close(filler);
    ck_assert_int_eq(wg_route_parse(SOURCE, &spec.route, NULL), WG_OK);
    wg_writer_t *source = wg_writer_open(rig.node->mesh, &spec);
    record.payload.size = 3 * RECORD_BYTES / 2 / SMALL;
    for (int i = 0; i < SMALL; i++) {
        wg_batch_t *batch = wg_batch_of(&record);
        batch->origin.clock = 1;
        batch->ingest_ns = i;
        wg_writer_write(source, batch);
    }
    wg_writer_close(source);

    wg_memory_kv_faults(rig.disk)->commit_ns = WG_MS(10);
    for (uint64_t mark = wg_store_mark(rig.node->store);
         !wg_store_is_synced(rig.node->store, mark);)
        wg_loop_turn(&rig.loop, rig.loop.now_ns + WG_MS(1));
    wg_node_destroy(rig.node);
    start();
    expect_history(ROOM - 1 + SMALL, 0);
}
END_TEST

/* As one publisher, which has had no ack, so it begins with its first record each time. */
static void publish_to_box(int count)
{
    wg_write_spec_t spec = {.incarnation = 7};
    ck_assert_int_eq(wg_route_parse("write.internal.box.mailbox.ingress", &spec.route, NULL),
                     WG_OK);
    wg_writer_t *writer = wg_writer_open(rig.node->mesh, &spec);
    wg_record_t record = wg_record(wg_text("job"));
    while (count--)
        wg_writer_write(writer, wg_batch_of(&record));
    wg_writer_close(writer);
    wg_node_rig_pass_a_second(&rig);
}

START_TEST(a_volatile_mailbox_drops_what_comes_again_after_a_clean_stop)
{
    publish_to_box(3);
    wg_node_drain(rig.node);
    wg_node_rig_pass_a_second(&rig);
    wg_node_destroy(rig.node);
    start();
    publish_to_box(5);
    ck_assert_int_eq(wg_route_parse(ROUTE "_boxed", &output, NULL), WG_OK);
    expect_history(5, 0);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_loop_test(cases, a_closed_writer_leaves_a_gap_for_what_waited, 0, 2);
    tcase_add_test(cases, a_gap_that_takes_in_one_of_unknown_size_claims_no_count);
    tcase_add_test(cases, a_clean_stop_stores_what_waited);
    tcase_add_test(cases, a_connection_commits_its_output_with_its_cursor);
    tcase_add_test(cases, a_volatile_mailbox_drops_what_comes_again_after_a_clean_stop);
}
