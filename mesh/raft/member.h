/* What the files of a Raft member share: raft.c has its life and messages, election.c the votes,
 * and replication.c the log. */
#pragma once

#include "core/base/varint.h"
#include "mesh/raft/raft.h"

/* RaftMessage of raft.proto. */
typedef enum {
    WG_RAFT_PRE_VOTE = 1,
    WG_RAFT_PRE_VOTED,
    WG_RAFT_VOTE,
    WG_RAFT_VOTED,
    WG_RAFT_APPEND,
    WG_RAFT_APPENDED,
    WG_RAFT_SNAPSHOT,
    WG_RAFT_SURVEY,
    WG_RAFT_SURVEYED
} wg_raft_kind_t;
enum { WG_RAFT_ENTRIES_FIELD = 8, WG_RAFT_SNAPSHOT_FIELD };

typedef struct {
    wg_raft_kind_t kind;
    uint64_t term;
    wg_raft_place_t at;
    uint64_t commit, round;
    bool ok;
} wg_raft_message_t;

/* A message that waits until the store has synced what it vouches for. */
typedef struct {
    uint64_t mark, vote;
    size_t to;
    wg_raft_message_t message;
} wg_raft_held_t;

typedef struct {
    uint64_t next;
    int64_t heard_ns, sent_ns, snapshot_ns;
    uint64_t sent_round;
    bool probing; /* Where the logs part is unknown, so one message is sent at a time. */
} wg_raft_follower_t;

struct wg_raft {
    wg_loop_t *loop;
    wg_raft_spec_t spec;
    const wg_raft_group_t *group;
    wg_raft_view_t view;
    wg_journal_t journal;
    wg_buffer_t out, entry;
    WG_VECTOR(wg_raft_held_t) held;
    wg_task_t timer, flush, synced;

    wg_ballot_t ballot;
    int64_t leader_heard_ns;
    uint64_t surveyed_term;

    /* A leader's. Its own `matched` is what it has synced. */
    wg_raft_follower_t followers[WG_RAFT_MEMBERS_MAX];
    uint64_t matched[WG_RAFT_MEMBERS_MAX], echoed[WG_RAFT_MEMBERS_MAX];
    uint64_t round, opening_index, syncing_index, syncing_mark;
};

/* Starts `out` with the message. */
void wg_raft_encode(wg_raft_t *raft, const wg_raft_message_t *message);
/* Sends it once everything staged so far is durable. */
void wg_raft_promise(wg_raft_t *raft, size_t to, wg_raft_message_t message);

void wg_raft_follow(wg_raft_t *raft, uint64_t term, int leader);
void wg_raft_time_out(void *context);
void wg_raft_hear_ballot(wg_raft_t *raft, size_t from, const wg_raft_message_t *message);
void wg_raft_hear_survey(wg_raft_t *raft, size_t from, const wg_raft_message_t *message);

void wg_raft_lead(wg_raft_t *raft);
void wg_raft_heartbeat(wg_raft_t *raft);
void wg_raft_replicate(void *context);
void wg_raft_count_own_log(wg_raft_t *raft);
void wg_raft_hear_leader(wg_raft_t *raft, size_t from, const wg_raft_message_t *message,
                         wg_bytes_t fields);
void wg_raft_hear_follower(wg_raft_t *raft, size_t from, const wg_raft_message_t *message);
