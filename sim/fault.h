/* One thing that goes wrong, for a while. A scenario scripts faults, or has them drawn. */
#pragma once

#include "core/base/buffer.h"
#include "node/config/yaml.h"

typedef enum {
    WG_FAULT_PARTITION,
    WG_FAULT_ONE_WAY,
    WG_FAULT_DELAY,
    WG_FAULT_JITTER,
    WG_FAULT_LOSS,
    WG_FAULT_DUPLICATE,
    WG_FAULT_REORDER,
    WG_FAULT_BANDWIDTH,
    WG_FAULT_RESET,
    WG_FAULT_PAUSE,
    WG_FAULT_DRIFT,
    WG_FAULT_STEP,
    WG_FAULT_NO_CLOCK,
    WG_FAULT_STOP,
    WG_FAULT_CRASH,
    WG_FAULT_POWER_CUT,
    WG_FAULT_SLOW_DISK,
    WG_FAULT_FULL_DISK,
    WG_FAULT_FLIP,
    WG_FAULT_WIPE,
    WG_FAULT_CLONE,
    WG_FAULT_KINDS
} wg_fault_kind_t;

/* Nodes, by their place in the scenario. */
typedef struct {
    bool leader; /* Whoever leads the first Raft group when the fault begins; else `nodes`. */
    WG_VECTOR(uint32_t) nodes;
} wg_targets_t;

typedef struct {
    wg_fault_kind_t kind;
    int64_t at_ns, for_ns;
    bool ambush; /* From `at_ns` it waits for the next Raft election to end. */
    wg_targets_t targets;
    wg_targets_t others; /* The far end of a network fault; empty for all the rest. */
    double amount;       /* Nanoseconds, a rate, bytes or a count, as the kind has it. */
} wg_fault_t;

typedef WG_VECTOR(wg_fault_t) wg_faults_t;

typedef struct {
    int64_t every_ns; /* The mean time between faults; 0 draws none. */
    int64_t for_ns;   /* The longest that one lasts. */
    WG_VECTOR(wg_fault_kind_t) kinds;
} wg_weather_t;

typedef struct wg_scenario wg_scenario_t;

const char *wg_fault_name(wg_fault_kind_t kind);
/* Release `fault` even after a failure. */
WG_NODISCARD wg_status_t wg_fault_read(const wg_scenario_t *scenario, wg_yaml_t *yaml,
                                       wg_fault_t *fault, wg_error_t *error);
/* Without `yaml`, mixed weather of every kind that one deployment is sure to survive. */
WG_NODISCARD wg_status_t wg_weather_read(wg_yaml_t *yaml, wg_weather_t *weather, wg_error_t *error);
/* Appends it as an item of `faults:`, which reads back as the same fault. */
void wg_fault_format(const wg_scenario_t *scenario, const wg_fault_t *fault, wg_buffer_t *out);

/* The scripted faults, and then those that the seed draws. */
void wg_faults_plan(const wg_scenario_t *scenario, uint64_t seed, wg_faults_t *faults);
void wg_faults_clear(wg_faults_t *faults);
