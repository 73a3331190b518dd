#include "node/gen/symbols.h"

#include <ctype.h>
#include <stdio.h>

enum { PARTS_MAX = 9 };

typedef struct {
    wg_route_text_t parts[PARTS_MAX];
    size_t count;
} path_t;

wg_route_text_t wg_camel_case(const char *name)
{
    wg_route_text_t camel = {""};
    size_t size = 0;
    for (const char *c = name; *c; c++) {
        if (!isalnum((unsigned char)*c))
            continue;
        if (size == 0 && isdigit((unsigned char)*c))
            camel.text[size++] = 'N';
        camel.text[size++] = (char)(c == name || !isalnum((unsigned char)c[-1]) ? toupper(*c) : *c);
    }
    /* These are words of Python. */
    if (!size || !strcmp(camel.text, "None") || !strcmp(camel.text, "True") ||
        !strcmp(camel.text, "False"))
        camel.text[size] = '_';
    return camel;
}

bool wg_words_have(const char *words, const char *word)
{
    for (const char *at = words + 1; (at = strstr(at, word)); at++) {
        if (at[-1] == ' ' && at[strlen(word)] == ' ')
            return true;
    }
    return false;
}

static bool is_doubled(const wg_schema_t *schema, const wg_members_t *members, size_t index)
{
    int field = wg_schema_find(schema, members->of[index]);
    bool doubled = field >= 0 && (size_t)field != index;
    for (size_t i = 0; i < index; i++)
        doubled |= strcmp(members->of[i], members->of[index]) == 0;
    return doubled;
}

wg_members_t *wg_members_name(const wg_schema_t *schema, bool (*is_own)(const char *name),
                              bool (*reserved)(const char *name))
{
    wg_members_t *members = WG_NEW(wg_members_t);
    for (size_t i = 0; i < schema->count; i++) {
        const char *name = schema->fields[i].name;
        char *member = members->of[i];
        int size = snprintf(member, sizeof *members->of, "%s%s%s", is_own(name) ? "n" : "", name,
                            !is_own(name) && reserved(name) ? "_" : "");
        while (is_doubled(schema, members, i))
            member[size++] = '_';
    }
    return members;
}

static void add_part(path_t *path, const char *name)
{
    path->parts[path->count++] = wg_camel_case(name);
}

/* A family or stream named `main` is left off the end. */
static void add_name(path_t *path, const wg_route_t *route)
{
    bool main_stream = strcmp(route->stream, "main") == 0;
    add_part(path, route->owner);
    if (!main_stream || strcmp(route->family, "main") != 0)
        add_part(path, route->family);
    if (!main_stream)
        add_part(path, route->stream);
}

static void add_version(path_t *path, const wg_route_t *route)
{
    snprintf(path->parts[path->count++].text, WG_ROUTE_TEXT_SIZE, "V%u", route->version);
}

static wg_status_t insert(wg_symbols_t *symbols, const path_t *path,
                          const wg_descriptor_t *descriptor, wg_error_t *error)
{
    wg_symbol_t *symbol = &symbols->root;
    for (size_t i = 0; i < path->count && !symbol->descriptor; i++) {
        wg_symbol_t *child = wg_map_get(&symbol->children, wg_text(path->parts[i].text));
        if (!child)
            wg_map_put(&symbol->children, wg_text(path->parts[i].text),
                       child = WG_NEW(wg_symbol_t));
        symbol = child;
    }
    if (!symbol->descriptor && !symbol->children.entries.count) {
        symbol->descriptor = descriptor;
        return WG_OK;
    }
    while (!symbol->descriptor)
        symbol = WG_OWNER(symbol->children.entries.first, wg_entry_t, link)->value;
    return wg_fail(error, WG_INVALID, "%s and %s would have the same name in %s; rename one",
                   wg_route_short(&symbol->descriptor->identity.route).text,
                   wg_route_short(&descriptor->identity.route).text, path->parts[0].text);
}

const wg_descriptor_t *wg_symbols_sibling(const wg_symbols_t *symbols,
                                          const wg_descriptor_t *request, wg_variant_t variant)
{
    wg_route_t route = request->identity.route;
    route.variant = variant;
    const wg_planned_route_t *planned = wg_deployment_route(symbols->deployment, &route);
    return planned ? planned->descriptor : NULL;
}

static bool is_binding(const wg_symbols_t *symbols, const wg_descriptor_t *descriptor)
{
    return descriptor->identity.route.variant == WG_VARIANT_REQUEST &&
           wg_symbols_sibling(symbols, descriptor, WG_VARIANT_DESIRED) &&
           wg_symbols_sibling(symbols, descriptor, WG_VARIANT_REPORTED) &&
           wg_symbols_sibling(symbols, descriptor, WG_VARIANT_EFFECTIVE);
}

bool wg_port_is_writable(const wg_descriptor_t *descriptor)
{
    return !descriptor->identity.producer[0];
}

bool wg_port_is_readable(const wg_symbols_t *symbols, const wg_descriptor_t *descriptor)
{
    return !is_binding(symbols, descriptor) || !wg_port_is_writable(descriptor);
}

