/* Serves a Subscribe: from a reader, as far as the visitor's credit goes. */
#include "core/base/text.h"
#include "mesh/membership.h"
#include "mesh/serving/visitor.h"
#include "mesh/streams/home.h"
#include "mesh/streams/reader.h"

typedef struct {
    wg_served_t served;
    wg_reader_t *reader;
    int64_t watermark_ns;
    wg_member_watch_t members; /* For a client, once the stream is declared. */
    bool owner_away;
} subscriber_t;

static void tell_presence(subscriber_t *self, bool anyway)
{
    wg_served_t *served = &self->served;
    const wg_member_t *owner =
        wg_membership_find(served->visitor->mesh->membership, served->declared->identity.node);
    Wiregraph__V1__Presence presence = WIREGRAPH__V1__PRESENCE__INIT;
    presence.stream = served->id;
    presence.owner_away = owner && !wg_member_present(owner);
    if (anyway || presence.owner_away != self->owner_away)
        wg_session_send(served->visitor->session, WG_FRAME(PRESENCE, presence, &presence));
    self->owner_away = presence.owner_away;
}

static void on_member(void *context, const wg_member_t *member)
{
    subscriber_t *self = context;
    if (strcmp(member->name, self->served.declared->identity.node) == 0)
        tell_presence(self, false);
}

static wg_status_t authorise(subscriber_t *self, const wg_read_state_t *state, wg_error_t *error)
{
    wg_visitor_t *visitor = self->served.visitor;
    const wg_route_t *route = &self->served.route;
    wg_capability_t capability = route->plane == WG_PLANE_DEBUG         ? WG_MAY_DEBUG
                                 : route->variant == WG_VARIANT_PAYLOAD ? WG_MAY_OPEN_PAYLOAD
                                                                        : WG_MAY_READ;
    WG_TRY(wg_mesh_check(visitor->mesh, &visitor->caller, capability, state->descriptor, error));
    wg_start_t start = self->reader->spec.start;
    bool history = start == WG_START_FIRST || start == WG_START_TIME ||
                   (start == WG_START_CURSOR && !wg_cursor_equal(state->cursor, state->end));
    if (self->served.declared || !history || !state->descriptor->retention.retained)
        return WG_OK;
    WG_TRY(wg_mesh_check(visitor->mesh, &visitor->caller, WG_MAY_REPLAY, state->descriptor, error));
    wg_mesh_event(visitor->mesh,
                  &(wg_event_t){"replay", "replaying", route, wg_caller_name(&visitor->caller)});
    return WG_OK;
}

static wg_status_t declare(subscriber_t *self, const wg_read_state_t *state, wg_error_t *error)
{
    wg_served_t *served = &self->served;
    WG_TRY(authorise(self, state, error));
    if (!served->declared)
        wg_mesh_event(served->visitor->mesh,
                      &(wg_event_t){"audit", "subscribed", &served->route,
                                    wg_caller_name(&served->visitor->caller)});
    Wiregraph__V1__Opened opened = WIREGRAPH__V1__OPENED__INIT;
    opened.epoch = state->cursor.epoch;
    opened.offset = state->cursor.offset;
    opened.end_epoch = state->end.epoch;
    opened.end_offset = state->end.offset;
    wg_served_declare(served, state->descriptor, &opened);
    if (served->visitor->caller.node[0] || self->reader->spec.bounded)
        return WG_OK;
    bool first = !self->members.changed;
    if (first) {
        self->members = (wg_member_watch_t){.changed = on_member, .context = self};
        wg_membership_watch(served->visitor->mesh->membership, &self->members);
    }
    tell_presence(self, first);
    return WG_OK;
}

static void send_batches(subscriber_t *self)
{
    wg_served_t *served = &self->served;
    wg_visitor_t *visitor = served->visitor;
    const wg_guard_t *guard = &visitor->mesh->guard;
    while (wg_credit_left(&served->credit)) {
        if (!wg_session_has_room(visitor->session)) {
            if (!served->link.list)
                wg_list_append(&visitor->starved, &served->link);
            return;
        }
        wg_batch_t *batch = wg_reader_next(self->reader);
        if (!batch)
            return;
        if (guard->redact && !visitor->caller.node[0] && !batch->gap.cause)
            batch = guard->redact(guard->context, &visitor->caller, served->declared, batch);
        wg_credit_use(&served->credit, batch);
        wg_session_send_batch(visitor->session, served->id, &served->codec, batch);
        wg_batch_release(batch);
    }
}

