/* Translates times from another node's clock by asking that node, so that no deadline depends on
 * two wall clocks agreeing. */
#pragma once

#include "links/peer_clock.h"
#include "node/node.h"

/* A time there is between `ns + least_ns` and `ns + most_ns` here. */
typedef struct {
    int64_t least_ns, most_ns;
} wg_clock_offset_t;

/* WG_UNAVAILABLE while it is asking: `waiter` then runs, unless it is cancelled. WG_GONE if that
 * node has restarted since, or does not answer. */
wg_status_t wg_clock_offset(wg_node_t *node, const char *other, uint64_t clock, wg_task_t *waiter,
                            wg_clock_offset_t *offset);
