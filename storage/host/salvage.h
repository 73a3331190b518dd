/* Finding damage in a store, and saving what it spared. LMDB trusts its pages, so a damaged one can
 * crash whoever reads it: all reading here is done by child processes. */
#pragma once

#include "storage/host/environment.h"

typedef struct {
    uint64_t values, bytes; /* That are sound. */
    uint64_t bad_values;    /* Whose checksum is wrong. */
    uint64_t format;        /* 0 if unknown. */
    bool broken;            /* LMDB's own structure is. */
} wg_verdict_t;

/* Reads and checks every value in a store's folder. Fails only if it cannot tell. */
WG_NODISCARD wg_status_t wg_store_verify(const char *folder, wg_environment_mode_t mode,
                                         wg_verdict_t *verdict, wg_error_t *error);

/* Verifies the store of a data directory unless it was closed cleanly. A damaged one becomes
 * `store.damaged.N`, and a new one takes its place with all that could be read. */
WG_NODISCARD wg_status_t wg_salvage_if_needed(wg_loop_t *loop, const char *directory,
                                              wg_error_t *error);

/* The folder of a data directory in which a store's successor is built. */
#define WG_NEW_STORE "store.new"

/* Tells the next start that records may be missing from the end of any log. */
WG_NODISCARD wg_status_t wg_store_put_in_doubt(const char *folder, wg_error_t *error);
/* Puts WG_NEW_STORE in the store's place. The old one becomes `aside`, `store.KIND.N`; that is
 * empty if there was none. */
WG_NODISCARD wg_status_t wg_store_replace(const char *directory, const char *kind, wg_path_t *aside,
                                          wg_error_t *error);
