/* The four ways from one clock domain to another (RFC 10.2), and time taken from a field. */
#include <math.h>

#include "core/operators/internal.h"

typedef wg_clock_spec_t spec_t;

/* A clock that falls back by this much has been reset. */
#define RESET_NS WG_SECONDS(60)

static int64_t bounded(double time_ns)
{
    return (int64_t)llround(fmax(-(double)WG_TIME_MAX_NS, fmin(time_ns, (double)WG_TIME_MAX_NS)));
}

static int64_t shifted(int64_t time_ns, int64_t offset_ns)
{
    int64_t sum_ns;
    if (__builtin_add_overflow(time_ns, offset_ns, &sum_ns))
        sum_ns = offset_ns;
    return wg_time_bound(sum_ns);
}

static wg_status_t leads_to(wg_setup_t *setup, const spec_t *spec, wg_error_t *error)
{
    setup->output_clock = spec->to;
    wg_setup_step(setup)->metadata_only = true;
    return wg_setup_blame(setup, &spec->to, NULL, wg_name_check("the clock", spec->to, error));
}

static const wg_parameter_t DOMAIN_ONLY[] = {WG_PARAMETER("to", TEXT, to, WG_REQUIRED), {0}};

static wg_status_t validate_pass(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    if (!setup->clock || strcmp(setup->clock, spec->to) != 0)
        return wg_setup_fail(setup, &spec->to, error,
                             "the input's clock is '%s', not '%s'; use affine_clock_repair, "
                             "watermark_alignment or unsafe_clock_merge",
                             setup->clock ? setup->clock : WG_MIXED_CLOCKS, spec->to);
    return leads_to(setup, spec, error);
}

const wg_operator_t wg_op_pass_through_clock = {
    WG_OPERATOR_ABI, "pass_through_clock",      DOMAIN_ONLY,
    sizeof(spec_t),  .validate = validate_pass, .process = wg_stage_emit};

static wg_status_t validate_unsafe(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    setup->adds = WG_TIME_UNKNOWN | WG_ORDER_POSSIBLY_OUT_OF_ORDER;
    return leads_to(setup, spec, error);
}

const wg_operator_t wg_op_unsafe_clock_merge = {
    WG_OPERATOR_ABI, "unsafe_clock_merge",        DOMAIN_ONLY,
    sizeof(spec_t),  .validate = validate_unsafe, .process = wg_stage_emit};

static wg_status_t validate_affine(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    if (!setup->clock)
        return wg_setup_fail(setup, NULL, error,
                             "one model cannot fit several clocks; repair each route on its own");
    if (!(fabs(spec->drift_ppm) < 1e6))
        return wg_setup_fail(setup, &spec->drift_ppm, error, "a drift is less than a million ppm");
    setup->retimes = true;
    setup->adds = WG_TIME_REPAIRED;
    setup->repairs = WG_TIME_UNKNOWN;
    setup->proof = "the declared offset and drift relate the two clocks";
    return leads_to(setup, spec, error);
}

static void repair(wg_stage_t *stage, const wg_item_t *item)
{
    const spec_t *spec = stage->config;
    if (item->time_ns == WG_LOST_TIME) {
        wg_stage_emit(stage, item);
        return;
    }
    double drift_ns = ((double)item->time_ns - (double)spec->origin_ns) * spec->drift_ppm / 1e6;
    wg_item_t repaired = *item;
    repaired.time_ns = shifted(shifted(item->time_ns, spec->offset_ns), bounded(drift_ns));
    if (repaired.device_ns == WG_NO_TIME)
        repaired.device_ns = item->time_ns;
    wg_stage_emit(stage, &repaired);
}

const wg_operator_t wg_op_affine_clock_repair = {
    WG_OPERATOR_ABI,
    "affine_clock_repair",
    (const wg_parameter_t[]){WG_PARAMETER("to", TEXT, to, WG_REQUIRED),
                             WG_PARAMETER("offset", OFFSET, offset_ns, 0),
                             WG_PARAMETER("drift_ppm", NUMBER, drift_ppm, 0),
                             WG_PARAMETER("origin", OFFSET, origin_ns, 0),
                             {0}},
    sizeof(spec_t),
    .validate = validate_affine,
    .process = repair,
};

