/* The tree, and the account of which keys were used. */
#include <stdarg.h>
#include <stdio.h>

#include "core/base/text.h"
#include "node/config/yaml_document.h"

static char *keep(const wg_yaml_t *yaml, const char *text)
{
    return wg_arena_copy(&yaml->document->arena, text, strlen(text));
}

static wg_yaml_t *create_value(struct wg_yaml_document *document, wg_yaml_kind_t kind)
{
    wg_yaml_t *yaml = wg_arena_alloc(&document->arena, sizeof *yaml);
    *yaml = (wg_yaml_t){.kind = kind, .text = "", .document = document};
    document->value_count++;
    return yaml;
}

wg_yaml_t *wg_yaml_create(const char *path)
{
    wg_yaml_t *root = create_value(WG_NEW(struct wg_yaml_document), WG_YAML_NULL);
    root->document->path = keep(root, path);
    root->at = root->key_at = (wg_position_t){1, 1};
    return root;
}

void wg_yaml_destroy(wg_yaml_t *root)
{
    if (!root)
        return;
    struct wg_yaml_document *document = root->document;
    wg_arena_clear(&document->arena);
    free(document);
}

const char *wg_yaml_path(const wg_yaml_t *yaml)
{
    return yaml->document->path;
}

wg_yaml_t *wg_yaml_add(wg_yaml_t *parent, const char *key, wg_yaml_kind_t kind,
                       const wg_yaml_t *like)
{
    if (parent->kind == WG_YAML_NULL)
        parent->kind = key ? WG_YAML_MAP : WG_YAML_LIST;
    WG_ASSERT(parent->kind == (key ? WG_YAML_MAP : WG_YAML_LIST));
    wg_yaml_t *item = create_value(parent->document, kind);
    item->key = key ? keep(parent, key) : NULL;
    item->at = like->at;
    item->key_at = like->key_at;
    item->parent = parent;
    *(parent->last ? &parent->last->next : &parent->first) = item;
    parent->last = item;
    parent->count++;
    return item;
}

wg_yaml_t *wg_yaml_add_copy(wg_yaml_t *parent, const char *key, const wg_yaml_t *source)
{
    if (parent->document->value_count >= WG_YAML_MAX_VALUES)
        return NULL;
    wg_yaml_t *copy = wg_yaml_add(parent, key, source->kind, source);
    copy->text = source->text;
    copy->size = source->size;
    copy->quoted = source->quoted;
    for (const wg_yaml_t *item = source->first; item; item = item->next) {
        if (!wg_yaml_add_copy(copy, item->key, item))
            return NULL;
    }
    return copy;
}

void wg_yaml_set_text(wg_yaml_t *yaml, const char *text)
{
    yaml->kind = WG_YAML_SCALAR;
    yaml->text = keep(yaml, text);
    yaml->size = strlen(text);
}

void wg_yaml_set_key(wg_yaml_t *yaml, const char *key)
{
    yaml->key = keep(yaml, key);
}

void wg_yaml_fingerprint(const wg_yaml_t *yaml, wg_buffer_t *out)
{
    if (!yaml)
        return;
    wg_buffer_printf(out, "(%zu:", yaml->size);
    wg_buffer_append(out, yaml->text, yaml->size);
    for (const wg_yaml_t *item = yaml->first; item; item = item->next) {
        wg_buffer_printf(out, "%s", item->key ? item->key : "-");
        wg_yaml_fingerprint(item, out);
    }
    wg_buffer_byte(out, ')');
}

wg_yaml_t *wg_yaml_peek(const wg_yaml_t *map, const char *key)
{
    if (!map || map->kind != WG_YAML_MAP)
        return NULL;
    wg_yaml_t *item = map->first;
    while (item && strcmp(item->key, key) != 0)
        item = item->next;
    return item;
}

wg_yaml_t *wg_yaml_use(wg_yaml_t *yaml)
{
    if (yaml)
        yaml->used = true;
    return yaml;
}

void wg_yaml_use_all(wg_yaml_t *yaml)
{
    WG_YAML_EACH (item, wg_yaml_use(yaml)) {
        wg_yaml_use_all(item);
    }
}

