/* Reads a route one record at a time, with each record's age and guards on this node's clock. */
#pragma once

#include "core/model/columns.h"
#include "mesh/streams.h"
#include "node/node.h"
#include "proto/guard_codec.h"

/* Valid until the next is taken. */
typedef struct {
    const wg_batch_t *batch; /* If it is a gap, the rest is unset. */
    wg_record_t record;
    uint64_t index;
    wg_address_t address;
    /* When the mesh first accepted it, at the earliest; WG_NO_TIME if nobody can tell. */
    int64_t born_ns;
    /* Rounded so that it is neither released early nor kept late. One whose guards cannot be
     * judged has expired. */
    wg_schedule_t schedule;
} wg_arrival_t;

typedef struct {
    wg_node_t *node;
    wg_reader_t *reader;
    uint64_t route_id;
    wg_batch_t *batch;
    wg_records_t records;
    bool opened;
    bool closing; /* Set by its owner: an age that is not known at once is not waited for. */
    int64_t least_offset_ns, most_offset_ns;
    wg_task_t changed;
} wg_inbox_t;

/* `changed` says when to look again. `inbox` must not move. */
void wg_inbox_open(wg_inbox_t *inbox, wg_node_t *node, const wg_route_t *route, wg_start_t start,
                   const char *name, wg_callback_t *changed, void *context);
bool wg_inbox_next(wg_inbox_t *inbox, wg_arrival_t *arrival);
/* Accepts a zeroed one. */
void wg_inbox_close(wg_inbox_t *inbox);
