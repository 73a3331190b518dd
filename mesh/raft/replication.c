#include "mesh/raft/member.h"
#include "mesh/raft/rules.h"

enum { ENTRY_TERM_FIELD = 1, ENTRY_COMMAND_FIELD };
enum { BATCH_BYTES = 256 << 10, BATCHES_IN_FLIGHT = 4 };

static void apply_up_to(wg_raft_t *raft, uint64_t commit)
{
    wg_journal_t *journal = &raft->journal;
    if (commit <= raft->view.applied)
        return;
    while (raft->view.applied < commit) {
        const wg_raft_entry_t *entry = wg_journal_entry(journal, ++raft->view.applied);
        raft->spec.apply(raft->spec.context, (wg_raft_place_t){raft->view.applied, entry->term},
                         wg_bytes(entry->command->data, entry->command->size));
    }
    wg_task_soon(raft->spec.changed);
    wg_task_soon(&raft->flush);
}

static void compact_if_due(wg_raft_t *raft)
{
    wg_journal_t *journal = &raft->journal;
    uint64_t applied = raft->view.applied, keep = applied;
    if (applied - journal->base.index < raft->group->snapshot_entries)
        return;
    /* A follower that is just behind should get entries rather than the whole state. */
    for (size_t member = 0; raft->view.role == WG_RAFT_LEADER && member < raft->group->member_count;
         member++)
        keep = WG_MIN(keep, raft->matched[member]);
    if (keep < applied &&
        applied - journal->base.index < 2 * (uint64_t)raft->group->snapshot_entries)
        return;
    wg_buffer_t snapshot = {0};
    raft->spec.save(raft->spec.context, &snapshot);
    wg_journal_compact(journal, (wg_raft_place_t){applied, wg_journal_term_at(journal, applied)},
                       wg_buffer_bytes(&snapshot));
    wg_buffer_free(&snapshot);
}

static void advance_commit(wg_raft_t *raft)
{
    size_t members = raft->group->member_count;
    uint64_t held = wg_quorum_frontier(raft->matched, members, wg_majority(members));
    if (held > raft->view.applied && wg_raft_may_commit(&raft->journal, held))
        apply_up_to(raft, held);
}

void wg_raft_count_own_log(wg_raft_t *raft)
{
    wg_store_t *store = raft->journal.store;
    uint64_t *own = &raft->matched[raft->spec.self], last = wg_journal_last(&raft->journal).index;
    while (raft->view.role == WG_RAFT_LEADER && *own < last) {
        if (raft->syncing_index <= *own) {
            raft->syncing_index = last;
            raft->syncing_mark = wg_store_mark(store);
        }
        if (!wg_store_is_synced(store, raft->syncing_mark)) {
            wg_store_when_synced(store, &raft->synced);
            return;
        }
        *own = raft->syncing_index;
        advance_commit(raft);
    }
}

static void append_entries(wg_raft_t *raft, wg_raft_follower_t *follower)
{
    uint64_t index = follower->next;
    for (const wg_raft_entry_t *entry;
         index - follower->next < raft->group->batch_entries && raft->out.size < BATCH_BYTES &&
         (entry = wg_journal_entry(&raft->journal, index));
         index++) {
        raft->entry.size = 0;
        wg_pb_varint(&raft->entry, ENTRY_TERM_FIELD, entry->term);
        wg_pb_bytes(&raft->entry, ENTRY_COMMAND_FIELD,
                    wg_bytes(entry->command->data, entry->command->size));
        wg_pb_bytes(&raft->out, WG_RAFT_ENTRIES_FIELD, wg_buffer_bytes(&raft->entry));
    }
    if (!follower->probing)
        follower->next = index;
}

