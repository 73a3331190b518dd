#include <math.h>

#include "mesh/gossip/gossip.h"

/* Of GossipDatagram. */
typedef enum { NEWS, PING, ACK, ASK, ASKED, VOUCH } kind_t;
enum { MESH_FIELD = 1, KIND_FIELD, STAMP_FIELD, OTHER_FIELD, DIGEST_FIELD };

enum { DATAGRAM_BYTES = 1200, FANOUT = 3, HELPERS = 3, PROBE_STEPS = 3, HEALTH_MAX = 4 };

/* When more changes at once, as in a partition, a sync carries it for less. */
enum { NEWS_MAX = 48 };

typedef struct {
    kind_t kind;
    uint64_t stamp;
    wg_bytes_t other;
    const wg_fellow_t *about; /* Sent even if it is not news. */
} message_t;

static void append_news(wg_membership_t *m)
{
    size_t old = m->old_news.count;
    while (m->fresh_news.first || old) {
        old -= !m->fresh_news.first;
        wg_link_t *link = m->fresh_news.first ? m->fresh_news.first : m->old_news.first;
        wg_fellow_t *fellow = WG_OWNER(link, wg_fellow_t, news);
        size_t size = m->out.size;
        if (fellow != m->self)
            wg_roster_encode(fellow, &m->out);
        if (m->out.size > DATAGRAM_BYTES) {
            m->out.size = size;
            return;
        }
        if (--fellow->sends_left)
            wg_list_append(&m->old_news, link);
        else
            wg_list_remove(link);
    }
}

static void send_to(wg_membership_t *m, const char *address, message_t message)
{
    if (!m->mesh->address[0] || !address[0])
        return;
    m->out.size = 0;
    wg_pb_fixed64(&m->out, MESH_FIELD, m->mesh_id);
    wg_pb_varint(&m->out, KIND_FIELD, message.kind);
    wg_pb_fixed64(&m->out, STAMP_FIELD, message.stamp);
    wg_pb_bytes(&m->out, OTHER_FIELD, message.other);
    wg_pb_fixed64(&m->out, DIGEST_FIELD, m->digest);
    wg_self_encode(m, &m->out);
    if (message.about && !message.about->presumed)
        wg_roster_encode(message.about, &m->out);
    /* News is wasted on the doubtful, and a large mesh has too many acks to load with it. */
    if (!message.about && (message.kind != ACK || m->all.count <= WG_SMALL_MESH))
        append_news(m);
    *m->sent_bytes += m->out.size;
    m->mesh->net->send_datagram(m->mesh->net, address, wg_buffer_bytes(&m->out));
}

static void ping(wg_membership_t *m, const char *address, const wg_fellow_t *about, int64_t sent_ns)
{
    bool doubted = about && about->member.state != WG_MEMBER_ALIVE;
    send_to(m, address,
            (message_t){.kind = PING, .stamp = (uint64_t)sent_ns, .about = doubted ? about : NULL});
}

void wg_probes_ping(wg_membership_t *m, const char *address, const wg_fellow_t *about)
{
    ping(m, address, about, m->loop->now_ns);
}

static void spread(void *context)
{
    wg_membership_t *m = context;
    for (int i = 0; i < FANOUT && (m->fresh_news.first || m->old_news.first); i++) {
        const wg_fellow_t *fellow = wg_roster_pick(m, true);
        if (!fellow)
            return;
        send_to(m, fellow->member.address, (message_t){.kind = NEWS});
    }
    size_t left = m->fresh_news.count + m->old_news.count;
    m->spread_ns = m->loop->now_ns + (left > WG_SMALL_MESH ? WG_SECONDS(1) : WG_MS(20));
    if (left)
        wg_task_at(&m->spread, m->spread_ns);
}

