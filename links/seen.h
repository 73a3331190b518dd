/* Deduplication by identity: how far each of the latest producers has got. Zero is empty. */
#pragma once

#include "core/model/batch.h"

enum { WG_SEEN_PRODUCERS = 256 };

typedef struct {
    uint64_t incarnation, next_sequence;
} wg_seen_producer_t;

typedef WG_VECTOR(wg_seen_producer_t) wg_seen_t;

/* Takes a batch and returns the part that is new, or NULL. Records before `at_least` count as
 * seen. A gap that no producer wrote passes. */
wg_batch_t *wg_seen_filter(wg_seen_t *seen, wg_batch_t *batch, uint64_t at_least);
/* The same for one record: whether it is new. It is seen from then on. */
bool wg_seen_take(wg_seen_t *seen, uint64_t incarnation, uint64_t sequence);
/* Takes back what was refused, so that it is not mistaken for a repeat. */
void wg_seen_rewind(wg_seen_t *seen, uint64_t incarnation, uint64_t next_sequence);
