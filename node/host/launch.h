/* What `run` settles before there is a node: its name, its credentials and its addresses. */
#pragma once

#include "node/config/deployment.h"
#include "node/host/host.h"

typedef struct {
    char name[WG_NAME_SIZE];
    const char *listen;            /* NULL if it only dials out. */
    char founder[WG_ADDRESS_SIZE]; /* From a token: one more seed. */
} wg_launch_t;

/* Locks the data directory, enrols if there is a token, and opens `host->trust` if there are
 * credentials. */
WG_NODISCARD wg_status_t wg_launch_prepare(wg_host_t *host, const wg_deployment_t *deployment,
                                           wg_launch_t *launch, wg_error_t *error);
/* Once the network is open: the address that other nodes are to dial. */
WG_NODISCARD wg_status_t wg_launch_address(wg_host_t *host, const wg_planned_node_t *planned,
                                           char address[WG_ADDRESS_SIZE], wg_error_t *error);
