#include "core/graph/stage.h"

void wg_pipeline_plan_runs(wg_pipeline_t *pipeline)
{
    const wg_flow_t *flow = pipeline->flow;
    size_t columns = flow->schema ? flow->schema->count : 0;
    wg_running_stage_t *stage = flow->steps.count ? pipeline->stages : NULL;
    for (; stage && stage->step->shortcut; stage = stage->next) {
        columns += stage->step->shortcut->columns(stage->stage.config);
        if (stage->step->shortcut->absorb)
            break;
    }
    if (!stage || !stage->step->shortcut)
        return;
    /* A run moves the watermark in one step, which no operator may be able to tell. */
    for (const wg_running_stage_t *later = stage; later; later = later->follower)
        if (later->step->op->watermark)
            return;
    pipeline->run_end = stage;
    pipeline->run_max = WG_MIN(WG_RUN_MAX, WG_RUN_VALUES / WG_MAX(columns, 1));
}

static int64_t newest_of(const wg_run_t *run)
{
    int64_t newest_ns = WG_NO_TIME;
    for (size_t i = 0; i < run->table.count; i++)
        newest_ns = WG_MAX(newest_ns, run->time_ns[run->table.rows[i]]);
    return newest_ns;
}

void wg_pipeline_run(wg_pipeline_t *pipeline, size_t lane, bool announces, wg_run_t *run)
{
    int64_t newest_ns = announces ? newest_of(run) : WG_NO_TIME;
    wg_running_stage_t *stage = pipeline->stages;
    for (; stage != pipeline->run_end; stage++) {
        stage->facts.records_in += run->table.count;
        stage->step->shortcut->transform(stage->stage.config, &run->table);
        stage->facts.records_out += run->table.count;
    }
    stage->facts.records_in += run->table.count;
    if (run->table.count)
        stage->step->shortcut->absorb(&stage->stage, run);

    newest_ns = announces ? newest_ns : newest_of(run);
    if (newest_ns != WG_NO_TIME)
        wg_stage_observe(stage, lane, newest_ns);
}
