#include "node/primitives/stage.h"

static int64_t head_time(const wg_stage_input_t *input)
{
    return wg_record_time(input->records.batch, &input->head);
}

static int64_t idle_at(const wg_stage_input_t *input)
{
    int64_t idle_ns = input->stage->plan.merge.idle_ns;
    return idle_ns && !input->ahead.count ? input->heard_ns + idle_ns : WG_NEVER;
}

static bool is_idle(const wg_stage_input_t *input)
{
    return idle_at(input) <= input->stage->mesh->loop->now_ns;
}

/* No record still to come from it is earlier, if its own times do not go back. */
static int64_t frontier(const wg_stage_input_t *input)
{
    if (input->has_head)
        return head_time(input);
    return WG_MAX(input->newest_ns, wg_reader_state(input->reader)->watermark_ns);
}

static wg_stage_input_t *earliest(wg_stage_t *stage, int64_t *until_ns, wg_taints_t *taints)
{
    wg_stage_input_t *first = NULL, *end = stage->inputs + stage->plan.input_count;
    for (wg_stage_input_t *input = stage->inputs; input < end; input++) {
        if (input->has_head && (!first || head_time(input) < head_time(first)))
            first = input;
    }
    bool overfull =
        stage->plan.merge.release && wg_stage_buffered(stage) >= stage->plan.merge.budget_bytes;
    for (wg_stage_input_t *input = stage->inputs; first && input < end; input++) {
        if (input == first)
            continue;
        if (frontier(input) >= head_time(first)) {
            *until_ns = WG_MIN(*until_ns, frontier(input));
        } else if (is_idle(input) || overfull) {
            *taints = WG_TIME_ESTIMATED;
        } else {
            stage->held = input;
            return NULL;
        }
    }
    return first;
}

wg_stage_input_t *wg_merge_choose(wg_stage_t *stage, int64_t *until_ns, wg_taints_t *taints)
{
    *until_ns = WG_NEVER;
    *taints = 0;
    stage->held = NULL;
    if (stage->plan.merge.order == WG_MERGE_TIMESTAMP)
        return earliest(stage, until_ns, taints);
    bool fair = stage->rounds || stage->plan.merge.order != WG_MERGE_PRIORITY;
    size_t count = stage->plan.input_count;
    for (size_t i = 0; i < count; i++) {
        size_t index = (stage->turn + i) % count;
        if (stage->inputs[index].has_head) {
            stage->turn = fair ? index + 1 : 0;
            return &stage->inputs[index];
        }
    }
    return NULL;
}

int64_t wg_merge_watermark(const wg_stage_t *stage)
{
    int64_t least_ns = WG_NEVER;
    for (size_t i = 0; i < stage->plan.input_count; i++) {
        const wg_stage_input_t *input = &stage->inputs[i];
        if (stage->plan.merge.order != WG_MERGE_TIMESTAMP && input->ahead.count)
            return WG_NO_TIME; /* The reader's promise covers what is still held here. */
        if (is_idle(input))
            continue;
        int64_t promised_ns = wg_reader_state(input->reader)->watermark_ns;
        least_ns = WG_MIN(least_ns,
                          input->ahead.count ? WG_MIN(promised_ns, frontier(input)) : promised_ns);
    }
    return least_ns == WG_NEVER ? WG_NO_TIME : least_ns;
}

int64_t wg_merge_due(const wg_stage_t *stage)
{
    int64_t due_ns = WG_NEVER;
    for (size_t i = 0; i < stage->plan.input_count; i++) {
        if (!is_idle(&stage->inputs[i]))
            due_ns = WG_MIN(due_ns, idle_at(&stage->inputs[i]));
    }
    return due_ns;
}
