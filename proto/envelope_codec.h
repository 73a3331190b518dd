/* Between a record of a batch and a `ClosedEnvelope`. Nothing is lost either way; what an envelope
 * leaves empty, such as its trace id, comes back with its default. */
#pragma once

#include "core/model/columns.h"
#include "core/model/descriptor.h"
#include "proto/references.h"

/* The envelope of `record`, which is number `index` of `batch`. It lives in `arena`, which has no
 * limit, and borrows nothing. */
Wiregraph__V1__ClosedEnvelope *wg_envelope_of(const wg_descriptor_t *descriptor,
                                              const wg_batch_t *batch, uint64_t index,
                                              const wg_record_t *record, wg_arena_t *arena);

/* A batch of that one record. The envelope must be of the descriptor's route. */
WG_NODISCARD wg_status_t wg_envelope_to_batch(const wg_descriptor_t *descriptor,
                                              const Wiregraph__V1__ClosedEnvelope *envelope,
                                              wg_batch_t **out, wg_error_t *error);
