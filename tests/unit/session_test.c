#include "core/model/columns.h"
#include "links/session.h"
#include "unit.h"

typedef struct {
    wg_pipe_t pipe;
    size_t queued, written;
} slow_pipe_t;

static void take(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes)
{
    (void)blob;
    ((slow_pipe_t *)pipe)->written += bytes.size;
}

static size_t queued(const wg_pipe_t *pipe)
{
    return ((const slow_pipe_t *)pipe)->queued;
}

static void destroy(wg_pipe_t *pipe)
{
    (void)pipe;
}

static void note_end(void *status, const wg_error_t *why)
{
    *(wg_status_t *)status = why->status;
}

START_TEST(nothing_follows_a_frame_that_found_no_room_though_the_queue_drains)
{
    wg_loop_t loop;
    wg_loop_init(&loop, 1, WG_SECONDS(5));
    slow_pipe_t slow = {{&(wg_pipe_ops_t){take, queued, NULL, destroy}},
                        WG_SESSION_MAX_QUEUED_BYTES + 1};
    wg_status_t ended = WG_OK;
    wg_session_t *session =
        wg_session_create(&loop, &slow.pipe, &(wg_session_events_t){.ended = note_end}, &ended);
    wg_session_send_watermark(session, 1, 1);
    slow.queued = 0;
    wg_session_send_watermark(session, 1, 2);
    wg_record_t record = wg_record(wg_text("after the hole"));
    wg_batch_t *batch = wg_batch_of(&record);
    wg_session_send_batch(session, 1, &(wg_batch_context_t){0}, batch);
    wg_batch_release(batch);

    wg_loop_turn(&loop, WG_SECONDS(5));
    ck_assert_int_eq(ended, WG_LIMIT);
    wg_session_destroy(session);
    ck_assert_uint_eq(slow.written, 0);
    wg_loop_clear(&loop);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, nothing_follows_a_frame_that_found_no_room_though_the_queue_drains);
}
