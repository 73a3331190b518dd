/* Event time in a pipeline (RFC 10.3).
 *
 * A stage has a lane for each of its inputs, and its watermark is the least of theirs. A record is
 * late by the watermark of its own lane, so neither the cuts between batches nor the way in which
 * inputs interleave can change a result. Only idleness can, and it leaves a taint. */
#include "core/graph/stage.h"
#include "core/operators/internal.h"

static bool is_timed(const wg_running_stage_t *stage)
{
    return stage->step->setup.order != WG_AS_THEY_COME;
}

static bool on_clock(const wg_running_stage_t *stage)
{
    return stage->step->setup.timing.basis == WG_PROCESSING_TIME;
}

static wg_time_lane_t make_lane(const wg_pipeline_t *pipeline, size_t input, int64_t lateness_ns)
{
    const wg_flow_input_t *from = &pipeline->flow->inputs.items[input];
    return (wg_time_lane_t){
        from->route_id, input,      1,
        WG_NO_TIME,     WG_NO_TIME, WG_MAX(lateness_ns, from->descriptor->time.lateness_ns)};
}

void wg_pipeline_lay_lanes(wg_pipeline_t *pipeline)
{
    const wg_flow_t *flow = pipeline->flow;
    wg_running_stage_t *leader = NULL; /* The last timed stage. */
    bool broken = false;               /* Times have changed since then. */
    for (wg_running_stage_t *stage = pipeline->stages; stage < pipeline->stages + flow->steps.count;
         stage++) {
        const wg_flow_step_t *step = stage->step;
        broken = broken || on_clock(stage);
        if (is_timed(stage)) {
            int64_t lateness_ns = step->setup.timing.lateness_ns;
            stage->merged_lanes = leader ? 1 : flow->merged_count;
            stage->lane_count = stage->merged_lanes + (step->side_input != 0);
            stage->lanes = wg_alloc(stage->lane_count * sizeof *stage->lanes);
            for (size_t i = 0; i < stage->lane_count; i++) {
                bool side = i == stage->merged_lanes;
                size_t input = side ? step->side_input : i;
                stage->lanes[i] = make_lane(pipeline, input, lateness_ns);
                if (side ? !on_clock(stage) : !leader && !broken) {
                    pipeline->inlets[input].timed = stage;
                    pipeline->inlets[input].lane = i;
                }
            }
            if (leader) {
                stage->lanes[0] = (wg_time_lane_t){0,
                                                   0,
                                                   flow->merged_count,
                                                   WG_NO_TIME,
                                                   WG_NO_TIME,
                                                   WG_MAX(lateness_ns, step->input.lateness_ns),
                                                   .exact = !broken};
                leader->follower = broken ? NULL : stage;
            }
            leader = stage;
            broken = false;
        }
        broken = broken || step->setup.retimes;
    }
    pipeline->last_timed = broken ? NULL : leader;
    pipeline->transparent = !broken && !leader;
}

static inline int64_t lane_watermark(const wg_time_lane_t *lane)
{
    return lane->exact ? lane->promised_ns
                       : WG_MAX(lane->promised_ns, wg_time_add(lane->seen_ns, -lane->lateness_ns));
}

/* The least watermark of the lanes, or of those that are not idle; WG_NEVER if there are none. */
static inline int64_t least_watermark(const wg_running_stage_t *stage, bool with_idle)
{
    int64_t least = WG_NEVER;
    for (const wg_time_lane_t *lane = stage->lanes; lane < stage->lanes + stage->lane_count; lane++)
        if (with_idle || !lane->idle)
            least = WG_MIN(least, lane_watermark(lane));
    return least;
}

static void fire_slot(wg_running_stage_t *stage, wg_slot_t *slot)
{
    if (wg_slot_is_held(slot)) {
        wg_bytes_t packed = wg_bytes(slot->cell.value, slot->cell.size);
        wg_stage_process(stage, wg_item_unpack(stage->step, packed, &stage->released));
    } else if (stage->step->op->timer) {
        stage->firing = slot;
        stage->step->op->timer(&stage->stage, &slot->cell);
        stage->firing = NULL;
    }
    if (!stage->kept)
        wg_cells_remove(&stage->cells, slot);
    stage->kept = false;
}

void wg_stage_fire(wg_running_stage_t *stage, int64_t time_ns)
{
    int64_t sure_ns = on_clock(stage) ? WG_NEVER : least_watermark(stage, true);
    while (stage->cells.heap.count && wg_cells_due(&stage->cells) <= time_ns) {
        wg_slot_t *slot = stage->cells.heap.items[0];
        stage->bearing = slot->due_ns > sure_ns ? WG_IDLE_TAINTS : 0;
        if (stage->lanes)
            stage->watermark_ns = WG_MAX(stage->watermark_ns, slot->due_ns - wg_slot_is_held(slot));
        fire_slot(stage, slot);
    }
    stage->bearing = 0;
    stage->woken = true;
}

