/* Running totals for each key, or totals of every so many records. */
#include "core/operators/summary.h"

typedef wg_aggregate_spec_t spec_t;

typedef struct {
    const spec_t *spec;
    const wg_key_t *key;
    wg_summary_plan_t plan;
} config_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->spec = spec;
    WG_TRY(wg_setup_keying(setup, &spec->keying, &config->key, error));
    wg_row_t output = wg_row_of_key(config->key);
    WG_TRY(wg_summary_plan(setup, &spec->fields, &config->plan, &output, error));
    return wg_setup_output(setup, output.fields, output.count, error);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_cell_t *cell = wg_cell_of(stage, config->key, item, config->plan.bytes);
    if (!cell)
        return;
    wg_summary_t *summary = cell->value;
    wg_summary_add(&config->plan, summary, item);
    wg_cell_forget(stage, cell, item, config->spec->forget_ns);
    if (summary->count < config->spec->every)
        return;

    wg_value_t values[WG_FIELDS_MAX];
    wg_item_t result = wg_item_with(item, values);
    result.extra = (wg_bytes_t){0};
    wg_key_restore(config->key, cell->key, values, &result);
    wg_summary_read(&config->plan, summary, values + config->key->count, &result);
    wg_stage_emit(stage, &result);
    if (config->spec->every)
        wg_cell_remove(stage, cell);
}

const wg_operator_t wg_op_aggregate = {
    WG_OPERATOR_ABI,
    "aggregate",
    (const wg_parameter_t[]){WG_PARAMETER("fields", ASSIGNMENTS, fields, WG_REQUIRED),
                             WG_PARAMETER("every", COUNT, every, 0),
                             WG_KEYING_PARAMETERS,
                             WG_FORGET_PARAMETER,
                             {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
};
