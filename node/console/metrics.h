/* One node's figures in the text format of Prometheus. */
#pragma once

#include "node/node.h"

/* Leaves out the routes that `caller` may not debug. */
void wg_metrics_write(wg_node_t *node, const wg_caller_t *caller, wg_buffer_t *out);