static void pump(void *context)
{
    subscriber_t *self = context;
    wg_served_t *served = &self->served;
    const wg_read_state_t *state = wg_reader_state(self->reader);
    wg_error_t error;
    if (state->descriptor != served->declared && declare(self, state, &error) != WG_OK) {
        wg_served_end(served, &error);
        return;
    }
    if (served->declared) {
        send_batches(self);
        wg_party_waiting(&self->reader->party, !wg_credit_left(&served->credit));
    }
    if (state->watermark_ns > self->watermark_ns) {
        self->watermark_ns = state->watermark_ns;
        wg_session_send_watermark(served->visitor->session, served->id, self->watermark_ns);
    }
    if (state->finished)
        wg_served_end(served, &state->error);
}

static void on_frame(wg_served_t *served, const wg_frame_t *frame)
{
    if (frame->body_case != WIREGRAPH__V1__FRAME__BODY_CREDIT)
        return;
    subscriber_t *self = (subscriber_t *)served;
    const Wiregraph__V1__Credit *grant = frame->credit;
    wg_credit_accept(&served->credit, grant);
    wg_home_t *home = self->reader->party.route->home;
    if (grant->stored_epoch && home)
        wg_home_note_stored(home, served->visitor->caller.node,
                            (wg_cursor_t){grant->stored_epoch, grant->stored_offset});
    pump(self);
}

static void close_reader(wg_served_t *served)
{
    if (served->declared)
        wg_mesh_event(served->visitor->mesh,
                      &(wg_event_t){"audit", "unsubscribed", &served->route,
                                    wg_caller_name(&served->visitor->caller)});
    wg_list_remove(&((subscriber_t *)served)->members.link);
    wg_reader_close(((subscriber_t *)served)->reader);
}

/* The time that a subscriber says it has waited can start it in the past, which is a replay. */
static int64_t credible_wait(const wg_served_t *served, uint64_t waited_ns)
{
    wg_visitor_t *visitor = served->visitor;
    wg_descriptor_t *descriptor = wg_descriptor_create(&served->route, visitor->mesh->node);
    wg_status_t status =
        wg_mesh_check(visitor->mesh, &visitor->caller, WG_MAY_REPLAY, descriptor, NULL);
    wg_descriptor_release(descriptor);
    return status == WG_OK ? (int64_t)WG_MIN(waited_ns, (uint64_t)INT64_MAX / 4) : 0;
}

void wg_serve_subscribe(wg_visitor_t *visitor, const Wiregraph__V1__Subscribe *request)
{
    static const wg_served_ops_t ops = {on_frame, NULL, pump, close_reader};
    subscriber_t *self = WG_NEW(subscriber_t);
    *self = (subscriber_t){{&ops, visitor, request->stream}, .watermark_ns = WG_NO_TIME};
    if (!wg_served_begin(&self->served, request->route))
        return;
    if ((unsigned)request->start > WG_START_LAST || (request->offset | request->limit) >> 62) {
        wg_error_t error;
        wg_fail(&error, WG_INVALID, "the place to start from is not valid");
        wg_served_end(&self->served, &error);
        return;
    }
    bool from_node = visitor->caller.node[0];
    wg_read_spec_t spec = {
        .route = self->served.route,
        .start = (wg_start_t)request->start,
        .cursor = {request->epoch, request->offset},
        .since_utc_ns = request->since_utc_ns,
        .waited_ns = credible_wait(&self->served, request->waited_ns),
        .bounded = request->bounded,
        .limit = request->start == (int)WG_START_CURSOR && request->bounded ? request->limit : 0,
        .must_exist = request->must_exist,
        .lossy = request->lossy,
        .verbatim = true,
        .live_first = request->live_first && !request->bounded,
        /* A node has chosen whom to ask, and passing its request on could make a loop. */
        .direct = from_node || request->direct,
        .as_stored = from_node && request->as_stored,
        .changed = pump,
        .context = self,
    };
    WG_SET_TEXT(spec.name, request->name);
    self->reader = wg_reader_open_for(visitor->mesh, &spec, &visitor->caller, &self->served.credit);
}
