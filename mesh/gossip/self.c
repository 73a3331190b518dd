/* A new boot never simply outbids the holder of its name, or a cloned card would steal a running
 * node's subscribers. It spreads a suspicion of the holder, marked with its own boot, and takes the
 * name only if no refutation comes. So each of two live twins learns of the other. */
#include "mesh/gossip/gossip.h"

/* A boot that the mesh has not disputed for so long holds its name, and outbids a newcomer. */
enum { SETTLED_TICKS = 3 };

void wg_self_tick(wg_membership_t *m)
{
    if (m->present > 1 && !wg_task_pending(&m->holder.deadline) &&
        m->holder.quiet_ticks < SETTLED_TICKS)
        m->holder.quiet_ticks++;
}

void wg_self_announce(wg_membership_t *m, wg_rumour_t rumour)
{
    rumour.incarnation++;
    wg_roster_set(m, m->self, &rumour, !m->holder.yielded);
    wg_uplink_hurry(m);
}

void wg_self_encode(const wg_membership_t *m, wg_buffer_t *out)
{
    wg_roster_encode(m->self, out);
    if (wg_task_pending(&m->holder.deadline))
        wg_rumour_encode(&m->holder.rumour, WG_GOSSIP_MEMBERS_FIELD, out);
}

static void take_name(wg_membership_t *m, uint64_t reign)
{
    wg_task_cancel(&m->holder.deadline);
    m->holder.yielded = false;
    wg_rumour_t own = wg_roster_rumour(m->self);
    own.reign = WG_MAX(own.reign, reign) + 1;
    wg_self_announce(m, own);
}

static void unanswered(void *context)
{
    wg_membership_t *m = context;
    take_name(m, m->holder.rumour.reign);
}

static void report_twin(wg_membership_t *m, uint64_t boot, const char *outcome)
{
    if (m->holder.reported == boot)
        return;
    m->holder.reported = boot;
    ++*wg_counter(m->loop, "identity_conflicts_total");
    wg_log(m->loop, WG_LOG_ERROR,
           "identity conflict: another running node is also named %s, as after cloning a data "
           "directory; %s. Give one of them its own name and an empty data directory",
           m->self->name, outcome);
    wg_mesh_event(m->mesh, &(wg_event_t){.topic = "topology",
                                         .what = "conflict",
                                         .who = m->self->name,
                                         .detail = outcome});
}

static void hear_own_boot(wg_membership_t *m, const wg_rumour_t *rumour)
{
    wg_rumour_t own = wg_roster_rumour(m->self);
    if (rumour->state == WG_MEMBER_ALIVE || m->holder.yielded)
        return;
    /* Of two that challenge each other, one must let the other win. */
    if (wg_task_pending(&m->holder.deadline) && rumour->twin == m->holder.rumour.boot &&
        rumour->twin > m->loop->boot)
        return;
    if (rumour->state == WG_MEMBER_SUSPECT && rumour->twin &&
        (rumour->twin != own.twin || rumour->incarnation >= own.incarnation)) {
        report_twin(m, rumour->twin, "this one keeps the name");
        own.twin = rumour->twin;
        own.reign++;
        wg_self_announce(m, own);
    } else if (rumour->incarnation >= own.incarnation) {
        m->health = WG_MIN(m->health + 1, 4);
        own.incarnation = rumour->incarnation;
        wg_self_announce(m, own);
    }
}

static void challenge(wg_membership_t *m, const wg_rumour_t *rumour)
{
    wg_holder_t *holder = &m->holder;
    if (holder->rumour.boot == rumour->boot && holder->rumour.incarnation >= rumour->incarnation)
        return;
    wg_gossip_text(rumour->address, holder->address, sizeof holder->address);
    wg_gossip_text(rumour->via, holder->via, sizeof holder->via);
    holder->rumour = *rumour;
    holder->rumour.name = wg_text(m->self->name);
    holder->rumour.address = wg_text(holder->address);
    holder->rumour.via = wg_text(holder->via);
    holder->rumour.state = WG_MEMBER_SUSPECT;
    holder->rumour.accuser = holder->rumour.twin = m->loop->boot;
    holder->quiet_ticks = 0;
    wg_task_after(&holder->deadline, wg_roster_patience(m));
    wg_probes_ping(m, holder->address, NULL);
    wg_uplink_hurry(m);
}

static void hear_other_boot(wg_membership_t *m, const wg_rumour_t *rumour)
{
    wg_holder_t *holder = &m->holder;
    if (rumour->reign < m->self->reign)
        return;
    bool same_address =
        rumour->address.size && wg_bytes_equal(rumour->address, wg_text(m->mesh->address));
    bool refuses = rumour->state == WG_MEMBER_ALIVE && rumour->twin == m->loop->boot;
    bool gone = rumour->state >= WG_MEMBER_DEAD;
    /* If each refused the other at once, the higher boot stands. */
    bool outranks = refuses && m->self->twin == rumour->boot && m->loop->boot > rumour->boot;
    bool senior = holder->quiet_ticks >= SETTLED_TICKS && rumour->reign == m->self->reign;
    if (refuses && !outranks) {
        report_twin(m, rumour->boot, "the mesh does not use this one's routes");
        wg_task_cancel(&holder->deadline);
        holder->yielded = true;
    } else if (holder->yielded && !outranks) {
        /* A clone shares its twin's epochs, so its records must never continue the twin's. */
        if (gone && rumour->identity != m->self->identity)
            take_name(m, rumour->reign);
    } else if (gone || same_address || outranks || senior) {
        take_name(m, rumour->reign);
    } else {
        challenge(m, rumour);
    }
}

void wg_self_hear(wg_membership_t *m, const wg_rumour_t *rumour)
{
    if (m->self->member.state == WG_MEMBER_LEFT)
        return;
    if (rumour->boot == m->loop->boot)
        hear_own_boot(m, rumour);
    else
        hear_other_boot(m, rumour);
}

void wg_self_init(wg_membership_t *m)
{
    wg_task_init(&m->holder.deadline, m->loop, unanswered, m);
    m->self = wg_roster_add(m, wg_text(m->mesh->node), wg_text(""));
    WG_ASSERT(m->self);
    wg_rumour_t own = {.address = wg_text(m->mesh->address),
                       .boot = m->loop->boot,
                       .identity = wg_store_identity(m->mesh->store)};
    wg_roster_set(m, m->self, &own, false);
}