/* The second name that some routes have; it has no parts for the others. */
static path_t handle_of(const wg_symbols_t *symbols, const wg_descriptor_t *descriptor)
{
    const wg_route_t *route = &descriptor->identity.route;
    path_t path = {.count = 0};
    if (route->plane == WG_PLANE_STATE) {
        add_part(&path, "StatePorts");
        if (route->layer != WG_LAYER_LOGICAL)
            add_part(&path, wg_layer_name(route->layer));
        add_name(&path, route);
        add_version(&path, route);
    } else if (descriptor->flow.mailbox[0] && route->plane == WG_PLANE_WRITE) {
        add_part(&path, "MailboxRefs");
        add_part(&path, descriptor->flow.mailbox);
    } else if (is_binding(symbols, descriptor) && wg_port_is_writable(descriptor)) {
        bool device = !strcmp(route->owner, "device") && !strcmp(route->stream, "lifecycle");
        add_part(&path, device ? "DeviceBindings" : "WriteBindings");
        add_part(&path, wg_layer_name(route->layer));
        if (device)
            add_part(&path, route->family);
        else
            add_name(&path, route);
        char *last = path.parts[path.count - 1].text;
        if (route->version != 1)
            snprintf(last + strlen(last), 16, "V%u", route->version);
    }
    return path;
}

const char *wg_symbols_type(const wg_symbols_t *symbols, const wg_descriptor_t *descriptor)
{
    const wg_schema_t *schema = descriptor->schema.type;
    for (size_t i = 0; schema && i < symbols->types.count; i++) {
        const wg_schema_t *known = symbols->types.items[i].schema;
        if (!strcmp(known->name, schema->name) && known->version == schema->version &&
            wg_schema_equal(known, schema))
            return symbols->types.items[i].name;
    }
    return NULL;
}

static bool is_taken(const wg_symbols_t *symbols, const char *name)
{
    for (size_t i = 0; i < symbols->types.count; i++) {
        if (strcmp(symbols->types.items[i].name, name) == 0)
            return true;
    }
    return wg_words_have(
        " Ports StatePorts WriteBindings DeviceBindings MailboxRefs Bytes Planes Layers Variants "
        "MailboxDeliveries MailboxOrdering Overflow CreditLanes LifecycleTargets LifecycleStates "
        "RetryModes RetryPolicies LifecycleIntents Mailboxes ClockPorts Queries ",
        name);
}

/* A schema that the file does not name is named after its route. */
static void add_type(wg_symbols_t *symbols, const wg_descriptor_t *descriptor)
{
    const wg_schema_t *schema = descriptor->schema.type;
    const wg_route_t *route = &descriptor->identity.route;
    if (!schema || wg_symbols_type(symbols, descriptor))
        return;
    char stem[112];
    if (isupper((unsigned char)schema->name[0]) ||
        wg_deployment_schema(symbols->deployment, schema->name))
        snprintf(stem, sizeof stem, "%s", schema->name);
    else
        snprintf(stem, sizeof stem, "%s_%s", route->family, route->stream);
    if (schema->version > 1)
        snprintf(stem + strlen(stem), sizeof stem - strlen(stem), "V%u", schema->version);
    struct wg_named_type type = {schema};
    snprintf(type.name, sizeof type.name, "%s", wg_camel_case(stem).text);
    for (unsigned n = 2; is_taken(symbols, type.name); n++)
        snprintf(type.name, sizeof type.name, "%s_%u", wg_camel_case(stem).text, n);
    WG_PUSH(symbols->types, type);
}

wg_status_t wg_symbols_make(wg_symbols_t *symbols, wg_deployment_t *deployment, wg_error_t *error)
{
    *symbols = (wg_symbols_t){deployment};
    for (size_t i = 0; i < deployment->routes.count; i++) {
        const wg_descriptor_t *descriptor = deployment->routes.items[i]->descriptor;
        const wg_route_t *route = &descriptor->identity.route;
        add_type(symbols, descriptor);
        path_t path = {.count = 0};
        add_part(&path, "Ports");
        add_part(&path, wg_plane_name(route->plane));
        add_part(&path, wg_layer_name(route->layer));
        add_name(&path, route);
        if (route->variant !=
            (route->plane == WG_PLANE_WRITE ? WG_VARIANT_REQUEST : WG_VARIANT_META))
            add_part(&path, wg_variant_name(route->variant));
        add_version(&path, route);
        WG_TRY(insert(symbols, &path, descriptor, error));
        path = handle_of(symbols, descriptor);
        if (path.count)
            WG_TRY(insert(symbols, &path, descriptor, error));
    }
    return WG_OK;
}

static void free_symbol(void *symbol)
{
    wg_map_clear(&((wg_symbol_t *)symbol)->children, free_symbol);
    free(symbol);
}

void wg_symbols_clear(wg_symbols_t *symbols)
{
    wg_map_clear(&symbols->root.children, free_symbol);
    free(symbols->types.items);
}
