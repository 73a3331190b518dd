#include "node/primitives/conduit.h"

static int64_t idle_at(const wg_conduit_input_t *input)
{
    int64_t idle_ns = input->conduit->plan.merge.idle_ns;
    return idle_ns && !input->ahead.count ? input->heard_ns + idle_ns : WG_NEVER;
}

static bool is_idle(const wg_conduit_input_t *input)
{
    return idle_at(input) <= input->conduit->mesh->loop->now_ns;
}

/* No record still to come from it is earlier, if its own times do not go back. */
static int64_t frontier(const wg_conduit_input_t *input)
{
    if (input->has_head)
        return wg_conduit_head_time(input);
    return WG_MAX(input->newest_ns, wg_reader_state(input->reader)->watermark_ns);
}

static wg_conduit_input_t *earliest(wg_conduit_t *conduit, int64_t *until_ns, wg_taints_t *taints)
{
    wg_conduit_input_t *first = NULL, *end = conduit->inputs + conduit->plan.input_count;
    for (wg_conduit_input_t *input = conduit->inputs; input < end; input++) {
        if (input->has_head &&
            (!first || wg_conduit_head_time(input) < wg_conduit_head_time(first)))
            first = input;
    }
    bool overfull = conduit->plan.merge.release &&
                    wg_conduit_buffered(conduit) >= conduit->plan.merge.budget_bytes;
    for (wg_conduit_input_t *input = conduit->inputs; first && input < end; input++) {
        if (input == first)
            continue;
        if (frontier(input) >= wg_conduit_head_time(first)) {
            *until_ns = WG_MIN(*until_ns, frontier(input));
        } else if (is_idle(input) || overfull) {
            *taints = WG_TIME_ESTIMATED;
        } else {
            conduit->held = input;
            return NULL;
        }
    }
    return first;
}

wg_conduit_input_t *wg_merge_choose(wg_conduit_t *conduit, int64_t *until_ns, wg_taints_t *taints)
{
    *until_ns = WG_NEVER;
    *taints = 0;
    conduit->held = NULL;
    if (conduit->plan.merge.order == WG_MERGE_TIMESTAMP)
        return earliest(conduit, until_ns, taints);
    bool fair = conduit->rounds || conduit->plan.merge.order != WG_MERGE_PRIORITY;
    size_t count = conduit->plan.input_count;
    for (size_t i = 0; i < count; i++) {
        size_t index = (conduit->turn + i) % count;
        if (conduit->inputs[index].has_head) {
            conduit->turn = fair ? index + 1 : 0;
            return &conduit->inputs[index];
        }
    }
    return NULL;
}

int64_t wg_merge_watermark(const wg_conduit_t *conduit)
{
    int64_t least_ns = WG_NEVER;
    for (size_t i = 0; i < conduit->plan.input_count; i++) {
        const wg_conduit_input_t *input = &conduit->inputs[i];
        if (conduit->plan.merge.order != WG_MERGE_TIMESTAMP && input->ahead.count)
            return WG_NO_TIME; /* The reader's promise covers what is still held here. */
        if (is_idle(input))
            continue;
        int64_t promised_ns = wg_reader_state(input->reader)->watermark_ns;
        least_ns = WG_MIN(least_ns,
                          input->ahead.count ? WG_MIN(promised_ns, frontier(input)) : promised_ns);
    }
    return least_ns == WG_NEVER ? WG_NO_TIME : least_ns;
}

int64_t wg_merge_due(const wg_conduit_t *conduit)
{
    int64_t due_ns = WG_NEVER;
    for (size_t i = 0; i < conduit->plan.input_count; i++) {
        if (!is_idle(&conduit->inputs[i]))
            due_ns = WG_MIN(due_ns, idle_at(&conduit->inputs[i]));
    }
    return due_ns;
}
