/* A switch with two thresholds. It emits the first record of a key, and each that flips it. */
#include "core/operators/internal.h"

typedef wg_hysteresis_spec_t spec_t;

typedef struct {
    const spec_t *spec;
    const wg_key_t *key;
    const wg_expression_t *value;
    size_t count;
} config_t;

enum { UNKNOWN, OFF, ON };

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->spec = spec;
    WG_TRY(wg_setup_expression(setup, &spec->value, WG_TYPE_F64, &config->value, error));
    if (!(spec->low < spec->high))
        return wg_setup_fail(setup, &spec->low, error, "'low' must be below 'high'");
    WG_TRY(wg_setup_keying(setup, &spec->keying, &config->key, error));

    wg_row_t output = {0};
    wg_expression_spec_t scopes = {.record.schema = setup->input};
    WG_TRY(wg_row_copy(setup, &output, &scopes.record, scopes, error));
    config->count = output.count;
    WG_TRY(wg_setup_blame(
        setup, &spec->into, NULL,
        wg_row_declare(&output, spec->into ? spec->into : "on", WG_TYPE_BOOL, error)));
    return wg_setup_output(setup, output.fields, output.count, error);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_cell_t *cell = wg_cell_of(stage, config->key, item, 1);
    if (!cell)
        return;
    wg_cell_forget(stage, cell, item, config->spec->forget_ns);
    uint8_t *state = cell->value, before = *state;
    double value = wg_expression_evaluate(config->value, item, NULL).f;
    if (value >= config->spec->high)
        *state = ON;
    else if (value <= config->spec->low || before == UNKNOWN)
        *state = OFF;
    if (*state == before)
        return;

    wg_value_t values[WG_FIELDS_MAX];
    for (size_t i = 0; i < config->count; i++)
        values[i] = item->values[i];
    values[config->count].u = *state == ON;
    wg_item_t flipped = wg_item_with(item, values);
    wg_stage_emit(stage, &flipped);
}

const wg_operator_t wg_op_hysteresis = {
    WG_OPERATOR_ABI,
    "hysteresis",
    (const wg_parameter_t[]){WG_PARAMETER("value", TEXT, value, WG_REQUIRED),
                             WG_PARAMETER("low", NUMBER, low, WG_TUNING),
                             WG_PARAMETER("high", NUMBER, high, WG_TUNING),
                             WG_PARAMETER("into", TEXT, into, WG_TUNING),
                             WG_KEYING_PARAMETERS,
                             WG_FORGET_PARAMETER,
                             {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
};
