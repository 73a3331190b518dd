#include "mesh/streams/reader.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/model/columns.h"
#include "core/model/compression.h"
#include "mesh/streams/anchors.h"
#include "mesh/streams/import.h"

/* How long news of a route may take to arrive, for a reader that will not wait for it. */
#define GOSSIP_GRACE_NS WG_SECONDS(2)
#define STORE_CHECK_NS WG_MS(500) /* How often to look whether a commit has failed. */

static void leave_source(wg_reader_t *reader)
{
    wg_place_leave(&reader->place);
    wg_feed_release(reader->feed);
    wg_log_cancel(reader->read);
    wg_repair_destroy(reader->repair);
    wg_queue_clear(&reader->history);
    reader->feed = NULL;
    reader->home = NULL;
    reader->read = NULL;
    reader->repair = NULL;
    reader->finding = reader->was_seated = false;
}

void wg_reader_detach(wg_reader_t *reader)
{
    leave_source(reader);
    wg_task_soon(&reader->party.wake);
}

void wg_reader_finish(wg_reader_t *reader, wg_status_t status, const char *format, ...)
{
    wg_error_t *error = &reader->state.error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    reader->state.finished = true;
    wg_reader_detach(reader);
}

/* A copy serves this node's readers where that cannot give them stale news. */
static bool home_suits(const wg_reader_t *reader, const wg_home_t *home)
{
    const wg_read_spec_t *spec = &reader->spec;
    if (home->role != WG_ROLE_COPY || spec->direct)
        return true;
    if (spec->bounded || spec->live_first || !home->tail.end.epoch)
        return false;
    if (reader->started || spec->start == WG_START_CURSOR)
        return wg_home_span(home, (reader->started ? reader->state.cursor : spec->cursor).epoch) >=
               0;
    return spec->start == WG_START_FIRST || wg_import_is_current(home->import);
}

static void join_new_feed(wg_reader_t *reader)
{
    wg_party_t *party = &reader->party;
    wg_read_spec_t spec = reader->spec;
    spec.waited_ns += party->wake.loop->now_ns - party->opened_ns;
    if (reader->started) {
        spec.start = WG_START_CURSOR;
        spec.cursor = reader->state.cursor;
        spec.must_exist = false;
    }
    reader->feed = wg_feed_create(party->route, &spec);
    wg_place_join(&reader->place, &reader->feed->tail);
}

static void offer_route(void *suggestion, const wg_listing_t *listing)
{
    wg_suggestion_offer(suggestion, listing->route);
}

/* Routes may be hidden from a caller, so only an administrator is told the nearest. */
static void fail_unknown(wg_reader_t *reader)
{
    const wg_party_t *party = &reader->party;
    wg_suggestion_t suggestion = {party->route->text};
    wg_route_t nearest;
    if (!party->caller ||
        wg_mesh_check(party->route->mesh, party->caller, WG_MAY_ADMINISTER, NULL, NULL) == WG_OK)
        wg_catalog_each(party->route->mesh->catalog, offer_route, &suggestion);
    wg_route_text_t name = wg_route_short(&reader->spec.route);
    if (suggestion.nearest && wg_route_parse(suggestion.nearest, &nearest, NULL) == WG_OK)
        wg_reader_finish(reader, WG_NOT_FOUND, "no node has the route %s; did you mean %s?",
                         name.text, wg_route_short(&nearest).text);
    else
        wg_reader_finish(reader, WG_NOT_FOUND,
                         "no node has the route %s; `wiregraph catalog` lists the routes",
                         name.text);
}

