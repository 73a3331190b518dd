#include "node/devices/retry.h"

#include <math.h>

/* Even an immediate retry must not spin. */
#define LEAST_DELAY_NS WG_MS(20)

const char *const wg_retry_mode_names[] = {
    "", "none", "immediate", "fixed_backoff", "exponential_backoff", "manual_only", NULL};

wg_status_t wg_retry_read(wg_yaml_t *yaml, wg_retry_t *retry, wg_error_t *error)
{
    yaml = wg_yaml_get(yaml, "retry");
    bool detailed = yaml && yaml->kind == WG_YAML_MAP;
    int mode = (int)retry->mode;
    WG_TRY(wg_yaml_enum(yaml, detailed ? "mode" : NULL, wg_retry_mode_names, &mode, error));
    retry->mode = (wg_retry_mode_t)mode;
    if (!detailed || mode == WG_RETRY_NONE || mode == WG_RETRY_MANUAL_ONLY)
        return WG_OK;
    WG_TRY(wg_yaml_u32(yaml, "max_attempts", 0, UINT32_MAX, &retry->max_attempts, error));
    if (mode == WG_RETRY_IMMEDIATE)
        return WG_OK;
    WG_TRY(wg_yaml_duration(yaml, "backoff", &retry->initial_backoff_ns, error));
    if (mode == WG_RETRY_EXPONENTIAL_BACKOFF)
        WG_TRY(wg_yaml_duration(yaml, "max_backoff", &retry->max_backoff_ns, error));
    WG_TRY(wg_yaml_number(yaml, "jitter", &retry->jitter, error));
    if (retry->jitter < 0 || retry->jitter > 1)
        return wg_yaml_fail(wg_yaml_peek(yaml, "jitter"), error, "'jitter' runs from 0 to 1");
    return WG_OK;
}

int64_t wg_retry_delay(const wg_retry_t *retry, uint32_t attempts, wg_loop_t *loop)
{
    if (retry->mode == WG_RETRY_NONE || retry->mode == WG_RETRY_MANUAL_ONLY ||
        (retry->max_attempts && attempts >= retry->max_attempts))
        return WG_NEVER;
    double delay_ns = retry->mode == WG_RETRY_IMMEDIATE ? 0 : (double)retry->initial_backoff_ns;
    if (retry->mode == WG_RETRY_EXPONENTIAL_BACKOFF && attempts > 1)
        delay_ns = fmin(ldexp(delay_ns, (int)WG_MIN(attempts - 1, 62)),
                        fmax(delay_ns, (double)retry->max_backoff_ns));
    delay_ns *= 1 - retry->jitter * (double)(wg_random(loop) >> 11) * 0x1p-53;
    return WG_MAX((int64_t)delay_ns, LEAST_DELAY_NS);
}
