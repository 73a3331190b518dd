/* On the owner of a lazy route: moves each record's payload to the route of its chunks, and leaves
 * the header with a reference. Both are staged together, so they are acknowledged together. */
#pragma once

#include "mesh/streams.h"
#include "node/payload/reference.h"

typedef struct wg_splitter wg_splitter_t;

/* Borrows the descriptor. */
wg_splitter_t *wg_splitter_create(wg_mesh_t *mesh, const wg_descriptor_t *descriptor);
/* Accepts NULL. */
void wg_splitter_destroy(wg_splitter_t *self);
