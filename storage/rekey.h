/* Finds the key of a chunk or a journal value that has lost it. The batches tell most of a key,
 * other keys suggest the rest, and the checksum, which covers the key, proves it. */
#pragma once

#include "storage/layout.h"

/* Zero knows no key. */
typedef struct {
    wg_map_t routes;  /* Each id that was seen. */
    wg_map_t serials; /* Of the journal values that are not lost. */
    uint64_t most_serial;
} wg_rekeyer_t;

/* Learns from any key, even a wrong or erased one; `kept` if its value is safe. */
void wg_rekeyer_learn(wg_rekeyer_t *rekeyer, wg_bytes_t key, bool kept);
bool wg_rekeyer_has_journal(const wg_rekeyer_t *rekeyer, wg_bytes_t key);
/* `bytes` may go on past the value and its checksum. False if no key fits. */
bool wg_rekeyer_find(wg_rekeyer_t *rekeyer, wg_bytes_t bytes, wg_store_key_t *key,
                     wg_bytes_t *value);
void wg_rekeyer_clear(wg_rekeyer_t *rekeyer);