void wg_probes_spread(wg_membership_t *m, wg_fellow_t *fellow)
{
    if (!m->mesh->address[0])
        return;
    bool storm = m->fresh_news.count + m->old_news.count >= NEWS_MAX;
    fellow->sends_left = storm ? 2 : m->all.count <= 10 ? 6 : m->all.count <= 100 ? 9 : 12;
    wg_list_append(&m->fresh_news, &fellow->news);
    if (m->fresh_news.count + m->old_news.count > NEWS_MAX)
        wg_list_remove(m->old_news.first ? m->old_news.first : m->fresh_news.first);
    if (!wg_task_pending(&m->spread))
        wg_task_at(&m->spread, m->spread_ns);
}

void wg_probes_farewell(wg_membership_t *m)
{
    size_t told = 0;
    for (size_t i = 0; i < m->all.count && told < WG_SMALL_MESH; i++) {
        const wg_fellow_t *fellow = m->all.items[i];
        if (fellow != m->self && wg_member_present(&fellow->member)) {
            send_to(m, fellow->member.address, (message_t){.kind = NEWS});
            told++;
        }
    }
}

static void ask_helpers(wg_membership_t *m, wg_probe_t *probe)
{
    for (int i = 0; i < HELPERS; i++) {
        const wg_fellow_t *helper = wg_roster_pick(m, true);
        if (!helper || helper == probe->target)
            continue;
        probe->asked++;
        send_to(m, helper->member.address,
                (message_t){.kind = ASK,
                            .stamp = (uint64_t)probe->sent_ns,
                            .other = wg_text(probe->target->name)});
    }
}

static void probe_failed(wg_membership_t *m, const wg_probe_t *probe)
{
    /* If no helper answered either, the fault is more likely ours. */
    if (probe->asked && !probe->answered)
        m->health = WG_MIN(m->health + 1, HEALTH_MAX);
    if (probe->target->member.boot != probe->boot)
        return;
    bool was_alive = probe->target->member.state == WG_MEMBER_ALIVE;
    wg_roster_suspect(m, probe->target);
    /* Only datagrams may be blocked. Over a connection it can still refute this. */
    if (was_alive && m->all.count <= WG_SMALL_MESH)
        wg_sync_with(m, probe->target);
}

static int64_t probe_due(const wg_probe_t *probe)
{
    return probe->sent_ns + probe->step_ns * (probe->steps + 1);
}

static void schedule_probes(wg_membership_t *m)
{
    int64_t due_ns = WG_NEVER;
    for (size_t i = 0; i < WG_PROBES_MAX; i++) {
        if (m->probes[i].target)
            due_ns = WG_MIN(due_ns, probe_due(&m->probes[i]));
    }
    wg_task_at(&m->probe_timer, due_ns);
}

static void step_probes(void *context)
{
    wg_membership_t *m = context;
    for (size_t i = 0; i < WG_PROBES_MAX; i++) {
        wg_probe_t *probe = &m->probes[i];
        if (!probe->target || probe_due(probe) > m->loop->now_ns)
            continue;
        if (m->loop->now_ns - probe_due(probe) > probe->step_ns) {
            /* This process was held up, and the answer may be waiting unread. */
            probe->target = NULL;
        } else if (++probe->steps == PROBE_STEPS) {
            probe_failed(m, probe);
            probe->target = NULL;
        } else {
            ping(m, probe->target->member.address, probe->target, probe->sent_ns);
            if (probe->steps == 1)
                ask_helpers(m, probe);
        }
    }
    schedule_probes(m);
}

