/* Other names of routes (RFC 6.3). */
#pragma once

#include "node/config/deployment.h"

/* Rewrites each alias in the file to the name of its route. */
WG_NODISCARD wg_status_t wg_aliases_replace(wg_deployment_t *deployment, wg_error_t *error);
/* A service's `check`: gives routes their aliases, and refuses a name that is taken. */
WG_NODISCARD wg_status_t wg_aliases_check(wg_deployment_t *deployment, void *config,
                                          wg_error_t *error);
