/* A request is carried out here if this member leads, and otherwise passed to one that may. It is
 * tried again only while it is certain that nothing was written. */
#include "node/raft/replica.h"
#include "proto/message.h"

#define PATIENCE_NS WG_SECONDS(8)
#define RETRY_NS WG_MS(100)

enum { ERRANDS_MAX = 4096 };

typedef struct {
    wg_link_t link;
    wg_replica_t *replica;
    wg_request_t *request;
    wg_arena_t arena;
    const Wiregraph__V1__RaftRequest *asked;
    enum { WAITING, PASSED_ON, PROPOSED, READING } stage;
    wg_call_t *call;
    wg_raft_place_t place;
    wg_raft_read_t read;
    wg_task_t timer;
    int64_t deadline_ns;
} errand_t;

void wg_raft_answer(wg_request_t *request, const wg_error_t *error, Wiregraph__V1__RaftReply *reply)
{
    Wiregraph__V1__RaftReply empty = WIREGRAPH__V1__RAFT_REPLY__INIT;
    reply = reply ? reply : &empty;
    if (error) {
        reply->status = error->status;
        reply->message = (char *)error->message;
    }
    wg_request_reply_message(request, reply);
}

static void finish(errand_t *errand, const wg_error_t *error, Wiregraph__V1__RaftReply *reply)
{
    wg_raft_answer(errand->request, error, reply);
    wg_call_cancel(errand->call);
    wg_task_cancel(&errand->timer);
    wg_list_remove(&errand->link);
    wg_arena_clear(&errand->arena);
    free(errand);
}

static bool reads(const errand_t *errand)
{
    return errand->asked->operation == WIREGRAPH__V1__RAFT_REQUEST__OPERATION__OPERATION_GET;
}

static void give_up(errand_t *errand)
{
    const wg_replica_t *replica = errand->replica;
    const wg_raft_view_t *view = replica->raft ? wg_raft_view(replica->raft) : NULL;
    wg_error_t error;
    if (!reads(errand) && errand->stage != WAITING)
        wg_fail(&error, WG_TIMEOUT,
                "the write to group %s was not confirmed and may yet apply; read the key to see",
                replica->group.name);
    else if (view && view->role == WG_RAFT_SURVEYOR)
        wg_fail(&error, WG_UNAVAILABLE,
                "node %s is new to group %s and must hear from every member once, but %s is silent",
                replica->mesh->node, replica->group.name,
                replica->group.members[__builtin_ctz(~view->surveyed)]);
    else
        wg_fail(&error, WG_UNAVAILABLE,
                "group %s has no leader within reach; %zu of its %zu members must be connected",
                replica->group.name, wg_majority(replica->group.member_count),
                replica->group.member_count);
    finish(errand, &error, NULL);
}

static void retry_later(errand_t *errand)
{
    errand->stage = WAITING;
    wg_task_at(&errand->timer, WG_MIN(errand->timer.loop->now_ns + RETRY_NS, errand->deadline_ns));
}

static void on_reply(void *context, const wg_error_t *error, wg_bytes_t body)
{
    errand_t *errand = context;
    errand->call = NULL;
    wg_arena_t arena = {0};
    Wiregraph__V1__RaftReply *reply =
        error ? NULL : wg_unpack(&wiregraph__v1__raft_reply__descriptor, body, &arena);
    if (reply ? reply->status == WG_UNAVAILABLE : reads(errand))
        retry_later(errand);
    else if (reply)
        finish(errand, NULL, reply);
    else
        give_up(errand);
    wg_arena_clear(&arena);
}

static void pass_on(errand_t *errand, size_t member)
{
    wg_replica_t *replica = errand->replica;
    wg_channel_t *channel =
        wg_mesh_channel(replica->mesh, replica->group.members[member], WG_LANE_CONTROL);
    /* A failed call may have been received, so a write is risked only on a live session. */
    if (!wg_channel_peer(channel) && !reads(errand)) {
        wg_channel_call(channel, &(wg_call_spec_t){.service = WG_RAFT_SERVICE});
        retry_later(errand);
        return;
    }
    errand->stage = PASSED_ON;
    errand->call = wg_channel_call(channel, &(wg_call_spec_t){.service = WG_RAFT_SERVICE,
                                                              .body = errand->request->body,
                                                              .timeout_ns = PATIENCE_NS,
                                                              .replied = on_reply,
                                                              .context = errand});
}