static void promise(wg_running_stage_t *stage, size_t lane, int64_t time_ns);

static inline void advance(wg_running_stage_t *stage, int64_t time_ns)
{
    if (time_ns <= stage->watermark_ns || time_ns == WG_NEVER)
        return;
    if (wg_cells_due(&stage->cells) <= time_ns)
        wg_stage_fire(stage, time_ns);
    stage->watermark_ns = time_ns;
    if (stage->step->op->watermark) {
        stage->step->op->watermark(&stage->stage, time_ns);
        stage->woken = true;
    }
    if (stage->follower)
        promise(stage->follower, 0, wg_time_add(time_ns, -stage->step->setup.delay_ns));
}

static void promise(wg_running_stage_t *stage, size_t lane, int64_t time_ns)
{
    if (time_ns <= stage->lanes[lane].promised_ns)
        return;
    stage->lanes[lane].promised_ns = time_ns;
    advance(stage, least_watermark(stage, false));
}

void wg_stage_observe(wg_running_stage_t *stage, size_t lane, int64_t time_ns)
{
    stage->lanes[lane].idle = false;
    if (time_ns <= stage->lanes[lane].seen_ns)
        return;
    stage->lanes[lane].seen_ns = time_ns;
    advance(stage, least_watermark(stage, false));
}

wg_time_range_t wg_stage_calm(wg_running_stage_t *stage, size_t lane)
{
    int64_t watermark_ns = WG_MAX(stage->watermark_ns, lane_watermark(&stage->lanes[lane]));
    if (watermark_ns < -WG_TIME_MAX_NS || wg_cells_due(&stage->cells) <= watermark_ns)
        return (wg_time_range_t){0};
    wg_time_range_t calm = stage->step->shortcut->calm(&stage->stage, watermark_ns);
    calm.end_ns = WG_MIN(calm.end_ns, wg_cells_due(&stage->cells)) + stage->lanes[lane].lateness_ns;
    return calm;
}

/* Never behind the watermark, even if the wall clock steps back. */
static int64_t processing_time(const wg_running_stage_t *stage)
{
    const wg_pipeline_t *pipeline = stage->pipeline;
    int64_t now_ns = pipeline->utc_ns != WG_NO_TIME ? pipeline->utc_ns : pipeline->now_ns;
    return WG_MAX(now_ns, stage->watermark_ns);
}

/* Records of one time go in this order: the second input's, so that a table is up to date, then
 * those of each merged route. */
static void hold(wg_running_stage_t *stage, const wg_item_t *item)
{
    unsigned rank = item->side ? 0 : 1 + (stage->merged_lanes > 1 ? item->input : 0);
    if (!wg_cells_hold(&stage->cells, rank, item->time_ns + 1, wg_stage_pack(&stage->stage, item)))
        wg_stage_refuse(stage, 1);
}

void wg_stage_admit(wg_running_stage_t *stage, const wg_item_t *item)
{
    wg_item_t restamped;
    int64_t watermark_ns = WG_NO_TIME;
    if (on_clock(stage)) {
        restamped = *item;
        restamped.time_ns = processing_time(stage);
        item = &restamped;
        advance(stage, item->time_ns);
    } else if (item->time_ns == WG_LOST_TIME) {
        wg_stage_late(&stage->stage, item);
        return;
    } else {
        size_t lane = wg_stage_lane(stage, item);
        wg_stage_observe(stage, lane, item->time_ns);
        watermark_ns = lane_watermark(&stage->lanes[lane]);
    }

    if (stage->step->setup.order != WG_SORTED) {
        stage->record_watermark_ns = watermark_ns;
        wg_stage_process(stage, item);
        stage->record_watermark_ns = WG_NO_TIME;
    } else if (item->time_ns < WG_MAX(watermark_ns, stage->watermark_ns)) {
        wg_stage_late(&stage->stage, item);
    } else {
        hold(stage, item);
    }
}

void wg_pipeline_promise(wg_pipeline_t *pipeline, size_t input, int64_t time_ns)
{
    wg_inlet_t *inlet = &pipeline->inlets[input];
    if (time_ns <= inlet->promised_ns)
        return;
    inlet->promised_ns = time_ns;
    inlet->heard_ns = pipeline->now_ns;
    if (inlet->timed)
        promise(inlet->timed, inlet->lane, WG_MIN(time_ns, WG_TIME_MAX_NS));
}

void wg_pipeline_excuse(wg_pipeline_t *pipeline, size_t input)
{
    pipeline->inlets[input].heard_ns = pipeline->now_ns;
}

