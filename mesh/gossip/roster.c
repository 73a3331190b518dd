#include <math.h>

#include "mesh/gossip/gossip.h"

static const char *const state_names[] = {"alive", "suspect", "dead", "left"};

static wg_roster_slot_t *slot_at(const wg_membership_t *m, uint32_t hash, size_t step)
{
    return &m->slots[(hash / WG_GOSSIP_BUCKETS + step) & (m->slot_count - 1)];
}

wg_fellow_t *wg_roster_find(const wg_membership_t *m, wg_bytes_t name)
{
    uint32_t hash = (uint32_t)wg_hash(name);
    for (size_t step = 0;; step++) {
        const wg_roster_slot_t *slot = slot_at(m, hash, step);
        if (!slot->place)
            return NULL;
        wg_fellow_t *fellow = slot->hash == hash ? m->all.items[slot->place - 1] : NULL;
        if (fellow && wg_bytes_equal(wg_text(fellow->name), name))
            return fellow;
    }
}

static void seat(wg_membership_t *m, wg_roster_slot_t slot)
{
    size_t step = 0;
    while (slot_at(m, slot.hash, step)->place)
        step++;
    *slot_at(m, slot.hash, step) = slot;
}

static void grow(wg_membership_t *m)
{
    wg_roster_slot_t *old = m->slots;
    size_t old_count = m->slot_count;
    m->slot_count = old_count ? old_count * 2 : 16;
    m->slots = wg_alloc(m->slot_count * sizeof *m->slots);
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].place)
            seat(m, old[i]);
    }
    free(old);
}

wg_fellow_t *wg_roster_add(wg_membership_t *m, wg_bytes_t name, wg_bytes_t address)
{
    char name_text[WG_NAME_SIZE], address_text[WG_ADDRESS_SIZE];
    if (m->all.count >= WG_MEMBERS_MAX || !wg_gossip_text(name, name_text, sizeof name_text) ||
        !wg_gossip_text(address, address_text, sizeof address_text) ||
        wg_name_check("node", name_text, NULL) != WG_OK) {
        ++*wg_counter(m->loop, "gossip_members_refused_total");
        return NULL;
    }
    if (m->all.count * 2 >= m->slot_count)
        grow(m);
    wg_fellow_t *fellow = wg_alloc(sizeof *fellow + name.size + address.size + 3);
    char *texts = memcpy(fellow->name + name.size + 1, address_text, address.size);
    fellow->member = (wg_member_t){.name = memcpy(fellow->name, name_text, name.size),
                                   .address = texts,
                                   .via = texts + address.size + 1,
                                   .state = WG_MEMBER_DEAD};
    fellow->hash = (uint32_t)wg_hash(name);
    fellow->presumed = true;
    WG_PUSH(m->all, fellow);
    seat(m, (wg_roster_slot_t){fellow->hash, (uint32_t)m->all.count});
    return fellow;
}

wg_rumour_t wg_roster_rumour(const wg_fellow_t *fellow)
{
    const wg_suspicion_t *suspicion = fellow->suspicion;
    return (wg_rumour_t){
        .name = wg_text(fellow->name),
        .address = wg_text(fellow->member.address),
        .via = wg_text(fellow->member.via),
        .state = fellow->member.state,
        .boot = fellow->member.boot,
        .reign = fellow->reign,
        .incarnation = fellow->incarnation,
        .catalog = fellow->catalog,
        .identity = fellow->identity,
        .accuser = suspicion ? suspicion->accusers[suspicion->accuser_count - 1] : 0,
        .twin = fellow->twin,
    };
}

void wg_roster_encode(const wg_fellow_t *fellow, wg_buffer_t *out)
{
    wg_rumour_t rumour = wg_roster_rumour(fellow);
    wg_rumour_encode(&rumour, WG_GOSSIP_MEMBERS_FIELD, out);
}

/* Adds the member to the digests, or takes it out again. Suspicion is too brief to count. */
static void toggle_digest(wg_membership_t *m, const wg_fellow_t *fellow)
{
    if (fellow->presumed)
        return;
    uint64_t state = fellow->member.boot ^ fellow->reign << 40 ^ fellow->incarnation << 1 ^
                     wg_member_present(&fellow->member) ^ (uint64_t)fellow->hash << 8;
    uint64_t mixed = wg_random_next(&state);
    m->digest ^= mixed;
    m->buckets[wg_roster_bucket(fellow)] ^= mixed;
}

