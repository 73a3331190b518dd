/* The sockets at the two ends of a mixer. */
#pragma once

#include "core/base/host/poller.h"
#include "core/model/columns.h"
#include "links/host/address.h"
#include "node/ais/plan.h"
#include "node/node.h"

/* A bound socket of that type. One for IPv6 takes only IPv6. Refuses an address beyond loopback
 * unless the node may listen there. */
WG_NODISCARD wg_status_t wg_ais_bind(wg_node_t *node, const char *address, int type, int *fd,
                                     wg_error_t *error);
wg_ip_t wg_endpoint_ip(const wg_endpoint_t *endpoint);

/* Counts under ais_KIND_total{mixer, end, what}. The counters live as long as the node. */
typedef struct {
    wg_loop_t *loop;
    const char *kind, *mixer;
    char end[WG_NAME_SIZE];
    wg_map_t counters;
} wg_ais_tally_t;

void wg_ais_count(wg_ais_tally_t *tally, const char *what, uint64_t count);
/* Adds each to a JSON object. */
void wg_ais_tally_report(const wg_ais_tally_t *tally, json_t *object);

/* Connections to a TCP port. */
typedef struct wg_ais_peer {
    wg_link_t link;
    wg_pipe_t *pipe;
    struct wg_ais_acceptor *acceptor;
    wg_buffer_t partial;
} wg_ais_peer_t;

/* Set the first four members and zero the rest. */
typedef struct wg_ais_acceptor {
    const wg_allow_list_t *allowed;
    wg_ais_tally_t *tally;
    void (*received)(void *context, wg_ais_peer_t *peer, wg_bytes_t bytes); /* May be NULL. */
    void *context;
    wg_watch_t watch;
    wg_task_t resume;
    wg_list_t peers;
} wg_ais_acceptor_t;

WG_NODISCARD wg_status_t wg_ais_acceptor_start(wg_ais_acceptor_t *acceptor, wg_node_t *node,
                                               const char *address, wg_error_t *error);
/* Safe if it never started. */
void wg_ais_acceptor_stop(wg_ais_acceptor_t *acceptor);
void wg_ais_peer_close(wg_ais_peer_t *peer);

/* A listener writes each datagram or line to its route, with the sender as the key. */
typedef struct wg_ais_listener wg_ais_listener_t;

WG_NODISCARD wg_status_t wg_ais_listener_create(wg_node_t *node, const wg_ais_plan_t *mixer,
                                                const wg_ais_input_plan_t *plan,
                                                wg_ais_listener_t **out, wg_error_t *error);
/* Takes what its socket still holds. */
void wg_ais_listener_drain(wg_ais_listener_t *listener);
/* Accepts NULL. */
void wg_ais_listener_destroy(wg_ais_listener_t *listener);
const wg_ais_tally_t *wg_ais_listener_tally(const wg_ais_listener_t *listener);

/* A target sends the records of the dispatch route whose key has its number. It never waits. */
typedef struct wg_ais_target wg_ais_target_t;

WG_NODISCARD wg_status_t wg_ais_target_create(wg_node_t *node, const wg_ais_plan_t *mixer,
                                              size_t number, wg_ais_target_t **out,
                                              wg_error_t *error);
void wg_ais_target_send(wg_ais_target_t *target, const wg_batch_t *batch);
/* Accepts NULL. */
void wg_ais_target_destroy(wg_ais_target_t *target);
const wg_ais_tally_t *wg_ais_target_tally(const wg_ais_target_t *target);
