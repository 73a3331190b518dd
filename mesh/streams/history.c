/* Reading from a home: the log as far as the tail, and then the tail. */
#include "mesh/streams/reader.h"

enum { LAST_GAPS_MAX = 64 };

static wg_cursor_t oldest(const wg_home_t *home)
{
    if (!home->log)
        return (wg_cursor_t){home->tail.end.epoch, 0};
    const wg_span_t *spans;
    wg_log_spans(home->log, &spans);
    int index = 0, last = wg_home_span(home, wg_log_durable(home->log).epoch);
    while (index < last && spans[index].first == spans[index].end)
        index++;
    return (wg_cursor_t){spans[index].epoch, spans[index].first};
}

static wg_cursor_t readable_end(const wg_home_t *home)
{
    return home->log ? wg_log_durable(home->log) : home->tail.visible;
}

static wg_cursor_t last_record(const wg_home_t *home)
{
    wg_cursor_t end = readable_end(home);
    if (!home->log)
        return (wg_cursor_t){end.epoch, end.offset - (end.offset > 0)};
    const wg_span_t *spans;
    wg_log_spans(home->log, &spans);
    for (int index = wg_home_span(home, end.epoch); index >= 0; index--) {
        uint64_t offset = spans[index].epoch == end.epoch ? end.offset : spans[index].end;
        if (offset > spans[index].first)
            return (wg_cursor_t){spans[index].epoch, offset - 1};
    }
    return end;
}

static wg_cursor_t find_in_tail(const wg_tail_t *tail, int64_t utc_ns)
{
    for (uint64_t index = tail->first_index; index < tail->visible_index; index++) {
        if (wg_batch_utc(wg_tail_at(tail, index)) >= utc_ns)
            return wg_tail_at(tail, index)->at;
    }
    return tail->visible;
}

static void on_read(void *context)
{
    wg_reader_t *reader = context;
    reader->read = NULL;
    wg_task_soon(&reader->party.wake);
}

/* NULL if the tail does not hold it. */
static const wg_batch_t *batch_in_tail(const wg_tail_t *tail, wg_cursor_t at)
{
    for (uint64_t index = tail->visible_index; index > tail->first_index; index--) {
        const wg_batch_t *batch = wg_tail_at(tail, index - 1);
        if (batch->at.epoch == at.epoch && at.offset - batch->at.offset < batch->count)
            return batch;
    }
    return NULL;
}

/* Whether it is a gap that a producer wrote, and the home holds what came before it. */
static bool hides_earlier(const wg_home_t *home, const wg_batch_t *batch)
{
    wg_gap_cause_t cause = batch->gap.cause;
    if (!cause || cause == WG_GAP_DAMAGED || cause == WG_GAP_EVICTED)
        return false;
    if (!home->log)
        return batch->at.offset > home->tail.first.offset;
    const wg_span_t *spans;
    wg_log_spans(home->log, &spans);
    int index = wg_home_span(home, batch->at.epoch);
    return index >= 0 && batch->at.offset > spans[index].first;
}

/* A source that has restarted ends its route with a gap, so this looks behind such gaps for the
 * last record. False while it reads the store for that. */
static bool find_last(wg_reader_t *reader)
{
    wg_home_t *home = reader->home;
    wg_cursor_t *cursor = &reader->state.cursor;
    if (!reader->finding)
        *cursor = last_record(home);
    reader->finding = true;
    for (; !wg_cursor_equal(*cursor, readable_end(home)); reader->gaps_passed++) {
        const wg_batch_t *batch = reader->history.count ? wg_queue_at(&reader->history, 0)
                                                        : batch_in_tail(&home->tail, *cursor);
        if (!batch && home->log) {
            reader->read = wg_log_read(home->log, *cursor, &reader->history, on_read, reader);
            return false;
        }
        if (!batch || !hides_earlier(home, batch) || reader->gaps_passed == LAST_GAPS_MAX)
            break;
        cursor->offset = batch->at.offset - 1;
        wg_queue_clear(&reader->history);
    }
    return true;
}

