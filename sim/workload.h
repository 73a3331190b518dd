/* The publishers and subscribers of a run. Each record's content follows from who wrote it, its
 * number and its time, so a subscriber can check it without a copy. */
#pragma once

#include "core/model/columns.h"
#include "mesh/streams.h"
#include "sim/world.h"

typedef struct wg_workload wg_workload_t;

/* One incarnation of a publisher: a client for the whole run, or a sensor for one boot. */
typedef struct {
    wg_workload_t *workload;
    const wg_publish_plan_t *plan;
    wg_machine_t *machine;
    uint32_t number;
    bool stray; /* On a clone: no subscriber may see its records. */
    uint64_t written, settled;
    wg_channel_t *channel;
    wg_publication_t *publication;
    wg_writer_t *writer;
    wg_task_t tick;
} wg_source_t;

/* How far a subscriber has got with one source, or with one key of it. */
typedef struct {
    uint64_t next;
    uint64_t gaps; /* The subscriber's count, at this lane's last record. */
    bool started;
} wg_lane_state_t;

typedef struct {
    wg_workload_t *workload;
    const wg_subscribe_plan_t *plan;
    bool audit; /* Replays the history at the end. */
    wg_channel_t *channel;
    wg_subscription_t *subscription;
    wg_task_t resume;
    WG_VECTOR(wg_lane_state_t *) lanes; /* By source. */
    wg_map_t producers;                 /* Incarnation to a wg_lane_state_t, for derived records. */
    uint64_t gaps, skipped;
    uint64_t excused; /* Records that its gap records account for; UINT64_MAX if one cannot say. */
    bool opened, finished;
} wg_sink_t;

struct wg_workload {
    wg_world_t *world;
    WG_VECTOR(wg_source_t *) sources;
    WG_VECTOR(wg_sink_t *) sinks;
    wg_builder_t builder;
    wg_buffer_t payload;
    double *published, *delivered, *latency_ms;
};

wg_workload_t *wg_workload_create(wg_world_t *world);
/* After every machine has halted. */
void wg_workload_destroy(wg_workload_t *workload);
void wg_workload_booted(wg_workload_t *workload, wg_machine_t *machine);
void wg_workload_halting(wg_workload_t *workload, wg_machine_t *machine);
/* Starts a replay of every retained route that has a subscriber. */
void wg_workload_audit(wg_workload_t *workload);
/* True once all is acknowledged and delivered; otherwise `waiting` says what is not. */
bool wg_workload_done(wg_workload_t *workload, wg_error_t *waiting);

/* Valid until the next call. */
wg_bytes_t wg_source_payload(const wg_source_t *source, uint64_t sequence, int64_t time_ns);
/* The source that writes this as its origin; NULL if it is none of ours. */
wg_source_t *wg_source_find(const wg_workload_t *workload, uint64_t incarnation);
