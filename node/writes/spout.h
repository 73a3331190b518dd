/* Records on their way to a route, gathered into one batch per turn. */
#pragma once

#include "core/model/columns.h"
#include "mesh/streams.h"

typedef struct {
    wg_writer_t *writer;
    wg_builder_t builder;
    wg_task_t flush;
    bool fed; /* The route has had a record since the last outage, perhaps in an earlier run. */
} wg_spout_t;

/* `changed` is the writer's, and may be NULL. `spout` must not move. */
void wg_spout_open(wg_spout_t *spout, wg_mesh_t *mesh, const wg_route_t *route,
                   const char *producer, wg_producer_kind_t kind, wg_callback_t *changed,
                   void *context);
/* Never waits: see wg_writer_write. */
void wg_spout_add(wg_spout_t *spout, const wg_record_t *record, const wg_address_t *parents,
                  size_t parent_count);
void wg_spout_gap(wg_spout_t *spout, wg_gap_t gap);
/* The source is back, and nobody knows what it made meanwhile: a gap, if it had fed the route. */
void wg_spout_outage(wg_spout_t *spout);
/* As wg_writer_mark_restart. Its gap stands for the first outage too. */
void wg_spout_mark_restart(wg_spout_t *spout);
void wg_spout_flush(wg_spout_t *spout);
/* Drops what was not flushed. Accepts a zeroed one. */
void wg_spout_close(wg_spout_t *spout);
