/* A node that only dials out keeps one call waiting at its relay. Each call renews its lease and
 * carries its record; each reply brings what has changed in the relay's view. */
#include "mesh/gossip/gossip.h"

/* Of GossipSync. */
enum { SERIAL_FIELD = 2, SERIAL_BOOT_FIELD, WAIT_FIELD };

#define HOLD_NS WG_MS(750)
#define LEASE_NS WG_SECONDS(3)
#define POLL_TIMEOUT_NS WG_SECONDS(4)

typedef struct {
    wg_link_t link;
    wg_request_t *request;
    const wg_fellow_t
        *disputed; /* What we hold under the caller's name, if it is not the caller. */
    uint64_t serial;
    int64_t due_ns;
} poll_t;

/* `extra` may be NULL. */
static void answer(wg_membership_t *m, poll_t *poll, const wg_rumour_t *extra)
{
    wg_buffer_t reply = {0};
    wg_pb_varint(&reply, SERIAL_FIELD, m->serial);
    wg_pb_fixed64(&reply, SERIAL_BOOT_FIELD, m->loop->boot);
    wg_self_encode(m, &reply);
    for (size_t i = 0; (poll->serial != m->serial || poll->disputed) && i < m->all.count; i++) {
        const wg_fellow_t *fellow = m->all.items[i];
        if (fellow != m->self && !fellow->presumed &&
            (fellow->serial > poll->serial || fellow == poll->disputed))
            wg_roster_encode(fellow, &reply);
    }
    if (extra)
        wg_rumour_encode(extra, WG_GOSSIP_MEMBERS_FIELD, &reply);
    *m->sent_bytes += reply.size;
    wg_list_remove(&poll->link);
    wg_request_reply(poll->request, wg_buffer_bytes(&reply));
    wg_buffer_free(&reply);
    free(poll);
}

void wg_uplink_serve(wg_membership_t *m, wg_request_t *request, const wg_rumour_t *sender)
{
    uint64_t numbers[WAIT_FIELD + 1] = {0};
    wg_bytes_t rest = request->body;
    for (wg_pb_field_t field; wg_pb_take(&rest, &field);) {
        if (field.number <= WAIT_FIELD)
            numbers[field.number] = field.value;
    }
    wg_fellow_t *fellow = wg_roster_find(m, sender->name);
    if (fellow->member.boot == sender->boot)
        fellow->heard_ns = m->loop->now_ns;
    poll_t *poll = WG_NEW(poll_t);
    *poll = (poll_t){
        .request = request,
        .disputed = wg_roster_disputes(fellow, sender) ? fellow : NULL,
        .serial = numbers[SERIAL_BOOT_FIELD] == m->loop->boot ? numbers[SERIAL_FIELD] : 0,
        .due_ns = m->loop->now_ns + HOLD_NS,
    };
    if (numbers[WAIT_FIELD] && poll->serial == m->serial && m->polls.count < WG_MEMBERS_MAX)
        wg_list_append(&m->polls, &poll->link);
    else
        answer(m, poll, NULL);
}

void wg_uplink_warn(wg_membership_t *m, const wg_fellow_t *fellow, const wg_rumour_t *rival)
{
    WG_LIST_EACH (poll_t, poll, &m->polls, link) {
        if (strcmp(poll->request->caller.node, fellow->name) == 0)
            answer(m, poll, rival);
    }
}

void wg_uplink_release(wg_membership_t *m)
{
    WG_LIST_EACH (poll_t, poll, &m->polls, link) {
        if (poll->serial != m->serial || poll->due_ns <= m->loop->now_ns)
            answer(m, poll, NULL);
    }
}

/* Its relay vouches for such a node. Once the relay is gone, everyone waits for it to name another.
 */
static void review_leases(wg_membership_t *m)
{
    for (size_t i = 0; i < m->dialers.count; i++) {
        wg_fellow_t *fellow = m->dialers.items[i];
        if (fellow->member.address[0] || fellow->member.state != WG_MEMBER_ALIVE)
            continue;
        const wg_fellow_t *relay = wg_roster_find(m, wg_text(fellow->member.via));
        if (relay && relay != m->self && wg_member_present(&relay->member))
            fellow->heard_ns = m->loop->now_ns;
        else if (m->loop->now_ns - fellow->heard_ns > LEASE_NS)
            wg_roster_suspect(m, fellow);
    }
}

void wg_uplink_tick(wg_membership_t *m)
{
    if (m->mesh->address[0]) {
        wg_uplink_release(m);
        review_leases(m);
    } else if (m->present > 1 &&
               m->loop->now_ns - m->uplink.answered_ns > POLL_TIMEOUT_NS + LEASE_NS) {
        /* The call under way asks only for changes, which would not undo this. */
        m->uplink.serial = 0;
        wg_uplink_hurry(m);
        for (size_t i = 0; i < m->all.count; i++) {
            if (m->all.items[i] != m->self && wg_member_present(&m->all.items[i]->member))
                wg_roster_presume_dead(m, m->all.items[i]);
        }
    }
}