static void remember_question(wg_yaml_t *map, const char *key)
{
    struct wg_yaml_question **end = &map->asked;
    for (; *end; end = &(*end)->next) {
        if (strcmp((*end)->key, key) == 0)
            return;
    }
    *end = wg_arena_alloc(&map->document->arena, sizeof **end);
    (*end)->key = keep(map, key);
}

wg_yaml_t *wg_yaml_get(wg_yaml_t *map, const char *key)
{
    wg_yaml_t *item = wg_yaml_peek(map, key);
    if (!item && map && map->kind == WG_YAML_MAP)
        remember_question(map, key);
    return wg_yaml_use(item);
}

static wg_status_t place(const wg_yaml_t *yaml, wg_position_t at, wg_status_t status,
                         wg_error_t *error)
{
    return wg_error_wrap(error, status, "%s:%u:%u", wg_yaml_path(yaml), at.line, at.column);
}

wg_status_t wg_yaml_locate(const wg_yaml_t *at, wg_status_t status, wg_error_t *error)
{
    return status == WG_OK ? WG_OK : place(at, at->at, status, error);
}

static void describe(wg_error_t *error, const char *format, va_list arguments)
{
    char cause[sizeof error->message];
    vsnprintf(cause, sizeof cause, format, arguments);
    wg_fail(error, WG_INVALID, "%s", cause);
}

wg_status_t wg_yaml_fail(const wg_yaml_t *at, wg_error_t *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, format, arguments);
    va_end(arguments);
    return place(at, at->at, WG_INVALID, error);
}

wg_status_t wg_yaml_fail_key(const wg_yaml_t *at, wg_error_t *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    describe(error, format, arguments);
    va_end(arguments);
    return place(at, at->key_at, WG_INVALID, error);
}

wg_status_t wg_yaml_require(wg_yaml_t *map, const char *key, wg_error_t *error)
{
    const wg_yaml_t *value = wg_yaml_get(map, key);
    if (value)
        return value->kind == WG_YAML_NULL
                   ? wg_yaml_fail_key(value, error, "'%s' needs a value", key)
                   : WG_OK;
    if (map->kind == WG_YAML_SCALAR || map->kind == WG_YAML_LIST)
        return wg_yaml_fail(map, error, "expected a map here, such as {%s: ...}", key);
    for (const wg_yaml_t *item = map->first; item; item = item->next) {
        wg_suggestion_t suggestion = {.typed = item->key};
        wg_suggestion_offer(&suggestion, key);
        if (!item->used && suggestion.nearest)
            return wg_yaml_fail_key(item, error, "unknown key '%s'; did you mean '%s'?", item->key,
                                    key);
    }
    return wg_yaml_fail_key(map, error, "'%.100s' needs the key '%s'",
                            map->key ? map->key : "this item", key);
}

static wg_status_t refuse_key(const wg_yaml_t *item, wg_error_t *error)
{
    wg_suggestion_t suggestion = {.typed = item->key};
    wg_buffer_t others = {0};
    for (const struct wg_yaml_question *asked = item->parent->asked; asked; asked = asked->next) {
        wg_suggestion_offer(&suggestion, asked->key);
        wg_buffer_printf(&others, "%s%s", others.size ? ", " : "; possible here: ", asked->key);
    }
    if (suggestion.nearest) {
        others.size = 0;
        wg_buffer_printf(&others, "; did you mean '%s'?", suggestion.nearest);
    } else if (item->kind == WG_YAML_NULL && strchr(item->key, ':')) {
        others.size = 0;
        wg_buffer_printf(&others, "; put a space after the colon");
    } else if (item->kind == WG_YAML_NULL && !item->key[strspn(item->key, "0123456789")]) {
        others.size = 0;
        wg_buffer_printf(&others, "; write a number with a decimal point and no comma");
    }
    wg_yaml_fail_key(item, error, "unknown key '%.100s'%s", item->key, wg_buffer_text(&others));
    wg_buffer_free(&others);
    return WG_INVALID;
}

wg_status_t wg_yaml_check_used(const wg_yaml_t *root, wg_error_t *error)
{
    for (const wg_yaml_t *item = root->first; item; item = item->next) {
        if (item->key && !item->used)
            return refuse_key(item, error);
        WG_TRY(wg_yaml_check_used(item, error));
    }
    return WG_OK;
}
