/* The built-in operators and their specs, for wg_stream_apply of graph.h. docs/operators.md says
 * what each does. In every spec, zero is the default. */
#ifndef WIREGRAPH_OPERATORS_H
#define WIREGRAPH_OPERATORS_H

#include <wiregraph/operator.h>

/* Lists in place: WG_NAMES("id"), WG_ASSIGN({"n", "count"}, {"top", "max(x)"}). */
#define WG_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define WG_ASSIGN(...) ((const wg_assignment_t[]){__VA_ARGS__, {NULL, NULL}})

/* The state of an operator that works key by key. */
typedef struct {
    const char *const *key; /* Fields. NULL for the input's key; an empty list for none. */
    uint64_t budget_bytes;  /* 0 for 64 MiB. */
    uint64_t reserved[2];
} wg_keying_t;

typedef struct {
    const char *when;
    uint64_t reserved[4];
} wg_filter_spec_t;

/* Of `map`, which gives just these fields, and `set`, which keeps the others. */
typedef struct {
    const wg_assignment_t *fields;
    uint64_t reserved[4];
} wg_map_spec_t;

typedef struct {
    wg_taints_t marks;
    const char *when; /* NULL for every record. */
    uint64_t reserved[4];
} wg_taint_spec_t;

typedef struct {
    const char *field;
    double alpha;
    wg_keying_t keying;
    int64_t forget_ns; /* A key silent for this much event time starts anew. 0 for never. */
    uint64_t reserved[4];
} wg_ewma_spec_t;

/* Of `scan`, `reduce` (no `state`) and `stateful_map` (with `emit`). */
typedef struct {
    const wg_assignment_t *state, *update, *emit;
    const char *when;
    wg_keying_t keying;
    int64_t forget_ns;
    uint64_t reserved[4];
} wg_fold_spec_t;

typedef struct {
    const wg_assignment_t *fields;
    uint64_t every; /* Emits and starts anew after this many. 0 emits running totals. */
    wg_keying_t keying;
    int64_t forget_ns;
    uint64_t reserved[4];
} wg_aggregate_spec_t;

typedef struct {
    const char *value;
    double low, high;
    const char *into; /* The bool field that it adds; NULL for "on". */
    wg_keying_t keying;
    int64_t forget_ns;
    uint64_t reserved[4];
} wg_hysteresis_spec_t;

typedef struct {
    int64_t quiet_ns;
    wg_keying_t keying;
    wg_timing_t timing; /* `idle_ns` is `quiet_ns` unless set. */
    uint64_t reserved[4];
} wg_debounce_spec_t;

typedef struct {
    int64_t period_ns;
    uint64_t count; /* Records that pass in a period; 0 for 1. */
    wg_keying_t keying;
    wg_time_basis_t basis;
    uint64_t reserved[4];
} wg_throttle_spec_t;

/* One of `period_ns` and `one_in`. */
typedef struct {
    int64_t period_ns;
    uint64_t one_in;
    wg_keying_t keying;
    wg_timing_t timing;
    uint64_t reserved[4];
} wg_sample_spec_t;

typedef struct {
    int64_t within_ns;
    const char *const *by; /* Fields; NULL for the whole payload. */
    uint64_t budget_bytes;
    wg_time_basis_t basis;
    uint64_t reserved[4];
} wg_dedupe_spec_t;

typedef struct {
    wg_timing_t timing;
    uint64_t budget_bytes;
    uint64_t reserved[4];
} wg_resequence_spec_t;

typedef enum { WG_ACCUMULATE, WG_DISCARD } wg_after_trigger_t;

/* Tumbling with `width_ns`, sliding with `slide_ns` too, or sessions with `gap_ns` alone. */
typedef struct {
    const wg_assignment_t *aggregate;
    int64_t width_ns, slide_ns, gap_ns;
    uint64_t trigger_records; /* An early result after this many; 0 for none. */
    wg_after_trigger_t after_trigger;
    wg_keying_t keying;
    wg_timing_t timing;
    uint64_t reserved[4];
} wg_window_spec_t;

/* What all joins take. */
typedef struct {
    wg_readable_t with;
    const char *const *on, *const *with_on; /* NULL for the key of each, or `on` for both. */
    const wg_assignment_t *select;          /* NULL for the fields of both. */
    uint64_t budget_bytes;
    wg_timing_t timing;
    uint64_t reserved[2];
} wg_pairing_t;

/* Of `join` (`within_ns`) and `interval_join` (`before_ns`, `after_ns`). */
typedef struct {
    wg_pairing_t pairing;
    int64_t within_ns, before_ns, after_ns;
    const char *const *repartition; /* One partition on each of these nodes. */
    bool unsafe_cross;
    uint64_t reserved[4];
} wg_join_spec_t;

typedef enum { WG_MISSING_DROP, WG_MISSING_KEEP } wg_missing_t;

/* Of `lookup_join` and `mirror_join` (with `version`). */
typedef struct {
    wg_pairing_t pairing;
    const char *version;
    wg_missing_t missing;
    bool as_of; /* Sees the table as it was at the record's event time. */
    uint64_t reserved[4];
} wg_lookup_spec_t;

typedef struct {
    wg_keying_t keying;
    bool by_time; /* A record does not replace a row with a later event time. */
    uint64_t reserved[4];
} wg_materialize_spec_t;

/* Of the four clock operators. Only `affine_clock_repair` takes more than `to`: it gives
 * time + offset + (time - origin) * drift / 1e6. */
typedef struct {
    const char *to; /* The clock domain of the output. */
    int64_t offset_ns, origin_ns;
    double drift_ppm;
    uint64_t reserved[4];
} wg_clock_spec_t;

WG_API const wg_operator_t wg_op_filter, wg_op_map, wg_op_set, wg_op_taint, wg_op_ewma, wg_op_scan,
    wg_op_reduce, wg_op_stateful_map, wg_op_aggregate, wg_op_hysteresis, wg_op_debounce,
    wg_op_throttle, wg_op_sample, wg_op_dedupe, wg_op_resequence, wg_op_window, wg_op_join,
    wg_op_interval_join, wg_op_lookup_join, wg_op_mirror_join, wg_op_materialize,
    wg_op_pass_through_clock, wg_op_affine_clock_repair, wg_op_watermark_alignment,
    wg_op_unsafe_clock_merge;

#endif
