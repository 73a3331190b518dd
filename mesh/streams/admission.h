/* What the owner does to published records before it orders them. */
#pragma once

#include "core/model/descriptor.h"

/* Takes a batch of records. Fills in the times and keys that the descriptor takes from fields
 * and, with `validate`, checks every payload against the schema. After a failure it returns the
 * records before the bad one, or NULL. */
wg_batch_t *wg_admission_apply(const wg_descriptor_t *descriptor, wg_batch_t *batch, bool validate,
                               wg_error_t *error);
