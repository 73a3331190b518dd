/* Saving what damage has spared of a store. */
#pragma once

#include "storage/host/verify.h"

/* Verifies the store of a data directory unless it was closed cleanly. A damaged one becomes
 * `store.damaged.N`, and a new one takes its place with all that could be read. */
WG_NODISCARD wg_status_t wg_salvage_if_needed(wg_loop_t *loop, const char *directory,
                                              wg_error_t *error);

/* The folder of a data directory in which a store's successor is built. */
#define WG_NEW_STORE "store.new"

/* Puts WG_NEW_STORE in the store's place. The old one becomes `aside`, `store.KIND.N`; that is
 * empty if there was none. */
WG_NODISCARD wg_status_t wg_store_replace(const char *directory, const char *kind, wg_path_t *aside,
                                          wg_error_t *error);
