#include "mesh/streams/writer.h"

#include "core/base/text.h"
#include "mesh/calls.h"
#include "mesh/streams/anchors.h"
#include "mesh/streams/hooks.h"

enum { UNSETTLED_MAX = 256 }; /* Beyond this, acks only become coarser. */

wg_status_t wg_writer_permit(wg_mesh_t *mesh, const wg_caller_t *caller,
                             const wg_descriptor_t *descriptor, wg_error_t *error)
{
    const wg_route_t *route = &descriptor->identity.route;
    WG_TRY(wg_mesh_check(mesh, caller, WG_MAY_WRITE, descriptor, error));
    if (caller->node[0])
        return WG_OK;
    if (descriptor->identity.producer[0])
        return wg_fail(error, WG_DENIED,
                       "%s is read-only: its records come from its own source, '%s'",
                       wg_route_short(route).text, descriptor->identity.producer);
    if (route->plane == WG_PLANE_STATE || route->plane == WG_PLANE_DEBUG)
        return wg_fail(error, WG_DENIED, "%s is read-only, as all %s routes are",
                       wg_route_short(route).text, wg_plane_name(route->plane));
    return WG_OK;
}

/* Declares an unknown route as its publisher proposes, but for what only a deployment decides. */
static wg_status_t adopt_route(wg_writer_t *writer, wg_error_t *error)
{
    wg_route_state_t *route = writer->party.route;
    const wg_descriptor_t *proposal = writer->proposal;
    if (route->name.plane != WG_PLANE_READ)
        return wg_fail(error, WG_NOT_FOUND,
                       "no node has the route %s, and publishing declares only read routes",
                       wg_route_short(&route->name).text);
    if (route->name.layer == WG_LAYER_EPHEMERAL)
        return wg_fail(error, WG_NOT_FOUND,
                       "there is no stream %s, or it has ended; `wiregraph ephemeral` makes one",
                       wg_route_short(&route->name).text);
    wg_descriptor_t *descriptor = wg_descriptor_create(&route->name, route->mesh->node);
    descriptor->schema.type = wg_schema_retain(proposal->schema.type);
    descriptor->time = proposal->time;
    descriptor->ordering = proposal->ordering;
    descriptor->flow.lane = proposal->flow.lane;
    descriptor->flow.stall_ns = proposal->flow.stall_ns;
    descriptor->retention.retained = proposal->retention.retained;
    descriptor->retention.max_bytes = proposal->retention.max_bytes;
    descriptor->retention.max_age_ns = proposal->retention.max_age_ns;
    const wg_caller_t *caller = writer->party.caller;
    wg_status_t status = caller ? wg_writer_permit(route->mesh, caller, descriptor, error) : WG_OK;
    if (status == WG_OK)
        status = wg_mesh_adopt(route->mesh, descriptor, error);
    writer->state.created = status == WG_OK;
    wg_descriptor_release(descriptor);
    return status;
}

static void wake(void *context)
{
    wg_task_soon(&((wg_writer_t *)context)->party.wake);
}

static wg_home_t *home_of(const wg_writer_t *writer)
{
    wg_home_t *home = writer->party.route->home;
    return !writer->publication && wg_home_owns(home) ? home : NULL;
}

static void find_owner(wg_writer_t *writer)
{
    wg_route_state_t *route = writer->party.route;
    wg_mesh_t *mesh = route->mesh;
    bool here = route->home && route->home->role != WG_ROLE_COPY;
    /* A node has chosen whom to ask, and passing its records on could make a loop. */
    if (!writer->publication && (here || (writer->party.caller && writer->party.caller->node[0])))
        return;
    const wg_listing_t *listing = wg_catalog_find(mesh->catalog, route->text);
    if (!listing) {
        if (writer->proposal && !route->declared && wg_catalog_settled(mesh->catalog))
            writer->state.failed = adopt_route(writer, &writer->state.error) != WG_OK;
        return;
    }
    wg_channel_t *channel =
        wg_mesh_channel(mesh, here ? mesh->node : listing->node, wg_route_lane(route));
    if (writer->publication) {
        wg_publication_move(writer->publication, channel);
        return;
    }
    wg_write_spec_t spec = {.route = route->name,
                            .sequence = writer->state.settled,
                            .forwarding = true,
                            .changed = wake,
                            .context = writer};
    writer->publication = wg_publication_open(channel, &spec);
}

/* A record of a lazy route counts as replicated only once the payloads before it do. */
static const wg_home_t *companion_of(const wg_route_state_t *route)
{
    if (!route->descriptor || !route->descriptor->schema.lazy)
        return NULL;
    wg_route_t name = route->name;
    name.variant = WG_VARIANT_PAYLOAD;
    const wg_route_state_t *companion = wg_route_find(route->mesh, &name);
    return companion ? companion->home : NULL;
}

