/* Keeps the last record of each key as a row of a state.* route, whose records are the changes. */
#include "core/operators/internal.h"

typedef wg_materialize_spec_t spec_t;

typedef struct {
    const wg_key_t *key;
    bool by_time;
} config_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->by_time = spec->by_time;
    setup->holds = true;
    if (spec->by_time)
        WG_TRY(wg_setup_one_clock(setup, error));
    return wg_setup_keying(setup, &spec->keying, &config->key, error);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_bytes_t key = wg_stage_key(stage, config->key, item, (wg_bytes_t){0});
    const wg_cell_t *row = config->by_time ? wg_cell_find(stage, key) : NULL;
    if (row && wg_cell_item(stage, row)->time_ns > item->time_ns)
        return;
    if (wg_cell_keep(stage, key, item))
        wg_stage_emit(stage, item);
}

const wg_operator_t wg_op_materialize = {
    WG_OPERATOR_ABI,
    "materialize",
    (const wg_parameter_t[]){
        WG_KEYING_PARAMETERS, WG_PARAMETER("by_time", BOOL, by_time, WG_TUNING), {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
};
