/* Rewrites the file before its routes are read (RFC 6.3): binds templates, gives routes the
 * defaults and middleware of their namespaces, replaces aliases, and puts a connection before a
 * derived route that declares `pressure`. */
#include <stdio.h>

#include "core/base/text.h"
#include "node/config/aliases.h"
#include "node/flow/middleware.h"

enum { VARIABLES_MAX = 4, BOUND_MAX = 10000 };

typedef struct {
    const char *name, *value;
} binding_t;

static wg_yaml_t *section(wg_deployment_t *deployment, const char *key, wg_yaml_kind_t kind,
                          const wg_yaml_t *like)
{
    wg_yaml_t *found = wg_yaml_peek(deployment->yaml, key);
    return found ? found : wg_yaml_add(deployment->yaml, key, kind, like);
}

static wg_status_t add_copy(wg_yaml_t *parent, const char *key, const wg_yaml_t *source,
                            wg_yaml_t **out, wg_error_t *error)
{
    wg_yaml_t *copy = wg_yaml_add_copy(parent, key, source);
    if (out)
        *out = copy;
    return copy ? WG_OK
                : wg_yaml_fail(source, error, "this makes the file larger than %d values",
                               WG_YAML_MAX_VALUES);
}

static void substitute(const char *text, const binding_t *bindings, size_t count, wg_buffer_t *out)
{
    out->size = 0;
    while (*text) {
        size_t used = 0;
        for (size_t i = 0; i < count && !used && *text == '{'; i++) {
            size_t size = strlen(bindings[i].name);
            if (strncmp(text + 1, bindings[i].name, size) == 0 && text[size + 1] == '}') {
                wg_buffer_printf(out, "%s", bindings[i].value);
                used = size + 2;
            }
        }
        if (!used)
            wg_buffer_byte(out, (uint8_t)*text);
        text += used ? used : 1;
    }
}

static void bind_values(wg_yaml_t *yaml, const binding_t *bindings, size_t count, wg_buffer_t *text)
{
    if (yaml->kind == WG_YAML_SCALAR && strchr(yaml->text, '{') &&
        strlen(yaml->text) == yaml->size) {
        substitute(yaml->text, bindings, count, text);
        wg_yaml_set_text(yaml, wg_buffer_text(text));
    }
    for (wg_yaml_t *item = yaml->first; item; item = item->next)
        bind_values(item, bindings, count, text);
}

/* A route that `routes:` lists keeps its own keys, and takes the others from the template. */
static wg_status_t add_instance(wg_yaml_t *routes, const wg_yaml_t *template,
                                const binding_t *bindings, size_t count, wg_error_t *error)
{
    wg_buffer_t text = {0};
    substitute(template->key, bindings, count, &text);
    wg_yaml_t *route = wg_yaml_peek(routes, wg_buffer_text(&text));
    if (!route)
        route = wg_yaml_add(routes, wg_buffer_text(&text), WG_YAML_MAP, template);
    wg_status_t status =
        routes->count <= BOUND_MAX
            ? wg_yaml_map(route, NULL, &route, error)
            : wg_yaml_fail_key(template, error, "templates may bind %d routes", BOUND_MAX);
    for (const wg_yaml_t *item = template->first; item && status == WG_OK; item = item->next) {
        wg_yaml_t *copy;
        if (strcmp(item->key, "each") == 0 || wg_yaml_peek(route, item->key))
            continue;
        status = add_copy(route, item->key, item, &copy, error);
        if (status == WG_OK)
            bind_values(copy, bindings, count, &text);
    }
    wg_buffer_free(&text);
    return status;
}

