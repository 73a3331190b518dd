/* Turns a mixer's serial and dialled TCP inputs into a device and a route each, before the file is
 * read any further. So they reconnect, and are watched, as every other device is. */
#include <stdio.h>

#include "node/ais/plan.h"

static wg_yaml_t *child(wg_yaml_t *parent, const char *key, const wg_yaml_t *like)
{
    wg_yaml_t *found = wg_yaml_peek(parent, key);
    return found ? found : wg_yaml_add(parent, key, WG_YAML_MAP, like);
}

static bool takes_keys(const wg_yaml_t *yaml)
{
    return yaml->kind == WG_YAML_MAP || yaml->kind == WG_YAML_NULL;
}

static wg_status_t add_device(wg_yaml_t *root, const wg_yaml_t *mixer, const wg_yaml_t *input,
                              const wg_yaml_t *link, wg_error_t *error)
{
    wg_route_t route = wg_ais_input_route(mixer->key, input);
    char name[WG_NAME_SIZE];
    snprintf(name, sizeof name, "%.20s-%.26s", route.family, route.stream);
    wg_yaml_t *devices = child(root, "devices", input), *routes = child(root, "routes", input);
    if (!takes_keys(devices) || !takes_keys(routes))
        return WG_OK; /* Their readers will say so. */
    wg_yaml_t *entry = child(routes, wg_route_short(&route).text, input);
    if (wg_yaml_peek(devices, name) || wg_yaml_peek(entry, "from") || !takes_keys(entry))
        return wg_yaml_fail(input, error,
                            "this input implies the device %s and the source of %s, and the "
                            "file has one of them already",
                            name, wg_route_short(&route).text);

    wg_yaml_t *device = child(devices, name, input);
    wg_yaml_set_text(wg_yaml_add(child(entry, "from", input), "device", WG_YAML_SCALAR, input),
                     name);
    const wg_yaml_t *node = wg_yaml_peek(wg_yaml_peek(input, "node") ? input : mixer, "node");
    if (!wg_yaml_add_copy(device, link->key, link) ||
        (node && !wg_yaml_add_copy(device, "node", node)))
        return wg_yaml_fail(input, error, "the file has too many values");
    return WG_OK;
}

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    (void)config;
    const wg_yaml_t *mixer = wg_yaml_first(wg_yaml_peek(deployment->yaml, "ais"));
    for (; mixer && mixer->key; mixer = mixer->next) {
        const wg_yaml_t *inputs = wg_yaml_peek(mixer, "inputs");
        if (!inputs || inputs->count > WG_AIS_INPUTS_MAX)
            continue;
        for (const wg_yaml_t *input = inputs->first; input; input = input->next) {
            const wg_yaml_t *serial = wg_yaml_peek(input, "serial");
            const wg_yaml_t *link = serial ? serial : wg_yaml_peek(input, "tcp");
            if (wg_ais_is_device(link))
                WG_TRY(add_device(deployment->yaml, mixer, input, link, error));
        }
    }
    return WG_OK;
}

const wg_service_t wg_ais_links_service = {.name = "ais_links", .order = -1, .declare = declare};
