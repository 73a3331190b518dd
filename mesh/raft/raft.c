#include "mesh/raft/member.h"
#include "mesh/raft/rules.h"

enum { KIND = 1, TERM, INDEX, INDEX_TERM, COMMIT, ROUND, OK };

/* While the disk is stuck. Raft repeats whatever matters. */
enum { HELD_MAX = 1024 };

void wg_raft_encode(wg_raft_t *raft, const wg_raft_message_t *message)
{
    const uint64_t numbers[] = {[KIND] = message->kind,      [TERM] = message->term,
                                [INDEX] = message->at.index, [INDEX_TERM] = message->at.term,
                                [COMMIT] = message->commit,  [ROUND] = message->round,
                                [OK] = message->ok};
    raft->out.size = 0;
    for (uint32_t field = KIND; field <= OK; field++)
        wg_pb_varint(&raft->out, field, numbers[field]);
}

static void release_held(void *context)
{
    wg_raft_t *raft = context;
    wg_store_t *store = raft->journal.store;
    size_t sent = 0;
    for (; sent < raft->held.count && wg_store_is_synced(store, raft->held.items[sent].mark);
         sent++) {
        const wg_raft_held_t *held = &raft->held.items[sent];
        if (held->vote) {
            raft->view.promised_term = held->message.term;
            raft->view.promised_vote = held->vote;
        }
        wg_raft_encode(raft, &held->message);
        raft->spec.send(raft->spec.context, held->to, wg_buffer_bytes(&raft->out));
    }
    raft->held.count -= sent;
    if (raft->held.count) {
        memmove(raft->held.items, raft->held.items + sent,
                raft->held.count * sizeof(wg_raft_held_t));
        wg_store_when_synced(store, &raft->synced);
    }
}

static void on_synced(void *context)
{
    release_held(context);
    wg_raft_count_own_log(context);
}

void wg_raft_promise(wg_raft_t *raft, size_t to, wg_raft_message_t message)
{
    if (raft->held.count == HELD_MAX)
        return;
    bool votes = message.kind == WG_RAFT_VOTE || (message.kind == WG_RAFT_VOTED && message.ok);
    WG_PUSH(raft->held, (wg_raft_held_t){.mark = wg_store_mark(raft->journal.store),
                                         .vote = votes ? raft->journal.vote : 0,
                                         .to = to,
                                         .message = message});
    release_held(raft);
}

void wg_raft_receive(wg_raft_t *raft, size_t member, wg_bytes_t bytes)
{
    uint64_t numbers[OK + 1] = {0};
    wg_bytes_t rest = bytes;
    for (wg_pb_field_t field; wg_pb_take(&rest, &field);) {
        if (field.number <= OK)
            numbers[field.number] = field.value;
    }
    if (rest.size || numbers[KIND] > WG_RAFT_SURVEYED || !numbers[KIND])
        return;
    wg_raft_message_t message = {.kind = (wg_raft_kind_t)numbers[KIND],
                                 .term = numbers[TERM],
                                 .at = {numbers[INDEX], numbers[INDEX_TERM]},
                                 .commit = numbers[COMMIT],
                                 .round = numbers[ROUND],
                                 .ok = numbers[OK]};
    if (message.kind >= WG_RAFT_SURVEY) {
        wg_raft_hear_survey(raft, member, &message);
        return;
    }
    if (raft->view.role == WG_RAFT_SURVEYOR)
        return;
    /* A pre-vote speaks of a term that has not begun. */
    bool tentative =
        message.kind == WG_RAFT_PRE_VOTE || (message.kind == WG_RAFT_PRE_VOTED && message.ok);
    if (message.term > raft->journal.term && !tentative)
        wg_raft_follow(raft, message.term, -1);
    if (message.kind <= WG_RAFT_VOTED)
        wg_raft_hear_ballot(raft, member, &message);
    else if (message.kind == WG_RAFT_APPENDED)
        wg_raft_hear_follower(raft, member, &message);
    else
        wg_raft_hear_leader(raft, member, &message, bytes);
}

