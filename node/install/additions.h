/* What programs add to a node's deployment file: routes, mailboxes, connections and loops. Each
 * addition is a JSON object shaped like a part of the file. */
#pragma once

#include "node/config/deployment.h"
#include "node/format/json.h"

/* Reads the file's `text` together with `additions`, an object of them by name. What they add has
 * line 0 as its position. All of it must run on `node`, because no other node hears of it. */
WG_NODISCARD wg_status_t wg_additions_read(const char *path, wg_bytes_t text, json_t *additions,
                                           const char *node, wg_deployment_t **out,
                                           wg_error_t *error);
