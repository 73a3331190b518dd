/* The channels to other nodes, and the way to each. Internal; see calls.h for their use. */
#pragma once

#include "mesh/calls.h"

struct wg_peers *wg_peers_create(wg_mesh_t *mesh);
/* Once the membership exists, and before it goes. */
void wg_peers_watch(struct wg_peers *peers);
void wg_peers_unwatch(struct wg_peers *peers);
void wg_peers_destroy(struct wg_peers *peers);

/* Lives as long as the mesh. */
wg_budget_t *wg_peers_budget(struct wg_peers *peers, const char *node);
/* A new pipe to the listener at `address`, secured if the mesh is. `node` may be NULL. */
wg_pipe_t *wg_peers_dial(wg_mesh_t *mesh, const char *address, const char *node);
