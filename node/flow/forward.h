/* Passes a client's call to the node that can answer it. */
#pragma once

#include "mesh/calls.h"

/* Calls the same service on `node`, and answers `request` with the outcome. `forwards` holds the
 * calls that are under way. */
void wg_forward(wg_mesh_t *mesh, wg_list_t *forwards, const char *node, wg_lane_t lane,
                const char *service, wg_request_t *request);
/* Fails those that are. */
void wg_forwards_cancel(wg_list_t *forwards);
