#include "links/channel.h"
#include "unit.h"

static wg_pipe_t *take_way(void *way)
{
    wg_pipe_t *pipe = *(wg_pipe_t **)way;
    *(wg_pipe_t **)way = NULL;
    return pipe;
}

static void ignore(void *context, wg_bytes_t bytes)
{
    (void)context, (void)bytes;
}

START_TEST(a_node_that_is_slow_to_answer_its_first_dial_is_not_in_trouble)
{
    wg_loop_t loop;
    wg_loop_init(&loop, 1, WG_SECONDS(1));
    wg_pipe_t *way = NULL, *far;
    wg_channel_t *channel =
        wg_channel_create(&loop, &(wg_channel_spec_t){.dial = take_way, .context = &way});
    wg_subscription_t *subscription = wg_subscription_open(channel, &(wg_read_spec_t){0});
    wg_loop_turn(&loop, WG_SECONDS(1));
    ck_assert_str_eq(wg_channel_trouble(channel)->message, "no way to the node is known");

    wg_pipe_pair(&loop, &way, &far);
    far->events = &(wg_pipe_events_t){ignore};
    wg_loop_turn(&loop, WG_SECONDS(3));
    ck_assert_ptr_null(way);
    ck_assert_ptr_null(wg_channel_trouble(channel));

    far->ops->destroy(far);
    wg_loop_turn(&loop, WG_SECONDS(3));
    ck_assert_ptr_nonnull(wg_channel_trouble(channel));
    wg_subscription_close(subscription);
    wg_channel_destroy(channel);
    wg_loop_clear(&loop);
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_test(cases, a_node_that_is_slow_to_answer_its_first_dial_is_not_in_trouble);
}
