/* A service is one part of a node that the deployment file configures: the engine, devices,
 * mailboxes and so on. Each NAME_service.c under node/ defines wg_NAME_service, and the build
 * lists it. Every member but `name` is optional. */
#pragma once

#include "core/base/status.h"

typedef struct wg_node wg_node_t;
typedef struct wg_deployment wg_deployment_t;

typedef struct {
    const char *name;
    int order; /* Lower goes first, and stops last. */
    /* Needs files or sockets, so the simulator reads its keys but does not start it. */
    bool needs_host;

    /* Reading a file, for the whole mesh and without a node. `declare` reads the service's keys
     * and adds the routes that they imply; `check` runs when every service has declared. A
     * `config` that was set is released even after a failure. */
    wg_status_t (*declare)(wg_deployment_t *deployment, void **config, wg_error_t *error);
    wg_status_t (*check)(wg_deployment_t *deployment, void *config, wg_error_t *error);
    /* Only for `wiregraph check`, on a valid file: adds the warnings that are slow to find. */
    void (*advise)(wg_deployment_t *deployment, const void *config);
    void (*release)(void *config);

    /* Runs on every node, with or without a file, once the file's routes are declared. A `state`
     * that was set is stopped even after a failure. */
    wg_status_t (*start)(wg_node_t *node, const void *config, void **state, wg_error_t *error);
    /* Before a reload: refuses what `reload` could not do, and changes nothing. */
    wg_status_t (*prepare)(void *state, const void *config, wg_error_t *error);
    /* Moves to a new config; the old one is released afterwards. Without this, a service that
     * has `declare` is stopped and started, and one that has not is left alone. */
    void (*reload)(void *state, const void *config);
    /* With `reload`: false if the service must be stopped and started for this config after all. */
    bool (*can_reload)(const void *state, const void *config);
    /* Before a clean stop: stages what it still holds. */
    void (*drain)(void *state);
    /* Frees everything and writes nothing: the simulator's crash is this without `drain`. */
    void (*stop)(void *state);
} wg_service_t;

/* By name, ending with NULL. */
extern const wg_service_t *const wg_services[];
