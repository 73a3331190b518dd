/* Reaching a node that only dials out. It keeps a `relay.wait` call open at its relay. Whoever
 * wants it sends the relay a Tunnel frame; the call returns a ticket; the node dials the relay
 * with that ticket; and the relay splices the two connections. TLS runs end to end inside. */
#pragma once

#include "links/session.h"
#include "mesh/mesh.h"

struct wg_relay *wg_relay_create(wg_mesh_t *mesh);
void wg_relay_destroy(struct wg_relay *relay);

/* A pipe to `node` through `via`, which may be this node; NULL if there is no way to that. */
wg_pipe_t *wg_relay_dial(struct wg_relay *relay, const char *via, const char *node);
/* On the relay: takes a pipe whose first frame was `tunnel`. */
void wg_relay_accept(struct wg_relay *relay, wg_pipe_t *pipe, const Wiregraph__V1__Tunnel *tunnel,
                     wg_bytes_t unread);
