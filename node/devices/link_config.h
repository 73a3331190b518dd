/* The keys that describe a link, for devices and for wires. */
#pragma once

#include "links/carriers/classes.h"
#include "node/config/deployment.h"

/* Reads the one link class among the keys of `yaml`, with `needs` and `timeout`, and plans it. */
WG_NODISCARD wg_status_t wg_link_read(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                      wg_link_protocol_t protocol, wg_link_spec_t *spec,
                                      wg_link_plan_t *plan, wg_error_t *error);