static bool replicated(const wg_home_t *home, wg_cursor_t cursor)
{
    return !home || !home->log || wg_home_replicated(home, cursor);
}

static void settle_at_home(wg_writer_t *writer)
{
    const wg_route_state_t *route = writer->party.route;
    wg_write_state_t *state = &writer->state;
    size_t settled = 0;
    for (size_t i = 0; i < writer->unsettled.count; i++) {
        wg_unsettled_t item = writer->unsettled.items[i];
        if (!wg_store_is_synced(route->mesh->store, item.mark)) {
            wg_store_when_synced(route->mesh->store, &writer->synced);
            break;
        }
        state->durable = WG_MAX(state->durable, item.sequence);
        if (settled == i && replicated(route->home, item.cursor) &&
            replicated(companion_of(route), item.companion_cursor)) {
            state->settled = state->replicated = WG_MAX(state->settled, item.sequence);
            settled++;
        }
    }
    if (!settled)
        return;
    writer->unsettled.count -= settled;
    memmove(writer->unsettled.items, writer->unsettled.items + settled,
            writer->unsettled.count * sizeof *writer->unsettled.items);
    wg_mesh_event(route->mesh,
                  &(wg_event_t){"ack", "durable", &route->name, writer->spec.producer});
}

static void settle_from_publication(wg_writer_t *writer)
{
    const wg_write_state_t *far = wg_publication_state(writer->publication);
    wg_write_state_t *state = &writer->state;
    state->accepted = WG_MAX(state->accepted, far->accepted);
    state->durable = WG_MAX(state->durable, far->durable);
    state->replicated = WG_MAX(state->replicated, far->replicated);
    state->settled = WG_MAX(state->settled, far->settled);
    if (far->descriptor)
        wg_route_learn(writer->party.route, far->descriptor);
    if (far->failed) {
        state->failed = true;
        state->error = far->error;
    }
}

/* Appends the runs and then `last`, which may be NULL. Returns how many records they had. */
static uint64_t append_runs(wg_home_t *home, wg_queue_t *runs, wg_batch_t *last)
{
    uint64_t count = 0;
    for (size_t left = runs->count + (last != NULL); left; left--) {
        wg_batch_t *run = runs->count ? wg_queue_pop(runs) : last;
        /* Many small runs may outweigh a tail. Asking for room keeps its readers seated. */
        if (count && !home->log)
            wg_tail_has_room(&home->tail, home->route->descriptor->flow.stall_ns);
        count += run->count;
        wg_home_append(home, run);
    }
    wg_queue_clear(runs);
    return count;
}

/* Appends what is new and passes the route's checks. Returns the sequence number after the batch,
 * or that of a refused record. */
static uint64_t admit(wg_writer_t *writer, wg_home_t *home, wg_batch_t *batch)
{
    uint64_t end = batch->sequence + batch->count, incarnation = batch->origin.incarnation;
    uint64_t stored = home->log ? wg_log_next_sequence(home->log, incarnation) : 0;
    batch = wg_seen_filter(&home->seen, batch, stored);
    if (!batch)
        return end;
    if (batch->gap.cause) {
        wg_home_append(home, batch);
        return end;
    }
    uint64_t first = batch->sequence;
    wg_refusal_t refusal;
    refusal.error.status = WG_OK;
    refusal.left_out = 0;
    refusal.runs = (wg_queue_t){0};
    wg_batch_t *passed = NULL;
    /* A part of this node has nobody to hand a refusal to, so its batch waits for room. */
    if (home->log && writer->party.caller &&
        wg_store_check_fit(home->route->mesh->store, batch->columns.size, &refusal.error) != WG_OK)
        wg_batch_release(batch);
    else
        passed = wg_hooks_run(&writer->party, batch, &refusal);
    uint64_t taken = append_runs(home, &refusal.runs, passed) + refusal.left_out;
    if (refusal.error.status) {
        writer->state.error = refusal.error;
        writer->state.failed = true;
        end = first + taken;
        wg_seen_rewind(&home->seen, incarnation, end);
    }
    /* What was left out still counts as seen, or middleware would get it again after a crash. */
    if (refusal.left_out && home->log && incarnation)
        wg_log_skip_to(home->log, incarnation, end);
    return end;
}

static void pass_to_home(wg_writer_t *writer, wg_home_t *home, wg_batch_t *batch)
{
    wg_write_state_t *state = &writer->state;
    uint64_t records = batch->count, sequence = admit(writer, home, batch);
    state->accepted = sequence;
    if (!home->log) {
        state->settled = sequence;
        return;
    }
    wg_unsettled_t item = {sequence, wg_store_mark(home->route->mesh->store), home->tail.end};
    const wg_home_t *companion = companion_of(home->route);
    if (companion)
        item.companion_cursor = companion->tail.end;
    size_t count = writer->unsettled.count;
    if (count == UNSETTLED_MAX || (count && writer->unsettled.items[count - 1].mark == item.mark))
        records += writer->unsettled.items[--writer->unsettled.count].records;
    item.records = records;
    WG_PUSH(writer->unsettled, item);
}