static void await_route(wg_reader_t *reader)
{
    wg_party_t *party = &reader->party;
    wg_mesh_t *mesh = party->route->mesh;
    const wg_read_spec_t *spec = &reader->spec;
    if (!spec->bounded && (!spec->must_exist || reader->started))
        return;
    const char *name = party->route->text;
    if (spec->direct)
        wg_reader_finish(reader, WG_NOT_FOUND, "node %s holds nothing of %s", mesh->node, name);
    else if (mesh->loop->now_ns < party->opened_ns + GOSSIP_GRACE_NS)
        wg_task_at(&party->wake, party->opened_ns + GOSSIP_GRACE_NS);
    else if (wg_catalog_settled(mesh->catalog))
        fail_unknown(reader);
}

/* An owner's new epoch tells of a loss, which a read to the end must not stop short of. What a
 * failing store holds can still be read. */
static bool awaits_epoch(wg_reader_t *reader, const wg_home_t *home)
{
    wg_store_t *store = home->route->mesh->store;
    if (!reader->spec.bounded || !home->log || !wg_home_owns(home) ||
        wg_log_durable(home->log).epoch == home->tail.end.epoch || wg_store_trouble(store))
        return false;
    wg_store_hurry(store);
    wg_task_after(&reader->party.wake, STORE_CHECK_NS);
    return true;
}

static void find_source(wg_reader_t *reader)
{
    wg_route_state_t *route = reader->party.route;
    wg_home_t *home = route->home;
    if (home && home_suits(reader, home)) {
        if (wg_home_readable(home) && !awaits_epoch(reader, home)) {
            reader->home = home;
            wg_place_join(&reader->place, &home->tail);
        } else if (home->role == WG_ROLE_COPY && !home->tail.end.epoch) {
            await_route(reader);
        }
    } else if (!reader->spec.direct && wg_catalog_find(route->mesh->catalog, route->text)) {
        join_new_feed(reader);
    } else {
        await_route(reader);
    }
}

/* Sets what is known without taking a batch. */
static void update(wg_reader_t *reader)
{
    wg_read_state_t *state = &reader->state;
    wg_feed_t *feed = reader->feed;
    if (feed && feed->started && !reader->started) {
        reader->started = true;
        state->cursor = feed->tail.first;
        state->end = wg_feed_state(feed)->end;
    }
    if (!reader->started || !reader->place.tail || (feed && !feed->started))
        return;
    state->descriptor = wg_party_describe(&reader->party, feed ? wg_feed_state(feed)->descriptor
                                                               : reader->party.route->descriptor);
    int64_t watermark_ns = wg_place_watermark(&reader->place);
    state->watermark_ns = WG_MAX(state->watermark_ns, watermark_ns);
    if (reader->spec.bounded && state->cursor.epoch == state->end.epoch &&
        state->cursor.offset >= state->end.offset)
        wg_reader_finish(reader, WG_OK, "%s", "");
}

static void finish_with_feed(wg_reader_t *reader)
{
    const wg_feed_t *feed = reader->feed;
    const wg_read_state_t *state = wg_feed_state(feed);
    const wg_error_t *error = feed->failure ? feed->failure : &state->error;
    if (error->status)
        wg_reader_finish(reader, error->status, "%s", error->message);
    else if (state->finished)
        wg_reader_finish(reader, WG_INCOMPLETE,
                         "the owner of %s went away, and the copy on %s lacks the last records",
                         wg_route_short(&reader->spec.route).text, feed->source);
}

static void advance(wg_reader_t *reader)
{
    if (!reader->state.finished && !reader->place.tail)
        find_source(reader);
    if (reader->home && !reader->started)
        wg_history_start(reader);
    /* A feed that its source has opened is about to start, even if the source has also ended it. */
    if (reader->feed && !wg_feed_state(reader->feed)->descriptor)
        finish_with_feed(reader);
    update(reader);
}

static void on_wake(void *context)
{
    wg_reader_t *reader = context;
    advance(reader);
    if (reader->spec.changed)
        reader->spec.changed(reader->spec.context);
}

