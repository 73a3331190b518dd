/* Fetches, from the route's other holders, records that this node's store cannot read. */
#pragma once

#include "mesh/streams/home.h"

typedef struct wg_repair wg_repair_t;

/* Whether `batch`, read from the home's log, is damage that another node may make good. */
bool wg_repair_applies(const wg_home_t *home, const wg_batch_t *batch);
/* Takes the gap. `wake` runs when there may be more. */
wg_repair_t *wg_repair_create(wg_home_t *home, wg_batch_t *gap, wg_task_t *wake);
/* The next batch of the gap's range, or NULL. What no holder has comes as a gap again. Once the
 * whole range has come as records, they are put back in the log. */
wg_batch_t *wg_repair_next(wg_repair_t *repair);
bool wg_repair_done(const wg_repair_t *repair);
/* Accepts NULL. */
void wg_repair_destroy(wg_repair_t *repair);