static bool target_has_room(wg_writer_t *writer)
{
    if (writer->state.failed)
        return false;
    if (writer->publication)
        return wg_publication_has_room(writer->publication);
    return home_of(writer) && wg_home_has_room(home_of(writer));
}

/* A route's watermark is the least of those that its writers have promised. */
static void pass_watermark(wg_writer_t *writer)
{
    wg_home_t *home = home_of(writer);
    if (writer->waiting.count || writer->watermark_ns == writer->passed_watermark_ns ||
        !(home || writer->publication))
        return;
    int64_t least_ns = writer->passed_watermark_ns = writer->watermark_ns;
    if (!home) {
        wg_publication_watermark(writer->publication, least_ns);
        return;
    }
    WG_LIST_EACH (wg_writer_t, other, &home->route->writers, party.link) {
        if (other->passed_watermark_ns != WG_NO_TIME)
            least_ns = WG_MIN(least_ns, other->passed_watermark_ns);
    }
    wg_tail_promise(&home->tail, least_ns);
}

static wg_batch_t *next_waiting(wg_writer_t *writer)
{
    wg_batch_t *batch = wg_queue_pop(&writer->waiting);
    if (batch == writer->overflow)
        writer->overflow = NULL;
    return batch;
}

static void pass_on(wg_writer_t *writer)
{
    while (writer->waiting.count && target_has_room(writer)) {
        wg_batch_t *batch = next_waiting(writer);
        if (writer->publication)
            wg_publication_write(writer->publication, batch);
        else
            pass_to_home(writer, home_of(writer), batch);
    }
    wg_party_waiting(&writer->party, writer->waiting.count);
    pass_watermark(writer);
}

static void advance(wg_writer_t *writer)
{
    wg_party_t *party = &writer->party;
    if (!writer->state.failed)
        find_owner(writer);
    pass_on(writer);
    settle_at_home(writer);
    if (writer->publication)
        settle_from_publication(writer);
    const wg_descriptor_t *descriptor = writer->publication
                                            ? wg_publication_state(writer->publication)->descriptor
                                        : home_of(writer) ? party->route->descriptor
                                                          : NULL;
    /* A client need not wait for an owner that is away: its records get their ingest time, by which
     * commands expire, as they arrive here. */
    if (!descriptor && writer->publication && party->caller && party->route->declared)
        descriptor = party->route->descriptor;
    if (descriptor)
        writer->state.descriptor = wg_party_describe(party, descriptor);
}

static void on_wake(void *context)
{
    wg_writer_t *writer = context;
    advance(writer);
    if (writer->spec.changed)
        writer->spec.changed(writer->spec.context);
}

static void stamp(wg_writer_t *writer, wg_batch_t *batch)
{
    wg_mesh_t *mesh = writer->party.route->mesh;
    const wg_write_spec_t *spec = &writer->spec;
    if (!spec->forwarding) {
        memcpy(batch->origin.producer, spec->producer, sizeof spec->producer);
        batch->origin.kind = spec->kind ? spec->kind : WG_PRODUCER_APPLICATION;
        batch->origin.incarnation = spec->incarnation;
        batch->sequence = writer->state.written;
    } else if (!spec->producer[0]) {
        WG_SET_TEXT(writer->spec.producer, batch->origin.producer);
    }
    if (!batch->origin.emitter[0])
        memcpy(batch->origin.emitter, mesh->node, sizeof mesh->node);
    if (!batch->origin.clock)
        wg_anchors_stamp(mesh->routes->anchors, batch);
    writer->state.written = batch->sequence + batch->count;
}

/* The gap record takes the sequence number of the last record that it stands for. */
static void drop(wg_writer_t *writer, wg_batch_t *batch)
{
    uint64_t lost = batch->gap.cause ? batch->gap.missing : batch->count;
    if (writer->overflow) {
        uint64_t *missing = &writer->overflow->gap.missing;
        *missing = *missing && lost ? *missing + lost : 0; /* An unknown size stays unknown. */
    } else {
        writer->overflow =
            wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_OVERFLOW, lost});
        writer->overflow->origin = batch->origin;
        writer->overflow->ingest_ns = batch->ingest_ns;
        wg_queue_push(&writer->waiting, writer->overflow);
    }
    writer->overflow->sequence = writer->state.written - 1;
    writer->party.dropped += lost;
    *wg_counter(writer->synced.loop, "records_dropped_total") += lost;
    wg_batch_release(batch);
}

