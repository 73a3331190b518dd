/* A routing table: zones and routes, compiled to the numbers of the targets of each source. */
#pragma once

#include <jansson.h>

#include "core/base/map.h"
#include "node/config/yaml.h"

enum { WG_AIS_TARGETS_MAX = 64 };

/* Immutable once compiled. */
typedef struct {
    wg_map_t targets_by_source;
    json_t *summary; /* Its zone_names, route_names and target_ids. */
} wg_ais_routing_t;

/* `targets` are their names, by number; NULL for one that has none. */
WG_NODISCARD wg_status_t wg_ais_routing_compile(const json_t *section, const char *const *targets,
                                                size_t target_count, wg_ais_routing_t **out,
                                                wg_error_t *error);
/* Accepts NULL. */
void wg_ais_routing_destroy(wg_ais_routing_t *routing);
/* One byte for each target, in order. */
wg_bytes_t wg_ais_routing_match(const wg_ais_routing_t *routing, wg_bytes_t source);

/* A routing section as JSON, with every scalar a string. Marks all of it as used. */
json_t *wg_ais_routing_json(wg_yaml_t *yaml);
