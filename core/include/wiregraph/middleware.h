/* Steps that each record passes on a route or an edge; docs/routes.md says what each does. */
#ifndef WIREGRAPH_MIDDLEWARE_H
#define WIREGRAPH_MIDDLEWARE_H

#include <wiregraph/operators.h>

/* Beside each, the members of wg_middleware_t that it reads. */
typedef enum {
    WG_STEP_VALIDATE = 1, /* that, otherwise */
    WG_STEP_REPAIR_TIME,  /* duration_ns */
    WG_STEP_DEADLINE,     /* duration_ns */
    WG_STEP_IDEMPOTENT,   /* field, or NULL for the payload of raw bytes; window */
    WG_STEP_REDACT,       /* fields */
    WG_STEP_RATE,         /* duration_ns */
    WG_STEP_CORRELATE,    /* field */
    WG_STEP_METRIC,       /* name */
    WG_STEP_MAX_JUMP,     /* duration_ns, confirm. For routes only, as are the next two. */
    WG_STEP_WATERMARK,    /* duration_ns */
    WG_STEP_COMPRESS,     /* level */
    WG_STEP_OPERATOR,     /* op, spec */
} wg_step_kind_t;

/* Zero rejects where there is a publisher, and drops elsewhere. */
typedef enum { WG_ELSE_REJECT = 1, WG_ELSE_DROP, WG_ELSE_MARK } wg_otherwise_t;

/* Zero stands for the default. A list of these ends with a `kind` of zero. */
typedef struct {
    wg_step_kind_t kind;
    wg_otherwise_t otherwise;
    const char *that; /* An expression. */
    int64_t duration_ns;
    const char *field, *name;
    const char *const *fields; /* Ending with NULL. */
    const wg_operator_t *op;
    const void *spec; /* Of the operator's own type. */
    uint32_t window, confirm, level;
    uint64_t reserved[4];
} wg_middleware_t;

/* A list in place: WG_MIDDLEWARE({WG_STEP_VALIDATE, .that = "x > 0"}, {.kind = WG_STEP_COMPRESS})
 */
#define WG_MIDDLEWARE(...) ((const wg_middleware_t[]){__VA_ARGS__, {0}})

#endif
