/* The `devices:` section. */
#include <stdio.h>

#include "core/base/text.h"
#include "node/devices/lifecycle.h"
#include "node/devices/link_config.h"

wg_status_t wg_device_find(const wg_devices_plan_t *plan, wg_yaml_t *yaml, wg_device_plan_t **out,
                           wg_error_t *error)
{
    const char *name = "";
    WG_TRY(wg_yaml_text(yaml, "device", &name, error));
    *out = wg_map_get(&plan->devices, wg_text(name));
    if (*out)
        return WG_OK;
    wg_suggestion_t suggestion = {.typed = name};
    WG_MAP_EACH (entry, &plan->devices)
        wg_suggestion_offer(&suggestion, entry->key);
    if (suggestion.nearest)
        wg_yaml_fail(wg_yaml_peek(yaml, "device"), error,
                     "there is no device '%.48s'; did you mean '%s'?", name, suggestion.nearest);
    else
        wg_yaml_fail(wg_yaml_peek(yaml, "device"), error,
                     "there is no device '%.48s'; declare it under 'devices:'", name);
    return WG_INVALID;
}

wg_status_t wg_device_needs_units(wg_device_plan_t *device, wg_units_t units, const wg_yaml_t *at,
                                  wg_error_t *error)
{
    bool both_text = units <= WG_UNITS_SENTENCES && device->units <= WG_UNITS_SENTENCES;
    if (device->has_units && device->units != units && !both_text)
        return wg_yaml_fail(at, error,
                            "device '%s' is read in another way elsewhere; lines, binary frames "
                            "and whole frames do not mix",
                            device->name);
    if (units == WG_UNITS_FRAMES && !wg_link_has_datagrams(device->link.class) &&
        device->link.class != WG_LINK_BLE)
        return wg_yaml_fail(at, error,
                            "a %s link is a stream of bytes, without frames; use lines or 'binary'",
                            wg_link_class_names[device->link.class]);
    device->has_units = true;
    device->units = WG_MAX(device->units, units);
    return WG_OK;
}

static wg_status_t read_intent(wg_yaml_t *yaml, wg_device_plan_t *device, wg_error_t *error)
{
    device->intent = wg_intent_default();
    int target = (int)device->intent.target;
    WG_TRY(wg_yaml_enum(yaml, "target", wg_target_names, &target, error));
    device->intent.target = (wg_target_t)target;
    WG_TRY(wg_yaml_bool(yaml, "keep_alive", &device->intent.keep_alive, error));
    WG_TRY(wg_yaml_duration(yaml, "stale", &device->stale_ns, error));
    return wg_retry_read(yaml, &device->intent.retry, error);
}

static wg_status_t imply_lifecycle(wg_deployment_t *deployment, const wg_devices_plan_t *plan,
                                   wg_device_plan_t *device, wg_error_t *error)
{
    char text[WG_ROUTE_TEXT_SIZE];
    wg_route_t route;
    snprintf(text, sizeof text, "write.raw.device.%s.lifecycle", device->name);
    WG_TRY(wg_yaml_locate(device->yaml, wg_route_parse(text, &route, error), error));
    device->lifecycle = (wg_binding_spec_t){.route = route,
                                            .device = device->name,
                                            .kind = WG_PRODUCER_LIFECYCLE_SERVICE,
                                            .schema = plan->schemas.items[0],
                                            .state = plan->schemas.items[1],
                                            .confirm = WG_CONFIRM_ACK,
                                            .reports = true};
    WG_TRY(wg_binding_imply(deployment, &device->lifecycle, device->node, device->yaml, error));

    device->events = wg_route_with(route, WG_VARIANT_EVENT);
    device->events.plane = WG_PLANE_READ;
    device->events.layer = WG_LAYER_INTERNAL;
    wg_planned_route_t *events = wg_deployment_imply(deployment, &device->events, device->yaml);
    WG_TRY(wg_deployment_claim(events, &(wg_claim_t){device->name, WG_PRODUCER_LIFECYCLE_SERVICE},
                               error));
    return wg_deployment_infer(events, device->node, device->lifecycle.state, error);
}

static wg_status_t read_device(wg_deployment_t *deployment, wg_devices_plan_t *plan,
                               wg_yaml_t *yaml, wg_error_t *error)
{
    static const char *const PROTOCOLS[] = {"plain", "agent", NULL};
    wg_device_plan_t *device = wg_arena_alloc(&deployment->arena, sizeof *device);
    device->yaml = yaml;
    int protocol = WG_PROTOCOL_PLAIN;
    WG_TRY(wg_yaml_key_name(yaml, "device", device->name, error));
    WG_TRY(wg_deployment_read_node(deployment, yaml, "node", device->node, error));
    WG_TRY(wg_deployment_default_node(deployment, yaml, device->node, error));
    WG_TRY(wg_yaml_enum(yaml, "protocol", PROTOCOLS, &protocol, error));
    device->protocol = (wg_link_protocol_t)protocol;
    WG_TRY(
        wg_link_read(deployment, yaml, device->protocol, &device->link, &device->link_plan, error));
    WG_TRY(read_intent(yaml, device, error));
    if (device->protocol == WG_PROTOCOL_PLAIN)
        WG_TRY(wg_yaml_bool(yaml, "gps_time", &device->gives_utc, error));
    if (device->gives_utc)
        WG_TRY(wg_device_needs_units(device, WG_UNITS_SENTENCES, yaml, error));
    wg_map_put(&plan->devices, wg_text(device->name), device);
    wg_deployment_note(deployment, "device %s on %s: %s", device->name, device->node,
                       device->link_plan.text);
    return imply_lifecycle(deployment, plan, device, error);
}

wg_status_t wg_devices_read(wg_deployment_t *deployment, wg_devices_plan_t **out, wg_error_t *error)
{
    wg_devices_plan_t *plan = *out = WG_NEW(wg_devices_plan_t);
    WG_PUSH(plan->schemas, wg_intent_schema());
    WG_PUSH(plan->schemas, wg_observation_schema());
    wg_yaml_t *devices = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "devices", &devices, error));
    if (devices && devices->count > WG_DEVICES_MAX)
        return wg_yaml_fail_key(devices, error, "a file holds at most %d devices", WG_DEVICES_MAX);
    WG_YAML_EACH (yaml, devices)
        WG_TRY(read_device(deployment, plan, yaml, error));
    WG_TRY(wg_inputs_read(deployment, plan, error));
    return wg_writes_read(deployment, plan, error);
}

void wg_devices_plan_free(wg_devices_plan_t *plan)
{
    for (size_t i = 0; i < plan->schemas.count; i++)
        wg_schema_release(plan->schemas.items[i]);
    free(plan->schemas.items);
    wg_map_clear(&plan->devices, NULL);
    free(plan);
}