static void send_append(wg_raft_t *raft, size_t member, bool with_entries)
{
    wg_journal_t *journal = &raft->journal;
    wg_raft_follower_t *follower = &raft->followers[member];
    int64_t now_ns = raft->loop->now_ns;
    bool compacted = follower->next <= journal->base.index;
    uint64_t before = compacted ? journal->base.index : follower->next - 1;
    bool snapshot = compacted && with_entries && now_ns >= follower->snapshot_ns;
    wg_raft_encode(raft, &(wg_raft_message_t){.kind = snapshot ? WG_RAFT_SNAPSHOT : WG_RAFT_APPEND,
                                              .term = journal->term,
                                              .at = {before, wg_journal_term_at(journal, before)},
                                              .commit = raft->view.applied,
                                              .round = raft->round});
    if (snapshot) {
        wg_pb_bytes(&raft->out, WG_RAFT_SNAPSHOT_FIELD, wg_buffer_bytes(&journal->snapshot));
        follower->snapshot_ns = now_ns + raft->group->election_ns;
    } else if (with_entries && !compacted) {
        append_entries(raft, follower);
    }
    follower->probing |= compacted;
    follower->sent_ns = now_ns;
    follower->sent_round = raft->round;
    raft->spec.send(raft->spec.context, member, wg_buffer_bytes(&raft->out));
}

void wg_raft_replicate(void *context)
{
    wg_raft_t *raft = context;
    compact_if_due(raft);
    if (raft->view.role != WG_RAFT_LEADER)
        return;
    uint64_t last = wg_journal_last(&raft->journal).index;
    uint64_t window = (uint64_t)BATCHES_IN_FLIGHT * raft->group->batch_entries;
    for (size_t member = 0; member < raft->group->member_count; member++) {
        wg_raft_follower_t *follower = &raft->followers[member];
        if (member == raft->spec.self)
            continue;
        while (!follower->probing && follower->next <= last &&
               follower->next <= raft->matched[member] + window)
            send_append(raft, member, true);
        if (follower->sent_round < raft->round)
            send_append(raft, member, false);
    }
    wg_raft_count_own_log(raft);
}

void wg_raft_heartbeat(wg_raft_t *raft)
{
    const wg_raft_group_t *group = raft->group;
    int64_t now_ns = raft->loop->now_ns;
    size_t in_touch = 1;
    for (size_t member = 0; member < group->member_count; member++) {
        const wg_raft_follower_t *follower = &raft->followers[member];
        if (member == raft->spec.self)
            continue;
        bool heard = now_ns - follower->heard_ns < 2 * group->election_ns;
        in_touch += heard;
        if (now_ns - follower->sent_ns >= group->heartbeat_ns / 2)
            send_append(raft, member, heard && follower->probing);
    }
    /* A leader that hears no majority would keep its followers from electing one that can. */
    if (in_touch < wg_majority(group->member_count))
        wg_raft_follow(raft, raft->journal.term, -1);
    else
        wg_task_after(&raft->timer, group->heartbeat_ns);
}

void wg_raft_lead(wg_raft_t *raft)
{
    wg_journal_append(&raft->journal, raft->journal.term, (wg_bytes_t){0});
    raft->opening_index = wg_journal_last(&raft->journal).index;
    raft->syncing_index = 0;
    int64_t now_ns = raft->loop->now_ns;
    for (size_t member = 0; member < raft->group->member_count; member++) {
        raft->matched[member] = raft->echoed[member] = 0;
        raft->followers[member] =
            (wg_raft_follower_t){.next = raft->opening_index,
                                 .heard_ns = now_ns,
                                 .sent_ns = now_ns - raft->group->heartbeat_ns,
                                 .snapshot_ns = now_ns,
                                 .probing = true};
    }
    wg_raft_heartbeat(raft);
    wg_task_soon(&raft->flush);
}

