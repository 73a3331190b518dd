/* A deployment file with a `scenario:` section: workload, faults and expectations. A file without
 * one gets a workload for each of its routes, and mixed weather. */
#pragma once

#include "mesh/raft/raft.h"
#include "node/config/deployment.h"
#include "sim/fault.h"

#define WG_DURATION_MAX_NS WG_SECONDS(366 * 86400)
enum { WG_SIM_KEYS_MAX = 64 };

typedef struct {
    char name[WG_NAME_SIZE];
    char address[WG_ADDRESS_SIZE]; /* Empty if it only dials out. */
} wg_sim_node_t;

typedef struct {
    const wg_descriptor_t *descriptor;
    uint32_t node;
    int64_t every_ns;
    uint32_t burst, keys;
    uint64_t size;
    /* A sensor is part of its node, dies with it and cannot wait. Any other publisher is a client,
     * which waits, and resumes when its node returns. */
    bool sensor;
} wg_publish_plan_t;

typedef struct {
    const wg_descriptor_t *descriptor;
    uint32_t node;
    /* The published routes whose records must all arrive. By default its own, if it is one. */
    WG_VECTOR(const wg_descriptor_t *) carries;
    bool by_key;       /* Only each key's records are in order. */
    int64_t every_ns;  /* A slow reader takes one batch in this time. */
    int64_t within_ns; /* The most that a record may take to arrive; 0 for any time. */
} wg_subscribe_plan_t;

typedef struct {
    const char *figure;
    double least, most;
} wg_expectation_t;

struct wg_scenario {
    const char *path;
    wg_yaml_t *yaml;
    wg_deployment_t *deployment;
    WG_VECTOR(wg_sim_node_t) nodes;
    /* With `fleet:`, the nodes are in no file. Each declares this many routes, and is told of
     * another node only while its disk is blank. */
    bool fleet;
    uint32_t fleet_routes;

    int64_t duration_ns, settle_ns, latency_ns;
    uint64_t memory_bytes;
    WG_VECTOR(wg_publish_plan_t) publishers;
    WG_VECTOR(wg_subscribe_plan_t) subscribers;
    const wg_raft_group_t *group; /* The first Raft group, or NULL. */
    struct {
        uint32_t clients, keys;
        int64_t every_ns;
    } kv;
    wg_faults_t faults;
    wg_weather_t weather;
    WG_VECTOR(wg_expectation_t) expectations;
};

/* Appends the file at `path`. */
typedef wg_status_t wg_file_loader_t(const char *path, size_t limit_bytes, wg_buffer_t *out,
                                     wg_error_t *error);

/* `duration_ns`, unless 0, replaces the file's. `path` is borrowed. */
WG_NODISCARD wg_status_t wg_scenario_load(const char *path, wg_file_loader_t *load,
                                          int64_t duration_ns, wg_scenario_t **out,
                                          wg_error_t *error);
/* Accepts NULL. */
void wg_scenario_destroy(wg_scenario_t *scenario);

/* A getter like those of yaml.h: a node's place in `nodes`. */
WG_NODISCARD wg_status_t wg_scenario_node(const wg_scenario_t *scenario, wg_yaml_t *yaml,
                                          const char *key, uint32_t *node, wg_error_t *error);
/* The count of nodes if there is none of that name. */
uint32_t wg_scenario_find(const wg_scenario_t *scenario, const char *name);
/* Route `number` of a fleet's node. */
wg_route_t wg_scenario_fleet_route(const wg_scenario_t *scenario, uint32_t node, uint32_t number);
/* Reads `publish:`, `subscribe:` and `kv:`; `yaml` may be NULL. */
WG_NODISCARD wg_status_t wg_scenario_read_workload(wg_scenario_t *scenario, wg_yaml_t *yaml,
                                                   wg_error_t *error);
