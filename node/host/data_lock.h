/* A data directory serves one process at a time. */
#pragma once

#include "core/base/status.h"

/* Makes the directory if need be. The lock lasts until `*fd` is closed; that is -1 on failure. */
WG_NODISCARD wg_status_t wg_data_lock(const char *data, int *fd, wg_error_t *error);
