/* Opening lazy payloads. Each opening reserves its size from the node's byte credit, and waits its
 * turn while that is spent. Metadata flows on whatever happens here. */
#pragma once

#include "mesh/calls.h"
#include "mesh/streams.h"
#include "node/payload/reference.h"
#include "node/query/provider.h"

enum { WG_OPEN_CREDIT_BYTES = 32 << 20, WG_OPENINGS_MAX = 1024 };

typedef struct wg_payload_opening wg_payload_opening_t;

typedef struct {
    wg_mesh_t *mesh;
    wg_list_t waiting, running;
    uint64_t reserved_bytes, granted_bytes, largest_reservation, waits;
    int64_t opened_ns, waited_ns;
    wg_route_t route; /* Of the last opening. */
} wg_openings_t;

/* Those of a node, from its start to its end. */
wg_openings_t *wg_openings_of(const wg_node_t *node);

/* Fetches the payload of a `PayloadRef` and checks its size and digest. `opened` comes from the
 * loop, with WG_GONE once the lease has lapsed, and the opening is freed when it returns.
 * `caller` is NULL for a part of the deployment; it is copied. */
wg_payload_opening_t *wg_payload_open(wg_openings_t *openings, wg_bytes_t ref,
                                      const wg_caller_t *caller, wg_replied_t *opened,
                                      void *context);
/* Before `opened`. Accepts NULL. */
void wg_opening_cancel(wg_payload_opening_t *self);
/* Fails all that are under way. */
void wg_openings_abort(wg_openings_t *openings);
void wg_openings_report(void *context, wg_facts_t *facts);
