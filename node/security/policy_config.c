/* The `security:` section, and the `export` and `security` keys of a route. */
#include "core/base/text.h"
#include "node/security/policy.h"

static const char *EVERYTHING[] = {"*"};

static wg_status_t check_pattern(const wg_yaml_t *at, const char *pattern, wg_error_t *error)
{
    if (!strchr(pattern, '*'))
        return wg_yaml_locate(at, wg_route_parse(pattern, &(wg_route_t){0}, error), error);
    if (pattern[strspn(pattern,
                       "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.*")])
        return wg_yaml_fail(at, error, "a pattern is a route in which * stands for any characters");
    return WG_OK;
}

static wg_status_t read_grant(wg_arena_t *arena, wg_yaml_t *yaml, wg_capability_t capability,
                              wg_role_t *role, wg_error_t *error)
{
    const char *key = wg_capability_names[capability];
    wg_yaml_t *value = wg_yaml_get(yaml, key), *list = NULL;
    bool all = false;
    if (!value)
        return WG_OK;
    if (wg_yaml_bool(value, NULL, &all, NULL) == WG_OK) {
        role->grants[capability].patterns = EVERYTHING;
        role->grants[capability].count = all;
        return WG_OK;
    }
    if (capability == WG_MAY_VALIDATE || capability == WG_MAY_ADMINISTER)
        return wg_yaml_fail(value, error, "'%s' concerns no route; write true or false", key);
    WG_TRY(wg_yaml_list(yaml, key, &list, error));
    const char **patterns = wg_arena_alloc(arena, (list ? list->count + 1 : 1) * sizeof *patterns);
    role->grants[capability].patterns = patterns;
    WG_YAML_EACH (item, list) {
        *patterns = "";
        WG_TRY(wg_yaml_text(item, NULL, patterns, error));
        WG_TRY(check_pattern(item, *patterns++, error));
        role->grants[capability].count++;
    }
    return WG_OK;
}

static wg_role_t *add_role(wg_arena_t *arena, wg_policy_t *policy, const char *name)
{
    wg_role_t *role = wg_arena_alloc(arena, sizeof *role);
    role->name = name;
    wg_map_put(&policy->roles, wg_text(name), role);
    return role;
}

static wg_status_t read_roles(wg_arena_t *arena, wg_yaml_t *section, wg_policy_t *policy,
                              wg_error_t *error)
{
    add_role(arena, policy, "default")->built_in = true;
    add_role(arena, policy, "anonymous")->built_in = true;
    wg_yaml_t *roles = NULL;
    WG_TRY(wg_yaml_map(section, "roles", &roles, error));
    WG_YAML_EACH (item, roles) {
        char name[WG_NAME_SIZE];
        wg_yaml_t *grants = NULL;
        WG_TRY(wg_yaml_key_name(item, "role", name, error));
        WG_TRY(wg_yaml_map(item, NULL, &grants, error));
        wg_role_t *role = add_role(arena, policy, item->key);
        for (int capability = 0; capability < WG_CAPABILITIES; capability++)
            WG_TRY(read_grant(arena, grants, (wg_capability_t)capability, role, error));
    }
    return WG_OK;
}

static wg_status_t find_role(const wg_policy_t *policy, wg_yaml_t *at, const wg_role_t **role,
                             wg_error_t *error)
{
    char name[WG_NAME_SIZE] = "";
    WG_TRY(wg_yaml_name(at, NULL, name, error));
    if ((*role = wg_map_get(&policy->roles, wg_text(name))))
        return WG_OK;
    wg_suggestion_t suggestion = {.typed = name};
    WG_MAP_EACH (entry, &policy->roles)
        wg_suggestion_offer(&suggestion, entry->key);
    if (suggestion.nearest)
        return wg_yaml_fail(at, error, "unknown role '%s'; did you mean '%s'?", name,
                            suggestion.nearest);
    return wg_yaml_fail(at, error, "unknown role '%s'; define it under 'security: roles:'", name);
}

static wg_status_t read_holders(wg_arena_t *arena, wg_yaml_t *section, const char *key,
                                wg_policy_t *policy, wg_map_t *holders, wg_error_t *error)
{
    wg_yaml_t *map = NULL;
    WG_TRY(wg_yaml_map(section, key, &map, error));
    WG_YAML_EACH (holder, map) {
        char name[WG_NAME_SIZE];
        wg_yaml_t *list = NULL;
        if (holders == &policy->clients)
            WG_TRY(wg_yaml_key_name(holder, "client", name, error));
        WG_TRY(wg_yaml_list(holder, NULL, &list, error));
        wg_roles_t *roles = wg_arena_alloc(arena, sizeof *roles);
        roles->roles = wg_arena_alloc(arena, (list ? list->count + 1 : 1) * sizeof *roles->roles);
        WG_YAML_EACH (item, list) {
            WG_TRY(find_role(policy, item, &roles->roles[roles->count++], error));
        }
        wg_map_put(holders, wg_text(holder->key), roles);
    }
    return WG_OK;
}

wg_status_t wg_policy_read(wg_deployment_t *deployment, wg_policy_t **out, wg_error_t *error)
{
    enum { RATE_MAX = 1000000 };
    wg_arena_t *arena = &deployment->arena;
    wg_policy_t *policy = *out = WG_NEW(wg_policy_t);
    *policy = (wg_policy_t){.connections_per_second = 1000,
                            .handshakes_per_second = 50,
                            .queries_per_second = 100,
                            .beacons = true};
    wg_yaml_t *section = NULL, *limits = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "security", &section, error));
    WG_TRY(read_roles(arena, section, policy, error));
    WG_TRY(read_holders(arena, section, "clients", policy, &policy->clients, error));
    WG_TRY(read_holders(arena, section, "users", policy, &policy->users, error));
    WG_TRY(wg_yaml_bool(section, "beacons", &policy->beacons, error));
    WG_TRY(wg_yaml_map(section, "limits", &limits, error));
    WG_TRY(wg_yaml_u32(limits, "connections", 1, RATE_MAX, &policy->connections_per_second, error));
    WG_TRY(wg_yaml_u32(limits, "handshakes", 1, RATE_MAX, &policy->handshakes_per_second, error));
    return wg_yaml_u32(limits, "queries", 1, RATE_MAX, &policy->queries_per_second, error);
}