static void polled(void *context, const wg_error_t *error, wg_bytes_t body)
{
    wg_membership_t *m = context;
    wg_seed_t *seed = m->uplink.seed;
    m->uplink.call = NULL;
    wg_task_after(&m->uplink.task, 0);
    wg_fellow_t *relay = error ? NULL : wg_sync_merge(m, body);
    if (!relay || relay == m->self || !wg_member_present(&relay->member)) {
        wg_sync_seed_failed(seed, error ? error : &(wg_error_t){WG_UNAVAILABLE, "it cannot relay"});
        m->uplink.seed = NULL;
        return;
    }
    seed->failures = 0;
    m->informant = seed->fellow = relay;
    m->uplink.answered_ns = m->loop->now_ns;
    for (wg_pb_field_t field; wg_pb_take(&body, &field);) {
        if (field.number == SERIAL_FIELD)
            m->uplink.serial = field.value;
        else if (field.number == SERIAL_BOOT_FIELD)
            m->uplink.serial_boot = field.value;
    }
    if (strcmp(m->self->member.via, relay->name) != 0) {
        wg_rumour_t own = wg_roster_rumour(m->self);
        own.via = wg_text(relay->name);
        wg_self_announce(m, own);
    }
    wg_sync_joined(m);
}

/* A present listener before any other, then the one that has failed least; ties by chance, which
 * spreads a fleet over its listeners. */
static wg_seed_t *choose_relay(wg_membership_t *m)
{
    wg_seed_t *best = NULL;
    uint64_t best_rank = UINT64_MAX;
    bool untried = false;
    WG_MAP_EACH (entry, &m->seeds) {
        wg_seed_t *seed = entry->value;
        untried |= !seed->failures;
        bool present = seed->fellow && wg_member_present(&seed->fellow->member);
        uint64_t rank = (uint64_t)(seed->failures * 2 + !present) << 32 | wg_random(m->loop) >> 32;
        if (seed->retry_ns <= m->loop->now_ns && rank < best_rank) {
            best = seed;
            best_rank = rank;
        }
    }
    if (!untried || m->loop->now_ns - m->started_ns >= POLL_TIMEOUT_NS)
        wg_sync_joined(m);
    return best;
}

static void poll_relay(void *context)
{
    wg_membership_t *m = context;
    bool leaving = m->self->member.state == WG_MEMBER_LEFT;
    if (!m->uplink.seed && !leaving)
        m->uplink.seed = choose_relay(m);
    if (!m->uplink.seed) {
        wg_task_after(&m->uplink.task, WG_GOSSIP_TICK_NS);
        return;
    }
    wg_call_cancel(m->uplink.call);
    m->out.size = 0;
    wg_pb_varint(&m->out, SERIAL_FIELD, m->uplink.serial);
    wg_pb_fixed64(&m->out, SERIAL_BOOT_FIELD, m->uplink.serial_boot);
    wg_pb_varint(&m->out, WAIT_FIELD, true);
    wg_self_encode(m, &m->out);
    *m->sent_bytes += m->out.size;
    m->uplink.call = wg_channel_call(wg_mesh_channel_at(m->mesh, m->uplink.seed->address),
                                     &(wg_call_spec_t){.service = WG_GOSSIP_SYNC,
                                                       .body = wg_buffer_bytes(&m->out),
                                                       .timeout_ns = POLL_TIMEOUT_NS,
                                                       .replied = polled,
                                                       .context = m});
}

void wg_uplink_hurry(wg_membership_t *m)
{
    if (m->mesh->address[0] || !m->uplink.seed)
        return;
    wg_task_cancel(&m->uplink.task);
    wg_task_soon(&m->uplink.task);
}

void wg_uplink_init(wg_membership_t *m)
{
    wg_task_init(&m->uplink.task, m->loop, poll_relay, m);
    m->uplink.answered_ns = m->loop->now_ns;
    if (!m->mesh->address[0])
        wg_task_after(&m->uplink.task, 0);
}

void wg_uplink_clear(wg_membership_t *m)
{
    wg_task_cancel(&m->uplink.task);
    wg_call_cancel(m->uplink.call);
    WG_LIST_EACH (poll_t, poll, &m->polls, link) {
        wg_list_remove(&poll->link);
        wg_request_fail(poll->request, &(wg_error_t){WG_UNAVAILABLE, "the relay is stopping"});
        free(poll);
    }
}
