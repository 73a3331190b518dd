/* The `writes:` section. */
#include <math.h>

#include "core/base/text.h"
#include "node/devices/plan.h"

enum { WRITES_MAX = 4096 };

static wg_status_t imply_route(wg_deployment_t *deployment, const wg_binding_spec_t *spec,
                               wg_variant_t variant, const char *node, wg_yaml_t *at,
                               wg_error_t *error)
{
    wg_route_t route = wg_route_with(spec->route, variant);
    wg_planned_route_t *planned = wg_deployment_imply(deployment, &route, at);
    if (variant != WG_VARIANT_REQUEST) {
        WG_TRY(wg_deployment_claim(planned, &(wg_claim_t){spec->device, spec->kind}, error));
        /* `desired` echoes a request at once, and so does all else if no device answers. */
        wg_deployment_edge(deployment, &spec->route, &route,
                           variant != WG_VARIANT_DESIRED && spec->confirm != WG_CONFIRM_NEVER, at);
    }
    wg_schema_t *schema = variant == WG_VARIANT_ACK
                              ? wg_write_ack_schema()
                              : wg_schema_retain(wg_binding_schema(spec, variant));
    wg_status_t status = wg_deployment_infer(planned, node, schema, error);
    wg_schema_release(schema);
    WG_TRY(status);
    if (strcmp(planned->descriptor->identity.node, node) != 0)
        return wg_yaml_fail_key(planned->yaml, error,
                                "a write route runs with its device, on '%s'; leave 'node' out",
                                node);
    wg_binding_describe(spec, planned->descriptor);
    return WG_OK;
}

wg_status_t wg_binding_imply(wg_deployment_t *deployment, const wg_binding_spec_t *spec,
                             const char *node, wg_yaml_t *at, wg_error_t *error)
{
    for (wg_variant_t variant = WG_VARIANT_REQUEST; variant <= WG_VARIANT_ACK; variant++)
        WG_TRY(imply_route(deployment, spec, variant, node, at, error));
    return WG_OK;
}

/* Moves the bounds inward to whole numbers of the type. False if none lies between them. */
static bool narrow_to_whole(wg_type_t type, wg_clamp_t *clamp)
{
    clamp->least = ceil(clamp->least);
    clamp->most = floor(clamp->most);
    double lowest = wg_value_number(type, wg_value_nearest(type, clamp->least));
    return lowest >= clamp->least && lowest <= clamp->most;
}

static wg_status_t read_clamps(wg_deployment_t *deployment, wg_yaml_t *yaml,
                               wg_binding_spec_t *spec, wg_error_t *error)
{
    wg_yaml_t *map = NULL;
    WG_TRY(wg_yaml_map(yaml, "clamp", &map, error));
    wg_clamp_t *clamps =
        map ? wg_arena_alloc(&deployment->arena, (map->count + 1) * sizeof *clamps) : NULL;
    spec->clamps = clamps;
    WG_YAML_EACH (range, map) {
        wg_clamp_t *clamp = &clamps[spec->clamp_count++];
        WG_TRY(wg_deployment_field(spec->schema, range->key, range, &clamp->field, error));
        bool pair = range->kind == WG_YAML_LIST && range->count == 2;
        if (pair) {
            WG_TRY(wg_yaml_number(range->first, NULL, &clamp->least, error));
            WG_TRY(wg_yaml_number(range->last, NULL, &clamp->most, error));
        }
        if (!pair || clamp->least > clamp->most ||
            !wg_type_is_number(spec->schema->fields[clamp->field].type))
            return wg_yaml_fail(range, error,
                                "a clamp is [least, most], for a field that is a number");
        wg_type_t type = spec->schema->fields[clamp->field].type;
        if (!wg_type_is_float(type) && !narrow_to_whole(type, clamp))
            return wg_yaml_fail(range, error,
                                "'%s' is of type %s, which has no value in this range", range->key,
                                wg_type_name(type));
    }
    return WG_OK;
}

/* The map `key` of one expression for each field of `schema`. Numbers keep their own type unless
 * `convert`, so that the caller can round them. */
