/* A whole node inside the program, on threads of its own. Use it with wg_connect on its data
 * directory. It logs to standard error, and leaves the program's signals alone. */
#ifndef WIREGRAPH_EMBEDDED_H
#define WIREGRAPH_EMBEDDED_H

#include <wiregraph/status.h>

typedef struct wg_embedded wg_embedded_t;

/* As for `wiregraph run`. Only `data` is required. */
typedef struct {
    const char *data, *file, *node;
    const char *listen; /* HOST:PORT, or "none" to only dial out. */
    const char *join, *http, *log_level;
    uint64_t reserved[16];
} wg_embedded_spec_t;

/* Returns once the node is running. The spec is copied. */
WG_API WG_NODISCARD wg_status_t wg_embedded_start(const wg_embedded_spec_t *spec,
                                                  wg_embedded_t **out, wg_error_t *error);
/* Stops it cleanly. Accepts NULL. */
WG_API void wg_embedded_stop(wg_embedded_t *node);

#endif
