#include "mesh/raft/member.h"
#include "mesh/raft/rules.h"

static uint64_t id_of(const wg_raft_t *raft, size_t member)
{
    return wg_hash(wg_text(raft->group->members[member])) | 1;
}

static void await_leader(wg_raft_t *raft)
{
    int64_t timeout_ns = raft->group->election_ns;
    wg_task_after(&raft->timer,
                  timeout_ns + (int64_t)(wg_random(raft->loop) % (uint64_t)timeout_ns));
}

static void become(wg_raft_t *raft, wg_raft_role_t role, int leader)
{
    if (raft->view.role != role || raft->view.leader != leader)
        wg_task_soon(raft->spec.changed);
    raft->view.role = role;
    raft->view.leader = leader;
}

void wg_raft_follow(wg_raft_t *raft, uint64_t term, int leader)
{
    if (term > raft->journal.term)
        wg_journal_set_vote(&raft->journal, term, 0);
    /* A candidate that cannot win must not keep putting off one that can. */
    if (leader >= 0 || raft->view.role == WG_RAFT_LEADER || raft->view.role == WG_RAFT_SURVEYOR)
        await_leader(raft);
    if (leader >= 0)
        raft->leader_heard_ns = raft->loop->now_ns;
    become(raft, WG_RAFT_FOLLOWER, leader);
}

static void canvass(wg_raft_t *raft, wg_raft_role_t role);

static void count_vote(wg_raft_t *raft, size_t member)
{
    if (wg_ballot_cast(&raft->ballot, member, true) < wg_majority(raft->group->member_count))
        return;
    if (raft->view.role == WG_RAFT_PRE_CANDIDATE) {
        canvass(raft, WG_RAFT_CANDIDATE);
    } else {
        become(raft, WG_RAFT_LEADER, (int)raft->spec.self);
        wg_raft_lead(raft);
    }
}

static void canvass(wg_raft_t *raft, wg_raft_role_t role)
{
    become(raft, role, -1);
    await_leader(raft);
    raft->ballot = (wg_ballot_t){0};
    wg_raft_message_t request = {.kind =
                                     role == WG_RAFT_CANDIDATE ? WG_RAFT_VOTE : WG_RAFT_PRE_VOTE,
                                 .term = raft->journal.term + 1,
                                 .at = wg_journal_last(&raft->journal)};
    if (role == WG_RAFT_CANDIDATE)
        wg_journal_set_vote(&raft->journal, request.term, id_of(raft, raft->spec.self));
    for (size_t member = 0; member < raft->group->member_count; member++) {
        if (member != raft->spec.self)
            wg_raft_promise(raft, member, request);
    }
    count_vote(raft, raft->spec.self);
}

static bool deserves(const wg_raft_t *raft, wg_raft_place_t last)
{
    return wg_raft_log_suffices(last, wg_journal_last(&raft->journal)) &&
           wg_raft_log_suffices(last, raft->journal.floor);
}

void wg_raft_hear_ballot(wg_raft_t *raft, size_t from, const wg_raft_message_t *message)
{
    wg_journal_t *journal = &raft->journal;
    wg_raft_message_t reply = {.kind = message->kind + 1, .term = journal->term};
    if (message->kind == WG_RAFT_PRE_VOTE) {
        bool led = raft->view.role == WG_RAFT_LEADER ||
                   (raft->view.leader >= 0 &&
                    raft->loop->now_ns - raft->leader_heard_ns < raft->group->election_ns);
        reply.ok = !led && message->term > journal->term && deserves(raft, message->at);
        reply.term = reply.ok ? message->term : journal->term;
        wg_raft_promise(raft, from, reply);
    } else if (message->kind == WG_RAFT_VOTE) {
        reply.ok = message->term == journal->term && deserves(raft, message->at) &&
                   (!journal->vote || journal->vote == id_of(raft, from));
        if (reply.ok) {
            wg_journal_set_vote(journal, journal->term, id_of(raft, from));
            await_leader(raft);
        }
        wg_raft_promise(raft, from, reply);
    } else if (message->ok) {
        bool pre = message->kind == WG_RAFT_PRE_VOTED;
        if (raft->view.role == (pre ? WG_RAFT_PRE_CANDIDATE : WG_RAFT_CANDIDATE) &&
            message->term == journal->term + pre)
            count_vote(raft, from);
    }
}

/* Whatever this member once promised, some other member knows of it. So it abstains in the highest
 * term that any has reached, and backs only a log as up to date as the best of theirs. */
static void conclude_survey(wg_raft_t *raft)
{
    if (raft->view.surveyed != (UINT32_C(1) << raft->group->member_count) - 1)
        return;
    wg_journal_set_vote(&raft->journal, raft->surveyed_term, id_of(raft, raft->spec.self));
    wg_raft_follow(raft, raft->journal.term, -1);
}

void wg_raft_hear_survey(wg_raft_t *raft, size_t from, const wg_raft_message_t *message)
{
    wg_journal_t *journal = &raft->journal;
    if (message->kind == WG_RAFT_SURVEY) {
        /* What a leader counted of its log is gone. */
        raft->matched[from] = 0;
        wg_raft_promise(raft, from,
                        (wg_raft_message_t){.kind = WG_RAFT_SURVEYED,
                                            .term = journal->term,
                                            .at = wg_journal_last(journal),
                                            .round = message->round});
    } else if (raft->view.role == WG_RAFT_SURVEYOR && message->round == raft->loop->boot) {
        raft->view.surveyed |= UINT32_C(1) << from;
        raft->surveyed_term = WG_MAX(raft->surveyed_term, message->term);
        if (wg_raft_log_suffices(message->at, journal->floor))
            journal->floor = message->at;
        conclude_survey(raft);
    }
}

static void survey(wg_raft_t *raft)
{
    wg_task_after(&raft->timer, raft->group->heartbeat_ns * 2);
    for (size_t member = 0; member < raft->group->member_count; member++) {
        if (!(raft->view.surveyed >> member & 1))
            wg_raft_promise(raft, member,
                            (wg_raft_message_t){.kind = WG_RAFT_SURVEY, .round = raft->loop->boot});
    }
    conclude_survey(raft);
}

void wg_raft_time_out(void *context)
{
    wg_raft_t *raft = context;
    if (raft->view.role == WG_RAFT_SURVEYOR) {
        survey(raft);
    } else if (raft->view.role == WG_RAFT_LEADER) {
        wg_raft_heartbeat(raft);
    } else if (deserves(raft, wg_journal_last(&raft->journal))) {
        canvass(raft, WG_RAFT_PRE_CANDIDATE);
    } else {
        become(raft, WG_RAFT_FOLLOWER, -1);
        await_leader(raft);
    }
}
