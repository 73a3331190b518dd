/* Batches whose columns are one zstd frame. Only nodes hold them: between an owner's writers and
 * the readers on any node, so they take less of disks and links. */
#pragma once

#include "core/model/batch.h"

bool wg_batch_is_compressed(const wg_batch_t *batch);
/* Each takes a batch and returns it or another. The first leaves what would not shrink. The
 * second gives a damaged gap for what it cannot expand. */
wg_batch_t *wg_batch_compress(wg_batch_t *batch, int level);
wg_batch_t *wg_batch_expand(wg_batch_t *batch);