/* Binds `variable` to each of its values, and then the variables after it. */
static wg_status_t bind(wg_yaml_t *routes, const wg_yaml_t *template, wg_yaml_t *variable,
                        binding_t *bindings, size_t count, wg_error_t *error)
{
    if (!variable)
        return add_instance(routes, template, bindings, count, error);
    char placeholder[WG_NAME_SIZE + 2], value[WG_NAME_SIZE];
    snprintf(placeholder, sizeof placeholder, "{%s}", variable->key);
    if (count == VARIABLES_MAX || !strstr(template->key, placeholder))
        return wg_yaml_fail_key(variable, error,
                                "a template has up to %d variables, and each is in its name, as %s",
                                VARIABLES_MAX, placeholder);
    wg_yaml_t *values;
    WG_TRY(wg_yaml_list(variable, NULL, &values, error));
    WG_YAML_EACH (item, values) {
        WG_TRY(wg_yaml_name(item, NULL, value, error));
        bindings[count] = (binding_t){variable->key, value};
        WG_TRY(bind(routes, template, variable->next, bindings, count + 1, error));
    }
    return WG_OK;
}

static wg_status_t bind_templates(wg_deployment_t *deployment, wg_error_t *error)
{
    wg_yaml_t *templates = NULL, *each, *routes;
    WG_TRY(wg_yaml_map(deployment->yaml, "templates", &templates, error));
    WG_YAML_EACH (template, templates) {
        WG_TRY(wg_yaml_require(template, "each", error));
        WG_TRY(wg_yaml_map(template, "each", &each, error));
        WG_TRY(wg_yaml_map(section(deployment, "routes", WG_YAML_MAP, template), NULL, &routes,
                           error));
        binding_t bindings[VARIABLES_MAX];
        size_t before = routes->count;
        WG_TRY(bind(routes, template, each->first, bindings, 0, error));
        wg_yaml_use_all(template);
        wg_deployment_note(deployment, "template %s adds %zu routes", template->key,
                           routes->count - before);
    }
    return WG_OK;
}

static bool is_within(const char *route, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncmp(route, prefix, size) == 0 && (route[size] == '.' || !route[size]);
}

/* Its middleware runs after the route's own, and its other keys are defaults. */
static wg_status_t inherit(wg_yaml_t *route, const wg_yaml_t *namespace, wg_error_t *error)
{
    WG_TRY(wg_yaml_map(route, NULL, &route, error));
    for (const wg_yaml_t *item = namespace->first; item; item = item->next) {
        wg_yaml_t *own = wg_yaml_peek(route, item->key);
        if (!own)
            WG_TRY(add_copy(route, item->key, item, NULL, error));
        else if (strcmp(item->key, "middleware") == 0 && own->kind == WG_YAML_LIST)
            for (const wg_yaml_t *step = item->first; step; step = step->next)
                WG_TRY(add_copy(own, NULL, step, NULL, error));
    }
    return WG_OK;
}

static wg_status_t mount(wg_deployment_t *deployment, wg_yaml_t *namespace, wg_error_t *error)
{
    WG_TRY(wg_yaml_map(namespace, NULL, &namespace, error));
    size_t count = 0;
    for (wg_yaml_t *route = wg_yaml_first(wg_yaml_peek(deployment->yaml, "routes"));
         route && route->key; route = route->next) {
        if (!is_within(route->key, namespace->key))
            continue;
        WG_TRY(inherit(route, namespace, error));
        count++;
    }
    if (!count)
        return wg_yaml_fail_key(namespace, error, "no route of 'routes' begins with %s",
                                namespace->key);
    wg_yaml_use_all(namespace);
    wg_deployment_note(deployment, "namespace %s holds %zu routes", namespace->key, count);
    return WG_OK;
}

/* The longest first, so that the nearest namespace gives the default. */
static wg_status_t mount_namespaces(wg_deployment_t *deployment, wg_error_t *error)
{
    wg_yaml_t *namespaces = NULL;
    WG_TRY(wg_yaml_map(deployment->yaml, "namespaces", &namespaces, error));
    for (size_t size = WG_ROUTE_TEXT_SIZE; size && namespaces; size--) {
        WG_YAML_EACH (namespace, namespaces) {
            if (WG_MIN(strlen(namespace->key), WG_ROUTE_TEXT_SIZE) == size)
                WG_TRY(mount(deployment, namespace, error));
        }
    }
    return WG_OK;
}

