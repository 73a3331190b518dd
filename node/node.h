/* A whole node: a store, its part in the mesh, and the services of a deployment. */
#pragma once

#include "mesh/mesh.h"
#include "node/service.h"

/* What a real node has beyond the simulated one; see node/host/host.h. */
typedef struct wg_host wg_host_t;

struct wg_node {
    wg_loop_t *loop;
    wg_store_t *store;
    wg_mesh_t *mesh;
    wg_deployment_t *deployment;
    wg_host_t *host; /* NULL in the simulator. */
    WG_VECTOR(struct wg_running) running;
    uint64_t drain_mark;
};

typedef struct {
    wg_loop_t *loop;
    wg_net_t *net;
    wg_kv_t *kv;
    wg_host_t *host;
    wg_deployment_t *deployment; /* Retained. An empty one for a node without a file. */
    const char *name;
    const char *address; /* NULL if it only dials out. */
} wg_node_spec_t;

/* The listeners of the deployment's other nodes are its first seeds. */
WG_NODISCARD wg_status_t wg_node_create(const wg_node_spec_t *spec, wg_node_t **out,
                                        wg_error_t *error);
/* Swaps in another deployment; on failure nothing has changed. */
WG_NODISCARD wg_status_t wg_node_reload(wg_node_t *node, wg_deployment_t *deployment,
                                        wg_error_t *error);
/* Begins a clean stop. Destroy the node once wg_node_drained, or after a deadline. */
void wg_node_drain(wg_node_t *node);
bool wg_node_drained(const wg_node_t *node);
/* Without a drain, this is a crash. Accepts NULL. */
void wg_node_destroy(wg_node_t *node);

/* The state of a running service, or NULL. */
void *wg_node_service(const wg_node_t *node, const wg_service_t *service);
