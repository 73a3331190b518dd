/* The running engine of a node. */
#pragma once

#include "node/engine/derivation.h"

/* The flow of a route that is derived on this node; else NULL. */
wg_derivation_t *wg_engine_find(const wg_node_t *node, const wg_route_t *route);