static void remember(wg_membership_t *m, wg_fellow_t *fellow, bool moved)
{
    bool forgotten = fellow->member.state == WG_MEMBER_LEFT && !fellow->identity;
    bool wanted = fellow != m->self && !forgotten &&
                  (fellow->remembered || m->remembered < WG_REMEMBERED_MAX);
    if (wanted == fellow->remembered && !(wanted && moved))
        return;
    m->remembered = m->remembered + wanted - fellow->remembered;
    fellow->remembered = wanted;
    wg_buffer_t key = {0};
    wg_buffer_printf(&key, "peers/%s", fellow->name);
    if (wanted)
        wg_store_put(m->mesh->store, wg_buffer_bytes(&key), wg_text(fellow->member.address));
    else
        wg_store_delete(m->mesh->store, wg_buffer_bytes(&key));
    wg_buffer_free(&key);
}

/* So that after a restart of this node, one that left is not taken for dead. */
static void remember_leaving(wg_membership_t *m, wg_fellow_t *fellow)
{
    bool left = fellow->remembered && fellow->member.state == WG_MEMBER_LEFT;
    if (left == fellow->remembered_left)
        return;
    fellow->remembered_left = left;
    wg_buffer_t key = {0};
    wg_buffer_printf(&key, WG_LEFT_PREFIX "%s", fellow->name);
    if (left)
        wg_store_put(m->mesh->store, wg_buffer_bytes(&key), wg_text("1"));
    else
        wg_store_delete(m->mesh->store, wg_buffer_bytes(&key));
    wg_buffer_free(&key);
}

static void set_texts(wg_membership_t *m, wg_fellow_t *fellow, wg_bytes_t address, wg_bytes_t via)
{
    char *texts = wg_alloc(address.size + via.size + 2);
    wg_gossip_text(address, texts, address.size + 1);
    wg_gossip_text(via, texts + address.size + 1, via.size + 1);
    if (fellow->moved)
        WG_PUSH(m->retired, (char *)fellow->member.address);
    fellow->moved = true;
    fellow->member.address = texts;
    fellow->member.via = texts + address.size + 1;
}

static void end_suspicion(wg_fellow_t *fellow)
{
    if (fellow->suspicion)
        wg_list_remove(&fellow->suspicion->link);
    free(fellow->suspicion);
    fellow->suspicion = NULL;
}

static void begin_suspicion(wg_membership_t *m, wg_fellow_t *fellow, uint64_t accuser)
{
    wg_suspicion_t *suspicion = fellow->suspicion = WG_NEW(wg_suspicion_t);
    *suspicion = (wg_suspicion_t){
        .fellow = fellow, .since_ns = m->loop->now_ns, .accusers = {accuser}, .accuser_count = 1};
    wg_list_append(&m->suspicions, &suspicion->link);
}

static void report_later(wg_membership_t *m, wg_fellow_t *fellow)
{
    if (!fellow->unreported)
        WG_PUSH(m->unreported, fellow);
    fellow->unreported = true;
}

static void tell_operator(wg_membership_t *m, const wg_fellow_t *fellow)
{
    const char *state = state_names[fellow->member.state];
    if (m->all.count <= WG_SMALL_MESH || !wg_member_present(&fellow->member))
        wg_log(m->loop, WG_LOG_INFO, "node %s is %s", fellow->name,
               fellow->member.state == WG_MEMBER_LEFT ? "gone: it left" : state);
    wg_mesh_event(m->mesh, &(wg_event_t){.topic = "topology", .what = state, .who = fellow->name});
}

static void track_address(wg_membership_t *m, wg_fellow_t *fellow)
{
    const char *address = fellow->member.address;
    if (!address[0]) {
        for (size_t i = 0; i < m->dialers.count; i++) {
            if (m->dialers.items[i] == fellow)
                return;
        }
        WG_PUSH(m->dialers, fellow);
        return;
    }
    /* One that only dials out can attach to any listener, so each is a seed to it. */
    wg_seed_t *seed =
        m->mesh->address[0] ? wg_map_get(&m->seeds, wg_text(address)) : wg_sync_seed(m, address);
    if (seed)
        seed->fellow = fellow;
}

