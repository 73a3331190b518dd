/* A node's listener: pipes over TCP, on one ZMQ_STREAM socket. */
#pragma once

#include "links/host/address.h"
#include "links/host/sockets.h"

typedef struct wg_zmq_socket wg_zmq_socket_t;

/* If the endpoint's port is 0, it is set to the one chosen. Accepted pipes cannot pause. */
WG_NODISCARD wg_status_t wg_zmq_listen(wg_poller_t *poller, void *zmq, wg_endpoint_t *endpoint,
                                       wg_accept_t *accept, void *context, wg_zmq_socket_t **out,
                                       wg_error_t *error);
/* After the pipes that it accepted. Accepts NULL. */
void wg_zmq_listener_destroy(wg_zmq_socket_t *listener);
