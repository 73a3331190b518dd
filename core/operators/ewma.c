/* An exponentially weighted moving average of one field, in place. */
#include <math.h>

#include "core/operators/internal.h"

typedef wg_ewma_spec_t spec_t;

typedef struct {
    const spec_t *spec;
    const wg_key_t *key;
    size_t field, count;
    wg_type_t type;
    uint64_t memory; /* After this many records, one weighs less than an f32 can show. */
} config_t;

typedef struct {
    double mean;
    uint64_t started;
    uint64_t taints, taints_left; /* The marks of the records that still weigh, and for how long. */
} average_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->spec = spec;
    WG_TRY(wg_setup_field(setup, &spec->field, &config->field, error));
    config->count = setup->input->count;
    config->type = setup->input->fields[config->field].type;
    if (!wg_type_is_number(config->type))
        return wg_setup_fail(setup, &spec->field, error, "'%s' is of type %s, not a number",
                             spec->field, wg_type_name(config->type));
    if (!(spec->alpha > 0 && spec->alpha <= 1))
        return wg_setup_fail(setup, &spec->alpha, error, "'alpha' must be above 0 and at most 1");
    config->memory = (uint64_t)fmin(ceil(-24 * M_LN2 / log1p(-spec->alpha)), 1e18);
    WG_TRY(wg_setup_keying(setup, &spec->keying, &config->key, error));
    if (wg_type_is_float(config->type))
        return WG_OK;

    wg_field_t fields[WG_FIELDS_MAX];
    memcpy(fields, setup->input->fields, config->count * sizeof *fields);
    fields[config->field].type = WG_TYPE_F64;
    return wg_setup_output(setup, fields, config->count, error);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_cell_t *cell = wg_cell_of(stage, config->key, item, sizeof(average_t));
    if (!cell)
        return;
    wg_cell_forget(stage, cell, item, config->spec->forget_ns);
    average_t *average = cell->value;
    double sample = wg_value_number(config->type, item->values[config->field]);
    /* One NaN would otherwise spoil the average for ever. */
    if (isfinite(sample)) {
        average->mean += (average->started ? config->spec->alpha : 1) * (sample - average->mean);
        average->started = true;
    }
    if (!average->taints_left--)
        average->taints = average->taints_left = 0;
    if (item->taints) {
        average->taints |= item->taints;
        average->taints_left = config->memory;
    }

    wg_value_t values[WG_FIELDS_MAX];
    memcpy(values, item->values, config->count * sizeof *values);
    values[config->field].f = average->started ? average->mean : sample;
    wg_item_t smoothed = wg_item_with(item, values);
    smoothed.taints = average->taints;
    wg_stage_emit(stage, &smoothed);
}

const wg_operator_t wg_op_ewma = {
    WG_OPERATOR_ABI,
    "ewma",
    (const wg_parameter_t[]){WG_PARAMETER("field", TEXT, field, WG_REQUIRED),
                             WG_PARAMETER("alpha", NUMBER, alpha, WG_REQUIRED | WG_TUNING),
                             WG_KEYING_PARAMETERS,
                             WG_FORGET_PARAMETER,
                             {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
};
