/* A chain of middleware as it is read from the file. Internal to middleware. */
#pragma once

#include "core/expression/expression.h"
#include "node/flow/middleware.h"

typedef enum {
    WG_STEP_VALIDATE,
    WG_STEP_REPAIR_TIME,
    WG_STEP_DEADLINE,
    WG_STEP_IDEMPOTENT,
    WG_STEP_REDACT,
    WG_STEP_RATE,
    WG_STEP_CORRELATE,
    WG_STEP_METRIC,
    WG_STEP_WATERMARK,
    WG_STEP_COMPRESS,
} wg_step_kind_t;

typedef enum { WG_ELSE_REJECT, WG_ELSE_DROP, WG_ELSE_MARK } wg_otherwise_t;

typedef struct {
    wg_step_kind_t kind;
    const char *text; /* The condition, or the metric's name. */
    const wg_expression_t *condition;
    wg_otherwise_t otherwise;
    int64_t ns;
    int field; /* -1 for none. */
    uint32_t window;
    bool redacted[WG_FIELDS_MAX];
} wg_step_t;

struct wg_chain_plan {
    const wg_schema_t *schema;
    int zstd_level;
    int64_t lateness_ns;
    size_t count;
    wg_step_t steps[];
};