/* The route reads a queue of its own on the internal layer, which a connection fills. */
static wg_status_t insert_edge(wg_deployment_t *deployment, wg_yaml_t *route, wg_error_t *error)
{
    static const char *const keys[] = {"pressure", "capacity", "capacity_bytes",
                                       "deadline", "every",    "spill"};
    wg_yaml_t *from = wg_yaml_peek(route, "from"), *pressure = wg_yaml_peek(route, "pressure");
    if (!from || from->kind != WG_YAML_SCALAR)
        return wg_yaml_fail_key(pressure, error,
                                "'pressure' is for a route that derives from one other; for more, "
                                "join them with 'connect'");
    wg_route_t name;
    WG_TRY(wg_yaml_key_route(route, &name, error));
    char queue[WG_ROUTE_TEXT_SIZE];
    snprintf(queue, sizeof queue, "read.internal.%s.%s.%.30s_%04x_in", name.owner, name.family,
             name.stream, (unsigned)(wg_route_id(&name) & 0xffff));
    wg_yaml_t *entry = wg_yaml_add(route->parent, queue, WG_YAML_MAP, pressure), *connections;
    wg_yaml_set_text(wg_yaml_add(entry, "stall", WG_YAML_SCALAR, pressure), "365d");
    if (wg_yaml_peek(route, "node"))
        WG_TRY(add_copy(entry, "node", wg_yaml_peek(route, "node"), NULL, error));
    WG_TRY(wg_yaml_list(section(deployment, "connect", WG_YAML_LIST, pressure), NULL, &connections,
                        error));
    wg_yaml_t *connection = wg_yaml_add(connections, NULL, WG_YAML_MAP, pressure);
    WG_TRY(add_copy(connection, "from", from, NULL, error));
    wg_yaml_set_text(wg_yaml_add(connection, "to", WG_YAML_SCALAR, pressure), queue);
    wg_yaml_set_text(from, queue);
    for (size_t i = 0; i < WG_COUNT(keys); i++) {
        if (wg_yaml_get(route, keys[i]))
            WG_TRY(add_copy(connection, keys[i], wg_yaml_get(route, keys[i]), NULL, error));
    }
    return WG_OK;
}

/* On a derived route, middleware that is an operator joins the end of its `ops`. */
static wg_status_t move_operators(wg_yaml_t *route, wg_yaml_t *middleware, wg_error_t *error)
{
    for (wg_yaml_t *step = middleware->first; step; step = step->next) {
        if (step->kind != WG_YAML_MAP || step->count != 1 || wg_middleware_knows(step->first->key))
            continue;
        wg_yaml_t *ops = wg_yaml_peek(route, "ops");
        ops = ops ? ops : wg_yaml_add(route, "ops", WG_YAML_LIST, step);
        WG_TRY(wg_yaml_list(ops, NULL, &ops, error));
        WG_TRY(add_copy(ops, NULL, step, NULL, error));
        wg_yaml_use_all(step);
    }
    return WG_OK;
}

static wg_status_t declare(wg_deployment_t *deployment, void **config, wg_error_t *error)
{
    (void)config;
    WG_TRY(bind_templates(deployment, error));
    WG_TRY(mount_namespaces(deployment, error));
    WG_TRY(wg_aliases_replace(deployment, error));
    wg_yaml_t *routes = wg_yaml_peek(deployment->yaml, "routes");
    for (wg_yaml_t *route = wg_yaml_first(routes); route && route->key; route = route->next) {
        const wg_yaml_t *from = wg_yaml_peek(route, "from");
        if (wg_yaml_peek(route, "pressure"))
            WG_TRY(insert_edge(deployment, route, error));
        if (from && from->kind != WG_YAML_MAP && wg_yaml_peek(route, "middleware"))
            WG_TRY(move_operators(route, wg_yaml_peek(route, "middleware"), error));
    }
    return WG_OK;
}

const wg_service_t wg_namespaces_service = {
    .name = "namespaces", .order = -500, .declare = declare, .check = wg_aliases_check};
