/* The retry policy of a link or a command (RFC 11.1.1). */
#pragma once

#include "core/base/loop.h"
#include "node/config/yaml.h"

/* The numbers are those of the wire's RetryMode. */
typedef enum {
    WG_RETRY_NONE = 1,
    WG_RETRY_IMMEDIATE,
    WG_RETRY_FIXED_BACKOFF,
    WG_RETRY_EXPONENTIAL_BACKOFF,
    WG_RETRY_MANUAL_ONLY,
} wg_retry_mode_t;

/* By number, as wg_yaml_enum takes them. */
extern const char *const wg_retry_mode_names[];

typedef struct {
    wg_retry_mode_t mode;
    uint32_t max_attempts; /* 0 for no limit. */
    int64_t initial_backoff_ns, max_backoff_ns;
    double jitter; /* The share of each wait that is random. */
} wg_retry_t;

/* Reads the key `retry`, a mode or a map, over the defaults in `retry`. */
WG_NODISCARD wg_status_t wg_retry_read(wg_yaml_t *yaml, wg_retry_t *retry, wg_error_t *error);
/* How long to wait after that many attempts have failed, or WG_NEVER to give up. */
int64_t wg_retry_delay(const wg_retry_t *retry, uint32_t attempts, wg_loop_t *loop);
