/* The real network of a node: a ZeroMQ listener, UDP on the same port, and plain TCP to dial. */
#pragma once

#include "links/host/zmq_pipe.h"

typedef struct {
    wg_net_t net;
    wg_poller_t *poller;
    void *zmq;
    wg_dns_t resolver;
    wg_zmq_socket_t *listener;
    wg_watch_t udp;
    wg_endpoint_t endpoint;
    char address[WG_ADDRESS_SIZE]; /* As it was given, with the port chosen; empty if not listening.
                                    */

    /* Set these before the loop runs. */
    wg_accept_t *accept;
    void (*datagram)(void *context, const char *from, wg_bytes_t bytes);
    void *context;
} wg_network_t;

/* `listen` is NULL for a node that only dials out; port 0 takes a free one. Close the network
 * even after a failure. */
WG_NODISCARD wg_status_t wg_network_open(wg_network_t *network, wg_poller_t *poller,
                                         const char *listen, wg_error_t *error);
/* After every pipe of it. Accepts a zeroed one. */
void wg_network_close(wg_network_t *network);
