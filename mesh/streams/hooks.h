/* All that the owner does to a batch before it orders it: the route's hooks, and among them the
 * checks of its descriptor. */
#pragma once

#include "mesh/streams/routes.h"

/* Takes what `writer` writes, and gives what passes: the batches in `refusal->runs`, and then the
 * result, which may be NULL. `refusal` must have no runs, no error and nothing left out. */
wg_batch_t *wg_hooks_run(const wg_party_t *writer, wg_batch_t *batch, wg_refusal_t *refusal);
