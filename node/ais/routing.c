#include "node/ais/routing.h"

#include "core/base/text.h"
#include "node/format/json.h"

enum { ZONES_MAX = 2048, SOURCES_MAX = 8192, ROUTES_MAX = 2048, DEPTH_MAX = 64 };

typedef struct {
    enum { UNSEEN, OPEN, DONE } progress;
    uint64_t members[SOURCES_MAX / 64];
} zone_t;

typedef struct {
    size_t number;
    uint64_t present; /* A bit for each target. */
    size_t count;
    uint8_t targets[WG_AIS_TARGETS_MAX];
} source_t;

typedef struct {
    json_t *zones;
    const char *const *targets;
    size_t target_count;
    wg_map_t resolved; /* Name to zone_t. */
    uint64_t used;     /* The targets named so far. */
    wg_ais_routing_t *routing;
    wg_error_t *error;
} compiler_t;

static bool is_name(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_list_of_names(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!is_name(json_array_get(list, i)))
            return false;
    return json_is_array(list);
}

static wg_status_t unknown(compiler_t *compiler, const char *what, wg_suggestion_t suggestion)
{
    if (suggestion.nearest)
        return wg_fail(compiler->error, WG_INVALID,
                       "there is no %s '%.100s'; did you mean '%.100s'?", what, suggestion.typed,
                       suggestion.nearest);
    return wg_fail(compiler->error, WG_INVALID, "there is no %s '%.100s'", what, suggestion.typed);
}

static wg_status_t include(compiler_t *compiler, zone_t *zone, const char *name)
{
    wg_map_t *sources = &compiler->routing->targets_by_source;
    source_t *source = wg_map_get(sources, wg_text(name));
    if (!source) {
        if (sources->entries.count == SOURCES_MAX)
            return wg_fail(compiler->error, WG_LIMIT, "a table has at most %d sources",
                           SOURCES_MAX);
        source = WG_NEW(source_t);
        source->number = sources->entries.count;
        wg_map_put(sources, wg_text(name), source);
    }
    zone->members[source->number / 64] |= UINT64_C(1) << source->number % 64;
    return WG_OK;
}

static wg_status_t resolve(compiler_t *compiler, const char *name, unsigned depth, zone_t **out);

static wg_status_t combine(compiler_t *compiler, zone_t *zone, const char *how, const json_t *list,
                           unsigned depth)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_array_get(list, i));
        if (strcmp(how, "include") == 0) {
            WG_TRY(include(compiler, zone, name));
            continue;
        }
        zone_t *other;
        WG_TRY(resolve(compiler, name, depth + 1, &other));
        for (size_t w = 0; w < WG_COUNT(zone->members); w++) {
            if (i == 0 || how[0] == 'u')
                zone->members[w] |= other->members[w];
            else
                zone->members[w] &= how[0] == 'i' ? other->members[w] : ~other->members[w];
        }
    }
    return WG_OK;
}

static wg_status_t resolve(compiler_t *compiler, const char *name, unsigned depth, zone_t **out)
{
    zone_t *zone = *out = wg_map_get(&compiler->resolved, wg_text(name));
    if (!zone) {
        wg_suggestion_t suggestion = {.typed = name};
        WG_MAP_EACH (entry, &compiler->resolved)
            wg_suggestion_offer(&suggestion, entry->key);
        return unknown(compiler, "zone", suggestion);
    }
    if (zone->progress == DONE)
        return WG_OK;
    if (zone->progress == OPEN || depth > DEPTH_MAX)
        return wg_fail(compiler->error, WG_INVALID, "zone '%.100s' %s", name,
                       zone->progress == OPEN ? "is defined in terms of itself"
                                              : "lies under more than 64 others");
    zone->progress = OPEN;
    json_t *definition = json_object_get(compiler->zones, name);
    static const char *const WAYS[] = {"include", "union", "intersection", "difference"};
    for (size_t i = 0; i < WG_COUNT(WAYS) && json_object_size(definition) == 1; i++) {
        const json_t *list = json_object_get(definition, WAYS[i]);
        if (is_list_of_names(list)) {
            WG_TRY(combine(compiler, zone, WAYS[i], list, depth));
            zone->progress = DONE;
            return WG_OK;
        }
    }
    return wg_fail(
        compiler->error, WG_INVALID,
        "zone '%.100s' needs one list of names: include, union, intersection or difference", name);
}

static wg_status_t add_target(compiler_t *compiler, const zone_t *zone, json_t *name)
{
    wg_suggestion_t suggestion = {.typed = json_string_value(name)};
    size_t number = 0;
    for (; number < compiler->target_count; number++) {
        const char *target = compiler->targets[number];
        if (target && strcmp(target, suggestion.typed) == 0)
            break;
        const char *id = target ? strchr(target, ':') : NULL;
        if (id && strcmp(id + 1, suggestion.typed) == 0)
            suggestion = (wg_suggestion_t){suggestion.typed, .nearest = target};
        else if (target)
            wg_suggestion_offer(&suggestion, target);
    }
    if (number == compiler->target_count)
        return unknown(compiler, "target", suggestion);

    uint64_t bit = UINT64_C(1) << number;
    if (!(compiler->used & bit))
        json_array_append(json_object_get(compiler->routing->summary, "target_ids"), name);
    compiler->used |= bit;
    WG_MAP_EACH (entry, &compiler->routing->targets_by_source) {
        source_t *source = entry->value;
        if (zone->members[source->number / 64] >> source->number % 64 & 1 &&
            !(source->present & bit)) {
            source->present |= bit;
            source->targets[source->count++] = (uint8_t)number;
        }
    }
    return WG_OK;
}

