#include "node/config/aliases.h"

#include "core/graph/graph.h"

static void replace_aliases(wg_yaml_t *yaml, const wg_map_t *aliases)
{
    wg_route_t route;
    if (yaml->kind == WG_YAML_SCALAR && wg_route_parse(yaml->text, &route, NULL) == WG_OK) {
        const char *name = wg_map_get(aliases, wg_text(wg_route_text(&route).text));
        if (name)
            wg_yaml_set_text(yaml, name);
    }
    for (wg_yaml_t *item = yaml->first; item; item = item->next) {
        if (!item->key || strcmp(item->key, "aliases") != 0)
            replace_aliases(item, aliases);
    }
}

static wg_status_t list_aliases(wg_yaml_t *routes, wg_map_t *aliases, wg_error_t *error)
{
    for (wg_yaml_t *route = wg_yaml_first(routes); route && route->key; route = route->next) {
        wg_yaml_t *list = NULL;
        if (route->kind == WG_YAML_MAP)
            WG_TRY(wg_yaml_list(route, "aliases", &list, error));
        WG_YAML_EACH (item, list) {
            wg_route_t alias;
            WG_TRY(wg_yaml_route(item, NULL, &alias, error));
            const char *other =
                wg_map_put(aliases, wg_text(wg_route_text(&alias).text), (char *)route->key);
            if (other)
                return wg_yaml_fail(item, error, "%s is already an alias of %s", item->text, other);
        }
    }
    return WG_OK;
}

wg_status_t wg_aliases_replace(wg_deployment_t *deployment, wg_error_t *error)
{
    wg_map_t aliases = {0};
    wg_status_t status = list_aliases(wg_yaml_peek(deployment->yaml, "routes"), &aliases, error);
    if (status == WG_OK && aliases.entries.count)
        replace_aliases(deployment->yaml, &aliases);
    wg_map_clear(&aliases, NULL);
    return status;
}

static wg_status_t read_aliases(const wg_planned_route_t *route, wg_error_t *error)
{
    wg_yaml_t *list = NULL;
    WG_TRY(wg_yaml_list(route->listed ? route->yaml : NULL, "aliases", &list, error));
    WG_YAML_EACH (item, list) {
        wg_route_t alias;
        WG_TRY(wg_yaml_route(item, NULL, &alias, error));
        WG_TRY(
            wg_yaml_locate(item, wg_descriptor_add_alias(route->descriptor, &alias, error), error));
    }
    return WG_OK;
}

/* Those of the file and those of libraries. */
static wg_status_t check_aliases(const wg_deployment_t *deployment, wg_planned_route_t *route,
                                 wg_map_t *taken, wg_error_t *error)
{
    WG_TRY(read_aliases(route, error));
    const wg_yaml_t *list = wg_yaml_peek(route->yaml, "aliases");
    for (size_t i = 0; i < route->descriptor->identity.alias_count; i++) {
        const wg_route_t *alias = &route->descriptor->identity.aliases[i];
        if (wg_deployment_route(deployment, alias) ||
            wg_map_put(taken, wg_text(wg_route_text(alias).text), route))
            return wg_yaml_fail(list ? list : route->yaml, error,
                                "%s names a route already, so it cannot be an alias",
                                wg_route_short(alias).text);
    }
    return WG_OK;
}

wg_status_t wg_aliases_check(wg_deployment_t *deployment, void *config, wg_error_t *error)
{
    (void)config;
    wg_map_t taken = {0};
    wg_status_t status = WG_OK;
    for (size_t i = 0; i < deployment->routes.count && status == WG_OK; i++)
        status = check_aliases(deployment, deployment->routes.items[i], &taken, error);
    wg_map_clear(&taken, NULL);
    return status;
}
