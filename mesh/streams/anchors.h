/* UTC for records that a node took before it knew the time. The first anchor of such a run is
 * stored under the run's clock, and applied when the records are read. */
#pragma once

#include "core/model/batch.h"
#include "storage/store.h"

struct wg_anchors *wg_anchors_create(wg_loop_t *loop, wg_store_t *store);
void wg_anchors_destroy(struct wg_anchors *anchors);

/* Gives an unshared batch this node's clock and the present time. */
void wg_anchors_stamp(struct wg_anchors *anchors, wg_batch_t *batch);
/* Sees each batch that this node stores. The anchor of another node's run comes with the first
 * dated batch of that run, on any route. */
void wg_anchors_learn(struct wg_anchors *anchors, const wg_batch_t *batch);
/* Takes a batch, and returns it or a copy that has its UTC time and WG_TIME_REPAIRED. */
wg_batch_t *wg_anchors_repair(struct wg_anchors *anchors, wg_batch_t *batch);
