#include "links/trickle.h"
#include "unit.h"

typedef struct {
    wg_pipe_t pipe;
    wg_buffer_t got;
} sink_t;

static void take(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes)
{
    (void)blob;
    wg_buffer_append(&((sink_t *)pipe)->got, bytes.data, bytes.size);
}

static void count(void *counter)
{
    ++*(int *)counter;
}

START_TEST(a_batch_leaves_evenly_and_whole)
{
    enum { RATE = 1000000, SIZE = 300000 };
    wg_loop_t loop;
    wg_loop_init(&loop, 1, WG_SECONDS(5));
    sink_t sink = {{&(wg_pipe_ops_t){take}}};
    wg_trickle_t trickle;
    int empties = 0;
    wg_task_t emptied;
    wg_task_init(&emptied, &loop, count, &empties);
    wg_trickle_init(&trickle, &sink.pipe, &emptied);
    wg_blob_t *blob = wg_blob_create(SIZE);
    for (size_t i = 0; i < SIZE; i++)
        blob->data[i] = (uint8_t)(i % 251);
    wg_trickle_write(&trickle, RATE, blob, wg_bytes(blob->data, 70001));
    wg_trickle_write(&trickle, RATE, blob, wg_bytes(blob->data + 70001, SIZE - 70001));

    for (size_t ms = 0; ms < SIZE / 1000; ms++) {
        ck_assert_int_eq(empties, sink.got.size == SIZE);
        wg_loop_turn(&loop, WG_SECONDS(5) + WG_MS(ms));
        ck_assert_uint_ge(sink.got.size, ms * RATE / 1000);
        ck_assert_uint_le(sink.got.size, (ms + 10) * RATE / 1000);
    }
    ck_assert_int_eq(empties, 1);
    wg_trickle_clear(&trickle);
    ck_assert(wg_bytes_equal(wg_buffer_bytes(&sink.got), wg_bytes(blob->data, SIZE)));
    wg_blob_release(blob);
    wg_buffer_free(&sink.got);
    wg_loop_clear(&loop);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, a_batch_leaves_evenly_and_whole);
}
