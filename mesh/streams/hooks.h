/* All that the owner does to a batch before it orders it: the route's hooks, and among them the
 * checks of its descriptor. */
#pragma once

#include "mesh/streams/routes.h"

/* As a wg_admit_t, for what `writer` writes. `refusal` need not be set. */
wg_batch_t *wg_hooks_run(const wg_party_t *writer, wg_batch_t *batch, wg_refusal_t *refusal);
