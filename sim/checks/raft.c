#include <inttypes.h>

#include "node/raft/replica.h"
#include "sim/checks/checks.h"

typedef WG_VECTOR(uint64_t) numbers_t;

/* A member as it was last seen, which outlasts its crash. */
typedef struct {
    uint32_t node;
    numbers_t terms; /* Of its entries, from index 1; 0 where a snapshot hid one unseen. */
    wg_raft_place_t last, floor;
    uint64_t boot, applied, led_term, promised_term, promised_vote;
    bool votes;
    size_t period;
} member_t;

struct wg_raft_check {
    wg_world_t *world;
    member_t members[WG_RAFT_MEMBERS_MAX];
    size_t member_count;
    wg_map_t leaders; /* Term to member. */
    wg_map_t entries; /* Place to the hash of its command and the term before it. */
    /* By index from 1: the entry's term, the term in which it was committed, and the state then. */
    numbers_t committed, committed_in, states;
    uint64_t newest_term;
    uint32_t leader;
};

static const char *name_of(const wg_raft_check_t *check, const member_t *member)
{
    return check->world->machines[member->node].place.name;
}

static uint64_t at(const numbers_t *numbers, uint64_t index)
{
    return index && index <= numbers->count ? numbers->items[index - 1] : 0;
}

static void extend(numbers_t *numbers, uint64_t count)
{
    while (numbers->count < count)
        WG_PUSH(*numbers, 0);
}

/* Stated here again, so that a fault in the product's own rule cannot hide itself. */
static bool at_least(wg_raft_place_t a, wg_raft_place_t b)
{
    return a.term > b.term || (a.term == b.term && a.index >= b.index);
}

static void check_entry(wg_raft_check_t *check, const member_t *member, const wg_journal_t *journal,
                        uint64_t index)
{
    const wg_raft_entry_t *entry = wg_journal_entry(journal, index);
    wg_raft_place_t place = {index, entry->term};
    uint64_t hash = wg_hash(wg_bytes(entry->command->data, entry->command->size)) +
                    wg_journal_term_at(journal, index - 1);
    uint64_t *known = wg_map_get(&check->entries, WG_KEY(place));
    if (!known) {
        wg_map_put(&check->entries, WG_KEY(place), known = WG_NEW(uint64_t));
        *known = hash;
    }
    if (*known != hash)
        wg_world_fail(check->world, "log_matching",
                      "entry %" PRIu64 " of term %" PRIu64
                      " on %s has another command or predecessor than elsewhere",
                      index, entry->term, name_of(check, member));
}

static void follow_log(wg_raft_check_t *check, member_t *member, const wg_journal_t *journal)
{
    wg_raft_place_t last = wg_journal_last(journal), base = journal->base;
    extend(&member->terms, last.index);
    member->terms.count = (size_t)last.index;
    member->last = last;
    for (uint64_t index = last.index;
         index > base.index && at(&member->terms, index) != wg_journal_term_at(journal, index);
         index--) {
        member->terms.items[index - 1] = wg_journal_term_at(journal, index);
        check_entry(check, member, journal, index);
    }
    if (at(&member->terms, base.index) == base.term)
        return;
    for (uint64_t index = 1; index < base.index; index++)
        member->terms.items[index - 1] = at(&check->committed, index);
    member->terms.items[base.index - 1] = base.term;
}

static bool lacks(const wg_raft_check_t *check, const member_t *member, uint64_t index)
{
    uint64_t held = at(&member->terms, index), committed = at(&check->committed, index);
    return index > member->last.index || (held && committed && held != committed);
}

/* Leader completeness before the fact: no member that lacks a committed entry could win. */
static void check_electable(wg_raft_check_t *check, uint64_t index)
{
    for (size_t i = 0; i < check->member_count; i++) {
        const member_t *candidate = &check->members[i];
        size_t votes = 0;
        for (size_t j = 0; j < check->member_count && lacks(check, candidate, index); j++) {
            const member_t *voter = &check->members[j];
            votes += voter->votes && at_least(candidate->last, voter->last) &&
                     at_least(candidate->last, voter->floor);
        }
        if (votes >= wg_majority(check->member_count))
            wg_world_fail(check->world, "leader_completeness",
                          "entry %" PRIu64 " is committed, yet %s lacks it and could be elected",
                          index, name_of(check, candidate));
    }
}

static void follow_state(wg_raft_check_t *check, member_t *member, const wg_replica_t *replica)
{
    const wg_raft_view_t *view = wg_raft_view(replica->raft);
    uint64_t index = WG_MIN(member->applied, view->applied);
    member->applied = view->applied;
    bool news = view->applied > check->committed.count;
    while (++index <= view->applied) {
        if (index > check->committed.count) {
            WG_PUSH(check->committed, at(&member->terms, index));
            WG_PUSH(check->committed_in, view->journal->term);
        } else if (lacks(check, member, index)) {
            wg_world_fail(check->world, "state_machine_safety",
                          "%s applied another entry at index %" PRIu64 " than was committed there",
                          name_of(check, member), index);
        }
    }
    if (!view->applied)
        return;
    if (news)
        check_electable(check, view->applied);
    extend(&check->states, view->applied);
    uint64_t *state = &check->states.items[view->applied - 1], digest = replica->pairs.digest | 1;
    if (*state && *state != digest)
        wg_world_fail(check->world, "state_machine_safety",
                      "after entry %" PRIu64 ", %s holds other keys and values than another member",
                      view->applied, name_of(check, member));
    *state = digest;
}