void wg_writer_write(wg_writer_t *writer, wg_batch_t *batch)
{
    stamp(writer, batch);
    writer->party.records += batch->count;
    if (writer->waiting.bytes >= WG_WAITING_MAX_BYTES) {
        drop(writer, batch);
    } else {
        writer->overflow = NULL;
        wg_queue_push(&writer->waiting, batch);
    }
    pass_on(writer);
    wake(writer);
}

/* A visitor's records are not among these: it sends again what was not acknowledged. */
static bool owes_home(const wg_writer_t *writer)
{
    return writer->waiting.count && !writer->party.caller && !writer->state.failed &&
           home_of(writer);
}

void wg_writer_flush(wg_writer_t *writer)
{
    while (owes_home(writer))
        pass_to_home(writer, home_of(writer), next_waiting(writer));
    pass_on(writer);
}

void wg_writer_write_now(wg_writer_t *writer, wg_batch_t *batch)
{
    wg_writer_write(writer, batch);
    wg_writer_flush(writer);
}

void wg_mesh_flush_writers(wg_mesh_t *mesh)
{
    WG_MAP_EACH (entry, &mesh->routes->by_text) {
        WG_LIST_EACH (wg_writer_t, writer, &((wg_route_state_t *)entry->value)->writers, party.link)
            wg_writer_flush(writer);
    }
}

/* Only a gap record is staged: the records may be of a schema that the route has just given up. */
static void give_up_waiting(wg_writer_t *writer)
{
    wg_queue_t lost = writer->waiting;
    writer->waiting = (wg_queue_t){0};
    if (writer->overflow)
        wg_queue_push(&writer->waiting, wg_batch_retain(writer->overflow));
    for (wg_batch_t *batch; (batch = wg_queue_pop(&lost));) {
        if (batch == writer->overflow)
            wg_batch_release(batch);
        else
            drop(writer, batch);
    }
    wg_queue_clear(&lost);
    wg_writer_flush(writer);
}

bool wg_writer_has_room(wg_writer_t *writer)
{
    bool room = !writer->waiting.count && target_has_room(writer);
    wg_party_waiting(&writer->party, !room);
    return room;
}

void wg_writer_watermark(wg_writer_t *writer, int64_t logical_ns)
{
    writer->watermark_ns = WG_MAX(writer->watermark_ns, logical_ns);
    pass_watermark(writer);
}

const wg_write_state_t *wg_writer_state(const wg_writer_t *writer)
{
    return &writer->state;
}

wg_writer_t *wg_writer_open_for(wg_mesh_t *mesh, const wg_write_spec_t *spec,
                                const wg_caller_t *caller, const wg_credit_t *credit)
{
    wg_writer_t *writer = WG_NEW(wg_writer_t);
    writer->party = (wg_party_t){.caller = caller, .credit = credit};
    writer->spec = *spec;
    writer->state = wg_write_state_at(spec->sequence);
    writer->proposal = wg_descriptor_retain(spec->declare);
    writer->watermark_ns = writer->passed_watermark_ns = WG_NO_TIME;
    if (!spec->incarnation)
        writer->spec.incarnation = wg_random(mesh->loop) | 1;
    wg_task_init(&writer->synced, mesh->loop, wake, writer);
    wg_party_join(&writer->party, mesh, &spec->route, true, on_wake);
    advance(writer);
    return writer;
}

wg_writer_t *wg_writer_open(wg_mesh_t *mesh, const wg_write_spec_t *spec)
{
    return wg_writer_open_for(mesh, spec, NULL, NULL);
}

void wg_writer_close(wg_writer_t *writer)
{
    if (!writer)
        return;
    if (owes_home(writer))
        give_up_waiting(writer);
    wg_publication_close(writer->publication);
    wg_queue_clear(&writer->waiting);
    wg_descriptor_release(writer->proposal);
    wg_task_cancel(&writer->synced);
    wg_party_leave(&writer->party);
    free(writer->unsettled.items);
    free(writer);
}

bool wg_writer_mark_restart(wg_writer_t *writer)
{
    wg_route_state_t *route = writer->party.route;
    if (route->records || route->gaps || !wg_mesh_route_begun(route->mesh, &route->name))
        return false;
    wg_writer_write_now(writer,
                        wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_RESTARTED}));
    return true;
}

wg_writer_t *wg_writer_renew(wg_writer_t *failed)
{
    wg_write_spec_t spec = failed->spec;
    spec.incarnation = spec.sequence = 0;
    wg_writer_t *writer = wg_writer_open(failed->party.route->mesh, &spec);
    wg_gap_t gap = {WG_GAP_LINK, failed->state.written - failed->state.accepted};
    wg_writer_close(failed);
    if (gap.missing)
        wg_writer_write(writer, wg_batch_create_gap((wg_cursor_t){0}, 1, gap));
    return writer;
}
