/* Emits the last record of a key once none has followed it for a while. */
#include "core/operators/internal.h"

typedef wg_debounce_spec_t spec_t;

typedef struct {
    const wg_key_t *key;
    int64_t quiet_ns;
} config_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->quiet_ns = setup->delay_ns = spec->quiet_ns;
    setup->adds = WG_DELIVERY_COALESCED;
    WG_TRY(wg_setup_timing(setup, &spec->timing, WG_SORTED, error));
    /* Silence is the very thing that it waits for, so it cannot wait for a later record. */
    if (!spec->timing.idle_ns && spec->timing.basis == WG_EVENT_TIME)
        setup->timing.idle_ns = spec->quiet_ns;
    return wg_setup_keying(setup, &spec->keying, &config->key, error);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_cell_t *cell =
        wg_cell_keep(stage, wg_stage_key(stage, config->key, item, (wg_bytes_t){0}), item);
    if (cell)
        wg_cell_schedule(stage, cell, item->time_ns + config->quiet_ns);
}

const wg_operator_t wg_op_debounce = {
    WG_OPERATOR_ABI,
    "debounce",
    (const wg_parameter_t[]){WG_PARAMETER("for", DURATION, quiet_ns, WG_REQUIRED),
                             WG_KEYING_PARAMETERS,
                             WG_TIMING_PARAMETERS(timing),
                             {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
    .timer = wg_cell_emit,
};
