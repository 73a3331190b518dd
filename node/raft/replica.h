/* This node's part in one Raft group: a member, its routes to and from the others, its key/value
 * state, and the requests that wait on it. */
#pragma once

#include "mesh/calls.h"
#include "mesh/raft/raft.h"
#include "mesh/streams.h"
#include "node/node.h"
#include "node/raft/pairs.h"

#define WG_RAFT_SERVICE "raft"

typedef struct wg_replica wg_replica_t;

typedef struct {
    wg_replica_t *replica;
    wg_reader_t *reader;
    wg_writer_t *writer;
} wg_raft_peer_t;

struct wg_replica {
    wg_mesh_t *mesh;
    wg_raft_group_t group;
    size_t self;
    wg_raft_t *raft; /* NULL on a node that is no member, and only passes requests on. */
    wg_raft_peer_t peers[WG_RAFT_MEMBERS_MAX];
    wg_pairs_t pairs;
    wg_writer_t *changes;
    wg_buffer_t scratch;
    wg_list_t errands;
    wg_task_t changed;
    uint64_t announced_term;
};

typedef WG_VECTOR(wg_replica_t *) wg_replicas_t;

typedef WG_VECTOR(wg_raft_group_t) wg_raft_groups_t;

/* Its config is a wg_raft_groups_t, and its state a wg_replicas_t in the same order. */
extern const wg_service_t wg_raft_service;

wg_route_t wg_raft_message_route(const wg_raft_group_t *group, size_t from, size_t to);
wg_route_t wg_raft_state_route(const wg_raft_group_t *group, size_t member);

wg_replica_t *wg_replica_create(wg_mesh_t *mesh, const wg_raft_group_t *group);
void wg_replica_destroy(wg_replica_t *replica);

/* `error` may be NULL. */
void wg_raft_answer(wg_request_t *request, const wg_error_t *error,
                    Wiregraph__V1__RaftReply *reply);
/* Sees a checked read or write through to its answer. */
void wg_errand_start(wg_replica_t *replica, wg_request_t *request);
void wg_errands_advance(wg_replica_t *replica);
/* `error` is NULL if the entry's write took effect. */
void wg_errands_applied(wg_replica_t *replica, wg_raft_place_t place, const wg_error_t *error);
void wg_errands_clear(wg_replica_t *replica);
