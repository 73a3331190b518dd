#include "mesh/gossip/gossip.h"

#define PEERS_PREFIX "peers/"

/* A process that was held up has heard nothing, which is not the others' fault. */
static void forgive(wg_membership_t *m, int64_t stall_ns)
{
    WG_LIST_EACH (wg_suspicion_t, suspicion, &m->suspicions, link)
        suspicion->since_ns += stall_ns;
    for (size_t i = 0; i < m->dialers.count; i++)
        m->dialers.items[i]->heard_ns += stall_ns;
    m->uplink.answered_ns += stall_ns;
}

static void tick(void *context)
{
    wg_membership_t *m = context;
    int64_t now_ns = m->loop->now_ns, late_ns = now_ns - m->ticked_ns - WG_GOSSIP_TICK_NS;
    m->ticked_ns = now_ns;
    wg_task_after(&m->tick, WG_GOSSIP_TICK_NS);
    if (late_ns > WG_MS(50))
        forgive(m, late_ns);
    while (m->retired.count)
        free(m->retired.items[--m->retired.count]);
    if (m->self->member.state == WG_MEMBER_LEFT)
        return;
    wg_self_tick(m);
    wg_uplink_tick(m);
    if (!m->mesh->address[0])
        return;
    wg_probes_tick(m);
    /* Differing digests bring a sync at once. This one is for when no datagram gets through. */
    if (now_ns - m->synced_ns > WG_SECONDS(60))
        wg_sync_with(m, wg_roster_pick(m, true));
}

static bool recall(void *context, wg_bytes_t key, wg_bytes_t value)
{
    wg_membership_t *m = context;
    wg_bytes_t name = wg_bytes(key.data + strlen(PEERS_PREFIX), key.size - strlen(PEERS_PREFIX));
    wg_fellow_t *fellow = wg_roster_find(m, name) ? NULL : wg_roster_add(m, name, value);
    if (!fellow)
        return true;
    fellow->remembered = true;
    m->remembered++;
    wg_sync_seed(m, fellow->member.address);
    return true;
}

/* It stays presumed, so any news of it replaces this. */
static bool recall_leaving(void *context, wg_bytes_t key, wg_bytes_t value)
{
    (void)value;
    size_t prefix = strlen(WG_LEFT_PREFIX);
    wg_fellow_t *fellow = wg_roster_find(context, wg_bytes(key.data + prefix, key.size - prefix));
    if (fellow && fellow->remembered) {
        fellow->member.state = WG_MEMBER_LEFT;
        fellow->remembered_left = true;
    }
    return true;
}

wg_membership_t *wg_membership_create(wg_mesh_t *mesh)
{
    wg_membership_t *m = WG_NEW(wg_membership_t);
    m->mesh = mesh;
    m->loop = mesh->loop;
    m->mesh_id = mesh->name[0] ? wg_hash(wg_text(mesh->name)) : 0;
    m->started_ns = m->ticked_ns = m->loop->now_ns;
    m->sent_bytes = wg_counter(m->loop, "gossip_sent_bytes_total");
    wg_task_init(&m->tick, m->loop, tick, m);
    wg_task_after(&m->tick, (int64_t)(wg_random(m->loop) % WG_GOSSIP_TICK_NS));
    wg_roster_init(m);
    wg_probes_init(m);
    wg_uplink_init(m);
    wg_sync_init(m);
    wg_self_init(m);
    /* A peer that cannot be read is learnt again from the others. */
    wg_store_scan(mesh->store, wg_text(PEERS_PREFIX), recall, m);
    wg_store_scan(mesh->store, wg_text(WG_LEFT_PREFIX), recall_leaving, m);
    return m;
}

void wg_membership_destroy(wg_membership_t *m)
{
    if (!m)
        return;
    wg_uplink_clear(m);
    wg_sync_clear(m);
    wg_task_cancel(&m->tick);
    wg_task_cancel(&m->spread);
    wg_task_cancel(&m->probe_timer);
    wg_task_cancel(&m->holder.deadline);
    wg_roster_clear(m);
    wg_buffer_free(&m->out);
    free(m);
}

void wg_membership_seed(wg_membership_t *m, const char *address)
{
    wg_sync_seed(m, address);
}

void wg_membership_leave(wg_membership_t *m)
{
    wg_task_cancel(&m->holder.deadline);
    wg_rumour_t own = wg_roster_rumour(m->self);
    own.state = WG_MEMBER_LEFT;
    wg_self_announce(m, own);
    wg_probes_farewell(m);
}

wg_status_t wg_membership_forget(wg_membership_t *m, const char *name, wg_error_t *error)
{
    wg_fellow_t *fellow = wg_roster_find(m, wg_text(name));
    if (!fellow)
        return wg_fail(error, WG_NOT_FOUND, "there is no node %s; `wiregraph members` lists them",
                       name);
    if (wg_member_present(&fellow->member))
        return wg_fail(error, WG_CONFLICT, "node %s is running; stop it first", name);
    if (!m->mesh->address[0])
        return wg_fail(error, WG_UNSUPPORTED, "node %s only dials out; ask a node that listens",
                       m->self->name);
    wg_rumour_t rumour = wg_roster_rumour(fellow);
    rumour.state = WG_MEMBER_LEFT;
    rumour.boot = WG_MAX(rumour.boot, WG_UNKNOWN_BOOT);
    rumour.reign++;
    rumour.catalog = rumour.identity = 0;
    wg_roster_set(m, fellow, &rumour, true);
    return WG_OK;
}

const wg_member_t *wg_membership_find(const wg_membership_t *m, const char *name)
{
    const wg_fellow_t *fellow = wg_roster_find(m, wg_text(name));
    return fellow ? &fellow->member : NULL;
}

size_t wg_membership_count(const wg_membership_t *m)
{
    return m->all.count;
}

const wg_member_t *wg_membership_at(const wg_membership_t *m, size_t index)
{
    return &m->all.items[index]->member;
}

void wg_membership_watch(wg_membership_t *m, wg_member_watch_t *watch)
{
    wg_list_append(&m->watches, &watch->link);
}
