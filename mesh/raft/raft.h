/* One member of a Raft group: elections with pre-vote, log replication, snapshots and
 * linearizable reads. Messages may be lost, late, repeated or reordered. */
#pragma once

#include "mesh/quorum.h"
#include "mesh/raft/journal.h"

enum { WG_RAFT_MEMBERS_MAX = 9, WG_RAFT_UNCOMMITTED_MAX = 4096 };

typedef struct wg_raft wg_raft_t;

typedef enum {
    /* Has no journal: new, wiped or damaged. It cannot know what it has promised, so it takes no
     * part until every other member has told it how far the group has got. */
    WG_RAFT_SURVEYOR,
    WG_RAFT_FOLLOWER,
    WG_RAFT_PRE_CANDIDATE,
    WG_RAFT_CANDIDATE,
    WG_RAFT_LEADER
} wg_raft_role_t;

/* Outlives the member. */
typedef struct {
    char name[WG_NAME_SIZE];
    char members[WG_RAFT_MEMBERS_MAX][WG_NAME_SIZE];
    size_t member_count;
    int64_t heartbeat_ns;
    int64_t election_ns;       /* Each timeout is drawn from this to twice this. */
    uint32_t snapshot_entries; /* Applied entries that make a snapshot due. */
    uint32_t batch_entries;    /* The most in one message. */
} wg_raft_group_t;

/* No callback may call the member, but for wg_raft_view. */
typedef struct {
    const wg_raft_group_t *group;
    size_t self;
    void (*send)(void *context, size_t member, wg_bytes_t message);
    /* Each committed entry after the snapshot, in order, and again after a restart. */
    void (*apply)(void *context, wg_raft_place_t place, wg_bytes_t command);
    void (*save)(void *context, wg_buffer_t *snapshot);
    void (*restore)(void *context, wg_bytes_t snapshot);
    /* Run whenever the view has changed. */
    wg_task_t *changed;
    void *context;
} wg_raft_spec_t;

typedef struct {
    wg_raft_role_t role;
    int leader; /* -1 while unknown. */
    uint64_t applied;
    const wg_journal_t *journal;
    uint32_t surveyed; /* A bit for each member that a surveyor has heard from. */
    /* The last vote that it let out, for itself or another; a restart must not forget it. */
    uint64_t promised_term, promised_vote;
} wg_raft_view_t;

/* A read in progress at a leader. */
typedef struct {
    uint64_t term, round, index;
} wg_raft_read_t;

wg_raft_t *wg_raft_create(wg_loop_t *loop, wg_store_t *store, const wg_raft_spec_t *spec);
void wg_raft_destroy(wg_raft_t *raft);
const wg_raft_view_t *wg_raft_view(const wg_raft_t *raft);
void wg_raft_receive(wg_raft_t *raft, size_t member, wg_bytes_t bytes);

/* The command has taken effect if and when `place` is applied. Both fail with WG_UNAVAILABLE
 * unless this member leads and has room. */
WG_NODISCARD wg_status_t wg_raft_propose(wg_raft_t *raft, wg_bytes_t command,
                                         wg_raft_place_t *place);
WG_NODISCARD wg_status_t wg_raft_begin_read(wg_raft_t *raft, wg_raft_read_t *read);
/* WG_OK once the applied state may answer it; WG_INCOMPLETE until then; WG_UNAVAILABLE if never. */
WG_NODISCARD wg_status_t wg_raft_check_read(const wg_raft_t *raft, const wg_raft_read_t *read);
