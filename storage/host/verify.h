/* Finding damage in a store. LMDB trusts its pages, so a damaged one can crash whoever reads it:
 * the reading is done by a child process. */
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
