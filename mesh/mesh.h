/* One node's part in the mesh: the root that the other files of this layer share. */
#pragma once

#include "links/channel.h"
#include "storage/store.h"

typedef struct wg_membership wg_membership_t;
typedef struct wg_catalog wg_catalog_t;
typedef struct wg_mesh wg_mesh_t;

/* The capabilities of RFC 20.4. */
typedef enum {
    WG_MAY_READ,
    WG_MAY_OPEN_PAYLOAD,
    WG_MAY_WRITE,
    WG_MAY_REPLAY,
    WG_MAY_DEBUG,
    WG_MAY_VALIDATE,
    WG_MAY_ADMINISTER, /* Reload, enrol, back up: beyond the RFC. */
} wg_capability_t;

/* Who asks for something. */
typedef struct {
    wg_identity_t identity;
    char node[WG_NAME_SIZE]; /* Its name if it is a node; empty for a client. */
    char address[WG_ADDRESS_SIZE];
} wg_caller_t;

/* Its node or certificate name, or else its address. */
const char *wg_caller_name(const wg_caller_t *caller);

/* Decides what callers may do. A client is checked by the node that it is connected to, so the
 * checks hold wherever the records come from. */
typedef struct {
    /* `descriptor` is NULL for what concerns no one route. WG_OK or WG_DENIED. */
    wg_status_t (*check)(void *context, const wg_caller_t *caller, wg_capability_t capability,
                         const wg_descriptor_t *descriptor, wg_error_t *error);
    /* Optional. Takes a batch on its way to a client and returns what that client may see. */
    wg_batch_t *(*redact)(void *context, const wg_caller_t *caller,
                          const wg_descriptor_t *descriptor, wg_batch_t *batch);
    void *context;
} wg_guard_t;

/* Something that happened, for the audit trail and the debug streams. */
typedef struct {
    /* One of: audit, taint, ack, replay, topology, link, scheduler, mailbox, payload. */
    const char *topic;
    const char *what;        /* One word, such as "subscribed" or "denied". */
    const wg_route_t *route; /* May be NULL. */
    const char *who;         /* May be NULL. */
    const char *detail;      /* May be NULL. */
} wg_event_t;

struct wg_mesh {
    wg_loop_t *loop;
    wg_net_t *net;
    wg_store_t *store;
    char name[WG_NAME_SIZE];       /* Of the mesh. */
    char node[WG_NAME_SIZE];       /* Of this node. */
    char address[WG_ADDRESS_SIZE]; /* Where it listens; empty if it only dials out. */
    wg_membership_t *membership;
    wg_catalog_t *catalog;
    wg_guard_t guard;                                        /* Zero allows everything. */
    void (*observe)(void *context, const wg_event_t *event); /* May be NULL. */
    void *observer;

    struct wg_peers *peers;
    struct wg_routes *routes;
    struct wg_relay *relay;
    wg_map_t services;
    wg_list_t visitors;
};

typedef struct {
    wg_loop_t *loop;
    wg_net_t *net;
    wg_store_t *store;
    const char *name, *node;
    const char *address; /* NULL if it only dials out. */
} wg_mesh_spec_t;

wg_mesh_t *wg_mesh_create(const wg_mesh_spec_t *spec);
/* Close every reader and writer first. Says nothing to anyone, as in a crash. */
void wg_mesh_destroy(wg_mesh_t *mesh);

/* What the network brings. The mesh takes the pipe. */
void wg_mesh_accept(wg_mesh_t *mesh, wg_pipe_t *pipe);
void wg_mesh_datagram(wg_mesh_t *mesh, const char *from, wg_bytes_t bytes);

WG_NODISCARD wg_status_t wg_mesh_check(wg_mesh_t *mesh, const wg_caller_t *caller,
                                       wg_capability_t capability,
                                       const wg_descriptor_t *descriptor, wg_error_t *error);
void wg_mesh_event(wg_mesh_t *mesh, const wg_event_t *event);
