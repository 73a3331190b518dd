/* A deployment file, read and checked: one description of the whole mesh. */
#pragma once

#include "core/model/descriptor.h"
#include "links/pipe.h"
#include "node/service.h"
#include "storage/store.h"

typedef struct wg_yaml wg_yaml_t;

typedef struct {
    char name[WG_NAME_SIZE];
    char listen[WG_ADDRESS_SIZE]; /* Empty if it only dials out. */
    wg_store_spec_t store;
    wg_yaml_t *yaml;
} wg_planned_node_t;

typedef struct {
    wg_descriptor_t *descriptor;
    wg_yaml_t *yaml; /* Where the file declares or implies it. */
} wg_planned_route_t;

struct wg_deployment {
    char mesh[WG_NAME_SIZE];
    WG_VECTOR(wg_planned_node_t) nodes;
    WG_VECTOR(wg_planned_route_t *) routes;
};

/* Reads and checks the text; `path` is for messages and for relative paths. Empty text gives the
 * deployment of a node without a file. Errors read FILE:LINE:COLUMN: cause. */
WG_NODISCARD wg_status_t wg_deployment_parse(const char *path, wg_bytes_t text,
                                             wg_deployment_t **out, wg_error_t *error);
wg_deployment_t *wg_deployment_retain(wg_deployment_t *deployment);
void wg_deployment_release(wg_deployment_t *deployment);

/* Each NULL if absent. */
const wg_planned_node_t *wg_deployment_node(const wg_deployment_t *deployment, const char *name);
wg_planned_route_t *wg_deployment_route(const wg_deployment_t *deployment, const wg_route_t *route);
/* What the service's `declare` made. */
void *wg_deployment_config(const wg_deployment_t *deployment, const wg_service_t *service);
