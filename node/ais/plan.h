/* The `ais:` section of a deployment file. All of it lives as long as the deployment. */
#pragma once

#include "core/graph/graph.h"
#include "node/ais/addresses.h"
#include "node/config/deployment.h"

enum { WG_AIS_INPUTS_MAX = 128, WG_AIS_POINT_BYTES = 33 };

typedef struct {
    wg_yaml_t *yaml;
    wg_ais_naming_t naming;
    wg_yaml_t *from; /* The route that it reads, or NULL if it listens. */
    wg_route_t route;
    char node[WG_NAME_SIZE], address[WG_ADDRESS_SIZE];
    wg_allow_list_t allowed;
    const char *private_key; /* For UDPSEC: a path. */
    wg_map_t stations;       /* Name to its public key, a compressed point. */
    uint32_t max_sessions, max_nonces;
} wg_ais_input_plan_t;

typedef struct {
    wg_yaml_t *yaml;
    wg_ais_way_t way;
    bool bare;
    char address[WG_ADDRESS_SIZE];
    const char *source_ip; /* May be NULL. */
    wg_allow_list_t allowed;
    wg_route_t route;
    const char *station, *private_key, *server_key;
} wg_ais_target_plan_t;

typedef struct {
    wg_yaml_t *yaml;
    char name[WG_NAME_SIZE], node[WG_NAME_SIZE];
    wg_ais_settings_t settings;
    int64_t gather_ns; /* How long a message of the feed waits for other receivers. */
    wg_map_t aliases;
    wg_ais_input_plan_t *inputs;
    size_t input_count;
    wg_ais_target_plan_t targets[WG_AIS_TARGETS_MAX];
    const char *target_names[WG_AIS_TARGETS_MAX]; /* As routes name them; NULL without an id. */
    json_t *routing_section;                      /* Both NULL while routing is off. */
    wg_ais_routing_t *routing;
    /* The feed is the route of the mixer's flow. Datagrams reach their sockets through the other,
     * whose records have the numbers of their targets as the key. */
    wg_route_t feed, dispatch;
    const char *control_path; /* May be NULL. */
    uint32_t control_mode, control_max_bytes;
} wg_ais_plan_t;

typedef struct {
    wg_deployment_t *deployment;
    WG_VECTOR(wg_ais_plan_t *) mixers;
} wg_ais_config_t;

extern const wg_service_t wg_ais_service;

/* The service's `declare` and `release`. */
wg_status_t wg_ais_declare(wg_deployment_t *deployment, void **config, wg_error_t *error);
void wg_ais_release(void *config);

/* Reads the keys that decide the output, leaving those that are absent as they are. */
WG_NODISCARD wg_status_t wg_ais_read_settings(wg_yaml_t *yaml, wg_ais_settings_t *settings,
                                              wg_error_t *error);
WG_YAML_GETTER(wg_yaml_allow_list, wg_allow_list_t *out);
/* The route of a mixer's input, which has this `id` or none. */
wg_route_t wg_ais_input_route(const char *mixer, const wg_yaml_t *input);

/* Adds the mixer's routes to the deployment, and its flow to the engine's graph. */
WG_NODISCARD wg_status_t wg_ais_wire(wg_deployment_t *deployment, wg_ais_plan_t *plan,
                                     wg_error_t *error);

/* True for the value of `serial:`, or of `tcp:` in the form {connect: ...}. */
static inline bool wg_ais_is_device(const wg_yaml_t *way)
{
    return way && (strcmp(way->key, "serial") == 0 ||
                   (strcmp(way->key, "tcp") == 0 && way->kind == WG_YAML_MAP));
}
