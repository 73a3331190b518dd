/* The files of node/console/assets, which the build puts into the program. */
#pragma once

#include "core/base/status.h"

typedef struct {
    const char *path; /* Such as "/index.html". */
    wg_bytes_t content;
} wg_asset_t;

/* Ends with {0}. */
extern const wg_asset_t wg_assets[];
