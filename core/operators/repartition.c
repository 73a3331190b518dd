/* Splits a stream among routes by a hash of its key. It sorts first, so that what is late is
 * judged on the whole stream, and each partition has a watermark even while it has no records. */
#include <stdio.h>

#include "core/operators/pairing.h"

typedef wg_repartition_spec_t spec_t;

typedef struct {
    const wg_key_t *key;
    size_t count;
    uint32_t outlets[WG_PARTITIONS_MAX];
} config_t;

typedef struct {
    uint64_t records[WG_PARTITIONS_MAX];
    wg_skew_t skew;
} state_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    wg_flow_step_t *step = wg_setup_step(setup);
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->count = (size_t)spec->count;
    setup->state_bytes = sizeof(state_t);
    setup->budget_bytes = spec->budget_bytes;
    setup->may_add = spec->timing.idle_ns ? WG_IDLE_TAINTS : 0;
    if (spec->timing.basis != WG_EVENT_TIME)
        return wg_setup_fail(setup, NULL, error, "partitions can only be joined in event time");
    WG_TRY(wg_setup_key(setup, &spec->key, &config->key, error));
    WG_TRY(wg_setup_timing(setup, &spec->timing, WG_SORTED, error));
    step->input.lateness_ns = 0;
    for (size_t i = 1; i < config->count; i++) {
        WG_TRY(
            wg_setup_outlet(setup, &spec->partitions[i], setup->input, &config->outlets[i], error));
        step->flow->outputs.items[config->outlets[i]].follows = step;
    }
    wg_setup_explain(setup, "class", "repartition_boundary");
    wg_setup_explain(setup, "reason", "a hash of %s picks one of %zu retained routes",
                     wg_key_text(step->graph, config->key), config->count);
    wg_setup_explain(setup, "pressure",
                     "a slow partition spills to the store; past its retention it gets a gap");
    return WG_OK;
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    state_t *state = stage->state;
    wg_bytes_t key = wg_stage_key(stage, config->key, item, (wg_bytes_t){0});
    size_t partition = (size_t)(wg_hash(key) % config->count);
    state->records[partition]++;
    wg_skew_add(&state->skew, key);
    if (partition)
        wg_stage_emit_to(stage, config->outlets[partition], item);
    else
        wg_stage_emit(stage, item);
}

static void report(wg_stage_t *stage)
{
    const config_t *config = stage->config;
    const state_t *state = stage->state;
    uint64_t largest = 0;
    for (size_t i = 0; i < config->count; i++) {
        char name[32];
        snprintf(name, sizeof name, "partition[%zu]", i);
        wg_stage_report(stage, name, (double)state->records[i]);
        largest = WG_MAX(largest, state->records[i]);
    }
    wg_stage_report(stage, "largest_partition", (double)largest);
    if (largest)
        wg_stage_report(stage, "skew",
                        (double)(largest * config->count) / (double)state->skew.total);
    wg_skew_report(&state->skew, config->key, stage);
}

const wg_operator_t wg_op_repartition = {
    WG_OPERATOR_ABI,
    "repartition",
    (const wg_parameter_t[]){WG_PARAMETER("on", NAMES, key, WG_REQUIRED), {0}},
    sizeof(spec_t),
    .validate = validate,
    .process = process,
    .report = report,
};
