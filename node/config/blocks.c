/* The keys of a route that set its descriptor. */
#include "core/base/text.h"
#include "node/config/sections.h"

static wg_status_t read_time(wg_yaml_t *route, wg_descriptor_t *descriptor, wg_error_t *error)
{
    static const char *const UNITS[] = {"s", "ms", "us", "ns", NULL};
    static const int64_t UNIT_NS[] = {WG_SECONDS(1), WG_MS(1), WG_US(1), 1};
    wg_yaml_t *time = NULL;
    WG_TRY(wg_yaml_map(route, "time", &time, error));
    if (!wg_yaml_get(time, "field") && !wg_yaml_get(time, "unit"))
        return WG_OK;
    int unit = 0;
    WG_TRY(wg_yaml_require(time, "field", error));
    WG_TRY(wg_yaml_require(time, "unit", error));
    WG_TRY(wg_yaml_name(time, "field", descriptor->time.field, error));
    WG_TRY(wg_yaml_enum(time, "unit", UNITS, &unit, error));
    descriptor->time.unit_ns = UNIT_NS[unit];
    return WG_OK;
}

static wg_status_t read_copies(const wg_deployment_t *deployment, wg_yaml_t *retain,
                               wg_descriptor_t *descriptor, wg_error_t *error)
{
    wg_yaml_t *copies = NULL;
    WG_TRY(wg_yaml_list(retain, "copies", &copies, error));
    size_t count = 0;
    WG_YAML_EACH (copy, copies) {
        if (count == WG_COPIES_MAX)
            return wg_yaml_fail(copy, error, "a route has at most %d copies", WG_COPIES_MAX);
        char *name = descriptor->retention.copies[count];
        WG_TRY(wg_deployment_read_node(deployment, copy, NULL, name, error));
        for (size_t i = 0; i < count; i++) {
            if (strcmp(descriptor->retention.copies[i], name) == 0)
                return wg_yaml_fail(copy, error, "'%s' is listed twice", name);
        }
        count++;
    }
    descriptor->retention.copy_count = count;
    return wg_yaml_u32(retain, "acks", 1, (uint32_t)count + 1, &descriptor->retention.acks, error);
}

static wg_status_t read_retention(const wg_deployment_t *deployment, wg_yaml_t *route,
                                  wg_descriptor_t *descriptor, wg_error_t *error)
{
    wg_yaml_t *retain = wg_yaml_get(route, "retain");
    if (!retain)
        return WG_OK;
    if (retain->kind != WG_YAML_MAP) {
        if (wg_yaml_bool(retain, NULL, &descriptor->retention.retained, NULL) == WG_OK)
            return WG_OK;
        return wg_yaml_fail(retain, error,
                            "'retain' takes true, false or a map such as {max: 200MB, for: 30d}");
    }
    descriptor->retention.retained = true;
    WG_TRY(wg_yaml_size(retain, "max", &descriptor->retention.max_bytes, error));
    if (descriptor->retention.max_bytes < 1000)
        return wg_yaml_fail(wg_yaml_peek(retain, "max"), error,
                            "'max' must be at least 1kB; give a unit, as in 200MB");
    WG_TRY(wg_yaml_duration(retain, "for", &descriptor->retention.max_age_ns, error));
    return read_copies(deployment, retain, descriptor, error);
}

wg_status_t wg_deployment_read_descriptor(wg_deployment_t *deployment, wg_yaml_t *yaml,
                                          wg_planned_route_t *route, wg_error_t *error)
{
    wg_descriptor_t *descriptor = route->descriptor;
    WG_TRY(wg_deployment_read_node(deployment, yaml, "node", descriptor->identity.node, error));
    if (wg_yaml_get(yaml, "schema")) {
        wg_schema_t *schema = NULL;
        WG_TRY(wg_deployment_read_schema(deployment, yaml, "schema", &schema, error));
        WG_TRY(wg_deployment_infer(route, NULL, schema, error));
    }
    WG_TRY(wg_yaml_copy_text(yaml, "description", descriptor->identity.description,
                             sizeof descriptor->identity.description, error));
    WG_TRY(read_time(yaml, descriptor, error));
    WG_TRY(wg_yaml_name(yaml, "key", descriptor->ordering.key_field, error));
    int lane = (int)descriptor->flow.lane;
    WG_TRY(wg_yaml_enum(yaml, "lane", wg_lane_names, &lane, error));
    descriptor->flow.lane = (wg_lane_t)lane;
    WG_TRY(wg_yaml_duration(yaml, "stall", &descriptor->flow.stall_ns, error));
    return read_retention(deployment, yaml, descriptor, error);
}

wg_status_t wg_deployment_field(const wg_schema_t *schema, const char *name, const wg_yaml_t *at,
                                int *index, wg_error_t *error)
{
    if (!schema)
        return wg_yaml_fail(at, error, "raw bytes have no field '%.48s'; give the route a 'schema'",
                            name);
    *index = wg_schema_find(schema, name);
    if (*index >= 0)
        return WG_OK;
    wg_buffer_t names = {0};
    for (size_t i = 0; i < schema->count; i++)
        wg_buffer_printf(&names, "%s%s", i ? ", " : "", schema->fields[i].name);
    wg_yaml_fail(at, error, "there is no field '%.48s'; %s has %s", name, schema->name,
                 wg_buffer_text(&names));
    wg_buffer_free(&names);
    return WG_INVALID;
}

/* A route's key, or the route itself where a service set what the key would. */
static const wg_yaml_t *place_of(const wg_planned_route_t *route, const char *key)
{
    const wg_yaml_t *value = wg_yaml_peek(route->yaml, key);
    return value ? value : route->yaml;
}

wg_status_t wg_check_descriptor(const wg_planned_route_t *route, wg_error_t *error)
{
    const wg_descriptor_t *descriptor = route->descriptor;
    const wg_schema_t *schema = descriptor->schema.type;
    int index = 0;
    if (*descriptor->ordering.key_field)
        WG_TRY(wg_deployment_field(schema, descriptor->ordering.key_field, place_of(route, "key"),
                                   &index, error));
    if (*descriptor->time.field) {
        const wg_yaml_t *at = place_of(route, "time");
        WG_TRY(wg_deployment_field(schema, descriptor->time.field, at, &index, error));
        wg_type_t type = schema->fields[index].type;
        if (type == WG_TYPE_BOOL || type >= WG_TYPE_STRING)
            return wg_yaml_fail(at, error, "a time is a number, but '%s' is of type %s",
                                descriptor->time.field, wg_type_name(type));
    }
    for (size_t i = 0; i < descriptor->retention.copy_count; i++) {
        if (strcmp(descriptor->retention.copies[i], descriptor->identity.node) == 0)
            return wg_yaml_fail(place_of(route, "retain"), error,
                                "'%s' owns this route; list only other nodes under 'copies'",
                                descriptor->identity.node);
    }
    return WG_OK;
}
