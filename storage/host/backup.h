/* A store as one file that any host can read back: see docs/storage.md. */
#pragma once

#include <stdio.h>

#include "storage/host/salvage.h"

/* Writes one committed state of the data directory's store, whose node may be running. `copied`
 * counts the values written, and those left out as damaged. */
WG_NODISCARD wg_status_t wg_backup_write(const char *directory, FILE *out, wg_verdict_t *copied,
                                         wg_error_t *error);
/* Checks a whole backup. With a `directory`, which the caller has locked, it then becomes the store
 * there, and `aside` says where the old one went. A failure changes nothing. */
WG_NODISCARD wg_status_t wg_backup_read(FILE *in, const char *directory, wg_verdict_t *copied,
                                        wg_path_t *aside, wg_error_t *error);
/* Whether the file can be read and begins as a backup does. */
bool wg_backup_is_at(const char *path);
