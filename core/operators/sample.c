/* Thins a stream to the last record of each period, or to the first of every so many. */
#include "core/operators/internal.h"

typedef wg_sample_spec_t spec_t;

typedef struct {
    const spec_t *spec;
    const wg_key_t *key;
} config_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    if (!spec->period_ns == !spec->one_in)
        return wg_setup_fail(setup, NULL, error, "give either 'every', such as 1s, or 'one_in'");
    const wg_timing_t *timing = &spec->timing;
    if (spec->one_in &&
        (timing->basis || timing->lateness_ns || timing->idle_ns || timing->late.id))
        return wg_setup_fail(setup, &spec->one_in, error, "'one_in' counts, and takes no times");
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->spec = spec;
    setup->adds = WG_DELIVERY_SAMPLED;
    WG_TRY(wg_setup_keying(setup, &spec->keying, &config->key, error));
    if (spec->one_in)
        return WG_OK;
    setup->holds = true;
    setup->delay_ns = spec->period_ns;
    if (config->key->count)
        setup->adds |= WG_ORDER_KEYED;
    return wg_setup_timing(setup, timing, WG_WATERMARKED, error);
}

static void count(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_cell_t *cell = wg_cell_of(stage, config->key, item, sizeof(uint64_t));
    if (!cell)
        return;
    uint64_t *seen = cell->value;
    if ((*seen)++ == 0)
        wg_stage_emit(stage, item);
    if (*seen == config->spec->one_in)
        wg_cell_remove(stage, cell);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    int64_t period_ns = config->spec->period_ns;
    if (!period_ns) {
        count(stage, item);
        return;
    }
    int64_t end_ns = wg_time_floor(item->time_ns, period_ns) + period_ns;
    if (end_ns <= wg_stage_watermark(stage)) {
        wg_stage_late(stage, item);
        return;
    }
    wg_bytes_t key = wg_stage_key(stage, config->key, item, WG_KEY(end_ns));
    const wg_cell_t *cell = wg_cell_find(stage, key);
    if (cell && wg_cell_item(stage, cell)->time_ns > item->time_ns)
        return;
    cell = wg_cell_keep(stage, key, item);
    if (cell)
        wg_cell_schedule(stage, cell, end_ns);
}

const wg_operator_t wg_op_sample = {
    WG_OPERATOR_ABI,
    "sample",
    (const wg_parameter_t[]){WG_PARAMETER("every", DURATION, period_ns, 0),
                             WG_PARAMETER("one_in", COUNT, one_in, 0),
                             WG_KEYING_PARAMETERS,
                             WG_TIMING_PARAMETERS(timing),
                             {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
    .timer = wg_cell_emit,
};