static bool from_member(const errand_t *errand)
{
    const wg_raft_group_t *group = &errand->replica->group;
    for (size_t member = 0; member < group->member_count; member++) {
        if (strcmp(group->members[member], errand->request->caller.node) == 0)
            return true;
    }
    return false;
}

static void attempt(void *context)
{
    errand_t *errand = context;
    wg_replica_t *replica = errand->replica;
    if (errand->timer.loop->now_ns >= errand->deadline_ns ||
        wg_request_abandoned(errand->request)) {
        give_up(errand);
        return;
    }
    wg_task_at(&errand->timer, errand->deadline_ns);
    int leader = replica->raft ? wg_raft_view(replica->raft)->leader : -1;
    if (!replica->raft)
        pass_on(errand, wg_random(replica->mesh->loop) % replica->group.member_count);
    else if (reads(errand) && wg_raft_begin_read(replica->raft, &errand->read) == WG_OK)
        errand->stage = READING;
    else if (!reads(errand) &&
             wg_raft_propose(replica->raft, errand->request->body, &errand->place) == WG_OK)
        errand->stage = PROPOSED;
    else if (from_member(errand)) /* It took us for the leader, and will look again. */
        give_up(errand);
    else if (leader >= 0 && (size_t)leader != replica->self)
        pass_on(errand, (size_t)leader);
    else
        retry_later(errand);
}

void wg_errand_start(wg_replica_t *replica, wg_request_t *request)
{
    if (replica->errands.count >= ERRANDS_MAX) {
        wg_raft_answer(request, &(wg_error_t){WG_UNAVAILABLE, "too many requests are waiting"},
                       NULL);
        return;
    }
    wg_loop_t *loop = replica->mesh->loop;
    errand_t *errand = WG_NEW(errand_t);
    errand->replica = replica;
    errand->request = request;
    errand->asked =
        wg_unpack(&wiregraph__v1__raft_request__descriptor, request->body, &errand->arena);
    errand->deadline_ns = loop->now_ns + PATIENCE_NS;
    wg_task_init(&errand->timer, loop, attempt, errand);
    wg_list_append(&replica->errands, &errand->link);
    attempt(errand);
}

static void answer_read(errand_t *errand)
{
    const wg_pair_t *pair =
        wg_map_get(&errand->replica->pairs.by_key, wg_from_binary(errand->asked->key));
    if (!pair) {
        finish(errand, &(wg_error_t){WG_NOT_FOUND, "there is no such key"}, NULL);
        return;
    }
    Wiregraph__V1__RaftReply reply = WIREGRAPH__V1__RAFT_REPLY__INIT;
    reply.value = wg_binary(wg_bytes(pair->value, pair->size));
    reply.revision = pair->revision;
    finish(errand, NULL, &reply);
}

void wg_errands_advance(wg_replica_t *replica)
{
    WG_LIST_EACH (errand_t, errand, &replica->errands, link) {
        if (errand->stage != READING)
            continue;
        wg_status_t status = wg_raft_check_read(replica->raft, &errand->read);
        if (status == WG_OK)
            answer_read(errand);
        else if (status == WG_UNAVAILABLE)
            retry_later(errand);
    }
}

void wg_errands_applied(wg_replica_t *replica, wg_raft_place_t place, const wg_error_t *error)
{
    WG_LIST_EACH (errand_t, errand, &replica->errands, link) {
        if (errand->stage != PROPOSED || errand->place.index != place.index)
            continue;
        Wiregraph__V1__RaftReply reply = WIREGRAPH__V1__RAFT_REPLY__INIT;
        reply.revision = error ? 0 : place.index;
        if (errand->place.term == place.term)
            finish(errand, error, &reply);
        else /* Another leader's entry took its place, so it never can apply. */
            retry_later(errand);
    }
}

void wg_errands_clear(wg_replica_t *replica)
{
    WG_LIST_EACH (errand_t, errand, &replica->errands, link)
        give_up(errand);
}