void wg_roster_set(wg_membership_t *m, wg_fellow_t *fellow, const wg_rumour_t *rumour, bool spread)
{
    wg_member_t *member = &fellow->member;
    bool was_present = wg_member_present(member), rebooted = member->boot != rumour->boot;
    bool moved = !wg_bytes_equal(wg_text(member->address), rumour->address);
    bool rerouted = moved || !wg_bytes_equal(wg_text(member->via), rumour->via);
    if (rerouted || rebooted || member->state != rumour->state)
        report_later(m, fellow);
    if (fellow->identity && rumour->identity && fellow->identity != rumour->identity)
        wg_log(m->loop, WG_LOG_INFO, "node %s has a new store, and succeeds its predecessor",
               fellow->name);

    toggle_digest(m, fellow);
    if (rerouted)
        set_texts(m, fellow, rumour->address, rumour->via);
    member->state = rumour->state;
    member->boot = rumour->boot;
    fellow->reign = rumour->reign;
    fellow->incarnation = rumour->incarnation;
    fellow->catalog = rumour->catalog;
    fellow->identity = rumour->identity;
    fellow->twin = rumour->twin;
    fellow->presumed = false;
    fellow->heard_ns = m->loop->now_ns;
    fellow->serial = ++m->serial;
    toggle_digest(m, fellow);

    end_suspicion(fellow);
    if (member->state == WG_MEMBER_SUSPECT)
        begin_suspicion(m, fellow, rumour->accuser);
    m->present = m->present + wg_member_present(member) - was_present;
    if (fellow != m->self && (moved || rebooted))
        track_address(m, fellow);
    remember(m, fellow, moved);
    remember_leaving(m, fellow);
    if (fellow != m->self && was_present != wg_member_present(member))
        tell_operator(m, fellow);
    if (spread)
        wg_probes_spread(m, fellow);
    if (m->noticed)
        m->noticed(m->noticer, fellow);
    wg_task_soon(&m->report);
}

static bool supersedes(const wg_rumour_t *rumour, const wg_fellow_t *fellow)
{
    if (fellow->presumed)
        return true;
    if (rumour->reign != fellow->reign)
        return rumour->reign > fellow->reign;
    if (rumour->boot != fellow->member.boot) {
        /* A boot that has not heard of its predecessor. It never displaces a live one. */
        return !wg_member_present(&fellow->member) &&
               (rumour->state <= WG_MEMBER_SUSPECT || rumour->boot > fellow->member.boot);
    }
    if (rumour->incarnation != fellow->incarnation)
        return rumour->incarnation > fellow->incarnation;
    return rumour->state > fellow->member.state;
}

bool wg_roster_disputes(const wg_fellow_t *fellow, const wg_rumour_t *rumour)
{
    return fellow->member.boot != rumour->boot || fellow->member.state != rumour->state;
}

/* An independent accuser shortens the suspicion, and is news itself. */
static void confirm(wg_membership_t *m, wg_fellow_t *fellow, uint64_t accuser)
{
    wg_suspicion_t *suspicion = fellow->suspicion;
    if (suspicion->accuser_count == WG_COUNT(suspicion->accusers))
        return;
    for (size_t i = 0; i < suspicion->accuser_count; i++) {
        if (suspicion->accusers[i] == accuser)
            return;
    }
    suspicion->accusers[suspicion->accuser_count++] = accuser;
    wg_probes_spread(m, fellow);
}

static void hear_again(wg_membership_t *m, wg_fellow_t *fellow, const wg_rumour_t *rumour)
{
    if (rumour->boot != fellow->member.boot && rumour->reign == fellow->reign)
        wg_uplink_warn(m, fellow, rumour);
    if (!fellow->suspicion || rumour->state != WG_MEMBER_SUSPECT ||
        rumour->boot != fellow->member.boot || rumour->incarnation != fellow->incarnation)
        return;
    confirm(m, fellow, rumour->accuser);
    if (rumour->twin && !fellow->twin) {
        fellow->twin = rumour->twin;
        fellow->serial = ++m->serial;
        wg_probes_spread(m, fellow);
        wg_task_soon(&m->report);
    }
}

