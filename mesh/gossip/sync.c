#include "mesh/gossip/gossip.h"

enum { BUCKETS_FIELD = 1, JOINS_AT_ONCE = 8, SEEDS_MAX = 2 * WG_MEMBERS_MAX };

#define SYNC_TIMEOUT_NS WG_SECONDS(5)

static wg_call_t *call(wg_membership_t *m, const char *address, const wg_fellow_t *about,
                       wg_replied_t *replied, void *context)
{
    uint8_t buckets[sizeof m->buckets];
    for (size_t i = 0; i < WG_GOSSIP_BUCKETS; i++)
        wg_le_store(buckets + 8 * i, m->buckets[i], 8);
    m->out.size = 0;
    wg_pb_bytes(&m->out, BUCKETS_FIELD, WG_KEY(buckets));
    wg_self_encode(m, &m->out);
    if (about && !about->presumed)
        wg_roster_encode(about, &m->out);
    *m->sent_bytes += m->out.size;
    return wg_channel_call(wg_mesh_channel_at(m->mesh, address),
                           &(wg_call_spec_t){.service = WG_GOSSIP_SYNC,
                                             .body = wg_buffer_bytes(&m->out),
                                             .timeout_ns = SYNC_TIMEOUT_NS,
                                             .replied = replied,
                                             .context = context});
}

wg_fellow_t *wg_sync_merge(wg_membership_t *m, wg_bytes_t message)
{
    wg_rumour_t rumour;
    if (!wg_rumour_next(&message, &rumour))
        return NULL;
    wg_fellow_t *sender = wg_roster_merge(m, &rumour, WG_HEARD_AS_NEWS);
    while (wg_rumour_next(&message, &rumour)) {
        bool challenge = rumour.state == WG_MEMBER_SUSPECT && rumour.twin;
        wg_roster_merge(m, &rumour, challenge ? WG_HEARD_AS_NEWS : WG_HEARD_IN_A_SYNC);
    }
    return sender;
}

static void serve(void *context, wg_request_t *request)
{
    wg_membership_t *m = context;
    wg_bytes_t buckets = {0}, rest = request->body;
    for (wg_pb_field_t field; wg_pb_take(&rest, &field);) {
        if (field.number == BUCKETS_FIELD)
            buckets = field.bytes;
    }
    wg_rumour_t own;
    wg_bytes_t members = request->body;
    if (rest.size || !wg_rumour_next(&members, &own) ||
        !wg_bytes_equal(own.name, wg_text(request->caller.node)) ||
        !wg_sync_merge(m, request->body)) {
        wg_request_fail(request, &(wg_error_t){WG_INVALID, "the sync names no acceptable sender"});
        return;
    }
    if (buckets.size != sizeof m->buckets) {
        wg_uplink_serve(m, request, &own);
        return;
    }
    wg_buffer_t reply = {0};
    wg_self_encode(m, &reply);
    for (size_t i = 0; i < m->all.count; i++) {
        const wg_fellow_t *fellow = m->all.items[i];
        size_t bucket = wg_roster_bucket(fellow);
        if (fellow != m->self && !fellow->presumed &&
            wg_le_load(buckets.data + 8 * bucket, 8) != m->buckets[bucket])
            wg_roster_encode(fellow, &reply);
    }
    *m->sent_bytes += reply.size;
    wg_request_reply(request, wg_buffer_bytes(&reply));
    wg_buffer_free(&reply);
}

static void synced(void *context, const wg_error_t *error, wg_bytes_t body)
{
    wg_membership_t *m = context;
    m->sync = NULL;
    if (!error)
        m->informant = wg_sync_merge(m, body);
}

void wg_sync_with(wg_membership_t *m, const wg_fellow_t *fellow)
{
    if (m->sync || !fellow || !fellow->member.address[0])
        return;
    m->synced_ns = m->loop->now_ns;
    m->disagreements = 0;
    m->sync = call(m, fellow->member.address, fellow, synced, m);
}

void wg_sync_joined(wg_membership_t *m)
{
    if (m->joined)
        return;
    m->joined = true;
    if (m->noticed)
        m->noticed(m->noticer, NULL);
}