static wg_status_t read_expressions(wg_deployment_t *deployment, wg_yaml_t *yaml, const char *key,
                                    const wg_schema_t *schema, wg_expression_spec_t scopes,
                                    bool convert, const wg_expression_t *const **out,
                                    wg_error_t *error)
{
    wg_yaml_t *map = NULL;
    WG_TRY(wg_yaml_require(yaml, key, error));
    WG_TRY(wg_yaml_map(yaml, key, &map, error));
    const wg_expression_t **expressions =
        wg_arena_alloc(&deployment->arena, schema->count * sizeof(void *));
    for (size_t i = 0; i < schema->count; i++) {
        const wg_field_t *field = &schema->fields[i];
        const char *text = "";
        WG_TRY(wg_yaml_require(map, field->name, error));
        WG_TRY(wg_yaml_text(map, field->name, &text, error));
        const wg_yaml_t *at = wg_yaml_peek(map, field->name);
        scopes.type = convert || !wg_type_is_number(field->type) ? field->type : 0;
        WG_TRY(wg_yaml_locate(
            at, wg_expression_compile(&deployment->arena, text, &scopes, &expressions[i], error),
            error));
        if (!scopes.type && wg_type_is_text(wg_expression_type(expressions[i])))
            return wg_yaml_fail(at, error, "'%s' is a number, and this gives text", field->name);
    }
    *out = expressions;
    return WG_OK;
}

static wg_status_t read_shape(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_binding_spec_t *spec,
                              wg_error_t *error)
{
    static const char *const MODES[] = {"state", "action", NULL};
    wg_schema_t *schema = NULL;
    int mode = 0;
    WG_TRY(wg_yaml_require(yaml, "schema", error));
    WG_TRY(wg_deployment_read_schema(deployment, yaml, "schema", &schema, error));
    spec->schema = schema;
    WG_TRY(wg_deployment_read_schema(deployment, yaml, "state", &schema, error));
    spec->state = schema;
    if (!spec->schema || !spec->state)
        return wg_yaml_fail_key(yaml, error, "a write needs a schema with fields");
    WG_TRY(wg_yaml_enum(yaml, "mode", MODES, &mode, error));
    spec->action = mode;
    if (spec->action && wg_yaml_get(yaml, "desired")) {
        wg_expression_spec_t scopes = {{"request", spec->schema}, {"state", spec->state}};
        WG_TRY(read_expressions(deployment, yaml, "desired", spec->state, scopes, true,
                                &spec->desired, error));
    }
    return read_clamps(deployment, yaml, spec, error);
}

static wg_status_t read_times(wg_yaml_t *yaml, wg_binding_spec_t *spec, wg_error_t *error)
{
    const wg_yaml_t *expires = wg_yaml_get(yaml, "expires");
    if (expires && strcmp(expires->text, "never") == 0) {
        spec->expires_ns = 0;
        return spec->action ? wg_yaml_fail(expires, error, "an action must expire; give a duration")
                            : WG_OK;
    }
    WG_TRY(wg_yaml_duration(yaml, "expires", &spec->expires_ns, error));
    if (spec->expires_ns < WG_MS(1) || spec->expires_ns > WG_SECONDS(366 * 86400))
        return wg_yaml_fail(expires, error, "'expires' runs from 1ms to a year, or is 'never'");
    return WG_OK;
}

