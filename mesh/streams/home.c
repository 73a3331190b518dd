#include "mesh/streams/home.h"

#include "mesh/streams/anchors.h"
#include "mesh/streams/import.h"
#include "mesh/streams/reader.h"

/* An unretained route keeps one or two periods of records for subscribers that reconnect, and a
 * few older ones for traces. */
#define AGE_PERIOD_NS WG_SECONDS(5)
enum { RECENT_BYTES = 64 << 10 };

wg_home_role_t wg_home_role(const wg_mesh_t *mesh, const wg_descriptor_t *descriptor)
{
    if (strcmp(descriptor->identity.node, mesh->node) == 0)
        return descriptor->retention.retained ? WG_ROLE_RETAINED : WG_ROLE_UNRETAINED;
    for (size_t i = 0; i < descriptor->retention.copy_count; i++) {
        if (strcmp(descriptor->retention.copies[i], mesh->node) == 0)
            return WG_ROLE_COPY;
    }
    return WG_ROLE_NONE;
}

int wg_home_span(const wg_home_t *home, uint64_t epoch)
{
    const wg_span_t *spans;
    int index = (int)wg_log_spans(home->log, &spans) - 1;
    while (index >= 0 && spans[index].epoch != epoch)
        index--;
    return index;
}

/* Readers see only what is synced, so a crash never takes back a record that someone has read. */
static void reveal_synced(wg_home_t *home)
{
    wg_tail_t *tail = &home->tail;
    wg_cursor_t durable = wg_log_durable(home->log);
    uint64_t visible = tail->visible_index;
    for (uint64_t index = visible; index < wg_tail_end_index(tail); index++) {
        wg_cursor_t end = wg_batch_end(wg_tail_at(tail, index));
        if (end.epoch == durable.epoch && end.offset > durable.offset)
            break;
        if (end.epoch == durable.epoch)
            visible = index + 1;
    }
    if (visible > tail->visible_index)
        wg_tail_reveal(tail, visible);
}

static void age(void *context)
{
    wg_home_t *home = context;
    wg_tail_trim(&home->tail, home->aged_index, home->log ? 0 : RECENT_BYTES);
    bool fresh = home->aged_index < home->tail.visible_index;
    home->aged_index = home->tail.visible_index;
    if (fresh || home->tail.batches.bytes > WG_PACE_BYTES)
        wg_task_after(&home->age, AGE_PERIOD_NS);
}

static void trim(wg_home_t *home)
{
    wg_tail_trim(&home->tail, home->log ? UINT64_MAX : 0, 0);
    if (home->tail.batches.bytes > RECENT_BYTES && !wg_task_pending(&home->age))
        wg_task_after(&home->age, AGE_PERIOD_NS);
}

static void on_synced(void *context)
{
    wg_home_t *home = context;
    reveal_synced(home);
    trim(home);
    wg_parties_wake(&home->route->readers);
    if (home->import)
        wg_import_synced(home->import);
}

static void resume(void *context)
{
    wg_parties_wake(&((wg_home_t *)context)->route->writers);
}

static void open_log(wg_home_t *home)
{
    const wg_descriptor_t *descriptor = home->route->descriptor;
    home->log = wg_log_open(home->route->mesh->store, &home->route->name,
                            &(wg_log_spec_t){.max_bytes = descriptor->retention.max_bytes,
                                             .max_age_ns = descriptor->retention.max_age_ns,
                                             .synced = on_synced,
                                             .context = home});
}

void wg_home_begin(wg_home_t *home, wg_cursor_t at)
{
    if (home->log)
        wg_log_begin(home->log, at);
    /* A copy never knows that it has all of an epoch, so if it is made the owner it begins one. */
    if (home->role == WG_ROLE_COPY)
        wg_log_doubt(home->route->mesh->store, &home->route->name);
    if (home->tail.end.epoch) {
        wg_tail_push(&home->tail, wg_batch_create_gap(at, 0, (wg_gap_t){WG_GAP_RESTARTED}));
    } else {
        wg_tail_init(&home->tail, at, &home->resume);
    }
    wg_parties_wake(&home->route->readers);
    resume(home);
}

void wg_home_begin_anew(wg_home_t *home)
{
    wg_loop_t *loop = home->route->mesh->loop;
    wg_cursor_t at = {wg_random(loop) | 1};
    if (!home->tail.end.epoch) {
        home->birth = at;
        home->birth_ns = loop->now_ns;
    }
    wg_home_begin(home, at);
}

