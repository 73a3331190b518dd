/* What one run showed. */
#pragma once

#include "core/base/map.h"
#include "sim/scenario.h"

enum { WG_TIMELINE_MAX = 4096 };

typedef struct {
    int64_t at_ns;
    char who[WG_NAME_SIZE];
    char text[];
} wg_moment_t;

/* A time in which a node led its Raft group, or a fault was on it. */
typedef struct {
    uint32_t node;
    int64_t from_ns, to_ns;
    const wg_fault_t *fault; /* NULL for a leadership. */
    uint64_t term;
} wg_period_t;

/* Zero is ready for a run; set `detailed` first. */
typedef struct {
    bool detailed; /* Keeps what a report draws. */

    uint64_t digest;
    const char *checker; /* Which one failed, or NULL. */
    char failure[600];
    int64_t ended_ns;
    wg_map_t figures;  /* Name to double. */
    wg_map_t counters; /* The same, summed over every boot of every node. */
    /* The latest moments, in a ring. */
    wg_moment_t *timeline[WG_TIMELINE_MAX];
    size_t moments;

    WG_VECTOR(wg_period_t) periods;
    int64_t sample_ns;
    WG_VECTOR(uint64_t) lags; /* For each sample, one for each subscriber. */
    wg_map_t traffic;         /* Two nodes' places, to a double of the bytes between them. */
} wg_sim_outcome_t;

/* The number under a key, made at zero if new. */
double *wg_figure_at(wg_map_t *figures, wg_bytes_t key);
static inline double *wg_figure(wg_sim_outcome_t *outcome, const char *name)
{
    return wg_figure_at(&outcome->figures, wg_text(name));
}
void wg_figure_raise(wg_sim_outcome_t *outcome, const char *name, double value);

/* Appends the run's JSON line. */
void wg_outcome_json(const wg_sim_outcome_t *outcome, uint64_t seed, wg_buffer_t *out);
/* Appends the last `lines` of the timeline. */
void wg_outcome_timeline(const wg_sim_outcome_t *outcome, size_t lines, wg_buffer_t *out);
void wg_outcome_clear(wg_sim_outcome_t *outcome);

/* Runs the faults that `keep` marks; NULL keeps all. The outcome borrows them. */
void wg_simulate(const wg_scenario_t *scenario, uint64_t seed, const wg_faults_t *faults,
                 const bool *keep, wg_sim_outcome_t *outcome);
/* Unmarks every fault that the failure of `checker` turns out not to need, within `max_runs`. */
void wg_shrink(const wg_scenario_t *scenario, uint64_t seed, const wg_faults_t *faults, bool *keep,
               const char *checker, size_t max_runs);
/* Appends a self-contained HTML page of a detailed outcome. */
void wg_outcome_page(const wg_scenario_t *scenario, uint64_t seed, const wg_sim_outcome_t *outcome,
                     wg_buffer_t *out);