void wg_raft_hear_follower(wg_raft_t *raft, size_t from, const wg_raft_message_t *message)
{
    if (raft->view.role != WG_RAFT_LEADER || message->term != raft->journal.term ||
        message->at.index > wg_journal_last(&raft->journal).index)
        return;
    wg_raft_follower_t *follower = &raft->followers[from];
    follower->heard_ns = raft->loop->now_ns;
    if (message->round > raft->echoed[from]) {
        raft->echoed[from] = message->round;
        wg_task_soon(raft->spec.changed);
    }
    if (message->ok) {
        raft->matched[from] = WG_MAX(raft->matched[from], message->at.index);
        follower->next = WG_MAX(follower->next, message->at.index + 1);
        follower->probing &= follower->next > message->at.index + 1;
        advance_commit(raft);
        wg_task_soon(&raft->flush);
    } else if (message->at.index + 1 < follower->next) {
        raft->matched[from] = WG_MIN(raft->matched[from], message->at.index);
        follower->next = message->at.index + 1;
        follower->probing = true;
        send_append(raft, from, true);
    }
}

/* Returns the index of the last entry that the message shows to match. */
static uint64_t take_entries(wg_raft_t *raft, uint64_t index, wg_bytes_t fields)
{
    wg_journal_t *journal = &raft->journal;
    for (wg_pb_field_t field, part; wg_pb_take(&fields, &field);) {
        if (field.number != WG_RAFT_ENTRIES_FIELD)
            continue;
        uint64_t term = 0;
        wg_bytes_t command = {0};
        while (wg_pb_take(&field.bytes, &part)) {
            if (part.number == ENTRY_TERM_FIELD)
                term = part.value;
            else if (part.number == ENTRY_COMMAND_FIELD)
                command = part.bytes;
        }
        if (++index <= raft->view.applied || wg_journal_term_at(journal, index) == term)
            continue;
        if (index <= wg_journal_last(journal).index)
            wg_journal_truncate(journal, index);
        wg_journal_append(journal, term, command);
    }
    return index;
}

static void take_snapshot(wg_raft_t *raft, wg_raft_place_t base, wg_bytes_t fields)
{
    wg_bytes_t snapshot = {0};
    for (wg_pb_field_t field; wg_pb_take(&fields, &field);) {
        if (field.number == WG_RAFT_SNAPSHOT_FIELD)
            snapshot = field.bytes;
    }
    wg_journal_compact(&raft->journal, base, snapshot);
    raft->view.applied = base.index;
    raft->spec.restore(raft->spec.context, snapshot);
    wg_task_soon(raft->spec.changed);
}

/* The last entry that may match a leader whose entry at `at` this log lacks. */
static uint64_t last_hope(const wg_raft_t *raft, wg_raft_place_t at)
{
    uint64_t index = wg_journal_last(&raft->journal).index;
    if (index < at.index)
        return index;
    uint64_t wrong_term = wg_journal_term_at(&raft->journal, at.index);
    for (index = at.index; index > raft->view.applied; index--) {
        if (wg_journal_term_at(&raft->journal, index) != wrong_term)
            break;
    }
    return index;
}

void wg_raft_hear_leader(wg_raft_t *raft, size_t from, const wg_raft_message_t *message,
                         wg_bytes_t fields)
{
    wg_journal_t *journal = &raft->journal;
    wg_raft_message_t reply = {.kind = WG_RAFT_APPENDED, .term = journal->term};
    if (message->term < journal->term) {
        wg_raft_promise(raft, from, reply);
        return;
    }
    wg_raft_follow(raft, message->term, (int)from);
    if (!wg_store_has_room(journal->store))
        return;
    if (message->kind == WG_RAFT_SNAPSHOT && message->at.index > raft->view.applied)
        take_snapshot(raft, message->at, fields);
    reply.round = message->round;
    reply.ok =
        message->at.index <= raft->view.applied ||
        (message->at.term && wg_journal_term_at(journal, message->at.index) == message->at.term);
    if (reply.ok) {
        reply.at.index = take_entries(raft, message->at.index, fields);
        apply_up_to(raft, WG_MIN(message->commit, reply.at.index));
    } else {
        reply.at.index = last_hope(raft, message->at);
    }
    wg_raft_promise(raft, from, reply);
}
