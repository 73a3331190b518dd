/* The steps of wg_deployment_parse that have files of their own. */
#pragma once

#include "node/config/deployment.h"

WG_NODISCARD wg_status_t wg_read_nodes(wg_deployment_t *deployment, wg_error_t *error);
WG_NODISCARD wg_status_t wg_read_schemas(wg_deployment_t *deployment, wg_error_t *error);
WG_NODISCARD wg_status_t wg_read_routes(wg_deployment_t *deployment, wg_error_t *error);
/* What can be said of a descriptor only once its node and schema are known. */
WG_NODISCARD wg_status_t wg_check_descriptor(const wg_planned_route_t *route, wg_error_t *error);
WG_NODISCARD wg_status_t wg_check_cycles(const wg_deployment_t *deployment, wg_error_t *error);

/* "there is no node 'x'", with the nearest name or else the section that would declare it. */
wg_status_t wg_fail_unknown(const wg_yaml_t *at, const char *what, const char *nearest,
                            wg_error_t *error);
