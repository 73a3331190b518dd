/* Passes the first records of a key, and drops the rest of the period that they began. */
#include "core/operators/internal.h"

typedef wg_throttle_spec_t spec_t;

typedef struct {
    const spec_t *spec;
    const wg_key_t *key;
} config_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->spec = spec;
    setup->adds = WG_DELIVERY_SAMPLED;
    setup->timing.basis = spec->basis;
    WG_TRY(wg_setup_one_clock(setup, error));
    return wg_setup_keying(setup, &spec->keying, &config->key, error);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_bytes_t key = wg_stage_key(stage, config->key, item, (wg_bytes_t){0});
    const wg_cell_t *known = wg_cell_find(stage, key);
    if (known && *(const uint64_t *)known->value >= config->spec->count)
        return;
    wg_cell_t *cell = wg_cell_put(stage, key, sizeof(uint64_t));
    if (!cell)
        return;
    if ((*(uint64_t *)cell->value)++ == 0)
        wg_cell_schedule(stage, cell, item->time_ns + config->spec->period_ns);
    wg_stage_emit(stage, item);
}

const wg_operator_t wg_op_throttle = {
    WG_OPERATOR_ABI,
    "throttle",
    (const wg_parameter_t[]){WG_PARAMETER("every", DURATION, period_ns, WG_REQUIRED),
                             WG_PARAMETER("count", COUNT, count, WG_TUNING),
                             WG_PARAMETER("time", CHOICE, basis, 0, wg_time_basis_names),
                             WG_KEYING_PARAMETERS,
                             {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
};
