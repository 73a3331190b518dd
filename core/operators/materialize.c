/* Keeps the last record of each key as a row of a state.* route, whose records are the changes. */
#include "core/operators/internal.h"

typedef wg_materialize_spec_t spec_t;

static wg_status_t validate(wg_setup_t *setup, const void *spec, wg_error_t *error)
{
    const wg_key_t *key;
    WG_TRY(wg_setup_keying(setup, &((const spec_t *)spec)->keying, &key, error));
    setup->config = key;
    setup->holds = true;
    return WG_OK;
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    if (wg_cell_keep(stage, wg_stage_key(stage, stage->config, item, (wg_bytes_t){0}), item))
        wg_stage_emit(stage, item);
}

const wg_operator_t wg_op_materialize = {
    WG_OPERATOR_ABI, "materialize",        (const wg_parameter_t[]){WG_KEYING_PARAMETERS, {0}},
    sizeof(spec_t),  .validate = validate, .process = process,
};