static wg_status_t read_confirmation(wg_write_plan_t *write, wg_error_t *error)
{
    static const char *const WAYS[] = {"match", "report", NULL};
    wg_binding_spec_t *spec = &write->binding;
    wg_yaml_t *yaml = write->yaml;
    bool forget = false;
    WG_TRY(wg_yaml_bool(yaml, "fire_and_forget", &forget, error));
    spec->reports = write->reported;
    if (forget && write->ack)
        return wg_yaml_fail_key(wg_yaml_peek(yaml, "fire_and_forget"), error,
                                "this device has an 'ack'; leave 'fire_and_forget' out");
    if (!spec->reports && spec->state != spec->schema)
        return wg_yaml_fail_key(yaml, error, "a 'state' needs 'reported', under 'to'");
    if (forget) {
        spec->confirm = WG_CONFIRM_NEVER;
        return WG_OK;
    }
    if (!spec->action || wg_pattern_has_id(write->send))
        WG_TRY(wg_retry_read(yaml, &spec->retry, error));
    if (write->ack) {
        spec->confirm = WG_CONFIRM_ACK;
        return WG_OK;
    }
    if (spec->action || !spec->reports)
        return wg_yaml_fail_key(yaml, error,
                                "nothing would confirm this write; add %s under 'to', or declare "
                                "'fire_and_forget: true'",
                                spec->action ? "'ack'" : "'reported' or 'ack'");
    int way = WG_CONFIRM_MATCH;
    WG_TRY(wg_yaml_enum(yaml, "confirm", WAYS, &way, error));
    spec->confirm = way;
    if (way == WG_CONFIRM_MATCH && !wg_schema_equal(spec->schema, spec->state))
        return wg_yaml_fail_key(yaml, error,
                                "a report of another schema cannot match a request; add an 'ack', "
                                "or 'confirm: report'");
    if (way == WG_CONFIRM_MATCH)
        WG_TRY(wg_yaml_number(yaml, "tolerance", &spec->tolerance, error));
    if (spec->tolerance < 0)
        return wg_yaml_fail(wg_yaml_peek(yaml, "tolerance"), error,
                            "'tolerance' cannot be negative");
    return WG_OK;
}

/* An action such as a reset needs no value, but its schema must have a field. */
static wg_status_t check_send(wg_deployment_t *deployment, const wg_write_plan_t *write,
                              const wg_yaml_t *send, wg_error_t *error)
{
    const char *omitted = wg_pattern_omitted(write->send);
    if (omitted && !write->binding.action)
        return wg_yaml_fail(send, error, "the device would never get '%s'; add {%s}", omitted,
                            omitted);
    if (omitted)
        wg_deployment_warn(deployment, send, "the device never gets '%s'", omitted);
    return WG_OK;
}

static wg_status_t read_device_target(wg_deployment_t *deployment, wg_devices_plan_t *plan,
                                      wg_write_plan_t *write, wg_yaml_t *to, wg_error_t *error)
{
    wg_binding_spec_t *spec = &write->binding;
    wg_device_plan_t *device;
    WG_TRY(wg_yaml_require(to, "device", error));
    WG_TRY(wg_device_find(plan, to, &device, error));
    wg_list_append(&device->writes, &write->in_device);
    write->device = device;
    spec->device = device->name;
    WG_SET_TEXT(write->node, device->node);
    if (device->protocol == WG_PROTOCOL_AGENT) {
        spec->confirm = WG_CONFIRM_ACK;
        spec->reports = true;
        return WG_OK;
    }
    if (device->link.class == WG_LINK_BLE && !device->link.write_uuid)
        return wg_yaml_fail(to, error, "device '%s' needs the UUID to 'write' to", device->name);
    WG_TRY(wg_yaml_require(to, "send", error));
    WG_TRY(wg_pattern_read(deployment, to, "send", spec->schema, WG_PATTERN_FILL, &write->send,
                           error));
    WG_TRY(check_send(deployment, write, wg_yaml_peek(to, "send"), error));
    WG_TRY(wg_pattern_read(deployment, to, "reported", spec->state, WG_PATTERN_MATCH,
                           &write->reported, error));
    WG_TRY(wg_pattern_read(deployment, to, "ack", NULL, WG_PATTERN_MATCH, &write->ack, error));
    WG_TRY(
        wg_pattern_read(deployment, to, "refused", NULL, WG_PATTERN_MATCH, &write->refusal, error));
    WG_TRY(wg_yaml_check_used(to, error));
    if (write->reported || write->ack || write->refusal)
        WG_TRY(wg_device_needs_units(device, WG_UNITS_LINES, to, error));
    return read_confirmation(write, error);
}

