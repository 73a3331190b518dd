/* The inside of a pipeline, shared by the files that run it. */
#pragma once

#include "core/graph/cells.h"
#include "core/graph/pipeline.h"

/* What one input has told a stage of the time. */
typedef struct {
    uint64_t route_id;               /* 0 for an earlier stage. */
    size_t first_input, input_count; /* The inputs of the flow that feed it. */
    int64_t seen_ns, promised_ns;    /* Each may be WG_NO_TIME. */
    int64_t lateness_ns;
    bool exact; /* An earlier stage gives its watermark, so none is guessed from its records. */
    bool idle;
    uint64_t late;
} wg_time_lane_t;

/* Where a packed record is taken apart. */
typedef struct {
    wg_item_t item;
    wg_ancestry_t ancestry;
    wg_value_t *values;
} wg_unpacked_t;

typedef struct wg_running_stage {
    wg_stage_t stage; /* First, so that each leads to the other. */
    const wg_flow_step_t *step;
    wg_pipeline_t *pipeline;
    void (*process)(wg_stage_t *stage, const wg_item_t *item);
    bool plain;                        /* Takes records as they come, in event time. */
    struct wg_running_stage *next;     /* NULL before the output. */
    struct wg_running_stage *follower; /* The next stage that its watermark reaches. */
    wg_taints_t bearing; /* Of the record being processed, and of doubts about the watermark. */
    wg_cells_t cells;

    wg_time_lane_t *lanes; /* Those of the first input, then that of the second. */
    size_t lane_count, merged_lanes;
    int64_t watermark_ns;
    int64_t record_watermark_ns; /* That of the lane of the record being processed. */
    int64_t alarm_ns;
    const wg_slot_t *firing;
    bool kept; /* `firing` was scheduled anew. */

    wg_buffer_t key, packed;
    wg_unpacked_t unpacked, released;
    uint64_t saved_in; /* `facts.records_in` at the last save. */
    bool woken;        /* A callback other than `process` has run since then. */
    wg_buffer_t *saving;
    wg_figure_t *figure;
    void *figure_context;
    wg_step_facts_t facts;
} wg_running_stage_t;

typedef struct {
    wg_builder_t builder;
    wg_queue_t ready;
} wg_outlet_t;

typedef struct {
    wg_running_stage_t *entry; /* NULL if the flow has no step. */
    wg_running_stage_t *timed; /* The stage whose watermark it drives, or NULL. */
    size_t lane;               /* There. */
    int64_t promised_ns, heard_ns;
} wg_inlet_t;

struct wg_pipeline {
    const wg_flow_t *flow;
    wg_running_stage_t *stages;
    wg_inlet_t *inlets;
    wg_outlet_t *outlets;
    const wg_running_stage_t *last_timed; /* Whose watermark reaches the output, or NULL. */
    bool transparent;                     /* The watermarks of the inputs reach it. */
    wg_running_stage_t *run_end;          /* The stage that absorbs runs, or NULL. */
    size_t run_max;                       /* The most records in one; 0 if there can be none. */
    bool decodes;
    int64_t now_ns, utc_ns;
    uint64_t lost[WG_GAP_CAUSES]; /* Not yet in a gap record. */
    uint64_t malformed;
    wg_buffer_t encoded, key_text;
    wg_address_t *roots;
    size_t roots_capacity;
};

static inline wg_running_stage_t *wg_running(const wg_stage_t *stage)
{
    return (wg_running_stage_t *)stage;
}

/* Gives a record to a stage, or with NULL to the output. */
void wg_stage_deliver(wg_pipeline_t *pipeline, wg_running_stage_t *stage, const wg_item_t *item);
void wg_outlet_add(wg_pipeline_t *pipeline, size_t output, const wg_item_t *item);
void wg_outlet_add_gap(wg_outlet_t *outlet, wg_gap_t gap);
const wg_item_t *wg_item_unpack(const wg_flow_step_t *step, wg_bytes_t packed, wg_unpacked_t *into);

/* Time; see watermarks.c. */
void wg_pipeline_lay_lanes(wg_pipeline_t *pipeline);
/* Takes a record for a stage that is not `plain`. */
void wg_stage_admit(wg_running_stage_t *stage, const wg_item_t *item);
/* Runs what is due at `time_ns`. */
void wg_stage_fire(wg_running_stage_t *stage, int64_t time_ns);
/* Notes that a lane has had a record of that time. */
void wg_stage_observe(wg_running_stage_t *stage, size_t lane, int64_t time_ns);

/* The times at which the lane's records can join a run: none is late, and nothing falls due. */
wg_time_range_t wg_stage_calm(wg_running_stage_t *stage, size_t lane);

/* Runs; see run.h. */
enum { WG_RUN_VALUES = 2048 }; /* The room for the columns of one. */
/* Sets `run_end` and `run_max`. */
void wg_pipeline_plan_runs(wg_pipeline_t *pipeline);
/* Takes records at calm times through the stages up to `run_end`. With `announces`, those that are
 * filtered out move the watermark too. */
void wg_pipeline_run(wg_pipeline_t *pipeline, size_t lane, bool announces, wg_run_t *run);

/* Counts records for which the stage's budget had no room. */
static inline void wg_stage_refuse(wg_running_stage_t *stage, uint64_t count)
{
    stage->facts.refused += count;
    stage->pipeline->lost[WG_GAP_OVERFLOW] += count;
}

static inline size_t wg_stage_lane(const wg_running_stage_t *stage, const wg_item_t *item)
{
    return item->side ? stage->merged_lanes : stage->merged_lanes > 1 ? item->input : 0;
}

static inline void wg_stage_process(wg_running_stage_t *stage, const wg_item_t *item)
{
    wg_taints_t before = stage->bearing;
    stage->bearing |= item->taints;
    stage->process(&stage->stage, item);
    stage->bearing = before;
}