static size_t common_divisor(size_t a, size_t b)
{
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Visits every member once a round, by a new random stride each round. */
static wg_fellow_t *next_target(wg_membership_t *m)
{
    for (size_t tries = 0; m->present > 1 && tries < 2 * m->all.count; tries++) {
        if (!m->probe_left) {
            m->probe_left = m->probe_span = m->all.count;
            m->probe_at = wg_random(m->loop) % m->probe_span;
            m->probe_stride = 1 + wg_random(m->loop) % m->probe_span;
            while (common_divisor(m->probe_stride, m->probe_span) != 1)
                m->probe_stride++;
        }
        m->probe_left--;
        m->probe_at = (m->probe_at + m->probe_stride) % m->probe_span;
        wg_fellow_t *fellow = m->all.items[m->probe_at];
        if (fellow != m->self && fellow->member.address[0] && wg_member_present(&fellow->member))
            return fellow;
    }
    return NULL;
}

static void begin_probe(wg_membership_t *m, wg_fellow_t *target)
{
    for (size_t i = 0; target && i < WG_PROBES_MAX; i++) {
        if (m->probes[i].target)
            continue;
        int64_t step_ns = (WG_MS(100) + WG_US(target->round_trip_us)) * (1 + m->health);
        m->probes[i] = (wg_probe_t){.target = target,
                                    .boot = target->member.boot,
                                    .sent_ns = m->loop->now_ns,
                                    .step_ns = step_ns};
        wg_probes_ping(m, target->member.address, target);
        schedule_probes(m);
        return;
    }
}

/* Lifeguard: long for a lone accuser, and shorter with each that confirms it. */
static int64_t suspicion_due(const wg_membership_t *m, const wg_suspicion_t *suspicion,
                             int64_t least_ns)
{
    const wg_fellow_t *fellow = suspicion->fellow;
    size_t others = m->present > m->dialers.count + 2 ? m->present - m->dialers.count - 2 : 0;
    size_t expected = fellow->member.address[0] ? WG_MIN(others, (size_t)WG_CONFIRMATIONS) : 0;
    double doubt = 0;
    if (suspicion->accuser_count <= expected)
        doubt = 1 - log((double)suspicion->accuser_count) / log((double)expected + 1);
    return suspicion->since_ns + (int64_t)((double)least_ns * (1 + 3 * doubt)) +
           3 * WG_US(fellow->round_trip_us);
}

static void review_suspicions(wg_membership_t *m)
{
    if (!m->suspicions.first)
        return;
    int64_t least_ns = wg_roster_patience(m);
    WG_LIST_EACH (wg_suspicion_t, suspicion, &m->suspicions, link) {
        if (m->all.count > WG_SMALL_MESH && !suspicion->first_hand &&
            m->loop->now_ns - suspicion->since_ns < least_ns - WG_SECONDS(1))
            continue;
        wg_fellow_t *fellow = suspicion->fellow;
        int64_t left_ns = suspicion_due(m, suspicion, least_ns) - m->loop->now_ns;
        if (left_ns <= 0) {
            wg_rumour_t rumour = wg_roster_rumour(fellow);
            rumour.state = WG_MEMBER_DEAD;
            rumour.accuser = rumour.twin = 0;
            wg_roster_set(m, fellow, &rumour, suspicion->first_hand);
        } else if (m->all.count <= WG_SMALL_MESH && fellow->member.address[0]) {
            begin_probe(m, fellow);
        } else if (suspicion->first_hand || (left_ns < WG_SECONDS(1) && !suspicion->warned)) {
            suspicion->warned = true;
            wg_probes_ping(m, fellow->member.address, fellow);
        }
    }
}

void wg_probes_tick(wg_membership_t *m)
{
    begin_probe(m, next_target(m));
    review_suspicions(m);
    if (wg_task_pending(&m->holder.deadline))
        wg_probes_ping(m, m->holder.address, NULL);
    /* The dead are what is left of the other side of a partition. */
    const wg_fellow_t *dead = ++m->ticks % 4 ? NULL : wg_roster_pick(m, false);
    if (dead)
        wg_probes_ping(m, dead->member.address, dead);
}

static void probe_answered(wg_membership_t *m, const wg_fellow_t *target, uint64_t stamp)
{
    for (size_t i = 0; target && i < WG_PROBES_MAX; i++) {
        wg_probe_t *probe = &m->probes[i];
        if (probe->target == target && (uint64_t)probe->sent_ns == stamp) {
            probe->target = NULL;
            m->health -= m->health > 0;
        }
    }
    schedule_probes(m);
}

/* Follows a rise at once and a fall slowly. A late ack counts too: it is how a slow link shows. */
static void measure(wg_membership_t *m, wg_fellow_t *fellow, uint64_t stamp)
{
    uint64_t sample_ns = (uint64_t)m->loop->now_ns - stamp;
    if (sample_ns > (uint64_t)WG_SECONDS(3))
        return;
    uint32_t sample_us = (uint32_t)(sample_ns / 1000);
    fellow->round_trip_us = WG_MAX(sample_us, (fellow->round_trip_us * 3 + sample_us) / 4);
}

static void compare_views(wg_membership_t *m, const wg_fellow_t *sender, uint64_t digest)
{
    if (digest == m->digest)
        return;
    /* One difference is usually news still on its way. */
    if (m->loop->now_ns - m->disagreed_ns > WG_SECONDS(10))
        m->disagreements = 0;
    m->disagreed_ns = m->loop->now_ns;
    if (++m->disagreements >= 3 &&
        m->loop->now_ns - m->synced_ns >= WG_SECONDS(1) + WG_MS(m->all.count))
        wg_sync_with(m, sender);
}

static void answer(wg_membership_t *m, const char *from, wg_fellow_t *sender, message_t message)
{
    const wg_fellow_t *other = message.other.size ? wg_roster_find(m, message.other) : NULL;
    message_t onward = {.stamp = message.stamp, .other = wg_text(sender->name)};
    switch (message.kind) {
    case PING:
        message.kind = ACK;
        send_to(m, from, message);
        break;
    case ACK:
        onward.kind = VOUCH;
        if (other) {
            send_to(m, other->member.address, onward);
            break;
        }
        measure(m, sender, message.stamp);
        probe_answered(m, sender, message.stamp);
        if (message.about)
            send_to(m, from, (message_t){.kind = NEWS, .about = message.about});
        break;
    case ASK:
        onward.kind = PING;
        send_to(m, from, (message_t){.kind = ASKED, .stamp = message.stamp});
        if (other)
            send_to(m, other->member.address, onward);
        break;
    case ASKED:
        for (size_t i = 0; i < WG_PROBES_MAX; i++)
            m->probes[i].answered += (uint64_t)m->probes[i].sent_ns == message.stamp;
        break;
    case VOUCH:
        probe_answered(m, other, message.stamp);
        break;
    default:
        break;
    }
}

void wg_membership_datagram(wg_membership_t *m, const char *from, wg_bytes_t bytes)
{
    uint64_t numbers[DIGEST_FIELD + 1] = {0};
    message_t message = {0};
    wg_bytes_t rest = bytes;
    for (wg_pb_field_t field; bytes.size <= DATAGRAM_BYTES && wg_pb_take(&rest, &field);) {
        if (field.number == OTHER_FIELD)
            message.other = field.bytes;
        else if (field.number <= DIGEST_FIELD)
            numbers[field.number] = field.value;
    }
    wg_rumour_t own, rumour;
    bool foreign = numbers[MESH_FIELD] && m->mesh_id && numbers[MESH_FIELD] != m->mesh_id;
    if (rest.size || foreign || message.other.size >= WG_NAME_SIZE ||
        !wg_rumour_next(&bytes, &own)) {
        ++*wg_counter(m->loop, "gossip_datagrams_refused_total");
        return;
    }
    wg_fellow_t *sender = wg_roster_merge(m, &own, WG_HEARD_AS_NEWS);
    while (wg_rumour_next(&bytes, &rumour))
        wg_roster_merge(m, &rumour, WG_HEARD_AS_NEWS);
    if (!sender)
        return;
    message.kind = numbers[KIND_FIELD] <= VOUCH ? (kind_t)numbers[KIND_FIELD] : NEWS;
    message.stamp = numbers[STAMP_FIELD];
    message.about = sender != m->self && wg_roster_disputes(sender, &own) ? sender : NULL;
    answer(m, from, sender, message);
    if (message.kind == ACK && sender != m->self && !message.about)
        compare_views(m, sender, numbers[DIGEST_FIELD]);
}

void wg_probes_init(wg_membership_t *m)
{
    wg_task_init(&m->spread, m->loop, spread, m);
    wg_task_init(&m->probe_timer, m->loop, step_probes, m);
    m->spread_ns = m->loop->now_ns;
}