static wg_batch_t *next_from_feed(wg_reader_t *reader)
{
    wg_feed_t *feed = reader->feed;
    wg_place_t *place = &reader->place;
    if (!wg_place_seat(place, reader->state.cursor)) {
        if (!reader->state.descriptor->retention.retained)
            return wg_history_gap(reader, WG_GAP_STALLED);
        wg_reader_detach(reader);
        return NULL;
    }
    wg_batch_t *batch = wg_place_take(place);
    wg_feed_t *better = batch ? NULL : wg_feed_better(feed);
    if (better) {
        wg_place_join(place, &better->tail);
        wg_feed_release(feed);
        reader->feed = better;
        return next_from_feed(reader);
    }
    if (!batch && wg_feed_pull(feed))
        batch = wg_place_take(place);
    if (!batch)
        finish_with_feed(reader);
    return batch;
}

/* Cuts off what is before the cursor or past a bounded reader's end; NULL if that is all. */
static wg_batch_t *fit(wg_reader_t *reader, wg_batch_t *batch)
{
    const wg_read_state_t *state = &reader->state;
    uint64_t skip = 0, end = batch->count, first = batch->at.offset;
    if (batch->at.epoch == state->cursor.epoch && first < state->cursor.offset)
        skip = state->cursor.offset - first;
    if (reader->spec.bounded && batch->at.epoch == state->end.epoch && first < state->end.offset)
        end = WG_MIN(end, state->end.offset - first);
    if (!skip && end == batch->count)
        return batch;
    wg_batch_t *part = skip < end ? wg_batch_rewrite(batch, skip, end - skip, NULL, NULL) : NULL;
    wg_batch_release(batch);
    return part;
}

wg_batch_t *wg_reader_next(wg_reader_t *reader)
{
    wg_party_t *party = &reader->party;
    wg_batch_t *batch = NULL;
    while (!batch && reader->started && reader->place.tail &&
           (reader->home || reader->feed->started)) {
        batch = reader->home ? wg_history_next(reader) : next_from_feed(reader);
        if (!batch) {
            update(reader);
            return NULL;
        }
        batch = fit(reader, batch);
        if (!batch)
            continue;
        reader->state.cursor = wg_batch_end(batch);
        if (reader->home)
            batch = wg_anchors_repair(party->route->mesh->routes->anchors, batch);
        if (!party->caller || !party->caller->node[0])
            batch = wg_batch_expand(batch);
        if (!reader->spec.verbatim)
            batch = wg_seen_filter(&reader->seen, batch, 0);
        update(reader);
    }
    if (batch && batch->gap.cause)
        party->dropped += batch->gap.missing;
    else if (batch)
        party->records += batch->count;
    return batch;
}

wg_reader_t *wg_reader_open_for(wg_mesh_t *mesh, const wg_read_spec_t *spec,
                                const wg_caller_t *caller, const wg_credit_t *credit)
{
    wg_reader_t *reader = WG_NEW(wg_reader_t);
    reader->party = (wg_party_t){.caller = caller, .credit = credit};
    reader->spec = *spec;
    reader->spec.lossy |= spec->route.plane == WG_PLANE_DEBUG;
    reader->state.watermark_ns = WG_NO_TIME;
    reader->place.wake = &reader->party.wake;
    /* A node gets twice the time, so that it can first skip a stalled subscriber of its own. */
    reader->place.patience = reader->spec.lossy ? 0 : caller && caller->node[0] ? 2 : 1;
    wg_party_join(&reader->party, mesh, &spec->route, false, on_wake);
    advance(reader);
    return reader;
}

wg_reader_t *wg_reader_open(wg_mesh_t *mesh, const wg_read_spec_t *spec)
{
    return wg_reader_open_for(mesh, spec, NULL, NULL);
}

const wg_read_state_t *wg_reader_state(const wg_reader_t *reader)
{
    return &reader->state;
}

void wg_reader_close(wg_reader_t *reader)
{
    if (!reader)
        return;
    leave_source(reader);
    wg_party_leave(&reader->party);
    free(reader->seen.items);
    free(reader);
}