wg_fellow_t *wg_roster_merge(wg_membership_t *m, const wg_rumour_t *rumour, wg_heard_t heard)
{
    wg_fellow_t *fellow = wg_roster_find(m, rumour->name);
    if (!fellow && !(fellow = wg_roster_add(m, rumour->name, rumour->address)))
        return NULL;
    if (fellow == m->self) {
        wg_self_hear(m, rumour);
    } else if (!m->mesh->address[0]) {
        /* A node that only dials out can check nothing, so its relay's view is its own. */
        wg_roster_set(m, fellow, rumour, false);
    } else if (!supersedes(rumour, fellow)) {
        hear_again(m, fellow, rumour);
    } else if (heard == WG_HEARD_IN_A_SYNC && rumour->state == WG_MEMBER_DEAD &&
               wg_member_present(&fellow->member)) {
        /* The far side of a partition takes everyone on this side for dead. Ask them. */
        wg_rumour_t doubt = *rumour;
        doubt.state = WG_MEMBER_SUSPECT;
        doubt.twin = 0;
        if (supersedes(&doubt, fellow)) {
            wg_roster_set(m, fellow, &doubt, false);
            wg_probes_ping(m, fellow->member.address, fellow);
        }
    } else {
        wg_roster_set(m, fellow, rumour, heard == WG_HEARD_AS_NEWS);
    }
    return fellow;
}

void wg_roster_suspect(wg_membership_t *m, wg_fellow_t *fellow)
{
    if (fellow->member.state == WG_MEMBER_ALIVE) {
        wg_rumour_t rumour = wg_roster_rumour(fellow);
        rumour.state = WG_MEMBER_SUSPECT;
        rumour.accuser = m->loop->boot;
        rumour.twin = 0;
        wg_roster_set(m, fellow, &rumour, true);
        ++*wg_counter(m->loop, "gossip_suspicions_total");
    }
    if (fellow->suspicion) {
        fellow->suspicion->first_hand = true;
        confirm(m, fellow, m->loop->boot);
    }
}

void wg_roster_presume_dead(wg_membership_t *m, wg_fellow_t *fellow)
{
    wg_rumour_t rumour = wg_roster_rumour(fellow);
    rumour.state = WG_MEMBER_DEAD;
    wg_roster_set(m, fellow, &rumour, false);
    toggle_digest(m, fellow);
    fellow->presumed = true;
}

wg_fellow_t *wg_roster_pick(wg_membership_t *m, bool present)
{
    if (present ? m->present <= 1 : m->present == m->all.count)
        return NULL;
    /* A few fair draws, then a sweep that is sure to end. */
    size_t at = 0;
    for (size_t tries = 0; tries < m->all.count + 8; tries++) {
        at = (tries < 8 ? wg_random(m->loop) : at + 1) % m->all.count;
        wg_fellow_t *fellow = m->all.items[at];
        if (fellow != m->self && fellow->member.address[0] &&
            wg_member_present(&fellow->member) == present)
            return fellow;
    }
    return NULL;
}

int64_t wg_roster_patience(const wg_membership_t *m)
{
    return (int64_t)((double)WG_MS(1400) * fmax(1, log10((double)m->all.count)));
}

static void report(void *context)
{
    wg_membership_t *m = context;
    for (size_t i = 0; i < m->unreported.count; i++) {
        wg_fellow_t *fellow = m->unreported.items[i];
        fellow->unreported = false;
        /* Going round the list lets a watcher remove any other. */
        for (size_t left = m->watches.count; left && m->watches.first; left--) {
            wg_member_watch_t *watch = WG_OWNER(m->watches.first, wg_member_watch_t, link);
            wg_list_append(&m->watches, &watch->link);
            watch->changed(watch->context, &fellow->member);
        }
    }
    m->unreported.count = 0;
    wg_uplink_release(m);
}

void wg_roster_init(wg_membership_t *m)
{
    wg_task_init(&m->report, m->loop, report, m);
    grow(m);
}

void wg_roster_clear(wg_membership_t *m)
{
    wg_task_cancel(&m->report);
    while (m->watches.first)
        wg_list_remove(m->watches.first);
    for (size_t i = 0; i < m->all.count; i++) {
        free(m->all.items[i]->suspicion);
        if (m->all.items[i]->moved)
            free((char *)m->all.items[i]->member.address);
        free(m->all.items[i]);
    }
    for (size_t i = 0; i < m->retired.count; i++)
        free(m->retired.items[i]);
    free(m->retired.items);
    free(m->all.items);
    free(m->dialers.items);
    free(m->unreported.items);
    free(m->slots);
}
