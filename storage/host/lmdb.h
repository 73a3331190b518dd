/* The key/value backend of a real node: LMDB, committed by a thread of its own. */
#pragma once

#include "core/base/host/poller.h"
#include "storage/store.h"

/* Opens or makes the store in the data directory, which the caller has locked. A damaged one is
 * set aside, never deleted, and what is readable is salvaged. Call before any thread starts. */
WG_NODISCARD wg_status_t wg_lmdb_open(wg_poller_t *poller, const char *directory, wg_kv_t **out,
                                      wg_error_t *error);
/* Waits for a commit in progress. After wg_store_destroy. Accepts NULL. */
void wg_lmdb_close(wg_kv_t *kv);
