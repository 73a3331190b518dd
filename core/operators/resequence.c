/* Puts records in order of time. The sorting is the pipeline's own; see WG_SORTED. */
#include "core/operators/internal.h"

typedef wg_resequence_spec_t spec_t;

static const wg_parameter_t PARAMETERS[] = {
    WG_PARAMETER("lateness", DURATION, timing.lateness_ns, WG_TUNING),
    WG_PARAMETER("idle", DURATION, timing.idle_ns, WG_TUNING),
    WG_PARAMETER("late", OUTPUT, timing.late, WG_TUNING),
    WG_PARAMETER("budget", SIZE, budget_bytes, WG_TUNING),
    {0},
};

static wg_status_t validate_order(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    setup->budget_bytes = spec->budget_bytes;
    return wg_setup_timing(setup, &spec->timing, WG_SORTED, error);
}

static wg_status_t validate(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    setup->adds = WG_ORDER_RESEQUENCED;
    setup->repairs = WG_ORDER_POSSIBLY_OUT_OF_ORDER | WG_ORDER_KEYED;
    setup->proof = "it holds each record until the watermark passes, and sets late ones aside";
    return validate_order(setup, spec, error);
}

static wg_status_t validate_merge(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    wg_setup_explain(setup, "class", "repartition");
    wg_setup_explain(setup, "reason",
                     "the results of %zu partitions are merged here in order of time",
                     setup->input_count);
    return validate_order(setup, spec, error);
}

const wg_operator_t wg_op_resequence = {WG_OPERATOR_ABI,      "resequence",
                                        PARAMETERS,           sizeof(spec_t),
                                        .validate = validate, .process = wg_stage_emit};
const wg_operator_t wg_op_merge = {
    WG_OPERATOR_ABI,         "merge", PARAMETERS, sizeof(spec_t), .validate = validate_merge,
    .process = wg_stage_emit};