/* From one input's clock to UTC. */
typedef struct {
    int64_t known, offset_ns, newest_ns;
} alignment_t;

static wg_status_t validate_alignment(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    if (strcmp(spec->to, "utc") != 0)
        return wg_setup_fail(setup, &spec->to, error,
                             "it aligns by the times of ingest, so it leads only to 'utc'");
    setup->config = wg_setup_step(setup)->flow;
    setup->retimes = true;
    setup->adds = WG_TIME_ESTIMATED;
    setup->may_add = WG_TIME_UNKNOWN;
    return leads_to(setup, spec, error);
}

/* The record that was ingested soonest after its own time gives the best estimate of the offset. */
static void align(wg_stage_t *stage, const wg_item_t *item)
{
    const wg_flow_t *flow = stage->config;
    if (item->time_ns == WG_LOST_TIME) {
        wg_stage_emit(stage, item);
        return;
    }
    wg_cell_t *cell =
        wg_cell_put(stage, WG_KEY(flow->inputs.items[item->input].route_id), sizeof(alignment_t));
    if (!cell)
        return;
    alignment_t *alignment = cell->value;
    if (item->time_ns < alignment->newest_ns - RESET_NS)
        alignment->known = false;
    if (item->ingest_ns != WG_NO_TIME) {
        int64_t offset_ns = shifted(wg_time_bound(item->ingest_ns), -item->time_ns);
        if (!alignment->known)
            *alignment = (alignment_t){true, offset_ns, item->time_ns};
        alignment->offset_ns = WG_MIN(alignment->offset_ns, offset_ns);
    }
    alignment->newest_ns = WG_MAX(alignment->newest_ns, item->time_ns);

    wg_item_t aligned = *item;
    aligned.time_ns = shifted(item->time_ns, alignment->offset_ns);
    aligned.taints |= alignment->known ? 0 : WG_TIME_UNKNOWN;
    if (aligned.device_ns == WG_NO_TIME)
        aligned.device_ns = item->time_ns;
    wg_stage_emit(stage, &aligned);
}

const wg_operator_t wg_op_watermark_alignment = {
    WG_OPERATOR_ABI, "watermark_alignment",          DOMAIN_ONLY,
    sizeof(spec_t),  .validate = validate_alignment, .process = align};

typedef struct {
    size_t field;
    wg_type_t type;
    int64_t unit_ns;
} stamp_t;

static wg_status_t validate_stamp(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    const wg_descriptor_t *descriptor = spec;
    stamp_t *config = wg_setup_alloc(setup, sizeof *config);
    WG_TRY(wg_field_require(setup->input, descriptor->time.field, &config->field, error));
    config->type = setup->input->fields[config->field].type;
    config->unit_ns = descriptor->time.unit_ns;
    if (!wg_type_is_number(config->type))
        return wg_fail(error, WG_INVALID, "'%s' is not a number", descriptor->time.field);
    setup->config = config;
    setup->retimes = true;
    setup->may_add = WG_TIME_UNKNOWN;
    setup->output_clock = wg_descriptor_clock(descriptor);
    return WG_OK;
}

static void stamp(wg_stage_t *stage, const wg_item_t *item)
{
    const stamp_t *config = stage->config;
    int64_t time_ns = wg_value_time(config->type, item->values[config->field], config->unit_ns);
    wg_item_t stamped = *item;
    stamped.time_ns = time_ns == WG_NO_TIME ? WG_LOST_TIME : wg_time_bound(time_ns);
    wg_stage_emit(stage, &stamped);
}

const wg_operator_t wg_op_stamp = {WG_OPERATOR_ABI, "time", .validate = validate_stamp,
                                   .process = stamp};