/* A cursor past the owner's end means that its store has gone back in time, as a copied-back
 * data directory does. Using those offsets again would hide the loss. */
static void check_cursor(wg_reader_t *reader)
{
    wg_home_t *home = reader->home;
    wg_cursor_t cursor = reader->state.cursor;
    if (home->role == WG_ROLE_COPY || reader->spec.bounded ||
        cursor.epoch != home->tail.end.epoch || cursor.offset <= home->tail.end.offset)
        return;
    if (home->log && !home->doubted) {
        home->doubted = true;
        wg_home_begin_anew(home);
    } else {
        wg_reader_finish(reader, WG_INVALID, "the cursor is past the end of %s",
                         wg_route_short(&reader->spec.route).text);
    }
}

static void apply_limit(wg_reader_t *reader)
{
    const wg_home_t *home = reader->home;
    wg_read_state_t *state = &reader->state;
    state->end = (wg_cursor_t){state->cursor.epoch, state->cursor.offset + reader->spec.limit};
    wg_span_t span = {home->tail.end.epoch, 0, home->tail.end.offset};
    const wg_span_t *spans;
    int index = home->log ? wg_home_span(home, state->end.epoch) : -1;
    if (index >= 0 && wg_log_spans(home->log, &spans))
        span = spans[index];
    if (span.epoch != state->end.epoch || span.end < state->end.offset)
        wg_reader_finish(reader, WG_GONE, "node %s does not hold those records of %s",
                         home->route->mesh->node, wg_route_short(&reader->spec.route).text);
}

static bool plan_first_gap(wg_reader_t *reader)
{
    const wg_read_spec_t *spec = &reader->spec;
    wg_cursor_t *cursor = &reader->state.cursor, end = reader->state.end;
    if (!reader->home->log)
        return false;
    if (spec->live_first && spec->start == WG_START_CURSOR && cursor->epoch == end.epoch &&
        cursor->offset < end.offset) {
        reader->first_gap_count = end.offset - cursor->offset;
        reader->first_gap = (wg_gap_t){WG_GAP_DEFERRED, reader->first_gap_count};
    } else if (spec->start == WG_START_TIME && cursor->offset &&
               wg_cursor_equal(*cursor, oldest(reader->home))) {
        /* Even the oldest record is recent enough, so some that were evicted may have been. */
        cursor->offset--;
        reader->first_gap_count = 1;
        reader->first_gap = (wg_gap_t){WG_GAP_EVICTED};
    } else if (spec->start == WG_START_FIRST && cursor->offset &&
               wg_log_was_cut_short(reader->home->log)) {
        reader->first_gap_count = cursor->offset;
        reader->first_gap = (wg_gap_t){WG_GAP_OVERFLOW, cursor->offset};
        cursor->offset = 0;
    }
    return reader->first_gap_count;
}

void wg_history_start(wg_reader_t *reader)
{
    wg_home_t *home = reader->home;
    const wg_read_spec_t *spec = &reader->spec;
    wg_read_state_t *state = &reader->state;
    if (reader->read || (spec->start == WG_START_LAST && !find_last(reader)))
        return;
    if (spec->start == WG_START_TIME && home->log && !reader->finding) {
        reader->finding = true;
        reader->read = wg_log_find(home->log, spec->since_utc_ns, &state->cursor, on_read, reader);
        return;
    }
    state->end = readable_end(home);
    if (spec->start == WG_START_CURSOR)
        state->cursor = spec->cursor;
    else if (spec->start == WG_START_FIRST)
        state->cursor = oldest(home);
    else if (spec->start == WG_START_TIME && !home->log)
        state->cursor = find_in_tail(&home->tail, spec->since_utc_ns);
    else if (spec->start == WG_START_LIVE)
        state->cursor =
            home->birth.epoch && home->birth_ns >= reader->party.opened_ns - spec->waited_ns
                ? home->birth
                : state->end;
    reader->started = true;
    /* A failing store has not synced the owner's new epoch, but its gap must still be read. */
    if (spec->bounded && home->log && wg_home_owns(home) &&
        state->end.epoch != home->tail.end.epoch)
        state->end = (wg_cursor_t){home->tail.end.epoch, 0};
    if (spec->limit)
        apply_limit(reader);
    else
        check_cursor(reader);
    if (reader->home && !plan_first_gap(reader))
        reader->was_seated = wg_place_seat(&reader->place, state->cursor);
}

