/* Runs one flow: batches in, batches out. It reads no clock and does no I/O. */
#pragma once

#include "core/graph/graph.h"
#include "core/model/columns.h"

typedef struct wg_pipeline wg_pipeline_t;

/* Borrows the flow. Only a `durable` one notes what changes, for wg_pipeline_save. */
wg_pipeline_t *wg_pipeline_create(const wg_flow_t *flow, bool durable, int64_t now_ns);
/* Accepts NULL. */
void wg_pipeline_destroy(wg_pipeline_t *pipeline);

/* Tells the time for the calls that follow. `utc_ns` may be WG_NO_TIME. */
void wg_pipeline_clock(wg_pipeline_t *pipeline, int64_t now_ns, int64_t utc_ns);
/* Processes a batch or a gap of one of the flow's inputs. */
void wg_pipeline_push(wg_pipeline_t *pipeline, size_t input, const wg_batch_t *batch);
/* No later record of the input has an earlier time. */
void wg_pipeline_promise(wg_pipeline_t *pipeline, size_t input, int64_t time_ns);
/* False while the input is so far ahead of another that its records only fill the budget. */
bool wg_pipeline_wants(const wg_pipeline_t *pipeline, size_t input);
/* Says that the input is not silent, but was left unread. */
void wg_pipeline_excuse(wg_pipeline_t *pipeline, size_t input);
/* Does what the clock calls for. Returns when to call again, or WG_NEVER. */
int64_t wg_pipeline_tick(wg_pipeline_t *pipeline);

/* Hands over the next batch or gap of one of the flow's outputs, or NULL. */
wg_batch_t *wg_pipeline_take(wg_pipeline_t *pipeline, size_t output);
/* No record after those made so far has an earlier time. May be WG_NO_TIME. */
int64_t wg_pipeline_watermark(const wg_pipeline_t *pipeline, size_t output);
/* The bytes that wait to be taken. */
size_t wg_pipeline_backlog(const wg_pipeline_t *pipeline);

/* State, as values under keys of WG_STATE_KEY_SIZE bytes. A NULL `value` deletes one. */
enum { WG_STATE_KEY_SIZE = 16 };
typedef void wg_state_writer_t(void *context, wg_bytes_t key, const wg_bytes_t *value);

/* Writes what has changed since the last call. */
void wg_pipeline_save(wg_pipeline_t *pipeline, wg_state_writer_t *write, void *context);
/* Takes back one stored value. False if no step of this flow can use it. */
bool wg_pipeline_load(wg_pipeline_t *pipeline, wg_bytes_t key, wg_bytes_t value);
/* Copies the state of the steps that `from` has too. It counts as changed. */
void wg_pipeline_inherit(wg_pipeline_t *pipeline, wg_pipeline_t *from);

/* Counted since the pipeline was made. */
typedef struct {
    uint64_t records_in, records_out, late, refused;
    uint64_t cells, held, state_bytes;
    bool waiting; /* Something is due at a later watermark. */
} wg_step_facts_t;

/* One input of a step that has a watermark. */
typedef struct {
    size_t input; /* Of the flow; its first if an earlier step comes between. */
    int64_t watermark_ns, silence_ns;
    uint64_t late;
    bool idle, holding;
} wg_lane_facts_t;

typedef void wg_figure_t(void *context, const char *name, double value);

wg_step_facts_t wg_pipeline_facts(const wg_pipeline_t *pipeline, size_t step);
/* False past the last lane. */
bool wg_pipeline_lane(const wg_pipeline_t *pipeline, size_t step, size_t lane,
                      wg_lane_facts_t *facts);
/* The running operator of a step. */
wg_stage_t *wg_pipeline_stage(wg_pipeline_t *pipeline, size_t step);
/* Visits the figures of the step's own `report`. */
void wg_pipeline_report(wg_pipeline_t *pipeline, size_t step, wg_figure_t *visit, void *context);
/* Records whose payload did not fit their schema. */
uint64_t wg_pipeline_malformed(const wg_pipeline_t *pipeline);
/* The rows of the flow's `materialize`, encoded as its route is, while `visit` returns true. */
void wg_pipeline_rows(wg_pipeline_t *pipeline, bool (*visit)(void *context, const wg_record_t *row),
                      void *context);
