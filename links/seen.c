#include "links/seen.h"

#include "core/model/columns.h"

/* The latest is last, so a search is short and the longest silent is forgotten first. */
static wg_seen_producer_t *progress_of(wg_seen_t *seen, uint64_t incarnation)
{
    size_t after = seen->count;
    while (after && seen->items[after - 1].incarnation != incarnation)
        after--;
    wg_seen_producer_t progress =
        after ? seen->items[after - 1] : (wg_seen_producer_t){incarnation};
    if (!after && seen->count == WG_SEEN_PRODUCERS)
        after = 1;
    if (after) {
        memmove(seen->items + after - 1, seen->items + after,
                (seen->count - after) * sizeof progress);
        seen->count--;
    }
    WG_PUSH(*seen, progress);
    return &seen->items[seen->count - 1];
}

wg_batch_t *wg_seen_filter(wg_seen_t *seen, wg_batch_t *batch, uint64_t at_least)
{
    if (!batch->origin.incarnation || !batch->count)
        return batch;
    wg_seen_producer_t *progress = progress_of(seen, batch->origin.incarnation);
    uint64_t next = WG_MAX(progress->next_sequence, at_least), end = batch->sequence + batch->count;
    progress->next_sequence = WG_MAX(next, end);
    if (next <= batch->sequence)
        return batch;
    wg_batch_t *rest = next < end ? wg_batch_skip(batch, next - batch->sequence) : NULL;
    wg_batch_release(batch);
    return rest;
}

bool wg_seen_take(wg_seen_t *seen, uint64_t incarnation, uint64_t sequence)
{
    wg_seen_producer_t *progress = progress_of(seen, incarnation);
    if (sequence < progress->next_sequence)
        return false;
    progress->next_sequence = sequence + 1;
    return true;
}

void wg_seen_rewind(wg_seen_t *seen, uint64_t incarnation, uint64_t next_sequence)
{
    progress_of(seen, incarnation)->next_sequence = next_sequence;
}