void wg_sync_seed_failed(wg_seed_t *seed, const wg_error_t *error)
{
    wg_membership_t *m = seed->membership;
    if (!seed->failures && m->seeds.entries.count <= WG_SMALL_MESH)
        wg_log(m->loop, WG_LOG_INFO, "cannot join through %s yet: %s", seed->address,
               error->message);
    seed->failures = WG_MIN(seed->failures + 1, 5);
    seed->retry_ns = m->loop->now_ns + (WG_MS(60) << seed->failures);
}

static void seed_replied(void *context, const wg_error_t *error, wg_bytes_t body)
{
    wg_seed_t *seed = context;
    wg_membership_t *m = seed->membership;
    seed->call = NULL;
    if (error) {
        wg_sync_seed_failed(seed, error);
    } else {
        m->informant = seed->fellow = wg_sync_merge(m, body);
        seed->failures = 0;
        seed->retry_ns = m->loop->now_ns + WG_SECONDS(1);
        if (seed->fellow != m->self)
            wg_sync_joined(m);
    }
    wg_task_after(&m->join, m->joined ? WG_MS(100) : 0);
}

static bool reached(const wg_membership_t *m, const wg_seed_t *seed)
{
    if (seed->fellow == m->self)
        return true;
    /* Until one has answered, a member that spoke first has not told us of the others. */
    return m->joined && seed->fellow && wg_member_present(&seed->fellow->member);
}

static void join(void *context)
{
    wg_membership_t *m = context;
    if (!m->mesh->address[0] || m->self->member.state == WG_MEMBER_LEFT)
        return;
    size_t calling = 0, untried = 0, failing = 0;
    WG_MAP_EACH (entry, &m->seeds)
        calling += ((wg_seed_t *)entry->value)->call != NULL;
    /* From a random place, or every node of a fleet would begin with the same seeds. */
    size_t count = m->seeds.entries.count;
    size_t skip = count > JOINS_AT_ONCE ? wg_random(m->loop) % count : 0;
    WG_MAP_EACH (entry, &m->seeds) {
        wg_seed_t *seed = entry->value;
        skip -= skip > 0;
        if (reached(m, seed))
            continue;
        untried += !seed->failures;
        failing++;
        if (skip || seed->call || seed->retry_ns > m->loop->now_ns || calling >= JOINS_AT_ONCE)
            continue;
        calling++;
        seed->call = call(m, seed->address, NULL, seed_replied, seed);
    }
    if (!untried || m->loop->now_ns - m->started_ns >= SYNC_TIMEOUT_NS)
        wg_sync_joined(m);
    wg_task_after(&m->join, failing ? WG_MS(250) : WG_SECONDS(2));
}

wg_seed_t *wg_sync_seed(wg_membership_t *m, const char *address)
{
    wg_bytes_t key = wg_text(address);
    wg_seed_t *seed = wg_map_get(&m->seeds, key);
    if (seed || !key.size || key.size >= WG_ADDRESS_SIZE || m->seeds.entries.count >= SEEDS_MAX)
        return seed;
    seed = wg_alloc(sizeof *seed + key.size + 1);
    seed->membership = m;
    seed->retry_ns = m->loop->now_ns;
    memcpy(seed->address, address, key.size + 1);
    for (size_t i = 0; i < m->all.count && !seed->fellow; i++) {
        if (strcmp(m->all.items[i]->member.address, address) == 0)
            seed->fellow = m->all.items[i];
    }
    wg_map_put(&m->seeds, key, seed);
    wg_task_after(&m->join, 0);
    if (!m->mesh->address[0] && !m->uplink.call)
        wg_task_after(&m->uplink.task, 0);
    return seed;
}

void wg_sync_init(wg_membership_t *m)
{
    wg_task_init(&m->join, m->loop, join, m);
    wg_task_after(&m->join, 0);
    m->synced_ns = m->loop->now_ns;
    wg_mesh_serve(m->mesh, &(wg_handler_t){.name = WG_GOSSIP_SYNC, .handle = serve, .context = m});
}

void wg_sync_clear(wg_membership_t *m)
{
    wg_mesh_withdraw(m->mesh, WG_GOSSIP_SYNC);
    wg_task_cancel(&m->join);
    wg_call_cancel(m->sync);
    WG_MAP_EACH (entry, &m->seeds)
        wg_call_cancel(((wg_seed_t *)entry->value)->call);
    wg_map_clear(&m->seeds, free);
}
