#include "core/model/route.h"

#include <fnmatch.h>
#include <stdio.h>

#include "core/base/text.h"

static const char *const PLANES[] = {"", "read", "write", "state", "query", "debug", NULL};
static const char *const LAYERS[] = {"",     "raw",      "logical",   "shadow",
                                     "bulk", "internal", "ephemeral", NULL};
static const char *const VARIANTS[] = {
    "",    "meta",  "payload",       "request",        "desired", "reported", "effective",
    "ack", "state", "query_request", "query_response", "event",   "health",   NULL};

const char *wg_plane_name(wg_plane_t plane)
{
    return PLANES[plane];
}

const char *wg_layer_name(wg_layer_t layer)
{
    return LAYERS[layer];
}

const char *wg_variant_name(wg_variant_t variant)
{
    return VARIANTS[variant];
}

wg_status_t wg_name_check(const char *what, const char *name, wg_error_t *error)
{
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    if (length == 0 || length >= WG_NAME_SIZE || name[length])
        return wg_fail(error, WG_INVALID, "%s '%.60s' must be 1 to %d letters, digits, '_' or '-'",
                       what, name, WG_NAME_SIZE - 1);
    return WG_OK;
}

static wg_status_t choose(const char *what, const char *const *names, const char *word, int *index,
                          wg_error_t *error)
{
    for (*index = 1; names[*index]; ++*index) {
        if (strcmp(names[*index], word) == 0)
            return WG_OK;
    }
    wg_buffer_t list = {0};
    for (int i = 1; names[i]; i++)
        wg_buffer_printf(&list, "%s%s", i > 1 ? ", " : "", names[i]);
    wg_fail(error, WG_INVALID, "'%s' is not a %s; use one of %s", word, what,
            wg_buffer_text(&list));
    wg_buffer_free(&list);
    return WG_INVALID;
}

static wg_variant_t default_variant(wg_plane_t plane)
{
    return plane == WG_PLANE_WRITE ? WG_VARIANT_REQUEST : WG_VARIANT_META;
}

static bool parse_version(const char *word, uint32_t *version)
{
    if (word[0] != 'v' || word[1] == '0')
        return false;
    size_t digits = strspn(word + 1, "0123456789");
    if (digits == 0 || digits > 6 || word[1 + digits])
        return false;
    *version = (uint32_t)strtoul(word + 1, NULL, 10);
    return true;
}

static wg_status_t parse_parts(char *text, wg_route_t *route, wg_error_t *error)
{
    const char *parts[8];
    size_t count = 0;
    while (text && count < WG_COUNT(parts))
        parts[count++] = strsep(&text, ".");
    if (count < 5 || count > 7)
        return wg_fail(error, WG_INVALID,
                       "write plane.layer.owner.family.stream, such as "
                       "read.raw.engine.coolant.temp; a variant and a version may follow");

    int plane, layer;
    WG_TRY(choose("plane", PLANES, parts[0], &plane, error));
    WG_TRY(choose("layer", LAYERS, parts[1], &layer, error));
    for (size_t i = 2; i < 5; i++)
        WG_TRY(wg_name_check("the part", parts[i], error));

    int variant = default_variant((wg_plane_t)plane);
    uint32_t version = 1;
    if (count > 5 && parse_version(parts[count - 1], &version))
        count--;
    if (count == 7)
        return wg_fail(error, WG_INVALID, "'%s' is not a version; write v1, v2 and so on",
                       parts[6]);
    if (count == 6)
        WG_TRY(choose("variant", VARIANTS, parts[5], &variant, error));

    *route = (wg_route_t){.plane = (wg_plane_t)plane,
                          .layer = (wg_layer_t)layer,
                          .variant = (wg_variant_t)variant,
                          .version = version};
    WG_SET_TEXT(route->owner, parts[2]);
    WG_SET_TEXT(route->family, parts[3]);
    WG_SET_TEXT(route->stream, parts[4]);
    return WG_OK;
}

wg_status_t wg_route_parse(const char *text, wg_route_t *route, wg_error_t *error)
{
    char copy[2 * WG_ROUTE_TEXT_SIZE];
    WG_SET_TEXT(copy, text);
    wg_status_t status = parse_parts(copy, route, error);
    return status == WG_OK ? WG_OK : wg_error_wrap(error, status, "'%.200s' is not a route", text);
}

static wg_route_text_t render(const wg_route_t *route, bool variant, bool version)
{
    wg_route_text_t out;
    int length = snprintf(out.text, sizeof out.text, "%s.%s.%s.%s.%s%s%s", PLANES[route->plane],
                          LAYERS[route->layer], route->owner, route->family, route->stream,
                          variant ? "." : "", variant ? VARIANTS[route->variant] : "");
    if (version)
        snprintf(out.text + length, sizeof out.text - (size_t)length, ".v%u", route->version);
    return out;
}

wg_route_text_t wg_route_text(const wg_route_t *route)
{
    return render(route, true, true);
}

wg_route_text_t wg_route_short(const wg_route_t *route)
{
    return render(route, route->variant != default_variant(route->plane), route->version != 1);
}

uint64_t wg_route_id(const wg_route_t *route)
{
    return wg_hash(wg_text(wg_route_text(route).text));
}

bool wg_route_equal(const wg_route_t *a, const wg_route_t *b)
{
    return a->plane == b->plane && a->layer == b->layer && a->variant == b->variant &&
           a->version == b->version && strcmp(a->stream, b->stream) == 0 &&
           strcmp(a->family, b->family) == 0 && strcmp(a->owner, b->owner) == 0;
}

bool wg_route_matches(const wg_route_t *route, const char *pattern)
{
    for (int form = 0; form < 4; form++) {
        bool variant = form & 1, version = form & 2;
        if ((variant || route->variant == default_variant(route->plane)) &&
            (version || route->version == 1) &&
            fnmatch(pattern, render(route, variant, version).text, 0) == 0)
            return true;
    }
    return false;
}
