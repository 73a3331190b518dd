/* Drops a record whose like has passed a short while before. */
#include "core/operators/internal.h"

typedef wg_dedupe_spec_t spec_t;

typedef struct {
    wg_key_t by; /* No fields for the whole payload. */
    int64_t within_ns;
} config_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->within_ns = spec->within_ns;
    if (spec->by)
        WG_TRY(wg_setup_blame(
            setup, &spec->by, NULL,
            wg_shape_key(&wg_setup_step(setup)->input, spec->by, &config->by, error)));
    setup->budget_bytes = spec->budget_bytes;
    setup->timing.basis = spec->basis;
    setup->repairs = WG_DELIVERY_DUPLICATED;
    setup->proof = "it remembers each record that passed, for the time given as 'within'";
    return wg_setup_one_clock(setup, error);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_bytes_t key = config->by.count ? wg_stage_key(stage, &config->by, item, (wg_bytes_t){0})
                     : item->encoded  ? item->payload
                                      : wg_stage_unpack(stage, wg_stage_pack(stage, item))->payload;
    if (wg_cell_find(stage, key))
        return;
    wg_cell_t *cell = wg_cell_put(stage, key, 0);
    if (!cell)
        return;
    wg_cell_schedule(stage, cell, item->time_ns + config->within_ns);
    wg_stage_emit(stage, item);
}

const wg_operator_t wg_op_dedupe = {
    WG_OPERATOR_ABI,
    "dedupe",
    (const wg_parameter_t[]){WG_PARAMETER("within", DURATION, within_ns, WG_REQUIRED | WG_TUNING),
                             WG_PARAMETER("by", NAMES, by, 0),
                             WG_PARAMETER("budget", SIZE, budget_bytes, WG_TUNING),
                             WG_PARAMETER("time", CHOICE, basis, 0, wg_time_basis_names),
                             {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
};
