/* Reads a damaged LMDB file page by page, trusting none. LMDB itself gives up on all that lies
 * under a bad page, or crashes on it. */
#pragma once

#include "storage/kv.h"

typedef enum {
    WG_FOUND_CURRENT,  /* In the last committed state. */
    WG_FOUND_DOUBTFUL, /* Perhaps replaced or erased since. */
    WG_FOUND_FREED,    /* Certainly so. Only its key is given. */
    WG_FOUND_KEYLESS,  /* The whole pages of a large value whose key was lost. These come last. */
} wg_found_t;

/* Nothing is checked, and a value may come twice. `stored` is empty if it cannot be read, and
 * both last only for the call. Returns whether the value is sound. */
typedef bool wg_found_visit_t(void *context, wg_found_t how, wg_bytes_t key, wg_bytes_t stored);

/* Fails only if the file cannot be opened. A sector that cannot be read counts as damage. */
WG_NODISCARD wg_status_t wg_pages_comb(const char *path, wg_found_visit_t *visit, void *context,
                                       wg_error_t *error);
/* Whether the file's two headers fit it and name consecutive commits. LMDB checks little of them,
 * and may silently take the older. A file that cannot be opened is not taken for damaged. */
bool wg_pages_headers_agree(const char *path);
