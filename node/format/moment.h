/* A moment as people type it. */
#pragma once

#include "core/base/text.h"

/* "1h" is that long before `now_utc_ns`. Otherwise a date, with or without a time, such as
 * "2025-06-01" or "2025-06-01 14:30:00.5+02:00"; it is UTC unless it names a zone. */
WG_NODISCARD wg_status_t wg_moment_parse(const char *text, int64_t now_utc_ns, int64_t *utc_ns,
                                         wg_error_t *error);