static wg_status_t read_translation(wg_deployment_t *deployment, wg_devices_plan_t *plan,
                                    wg_write_plan_t *write, wg_yaml_t *to, wg_error_t *error)
{
    wg_binding_spec_t *spec = &write->binding;
    wg_route_t route;
    WG_TRY(wg_yaml_route(to, "write", &route, error));
    const wg_write_plan_t *raw = NULL;
    WG_LIST_EACH (wg_write_plan_t, other, &plan->writes, link) {
        if (other->device && wg_route_equal(&other->binding.route, &route))
            raw = other;
    }
    if (!raw)
        return wg_yaml_fail(wg_yaml_peek(to, "write"), error,
                            "%s is not among the 'writes' that go to a device",
                            wg_route_short(&route).text);
    if (raw->binding.action != spec->action)
        return wg_yaml_fail_key(write->yaml, error, "this needs the same 'mode' as %s",
                                wg_route_short(&route).text);
    write->translation.raw = &raw->binding;
    WG_SET_TEXT(write->node, raw->node);
    spec->device = raw->binding.device;
    spec->confirm = WG_CONFIRM_ACK;
    spec->reports = true;
    WG_TRY(read_expressions(deployment, to, "map", raw->binding.schema,
                            (wg_expression_spec_t){{"request", spec->schema}}, false,
                            &write->translation.down, error));
    WG_TRY(read_expressions(deployment, to, "back", spec->state,
                            (wg_expression_spec_t){{"state", raw->binding.state}}, false,
                            &write->translation.up, error));

    wg_route_t below = wg_route_with(route, WG_VARIANT_EFFECTIVE);
    wg_deployment_edge(deployment, &spec->route, &route, false, to);
    for (wg_variant_t variant = WG_VARIANT_REPORTED; variant <= WG_VARIANT_ACK; variant++) {
        wg_route_t above = wg_route_with(spec->route, variant);
        wg_deployment_edge(deployment, &below, &above, false, to);
    }
    return WG_OK;
}

static wg_status_t read_write(wg_deployment_t *deployment, wg_devices_plan_t *plan, wg_yaml_t *yaml,
                              wg_error_t *error)
{
    wg_route_t route;
    WG_TRY(wg_yaml_key_route(yaml, &route, error));
    if (route.plane != WG_PLANE_WRITE || route.variant != WG_VARIANT_REQUEST)
        return wg_yaml_fail_key(
            yaml, error,
            "name a write by its request route, such as write.logical.engine.fan.speed");
    wg_write_plan_t *write = wg_arena_alloc(&deployment->arena, sizeof *write);
    write->yaml = yaml;
    write->binding = wg_binding_spec_default(&route);
    wg_yaml_t *to = NULL;
    WG_TRY(read_shape(deployment, yaml, &write->binding, error));
    WG_TRY(read_times(yaml, &write->binding, error));
    WG_TRY(wg_yaml_require(yaml, "to", error));
    WG_TRY(wg_yaml_map(yaml, "to", &to, error));
    WG_TRY((wg_yaml_get(to, "write") ? read_translation : read_device_target)(deployment, plan,
                                                                              write, to, error));
    if (write->binding.reports)
        WG_TRY(wg_yaml_duration(yaml, "stale", &write->binding.stale_ns, error));
    wg_list_append(&plan->writes, &write->link);
    return wg_binding_imply(deployment, &write->binding, write->node, yaml, error);
}

wg_status_t wg_writes_read(wg_deployment_t *deployment, wg_devices_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *writes = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "writes", &writes, error));
    if (writes && writes->count > WRITES_MAX)
        return wg_yaml_fail_key(writes, error, "a file holds at most %d writes", WRITES_MAX);
    /* Translations last, since they refer to the others. */
    for (int translates = 0; translates < 2; translates++) {
        WG_YAML_EACH (yaml, writes) {
            if ((wg_yaml_peek(wg_yaml_peek(yaml, "to"), "write") != NULL) == translates)
                WG_TRY(read_write(deployment, plan, yaml, error));
        }
    }
    return WG_OK;
}
