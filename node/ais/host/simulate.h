#pragma once

#include <jansson.h>

#include "node/host/command.h"

/* `wiregraph ais simulate`. */
WG_NODISCARD wg_status_t wg_ais_simulate(const wg_arguments_t *arguments, wg_error_t *error);
/* A routing section in YAML or JSON, bare or under `routing:`. */
WG_NODISCARD wg_status_t wg_ais_load_routing(const char *path, json_t **out, wg_error_t *error);
