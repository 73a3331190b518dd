/* One flow on a running node: its readers, its pipeline and its writers.
 *
 * If its route is retained it is durable: cursors, state and output are staged in one callback,
 * so that the store commits all of them or none. */
#pragma once

#include "core/graph/pipeline.h"
#include "mesh/streams.h"
#include "node/node.h"
#include "node/query/provider.h"

typedef struct {
    uint64_t identity; /* Stays the same through reloads and restarts. */
    wg_reader_t *reader;
    wg_cursor_t cursor; /* Epoch 0 until the route is found. */
    bool resumed;       /* It began at a stored cursor. */
    bool loaded;        /* It has reached where the route ended when it was found. */
    bool complained;
} wg_engine_source_t;

typedef struct {
    uint64_t route_id;
    wg_writer_t *writer;
    /* What the writer had no room for. If durable it is in the store, numbered from `first`. */
    wg_queue_t outbox;
    uint64_t first, stored;
    int64_t blocked_since_ns, blocked_ns; /* The first is WG_NO_TIME while it has room. */
} wg_engine_sink_t;

typedef struct {
    wg_node_t *node;
    const wg_flow_t *flow;
    wg_pipeline_t *pipeline;
    wg_engine_source_t *sources;
    wg_engine_sink_t *sinks;
    size_t next_source;
    bool durable, unsaved, stopped;
    wg_task_t work, synced, checkpoint;
    wg_buffer_t key;
    struct {
        uint64_t *total, counted;
    } tallies[3]; /* Late, refused and malformed records. */
} wg_derivation_t;

/* Borrows the flow, and resumes from the store. */
wg_derivation_t *wg_derivation_create(wg_node_t *node, const wg_flow_t *flow);
/* Moves to another flow of the same route, keeping the streams and steps that both have. */
void wg_derivation_change(wg_derivation_t *derivation, const wg_flow_t *flow);
/* Stages all that it holds, and reads no more. */
void wg_derivation_drain(wg_derivation_t *derivation);
/* Writes nothing. */
void wg_derivation_destroy(void *context);

/* In checkpoint.c. */

/* Stages the cursors, the changes of state and the outboxes. */
void wg_checkpoint_save(wg_derivation_t *derivation);
/* Notes that the first batch of an outbox has gone to its writer. */
void wg_checkpoint_sent(wg_derivation_t *derivation, wg_engine_sink_t *sink);
/* Fills a new derivation from the store. False if some of it was damaged. */
bool wg_checkpoint_load(wg_derivation_t *derivation);
void wg_checkpoint_erase(wg_derivation_t *derivation);

/* In report.c. */
void wg_derivation_report(wg_derivation_t *derivation, wg_facts_t *facts);
