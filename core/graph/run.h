/* Runs: a quicker way through stateless steps into a window.
 *
 * Between two closings of a window, records only add to cells and nothing is emitted. So they can
 * go through each step together, as columns. Any other record ends the run and goes through
 * `process` alone. The results are the same either way. */
#pragma once

#include "core/expression/expression.h"
#include "core/model/columns.h"

typedef struct {
    wg_field_table_t table;
    /* By row: */
    int64_t time_ns[WG_RUN_MAX];
    wg_taints_t taints[WG_RUN_MAX];
    const wg_bytes_t *keys;
    const wg_address_t *roots; /* NULL, or with no route, where the record is its own. */
    wg_address_t first;        /* Of row 0. */
} wg_run_t;

/* The ancestry of a record that was read at `address`. `root` may be NULL, or have no route. */
static inline void wg_ancestry_begin(wg_ancestry_t *ancestry, wg_address_t address,
                                     const wg_address_t *root)
{
    root = root && root->route_id ? root : &address;
    ancestry->count = 1;
    ancestry->root_route = root->route_id;
    ancestry->root_epoch = root->at.epoch;
    ancestry->root_offset = root->at.offset;
    ancestry->ranges[0] = (struct wg_range){address.route_id, address.at.epoch, address.at.offset,
                                            address.at.offset + 1};
}

typedef struct {
    int64_t start_ns, end_ns; /* The end is not in it. */
} wg_time_range_t;

/* What a built-in operator does with a run. It has either `transform` or the two after it. */
typedef struct {
    /* The columns of room that it takes; WG_NO_COLUMNS or more if it cannot take runs. */
    size_t (*columns)(const void *config);
    /* Drops rows or changes fields, as `process` would. */
    void (*transform)(const void *config, wg_field_table_t *table);
    /* From when a record is on time for that watermark, to the earliest time at which a cell for
     * such a record can be due. */
    wg_time_range_t (*calm)(wg_stage_t *stage, int64_t watermark_ns);
    /* As `process` for each row, while no cell falls due. */
    void (*absorb)(wg_stage_t *stage, wg_run_t *run);
} wg_shortcut_t;

/* wg_cell_put for up to WG_RUN_MAX keys, whose cells must be absent or of that size already. */
void wg_cell_put_each(wg_stage_t *stage, const wg_bytes_t *keys, size_t count, size_t size,
                      wg_cell_t **out);