static void check_new_leader(wg_raft_check_t *check, member_t *member, uint64_t term)
{
    wg_world_t *world = check->world;
    const member_t *other = wg_map_put(&check->leaders, WG_KEY(term), member);
    if (other && other != member)
        wg_world_fail(world, "election_safety", "both %s and %s lead in term %" PRIu64,
                      name_of(check, other), name_of(check, member), term);
    uint64_t index = check->committed.count;
    while (index && at(&check->committed_in, index) > term)
        index--;
    if (lacks(check, member, index))
        wg_world_fail(world, "leader_completeness",
                      "%s leads in term %" PRIu64 " without committed entry %" PRIu64,
                      name_of(check, member), term, index);
    ++*wg_figure(world->outcome, "elections");
    wg_task_soon(&world->ambush);
    member->led_term = term;
    if (term > check->newest_term) {
        check->newest_term = term;
        check->leader = member->node;
    }
    member->period = world->outcome->periods.count;
    if (world->outcome->detailed)
        WG_PUSH(world->outcome->periods,
                (wg_period_t){member->node, world->loop.now_ns, world->loop.now_ns, NULL, term});
}

static void check_promise(wg_raft_check_t *check, member_t *member, const wg_raft_view_t *view)
{
    const wg_journal_t *journal = view->journal;
    if (view->promised_term) {
        member->promised_term = view->promised_term;
        member->promised_vote = view->promised_vote;
    }
    /* One that lost its disk abstains, which it notes as a vote for itself. */
    if (view->role == WG_RAFT_SURVEYOR)
        member->promised_term = 0;
    if (member->promised_term &&
        (journal->term < member->promised_term ||
         (journal->term == member->promised_term && journal->vote != member->promised_vote)))
        wg_world_fail(check->world, "election_safety",
                      "%s has forgotten its vote in term %" PRIu64 ", and could vote again",
                      name_of(check, member), member->promised_term);
}

static const wg_replica_t *replica_on(const wg_machine_t *machine)
{
    return ((const wg_replicas_t *)wg_node_service(machine->node, &wg_raft_service))->items[0];
}

void wg_raft_check_inspect(wg_raft_check_t *check, wg_machine_t *machine)
{
    const wg_replica_t *replica = replica_on(machine);
    if (!replica->raft || machine->index != machine->role)
        return;
    member_t *member = &check->members[replica->self];
    const wg_raft_view_t *view = wg_raft_view(replica->raft);
    wg_raft_place_t last = wg_journal_last(view->journal);
    bool rebooted = member->boot != machine->loop.boot;
    member->boot = machine->loop.boot;
    member->floor = view->journal->floor;
    member->votes = view->role != WG_RAFT_SURVEYOR;
    check_promise(check, member, view);
    if (rebooted || last.index != member->last.index || last.term != member->last.term)
        follow_log(check, member, view->journal);
    if (view->role == WG_RAFT_LEADER && view->journal->term != member->led_term)
        check_new_leader(check, member, view->journal->term);
    if (view->role == WG_RAFT_LEADER && check->world->outcome->detailed)
        check->world->outcome->periods.items[member->period].to_ns = check->world->loop.now_ns;
    if (rebooted || view->applied != member->applied)
        follow_state(check, member, replica);
}

uint32_t wg_raft_check_leader(const wg_raft_check_t *check)
{
    return check->leader;
}

bool wg_raft_check_converged(const wg_raft_check_t *check, wg_error_t *waiting)
{
    for (size_t i = 0; i < check->member_count; i++) {
        const member_t *member = &check->members[i];
        if (member->applied < WG_MAX(check->committed.count, (size_t)1)) {
            wg_fail(waiting, WG_INCOMPLETE, "%s has applied %" PRIu64 " of %zu committed entries",
                    name_of(check, member), member->applied, check->committed.count);
            return false;
        }
    }
    return true;
}

wg_raft_check_t *wg_raft_check_create(wg_world_t *world)
{
    const wg_raft_group_t *group = world->scenario->group;
    wg_raft_check_t *check = WG_NEW(wg_raft_check_t);
    check->world = world;
    check->member_count = group->member_count;
    for (size_t i = 0; i < group->member_count; i++)
        check->members[i].node = wg_scenario_find(world->scenario, group->members[i]);
    wg_figure(world->outcome, "committed");
    wg_figure(world->outcome, "elections");
    return check;
}

void wg_raft_check_destroy(wg_raft_check_t *check)
{
    if (!check)
        return;
    *wg_figure(check->world->outcome, "committed") = (double)check->committed.count;
    for (size_t i = 0; i < check->member_count; i++)
        free(check->members[i].terms.items);
    wg_map_clear(&check->leaders, NULL);
    wg_map_clear(&check->entries, free);
    free(check->committed.items);
    free(check->committed_in.items);
    free(check->states.items);
    free(check);
}