void wg_policy_release(wg_policy_t *policy)
{
    wg_map_clear(&policy->roles, NULL);
    wg_map_clear(&policy->clients, NULL);
    wg_map_clear(&policy->users, NULL);
    free(policy);
}

/* Checks them as roles of `policy`, unless that is NULL. */
static wg_status_t read_names(wg_yaml_t *block, const char *key, const wg_policy_t *policy,
                              wg_names_t *names, wg_error_t *error)
{
    if (wg_yaml_peek(block, key))
        *names = (wg_names_t){0};
    wg_yaml_t *list = NULL;
    WG_TRY(wg_yaml_list(block, key, &list, error));
    if (policy && wg_yaml_peek(block, key) && !wg_yaml_first(list))
        return wg_yaml_fail(
            wg_yaml_peek(block, key), error,
            "name at least one role; to shut all clients out, write 'export: private'");
    WG_YAML_EACH (item, list) {
        if (names->count == WG_NAMES_MAX)
            return wg_yaml_fail(item, error, "'%s' holds at most %d names", key, WG_NAMES_MAX);
        char *name = names->names[names->count++];
        WG_TRY(wg_yaml_name(item, NULL, name, error));
        if (policy)
            WG_TRY(find_role(policy, item, &(const wg_role_t *){NULL}, error));
    }
    return WG_OK;
}

static wg_status_t read_route(const wg_policy_t *policy, wg_yaml_t *yaml,
                              wg_descriptor_t *descriptor, wg_error_t *error)
{
    int level = (int)descriptor->visibility.level;
    wg_yaml_t *block = NULL;
    WG_TRY(wg_yaml_enum(yaml, "export", wg_export_names, &level, error));
    descriptor->visibility.level = (wg_export_t)level;
    WG_TRY(wg_yaml_map(yaml, "security", &block, error));
    WG_TRY(read_names(block, "read", policy, &descriptor->security.read, error));
    WG_TRY(read_names(block, "write", policy, &descriptor->security.write, error));
    WG_TRY(read_names(block, "open", policy, &descriptor->security.open, error));
    WG_TRY(read_names(block, "redact", NULL, &descriptor->security.redact, error));
    return wg_yaml_name(block, "label", descriptor->security.label, error);
}

wg_status_t wg_policy_read_routes(wg_deployment_t *deployment, const wg_policy_t *policy,
                                  wg_error_t *error)
{
    for (size_t i = 0; i < deployment->routes.count; i++) {
        wg_planned_route_t *route = deployment->routes.items[i];
        wg_route_t named;
        /* An entry of another section, such as `writes:`, speaks for the route that it names. */
        bool own_entry = route->yaml && route->yaml->key && route->yaml->kind == WG_YAML_MAP &&
                         wg_route_parse(route->yaml->key, &named, NULL) == WG_OK &&
                         wg_route_equal(&named, &route->descriptor->identity.route);
        if (route->listed || own_entry)
            WG_TRY(read_route(policy, route->yaml, route->descriptor, error));
    }
    return WG_OK;
}

wg_status_t wg_policy_check_routes(const wg_deployment_t *deployment, wg_error_t *error)
{
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_planned_route_t *route = deployment->routes.items[i];
        const wg_yaml_t *at = wg_yaml_peek(wg_yaml_peek(route->yaml, "security"), "redact");
        const wg_names_t *names = &route->descriptor->security.redact;
        for (size_t k = 0; at && k < names->count; k++)
            WG_TRY(wg_deployment_field(route->descriptor->schema.type, names->names[k], at,
                                       &(int){0}, error));
    }
    return WG_OK;
}

static bool may_match(const wg_deployment_t *deployment, const char *pattern)
{
    wg_route_t route;
    /* Nodes declare the routes of these two planes themselves. */
    if (!strcmp(pattern, "*") || wg_text_begins(pattern, "debug.") ||
        wg_text_begins(pattern, "query.") ||
        (wg_route_parse(pattern, &route, NULL) == WG_OK && wg_deployment_route(deployment, &route)))
        return true;
    for (size_t i = 0; i < deployment->routes.count; i++) {
        if (wg_route_matches(&deployment->routes.items[i]->descriptor->identity.route, pattern))
            return true;
    }
    return false;
}

/* `grant` is true, false, a pattern or a list of them. */
static void advise_on_grant(wg_deployment_t *deployment, wg_yaml_t *grant)
{
    WG_YAML_EACH (item, grant)
        advise_on_grant(deployment, item);
    if (grant->kind == WG_YAML_SCALAR && deployment->warnings.count < WG_WARNINGS_MAX &&
        strpbrk(grant->text, ".*") && !may_match(deployment, grant->text))
        wg_deployment_warn(deployment, grant, "'%.190s' matches no route of this file",
                           grant->text);
}

void wg_policy_advise(wg_deployment_t *deployment)
{
    WG_YAML_EACH (role, wg_yaml_peek(wg_yaml_peek(deployment->yaml, "security"), "roles")) {
        WG_YAML_EACH (grant, role)
            advise_on_grant(deployment, grant);
    }
}
