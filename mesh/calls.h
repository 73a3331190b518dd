/* Requests and replies between nodes, and from clients. */
#pragma once

#include "mesh/mesh.h"

/* Lives until it is answered. If its caller has gone by then, the answer is dropped. */
typedef struct {
    wg_caller_t caller;
    wg_bytes_t body;
} wg_request_t;

typedef struct {
    const char *name; /* Borrowed. */
    /* Must answer each request once, now or later, and all before its service is withdrawn. */
    void (*handle)(void *context, wg_request_t *request);
    void *context;
    /* Without this, only nodes may call. With it, `handle` checks the caller's capabilities. */
    bool for_clients;
} wg_handler_t;

void wg_mesh_serve(wg_mesh_t *mesh, const wg_handler_t *handler);
void wg_mesh_withdraw(wg_mesh_t *mesh, const char *name);

void wg_request_reply(wg_request_t *request, wg_bytes_t body);
/* Replies with a protobuf-c message. */
void wg_request_reply_message(wg_request_t *request, const void *message);
void wg_request_fail(wg_request_t *request, const wg_error_t *error);
/* True once nobody waits for the answer. */
bool wg_request_abandoned(const wg_request_t *request);

/* The channel to a node, which may be this one, directly or through its relay. It connects only
 * while in use, and lives as long as the mesh. Call with wg_channel_call. */
wg_channel_t *wg_mesh_channel(wg_mesh_t *mesh, const char *node, wg_lane_t lane);
/* Reaches `node` through `dial` from now on, in place of its address: for a serial or radio link.
 * `dial` returns a new pipe, or NULL while there is no way. A NULL `dial` undoes this. */
void wg_mesh_set_dialler(wg_mesh_t *mesh, const char *node, wg_pipe_t *(*dial)(void *context),
                         void *context);
/* The same for whatever is dialled at an address, as by gossip. */
void wg_mesh_divert(wg_mesh_t *mesh, const char *address, wg_pipe_t *(*dial)(void *context),
                    void *context);
/* Limits what this node sends to that one, on all lanes together. 0 for no limit. */
void wg_mesh_set_budget(wg_mesh_t *mesh, const char *node, uint64_t bytes_per_second);
/* The control channel to whichever node listens at an address. */
wg_channel_t *wg_mesh_channel_at(wg_mesh_t *mesh, const char *address);
