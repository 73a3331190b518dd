/* The `zeromq` key of each node: endpoints for programs outside the mesh. */
#pragma once

#include "node/config/deployment.h"

enum { WG_CURVE_TEXT_SIZE = 40 };

typedef struct {
    const char *node;
    char pub[WG_ADDRESS_SIZE], pull[WG_ADDRESS_SIZE]; /* Each may be empty. */
    const char *secret_key_file;                      /* NULL without CURVE. */
    wg_yaml_t *yaml, *clients;                        /* The public keys, as Z85. */
    WG_VECTOR(const wg_descriptor_t *) accepted;
} wg_zeromq_plan_t;

typedef WG_VECTOR(wg_zeromq_plan_t) wg_zeromq_plans_t;

wg_status_t wg_zeromq_declare(wg_deployment_t *deployment, void **config, wg_error_t *error);
wg_status_t wg_zeromq_check(wg_deployment_t *deployment, void *config, wg_error_t *error);
void wg_zeromq_release(void *config);