static wg_status_t add_route(compiler_t *compiler, const json_t *route, size_t index)
{
    json_t *name = json_object_get(route, "name"), *from = json_object_get(route, "from_zone");
    const json_t *to = json_object_get(route, "to");
    if (json_object_size(route) != 3 || !is_name(name) || !is_name(from) || !is_list_of_names(to) ||
        json_array_size(to) > 2 * WG_AIS_TARGETS_MAX)
        return wg_fail(compiler->error, WG_INVALID,
                       "route %zu must have just a name, a from_zone and a list 'to'", index + 1);
    json_array_append(json_object_get(compiler->routing->summary, "route_names"), name);
    zone_t *zone;
    wg_status_t status = resolve(compiler, json_string_value(from), 0, &zone);
    for (size_t i = 0; status == WG_OK && i < json_array_size(to); i++)
        status = add_target(compiler, zone, json_array_get(to, i));
    return status == WG_OK
               ? WG_OK
               : wg_error_wrap(compiler->error, status, "route '%.100s'", json_string_value(name));
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static wg_status_t compile(compiler_t *compiler, const json_t *section)
{
    const json_t *routes = json_object_get(section, "routes");
    compiler->zones = json_object_get(section, "zones");
    if (json_object_size(section) != 2 || !json_is_object(compiler->zones) ||
        !json_is_array(routes))
        return wg_fail(compiler->error, WG_INVALID,
                       "a routing table has just two keys: a map 'zones' and a list 'routes'");
    if (json_object_size(compiler->zones) > ZONES_MAX || json_array_size(routes) > ROUTES_MAX)
        return wg_fail(compiler->error, WG_LIMIT, "a table has at most %d zones and %d routes",
                       ZONES_MAX, ROUTES_MAX);

    const char *names[ZONES_MAX];
    size_t count = 0;
    for (void *at = json_object_iter(compiler->zones); at;
         at = json_object_iter_next(compiler->zones, at)) {
        names[count] = json_object_iter_key(at);
        free(wg_map_put(&compiler->resolved, wg_text(names[count++]), WG_NEW(zone_t)));
    }
    qsort(names, count, sizeof *names, by_text);
    for (size_t i = 0; i < count; i++) {
        zone_t *zone;
        WG_TRY(resolve(compiler, names[i], 0, &zone));
        json_array_append_new(json_object_get(compiler->routing->summary, "zone_names"),
                              json_string(names[i]));
    }
    for (size_t i = 0; i < json_array_size(routes); i++)
        WG_TRY(add_route(compiler, json_array_get(routes, i), i));
    return WG_OK;
}

wg_status_t wg_ais_routing_compile(const json_t *section, const char *const *targets,
                                   size_t target_count, wg_ais_routing_t **out, wg_error_t *error)
{
    compiler_t compiler = {NULL, targets, target_count, .routing = WG_NEW(wg_ais_routing_t),
                           .error = error};
    compiler.routing->summary =
        json_pack("{s[] s[] s[]}", "zone_names", "route_names", "target_ids");
    wg_status_t status = compile(&compiler, section);
    wg_map_clear(&compiler.resolved, free);
    if (status == WG_OK)
        *out = compiler.routing;
    else
        wg_ais_routing_destroy(compiler.routing);
    return status == WG_OK ? WG_OK : WG_INVALID;
}

void wg_ais_routing_destroy(wg_ais_routing_t *routing)
{
    if (!routing)
        return;
    wg_map_clear(&routing->targets_by_source, free);
    json_decref(routing->summary);
    free(routing);
}

wg_bytes_t wg_ais_routing_match(const wg_ais_routing_t *routing, wg_bytes_t source)
{
    const source_t *found = wg_map_get(&routing->targets_by_source, source);
    return found ? wg_bytes(found->targets, found->count) : (wg_bytes_t){0};
}

json_t *wg_ais_routing_json(wg_yaml_t *yaml)
{
    wg_yaml_use(yaml);
    if (yaml->kind == WG_YAML_NULL || yaml->kind == WG_YAML_SCALAR)
        return yaml->kind == WG_YAML_NULL ? json_null()
                                          : wg_json_string(wg_bytes(yaml->text, yaml->size));
    json_t *json = yaml->kind == WG_YAML_MAP ? json_object() : json_array();
    WG_YAML_EACH (item, yaml) {
        if (yaml->kind == WG_YAML_MAP)
            json_object_set_new(json, item->key, wg_ais_routing_json(item));
        else
            json_array_append_new(json, wg_ais_routing_json(item));
    }
    return json;
}
