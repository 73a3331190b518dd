/* The inside of a writer. It passes batches to the home if this node is the owner, and otherwise
 * to a publication, which keeps them until the owner has settled them. */
#pragma once

#include "mesh/streams/home.h"

enum { WG_WAITING_MAX_BYTES = 16 << 20 };

/* Records before `sequence` are in the home before `cursor`, and in the store's `mark`. */
typedef struct {
    uint64_t sequence, mark;
    wg_cursor_t cursor, companion_cursor;
    uint64_t records; /* How many came since the item before. */
} wg_unsettled_t;

struct wg_writer {
    wg_party_t party;
    wg_write_spec_t spec;
    wg_write_state_t state;
    wg_descriptor_t *proposal;
    wg_queue_t waiting;
    wg_batch_t *overflow; /* The gap that ends `waiting`, while it is still growing. */
    int64_t watermark_ns, passed_watermark_ns;
    wg_publication_t *publication;
    WG_VECTOR(wg_unsettled_t) unsettled;
    wg_task_t synced;
};

/* For a visitor. Both are borrowed. */
wg_writer_t *wg_writer_open_for(wg_mesh_t *mesh, const wg_write_spec_t *spec,
                                const wg_caller_t *caller, const wg_credit_t *credit);
/* Whether `caller` may publish to a route so described. */
WG_NODISCARD wg_status_t wg_writer_permit(wg_mesh_t *mesh, const wg_caller_t *caller,
                                          const wg_descriptor_t *descriptor, wg_error_t *error);