bool wg_pipeline_wants(const wg_pipeline_t *pipeline, size_t input)
{
    for (size_t i = 0; i < pipeline->flow->steps.count; i++) {
        const wg_running_stage_t *stage = &pipeline->stages[i];
        if (stage->lane_count < 2 || stage->cells.used_bytes < stage->cells.budget_bytes / 4)
            continue;
        int64_t least_ns = least_watermark(stage, false);
        for (size_t l = 0; l < stage->lane_count; l++) {
            const wg_time_lane_t *lane = &stage->lanes[l];
            if (input - lane->first_input < lane->input_count && lane_watermark(lane) > least_ns)
                return false;
        }
    }
    return true;
}

static int64_t silence_of(const wg_pipeline_t *pipeline, const wg_time_lane_t *lane)
{
    int64_t heard_ns = WG_NO_TIME;
    for (size_t i = 0; i < lane->input_count; i++)
        heard_ns = WG_MAX(heard_ns, pipeline->inlets[lane->first_input + i].heard_ns);
    return pipeline->now_ns - heard_ns;
}

/* Returns how long it can wait. When every input is idle, event time is presumed to run on at the
 * pace of the clock, but the watermark follows only as far as something is due: a source that
 * merely paused must not find all of its records late. */
static int64_t tick_idle(wg_running_stage_t *stage)
{
    int64_t idle_ns = stage->step->setup.timing.idle_ns;
    int64_t wait_ns = WG_NEVER, presumed_ns = WG_NO_TIME;
    for (wg_time_lane_t *lane = stage->lanes; lane < stage->lanes + stage->lane_count; lane++) {
        int64_t silence_ns = silence_of(stage->pipeline, lane);
        lane->idle = silence_ns >= idle_ns;
        if (!lane->idle)
            wait_ns = WG_MIN(wait_ns, idle_ns - silence_ns);
        else if (lane->seen_ns != WG_NO_TIME)
            presumed_ns = WG_MAX(presumed_ns, wg_time_add(lane->seen_ns, silence_ns));
    }
    if (wait_ns != WG_NEVER) {
        advance(stage, least_watermark(stage, false));
        return wait_ns;
    }
    while (wg_cells_due(&stage->cells) <= presumed_ns) {
        int64_t due_ns = wg_cells_due(&stage->cells);
        if (due_ns <= stage->watermark_ns)
            wg_stage_fire(stage, due_ns);
        advance(stage, due_ns);
    }
    return stage->cells.heap.count && presumed_ns != WG_NO_TIME
               ? wg_time_until(presumed_ns, wg_cells_due(&stage->cells))
               : WG_NEVER;
}

int64_t wg_pipeline_tick(wg_pipeline_t *pipeline)
{
    int64_t next_ns = WG_NEVER;
    for (size_t i = 0; i < pipeline->flow->steps.count; i++) {
        wg_running_stage_t *stage = &pipeline->stages[i];
        if (stage->alarm_ns <= pipeline->now_ns) {
            stage->alarm_ns = WG_NEVER;
            stage->woken = true;
            if (stage->step->op->timer)
                stage->step->op->timer(&stage->stage, NULL);
        }
        int64_t wait_ns = WG_NEVER;
        if (on_clock(stage)) {
            advance(stage, processing_time(stage));
            if (stage->cells.heap.count)
                wait_ns = wg_time_until(processing_time(stage), wg_cells_due(&stage->cells));
        } else if (stage->lanes && stage->step->setup.timing.idle_ns) {
            wait_ns = tick_idle(stage);
        }
        if (wait_ns != WG_NEVER)
            next_ns = WG_MIN(next_ns, pipeline->now_ns + WG_MAX(wait_ns, 1));
        next_ns = WG_MIN(next_ns, stage->alarm_ns);
    }
    return next_ns;
}

int64_t wg_pipeline_watermark(const wg_pipeline_t *pipeline, size_t output)
{
    const wg_flow_t *flow = pipeline->flow;
    const wg_running_stage_t *stage = output ? NULL : pipeline->last_timed;
    for (size_t i = 0; output && i < flow->steps.count; i++)
        if (flow->steps.items[i] == flow->outputs.items[output].follows)
            stage = &pipeline->stages[i];
    if (stage)
        return wg_time_add(stage->watermark_ns, -stage->step->setup.delay_ns);
    if (output || !pipeline->transparent)
        return WG_NO_TIME;
    int64_t least_ns = WG_NEVER;
    for (size_t i = 0; i < flow->merged_count; i++)
        least_ns = WG_MIN(least_ns, pipeline->inlets[i].promised_ns);
    return least_ns;
}

bool wg_pipeline_lane(const wg_pipeline_t *pipeline, size_t step, size_t lane,
                      wg_lane_facts_t *facts)
{
    const wg_running_stage_t *stage = &pipeline->stages[step];
    if (lane >= stage->lane_count || on_clock(stage))
        return false;
    const wg_time_lane_t *at = &stage->lanes[lane];
    *facts = (wg_lane_facts_t){at->first_input,
                               lane_watermark(at),
                               silence_of(pipeline, at),
                               at->late,
                               at->idle,
                               !at->idle && lane_watermark(at) == least_watermark(stage, false)};
    return true;
}