void wg_home_create(wg_route_state_t *route, wg_home_role_t role)
{
    wg_home_t *home = route->home = WG_NEW(wg_home_t);
    *home = (wg_home_t){.route = route, .role = role};
    wg_loop_t *loop = route->mesh->loop;
    wg_task_init(&home->resume, loop, resume, home);
    wg_task_init(&home->store_room, loop, resume, home);
    wg_task_init(&home->age, loop, age, home);
    wg_cursor_t end = {0};
    if (role != WG_ROLE_UNRETAINED) {
        open_log(home);
        const wg_span_t *spans;
        size_t count = wg_log_spans(home->log, &spans);
        if (count)
            end = (wg_cursor_t){spans[count - 1].epoch, spans[count - 1].end};
    }
    wg_tail_init(&home->tail, end, &home->resume);

    bool vouches = end.epoch && !wg_log_in_doubt(home->log) &&
                   !(route->descriptor->retention.copy_count && wg_import_was_cut_short(home));
    if (role == WG_ROLE_COPY || (!vouches && home->log && route->descriptor->retention.copy_count))
        home->import = wg_import_create(home);
    else if (!vouches)
        wg_home_begin_anew(home);
}

void wg_home_update(wg_home_t *home)
{
    if (home->log)
        open_log(home);
    /* The copies may be others now. Each says again how far it is when it sees the change. */
    memset(home->stored, 0, sizeof home->stored);
    if (home->import)
        wg_import_update(home->import);
}

void wg_home_destroy(wg_home_t *home)
{
    if (!home)
        return;
    WG_LIST_EACH (wg_reader_t, reader, &home->tail.places, place.link)
        wg_reader_detach(reader);
    wg_import_destroy(home->import);
    if (home->log)
        wg_log_close(home->log);
    wg_queue_clear(&home->tail.batches);
    wg_task_cancel(&home->resume);
    wg_task_cancel(&home->store_room);
    wg_task_cancel(&home->age);
    free(home->seen.items);
    free(home);
}

bool wg_home_owns(const wg_home_t *home)
{
    return home && !home->import;
}

bool wg_home_readable(wg_home_t *home)
{
    if (!home->log)
        return true;
    reveal_synced(home);
    return (home->role == WG_ROLE_COPY || !home->import) && wg_log_durable(home->log).epoch;
}

bool wg_home_has_room(wg_home_t *home)
{
    if (home->route->held)
        return false;
    if (!home->log)
        return wg_tail_has_room(&home->tail, home->route->descriptor->flow.stall_ns);
    wg_store_t *store = home->route->mesh->store;
    if (wg_store_has_room(store))
        return true;
    wg_store_when_synced(store, &home->store_room);
    return false;
}

void wg_home_append(wg_home_t *home, wg_batch_t *batch)
{
    batch->at = home->tail.end;
    wg_route_count(home->route, batch);
    wg_tail_push(&home->tail, batch);
    if (home->log) {
        wg_anchors_learn(home->route->mesh->routes->anchors, batch);
        wg_log_append(home->log, batch);
    } else {
        wg_tail_reveal(&home->tail, wg_tail_end_index(&home->tail));
        trim(home);
    }
}

void wg_home_note_stored(wg_home_t *home, const char *node, wg_cursor_t stored)
{
    const wg_descriptor_t *descriptor = home->route->descriptor;
    for (size_t i = 0; i < descriptor->retention.copy_count; i++) {
        if (strcmp(descriptor->retention.copies[i], node) == 0)
            home->stored[i] = stored;
    }
    if (descriptor->retention.acks == 1)
        return;
    resume(home);
    /* The records of a lazy route wait for its payloads. */
    wg_route_t headers = home->route->name;
    headers.variant = WG_VARIANT_META;
    wg_route_state_t *route = wg_route_find(home->route->mesh, &headers);
    if (route && route != home->route)
        wg_parties_wake(&route->writers);
}

bool wg_home_replicated(const wg_home_t *home, wg_cursor_t cursor)
{
    const wg_descriptor_t *descriptor = home->route->descriptor;
    uint32_t holders = 1;
    for (size_t i = 0; i < descriptor->retention.copy_count; i++) {
        wg_cursor_t stored = home->stored[i];
        holders += stored.epoch == cursor.epoch
                       ? stored.offset >= cursor.offset
                       : wg_home_span(home, stored.epoch) > wg_home_span(home, cursor.epoch);
    }
    return holders >= descriptor->retention.acks;
}
