#include "mesh/streams/tail.h"

void wg_tail_init(wg_tail_t *tail, wg_cursor_t at, wg_task_t *resume)
{
    tail->first = tail->visible = tail->end = at;
    tail->watermark.logical_ns = WG_NO_TIME;
    tail->resume = resume;
}

void wg_tail_push(wg_tail_t *tail, wg_batch_t *batch)
{
    tail->end = wg_batch_end(batch);
    wg_queue_push(&tail->batches, batch);
}

void wg_tail_reveal(wg_tail_t *tail, uint64_t index)
{
    for (; tail->visible_index < index; tail->visible_index++) {
        const wg_batch_t *batch = wg_tail_at(tail, tail->visible_index);
        tail->visible = wg_batch_end(batch);
        tail->visible_bytes += wg_batch_cost(batch);
    }
    WG_LIST_EACH (wg_place_t, place, &tail->places, link)
        wg_task_soon(place->wake);
}

void wg_tail_promise(wg_tail_t *tail, int64_t logical_ns)
{
    if (logical_ns <= tail->watermark.logical_ns)
        return;
    tail->watermark = (wg_promise_t){logical_ns, wg_tail_end_index(tail)};
    wg_tail_reveal(tail, 0);
}

static bool far_behind(const wg_place_t *place)
{
    return place->tail->visible_bytes - place->bytes >= WG_PACE_BYTES;
}

bool wg_tail_has_room(wg_tail_t *tail, int64_t stall_ns)
{
    int64_t now_ns = tail->resume->loop->now_ns, until_ns = WG_NEVER;
    tail->blocked = false;
    WG_LIST_EACH (wg_place_t, place, &tail->places, link) {
        if (!place->patience || !place->seated || place->stalled || !far_behind(place))
            continue;
        if (place->holding_ns == WG_NO_TIME)
            place->holding_ns = now_ns;
        int64_t deadline_ns = place->holding_ns + WG_MIN(stall_ns, WG_NEVER / 8) * place->patience;
        place->stalled = deadline_ns <= now_ns;
        if (place->stalled) {
            ++*wg_counter(tail->resume->loop, "subscribers_stalled_total");
        } else {
            tail->blocked = true;
            until_ns = WG_MIN(until_ns, deadline_ns);
        }
    }
    if (tail->blocked)
        wg_task_at(tail->resume, until_ns);
    return !tail->blocked;
}

void wg_tail_trim(wg_tail_t *tail, uint64_t index, size_t keep_bytes)
{
    uint64_t paced_index = UINT64_MAX;
    WG_LIST_EACH (wg_place_t, place, &tail->places, link) {
        if (place->seated)
            index = WG_MIN(index, place->index);
        if (place->seated && place->holding_ns != WG_NO_TIME && !place->stalled)
            paced_index = WG_MIN(paced_index, place->index);
    }
    uint64_t before = tail->first_index;
    /* The newest batch is not counted, or one large record would unseat a reader that keeps up. */
    while (tail->first_index + 1 < tail->visible_index && tail->first_index < paced_index) {
        uint64_t held = tail->visible_bytes - tail->first_bytes -
                        wg_batch_cost(wg_tail_at(tail, tail->visible_index - 1));
        if (held <= WG_TAIL_MAX_BYTES && (tail->first_index >= index || held <= keep_bytes))
            break;
        wg_batch_t *batch = wg_queue_pop(&tail->batches);
        tail->first_index++;
        tail->first = wg_batch_end(batch);
        tail->first_bytes += wg_batch_cost(batch);
        wg_batch_release(batch);
    }
    if (before == tail->first_index)
        return;
    WG_LIST_EACH (wg_place_t, place, &tail->places, link)
        place->seated &= place->index >= tail->first_index;
}

void wg_place_join(wg_place_t *place, wg_tail_t *tail)
{
    wg_place_leave(place);
    *place = (wg_place_t){.tail = tail,
                          .wake = place->wake,
                          .patience = place->patience,
                          .holding_ns = WG_NO_TIME,
                          .watermark.logical_ns = WG_NO_TIME};
    wg_list_append(&tail->places, &place->link);
}

void wg_place_leave(wg_place_t *place)
{
    if (place->tail && place->tail->blocked)
        wg_task_soon(place->tail->resume);
    wg_list_remove(&place->link);
    place->tail = NULL;
    place->seated = false;
}

/* Finds the batch that holds `cursor` or follows it, and the cost of those before. */
static bool seek(const wg_tail_t *tail, wg_cursor_t cursor, uint64_t *index, uint64_t *bytes)
{
    if (cursor.epoch == tail->first.epoch && cursor.offset < tail->first.offset)
        return false;
    if (cursor.epoch == tail->end.epoch && cursor.offset > tail->end.offset)
        return false;
    *bytes = tail->first_bytes + tail->batches.bytes;
    for (*index = wg_tail_end_index(tail); *index > tail->first_index;) {
        const wg_batch_t *batch = wg_tail_at(tail, *index - 1);
        if (wg_cursor_equal(wg_batch_end(batch), cursor))
            return true;
        --*index;
        *bytes -= wg_batch_cost(batch);
        if (batch->at.epoch == cursor.epoch && batch->at.offset < cursor.offset)
            return cursor.offset < batch->at.offset + batch->count;
    }
    return wg_cursor_equal(tail->first, cursor);
}

bool wg_tail_covers(const wg_tail_t *tail, wg_cursor_t cursor)
{
    uint64_t index, bytes;
    return seek(tail, cursor, &index, &bytes);
}

bool wg_place_seat(wg_place_t *place, wg_cursor_t cursor)
{
    if (!place->seated)
        place->seated = seek(place->tail, cursor, &place->index, &place->bytes) &&
                        place->index <= place->tail->visible_index;
    return place->seated;
}

wg_batch_t *wg_place_take(wg_place_t *place)
{
    wg_tail_t *tail = place->tail;
    if (place->index >= tail->visible_index)
        return NULL;
    wg_batch_t *batch = wg_tail_at(tail, place->index++);
    place->bytes += wg_batch_cost(batch);
    place->stalled &= far_behind(place);
    if (place->holding_ns != WG_NO_TIME) {
        place->holding_ns = far_behind(place) ? tail->resume->loop->now_ns : WG_NO_TIME;
        if (place->holding_ns == WG_NO_TIME && tail->blocked)
            wg_task_soon(tail->resume);
    }
    return wg_batch_retain(batch);
}

int64_t wg_place_watermark(wg_place_t *place)
{
    if (!place->seated)
        return WG_NO_TIME;
    if (place->index >= place->tail->watermark.index)
        return place->tail->watermark.logical_ns;
    /* A reader that never quite catches up still advances, by promises that it has passed. */
    if (place->index < place->watermark.index)
        return WG_NO_TIME;
    int64_t passed_ns = place->watermark.logical_ns;
    place->watermark = place->tail->watermark;
    return passed_ns;
}
