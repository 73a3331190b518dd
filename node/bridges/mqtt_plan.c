#include "node/bridges/mqtt_plan.h"

#include <stdio.h>

#include "core/base/text.h"

enum { TOPIC_MAX_BYTES = 1000 };

static wg_status_t resolve_inbound(void *context, wg_deployment_t *deployment,
                                   wg_planned_route_t *route, wg_error_t *error)
{
    (void)deployment;
    return wg_deployment_infer(route, ((wg_mqtt_mapping_t *)context)->node,
                               route->descriptor->schema.type, error);
}

/* A wildcard is a whole level, and `#` the last. */
static bool is_topic(const char *topic, bool wildcards)
{
    for (const char *at = topic; (at = strpbrk(at, "+#")); at++) {
        if (!wildcards || (at > topic && at[-1] != '/') || (at[1] && (*at == '#' || at[1] != '/')))
            return false;
    }
    return true;
}

static wg_status_t read_mapping(wg_deployment_t *deployment, wg_yaml_t *yaml, bool inbound,
                                wg_mqtt_mapping_t *mapping, wg_error_t *error)
{
    wg_route_t route;
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    WG_TRY(wg_yaml_require(yaml, "route", error));
    WG_TRY(wg_yaml_require(yaml, "topic", error));
    WG_TRY(wg_yaml_route(yaml, "route", &route, error));
    WG_TRY(wg_yaml_text(yaml, "topic", &mapping->topic, error));
    mapping->named = wg_yaml_get(yaml, "route");
    if (!*mapping->topic || strlen(mapping->topic) > TOPIC_MAX_BYTES)
        return wg_yaml_fail(wg_yaml_get(yaml, "topic"), error, "a topic has 1 to %d bytes",
                            TOPIC_MAX_BYTES);
    if (!is_topic(mapping->topic, inbound))
        return wg_yaml_fail(wg_yaml_get(yaml, "topic"), error,
                            inbound ? "in a topic, + is a whole level, and # the last"
                                    : "a topic to publish to is text without + or #");
    if (!inbound) {
        int raw = 0;
        WG_TRY(
            wg_yaml_enum(yaml, "format", (const char *const[]){"json", "raw", NULL}, &raw, error));
        mapping->raw = raw;
        return wg_yaml_bool(yaml, "retain", &mapping->retain, error);
    }
    if (route.plane != WG_PLANE_READ)
        return wg_yaml_fail(mapping->named, error, "a broker can feed only a read route");
    mapping->route = wg_deployment_imply(deployment, &route, mapping->named);
    return wg_deployment_claim(
        mapping->route, &(wg_claim_t){"mqtt", WG_PRODUCER_BRIDGE, resolve_inbound, mapping}, error);
}

static wg_status_t read_mappings(wg_deployment_t *deployment, wg_yaml_t *bridge, bool inbound,
                                 wg_mqtt_plan_t *plan, wg_error_t *error)
{
    wg_yaml_t *list = NULL;
    WG_TRY(wg_yaml_list(bridge, inbound ? "in" : "out", &list, error));
    if (!list)
        return WG_OK;
    wg_mqtt_mapping_t *mapping =
        wg_arena_alloc(&deployment->arena, (list->count + 1) * sizeof *mapping);
    *(inbound ? &plan->in : &plan->out) = mapping;
    *(inbound ? &plan->in_count : &plan->out_count) = list->count;
    WG_YAML_EACH (item, list) {
        mapping->node = plan->node;
        WG_TRY(read_mapping(deployment, item, inbound, mapping++, error));
    }
    return WG_OK;
}

static wg_status_t read_bridge(wg_deployment_t *deployment, wg_yaml_t *yaml, wg_mqtt_plan_t *plan,
                               wg_error_t *error)
{
    wg_yaml_t *tls = NULL;
    WG_TRY(wg_yaml_key_name(yaml, "bridge", plan->name, error));
    WG_TRY(wg_yaml_map(yaml, NULL, &yaml, error));
    WG_TRY(wg_deployment_read_node(deployment, yaml, "node", plan->node, error));
    WG_TRY(wg_deployment_default_node(deployment, yaml, plan->node, error));
    WG_TRY(wg_yaml_require(yaml, "broker", error));
    WG_TRY(wg_deployment_read_address(yaml, "broker", plan->broker, error));
    WG_TRY(wg_yaml_text(yaml, "client_id", &plan->client_id, error));
    WG_TRY(wg_yaml_text(yaml, "username", &plan->username, error));
    if (wg_yaml_peek(yaml, "password"))
        return wg_yaml_fail_key(wg_yaml_peek(yaml, "password"), error,
                                "this file goes to every host, so it holds no password; give "
                                "'username' and 'password_file'");
    if (plan->username)
        WG_TRY(wg_deployment_read_path(deployment, yaml, "password_file", &plan->password_file,
                                       error));
    WG_TRY(wg_yaml_map(yaml, "tls", &tls, error));
    if (tls) {
        WG_TRY(wg_yaml_require(tls, "ca", error));
        WG_TRY(wg_deployment_read_path(deployment, tls, "ca", &plan->ca_file, error));
        WG_TRY(wg_deployment_read_path(deployment, tls, "certificate", &plan->certificate_file,
                                       error));
        WG_TRY(wg_deployment_read_path(deployment, tls, "key", &plan->key_file, error));
    }
    WG_TRY(read_mappings(deployment, yaml, false, plan, error));
    WG_TRY(read_mappings(deployment, yaml, true, plan, error));
    if (!plan->in_count && !plan->out_count)
        return wg_yaml_fail_key(yaml, error, "a bridge needs 'out', 'in' or both");
    return WG_OK;
}

wg_status_t wg_mqtt_declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    wg_mqtt_plans_t *plans = *config = WG_NEW(wg_mqtt_plans_t);
    wg_yaml_t *bridges = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "mqtt", &bridges, error));
    WG_YAML_EACH (item, bridges) {
        wg_mqtt_plan_t *plan = wg_arena_alloc(&deployment->arena, sizeof *plan);
        WG_PUSH(*plans, plan);
        WG_TRY(read_bridge(deployment, item, plan, error));
    }
    return WG_OK;
}

wg_status_t wg_mqtt_check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    const wg_mqtt_plans_t *plans = config;
    for (size_t i = 0; i < plans->count; i++) {
        for (size_t j = 0; j < plans->items[i]->out_count; j++) {
            wg_mqtt_mapping_t *mapping = &plans->items[i]->out[j];
            WG_TRY(wg_deployment_source(deployment, mapping->named, &mapping->route, error));
            if (mapping->route->descriptor->visibility.level != WG_EXPORT_THIRD_PARTY)
                return wg_yaml_fail(mapping->named, error,
                                    "a broker is outside the mesh; give %s 'export: third_party'",
                                    mapping->named->text);
        }
    }
    return WG_OK;
}

void wg_mqtt_release(void *config)
{
    free(((wg_mqtt_plans_t *)config)->items);
    free(config);
}

wg_short_text_t wg_mqtt_key(const char *user, const wg_mqtt_plan_t *plan,
                            const wg_mqtt_mapping_t *mapping)
{
    wg_buffer_t text = {0};
    wg_short_text_t key;
    wg_buffer_printf(&text, "%s %s", plan->name, mapping->topic);
    snprintf(key.text, sizeof key.text, "%s/%016llx%016llx", user,
             (unsigned long long)wg_hash(wg_buffer_bytes(&text)),
             (unsigned long long)wg_route_id(&mapping->route->descriptor->identity.route));
    wg_buffer_free(&text);
    return key;
}
