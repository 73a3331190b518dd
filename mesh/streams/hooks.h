/* All that the owner does to a batch before it orders it: the route's hooks, and among them the
 * checks of its descriptor. */
#pragma once

#include "mesh/streams/routes.h"

/* Takes what `writer` writes, and leaves all that passes in `refusal->runs`. That must be empty,
 * with no error and nothing left out. */
void wg_hooks_run(const wg_party_t *writer, wg_batch_t *batch, wg_refusal_t *refusal);
