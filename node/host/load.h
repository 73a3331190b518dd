/* Reads what a command line names from disk. */
#pragma once

#include "node/config/deployment.h"

/* Appends a whole file, or standard input for "-". Fails with WG_INVALID past `limit_bytes`, or if
 * it cannot be read. */
WG_NODISCARD wg_status_t wg_file_load(const char *path, size_t limit_bytes, wg_buffer_t *out,
                                      wg_error_t *error);

/* Reads and checks a deployment file. A NULL `path` gives that of a node without one. */
WG_NODISCARD wg_status_t wg_deployment_load(const char *path, wg_deployment_t **out,
                                            wg_error_t *error);