static wg_batch_t *change_epoch(wg_cursor_t to)
{
    return wg_batch_create_gap(to, 0, (wg_gap_t){WG_GAP_RESTARTED});
}

wg_batch_t *wg_history_gap(wg_reader_t *reader, wg_gap_cause_t cause)
{
    wg_cursor_t cursor = reader->state.cursor, first = reader->place.tail->first;
    if (cursor.epoch != first.epoch)
        return change_epoch((wg_cursor_t){first.epoch, 0});
    if (cursor.offset >= first.offset)
        return NULL;
    uint64_t missing = first.offset - cursor.offset;
    return wg_batch_create_gap(cursor, missing, (wg_gap_t){cause, missing});
}

/* Starts a read of the log, or returns the gap that leads to another epoch. */
static wg_batch_t *read_log(wg_reader_t *reader)
{
    wg_home_t *home = reader->home;
    wg_cursor_t cursor = reader->state.cursor, durable = wg_log_durable(home->log);
    const wg_span_t *spans;
    wg_log_spans(home->log, &spans);
    int index = wg_home_span(home, cursor.epoch), last = wg_home_span(home, durable.epoch);
    /* To a copy, an unknown epoch may be one that it has yet to hear of. */
    if (index < 0 && home->role == WG_ROLE_COPY && reader->spec.direct) {
        if (reader->spec.bounded)
            wg_reader_finish(reader, WG_GONE, "the copy does not hold that part of the route");
        return NULL;
    }
    if (index < 0)
        return change_epoch(oldest(home));
    if (index <= last && cursor.offset < (index < last ? spans[index].end : durable.offset))
        reader->read = wg_log_read(home->log, cursor, &reader->history, on_read, reader);
    else if (index < last)
        return change_epoch((wg_cursor_t){spans[index + 1].epoch, spans[index + 1].first});
    return NULL;
}

static wg_batch_t *next_from_log(wg_reader_t *reader)
{
    if (!reader->repair) {
        wg_batch_t *batch = wg_queue_pop(&reader->history);
        if (reader->spec.as_stored || !wg_repair_applies(reader->home, batch))
            return batch;
        reader->repair = wg_repair_create(reader->home, batch, &reader->party.wake);
    }
    wg_batch_t *batch = wg_repair_next(reader->repair);
    if (wg_repair_done(reader->repair)) {
        wg_repair_destroy(reader->repair);
        reader->repair = NULL;
    }
    return batch;
}

/* Whether a bounded reader has read all that is synced, and its end is in a later epoch. */
static bool ends_past_store(const wg_reader_t *reader)
{
    const wg_read_state_t *state = &reader->state;
    return reader->spec.bounded && state->end.epoch != state->cursor.epoch &&
           wg_cursor_equal(state->cursor, readable_end(reader->home));
}

wg_batch_t *wg_history_next(wg_reader_t *reader)
{
    if (reader->read)
        return NULL;
    if (reader->first_gap_count) {
        uint64_t count = reader->first_gap_count;
        reader->first_gap_count = 0;
        return wg_batch_create_gap(reader->state.cursor, count, reader->first_gap);
    }
    if (reader->repair || reader->history.count)
        return next_from_log(reader);
    if (ends_past_store(reader))
        return change_epoch(reader->state.end);
    if (wg_place_seat(&reader->place, reader->state.cursor)) {
        reader->was_seated = true;
        return wg_place_take(&reader->place);
    }
    if (reader->home->log)
        return read_log(reader);
    return wg_history_gap(reader, reader->was_seated ? WG_GAP_STALLED : WG_GAP_UNRETAINED);
}