wg_status_t wg_raft_propose(wg_raft_t *raft, wg_bytes_t command, wg_raft_place_t *place)
{
    if (raft->view.role != WG_RAFT_LEADER || !wg_store_has_room(raft->journal.store) ||
        wg_journal_last(&raft->journal).index - raft->view.applied >= WG_RAFT_UNCOMMITTED_MAX)
        return WG_UNAVAILABLE;
    wg_journal_append(&raft->journal, raft->journal.term, command);
    *place = wg_journal_last(&raft->journal);
    wg_task_soon(&raft->flush);
    return WG_OK;
}

wg_status_t wg_raft_begin_read(wg_raft_t *raft, wg_raft_read_t *read)
{
    if (raft->view.role != WG_RAFT_LEADER)
        return WG_UNAVAILABLE;
    /* A new leader knows what is committed only once its opening entry is. */
    *read = (wg_raft_read_t){raft->journal.term, ++raft->round,
                             WG_MAX(raft->view.applied, raft->opening_index)};
    raft->echoed[raft->spec.self] = raft->round;
    wg_task_soon(raft->spec.changed); /* Its own echo may be a majority. */
    wg_task_soon(&raft->flush);
    return WG_OK;
}

wg_status_t wg_raft_check_read(const wg_raft_t *raft, const wg_raft_read_t *read)
{
    if (raft->view.role != WG_RAFT_LEADER || raft->journal.term != read->term)
        return WG_UNAVAILABLE;
    size_t members = raft->group->member_count;
    uint64_t confirmed = wg_quorum_frontier(raft->echoed, members, wg_majority(members));
    return wg_raft_may_read(read->round, confirmed) && raft->view.applied >= read->index
               ? WG_OK
               : WG_INCOMPLETE;
}

const wg_raft_view_t *wg_raft_view(const wg_raft_t *raft)
{
    return &raft->view;
}

wg_raft_t *wg_raft_create(wg_loop_t *loop, wg_store_t *store, const wg_raft_spec_t *spec)
{
    wg_raft_t *raft = WG_NEW(wg_raft_t);
    raft->loop = loop;
    raft->spec = *spec;
    raft->group = spec->group;
    raft->view = (wg_raft_view_t){
        .leader = -1, .journal = &raft->journal, .surveyed = UINT32_C(1) << spec->self};
    wg_task_init(&raft->timer, loop, wg_raft_time_out, raft);
    wg_task_init(&raft->flush, loop, wg_raft_replicate, raft);
    wg_task_init(&raft->synced, loop, on_synced, raft);
    wg_status_t status = wg_journal_open(&raft->journal, store, spec->group->name);
    if (status == WG_DAMAGED)
        wg_log(loop, WG_LOG_ERROR,
               "the journal of Raft group %s is damaged; it will be rebuilt from the other members",
               spec->group->name);
    if (status == WG_INCOMPLETE)
        wg_log(loop, WG_LOG_WARNING,
               "the journal of Raft group %s may be out of date; this member waits to hear from "
               "all the others",
               spec->group->name);
    if (raft->journal.base.index)
        spec->restore(spec->context, wg_buffer_bytes(&raft->journal.snapshot));
    raft->view.applied = raft->journal.base.index;
    raft->surveyed_term = raft->journal.term;
    if (status == WG_OK)
        wg_raft_follow(raft, raft->journal.term, -1);
    else
        wg_task_after(&raft->timer, 0);
    return raft;
}

void wg_raft_destroy(wg_raft_t *raft)
{
    if (!raft)
        return;
    wg_task_cancel(&raft->timer);
    wg_task_cancel(&raft->flush);
    wg_task_cancel(&raft->synced);
    wg_journal_close(&raft->journal);
    wg_buffer_free(&raft->out);
    wg_buffer_free(&raft->entry);
    free(raft->held.items);
    free(raft);
}
