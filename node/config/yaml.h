/* A YAML file as a tree that knows its positions, and which of its keys were asked for.
 *
 * Each part of the program reads its own keys. wg_yaml_check_used then refuses the rest, so a
 * key is never accepted and ignored. Everything lives until wg_yaml_destroy. */
#pragma once

#include "core/model/route.h"

enum { WG_YAML_MAX_BYTES = 4 << 20, WG_YAML_MAX_DEPTH = 32, WG_YAML_MAX_VALUES = 250000 };

/* An empty value, `~` or `null` is WG_YAML_NULL, and reads as an empty map or list. */
typedef enum { WG_YAML_NULL, WG_YAML_SCALAR, WG_YAML_LIST, WG_YAML_MAP } wg_yaml_kind_t;

/* Counted from 1. */
typedef struct {
    uint32_t line, column;
} wg_position_t;

typedef struct wg_yaml wg_yaml_t;
struct wg_yaml {
    wg_yaml_kind_t kind;
    const char *key;  /* Its key in the map that holds it; otherwise NULL. */
    const char *text; /* Of a scalar, with a NUL after it; otherwise empty. */
    size_t size;      /* Of `text`, which may hold NULs. */
    bool quoted;
    size_t count; /* Of the items of a list or map. */
    wg_yaml_t *first, *last, *next, *parent;
    wg_position_t at, key_at;

    bool used;
    struct wg_yaml_question *asked;
    struct wg_yaml_document *document;
};

/* Refuses repeated keys, aliases, tags and a second document. */
WG_NODISCARD wg_status_t wg_yaml_parse(const char *path, wg_bytes_t text, wg_yaml_t **root,
                                       wg_error_t *error);
/* Accepts NULL. */
void wg_yaml_destroy(wg_yaml_t *root);
const char *wg_yaml_path(const wg_yaml_t *yaml);

/* The value of a key, now marked as used. NULL if it is absent, or `map` is NULL or no map. */
wg_yaml_t *wg_yaml_get(wg_yaml_t *map, const char *key);
/* The same, leaving the key to whoever else may want it. */
wg_yaml_t *wg_yaml_peek(const wg_yaml_t *map, const char *key);
/* Marks it as used and returns it. Accepts NULL. */
wg_yaml_t *wg_yaml_use(wg_yaml_t *yaml);
/* Marks all that is below it too. */
void wg_yaml_use_all(wg_yaml_t *yaml);

/* Visits and marks each item of a list or map, which may be NULL. */
#define WG_YAML_EACH(item, yaml) /* NOLINTNEXTLINE(bugprone-macro-parentheses) */                  \
    for (wg_yaml_t *item = wg_yaml_use(wg_yaml_first(yaml)); (item);                               \
         (item) = wg_yaml_use((item)->next))

static inline wg_yaml_t *wg_yaml_first(const wg_yaml_t *yaml)
{
    return yaml ? yaml->first : NULL;
}

/* Each gives "FILE:LINE:COLUMN: cause" and WG_INVALID: at a value, and at its key. */
wg_status_t wg_yaml_fail(const wg_yaml_t *at, wg_error_t *error, const char *format, ...)
    WG_PRINTF(3);
wg_status_t wg_yaml_fail_key(const wg_yaml_t *at, wg_error_t *error, const char *format, ...)
    WG_PRINTF(3);
/* Unless `status` is WG_OK, puts the position before the message in `error`. Returns `status`:
 * WG_TRY(wg_yaml_locate(yaml, wg_size_parse(yaml->text, &size, error), error)). */
wg_status_t wg_yaml_locate(const wg_yaml_t *at, wg_status_t status, wg_error_t *error);

/* Fails unless the map has the key with a value. */
WG_NODISCARD wg_status_t wg_yaml_require(wg_yaml_t *map, const char *key, wg_error_t *error);

/* The getters read `key` of `yaml`, or `yaml` itself if `key` is NULL. If `yaml` is NULL or
 * lacks the key they succeed and leave `out` alone, so set the default first. */
#define WG_YAML_GETTER(name, ...)                                                                  \
    WG_NODISCARD wg_status_t name(wg_yaml_t *yaml, const char *key, __VA_ARGS__, wg_error_t *error)

WG_YAML_GETTER(wg_yaml_map, wg_yaml_t **out);
/* A lone scalar reads as a list of one. */
WG_YAML_GETTER(wg_yaml_list, wg_yaml_t **out);
/* Refuses a NUL inside, which wg_yaml_bytes allows. */
WG_YAML_GETTER(wg_yaml_text, const char **out);
WG_YAML_GETTER(wg_yaml_bytes, wg_bytes_t *out);
/* Refuses text that does not fit. */
WG_YAML_GETTER(wg_yaml_copy_text, char *out, size_t capacity);
/* See wg_name_check. */
WG_YAML_GETTER(wg_yaml_name, char out[WG_NAME_SIZE]);
/* Decimal, or hexadecimal after 0x. */
WG_YAML_GETTER(wg_yaml_integer, int64_t min, int64_t max, int64_t *out);
WG_YAML_GETTER(wg_yaml_u32, uint32_t min, uint32_t max, uint32_t *out);
/* Finite. */
WG_YAML_GETTER(wg_yaml_number, double *out);
WG_YAML_GETTER(wg_yaml_bool, bool *out);
WG_YAML_GETTER(wg_yaml_duration, int64_t *ns);
WG_YAML_GETTER(wg_yaml_size, uint64_t *bytes);
/* The index in `names`, which ends with NULL; "" holds a place. Letter case is ignored, and `-`
 * equals `_`. */
WG_YAML_GETTER(wg_yaml_enum, const char *const *names, int *out);
WG_YAML_GETTER(wg_yaml_route, wg_route_t *out);

/* The key of a map's item, as a name of `what` (such as "device") or as a route. */
WG_NODISCARD wg_status_t wg_yaml_key_name(const wg_yaml_t *item, const char *what,
                                          char out[WG_NAME_SIZE], wg_error_t *error);
WG_NODISCARD wg_status_t wg_yaml_key_route(const wg_yaml_t *item, wg_route_t *out,
                                           wg_error_t *error);

/* Adds an item to a map, or with a NULL `key` to a list; a null `parent` becomes either. The
 * caller sees to it that the key is new. The item takes the position of `like`. */
wg_yaml_t *wg_yaml_add(wg_yaml_t *parent, const char *key, wg_yaml_kind_t kind,
                       const wg_yaml_t *like);
/* Adds a deep copy of `source`, with its positions and with nothing marked as used. NULL if that
 * would pass WG_YAML_MAX_VALUES. */
wg_yaml_t *wg_yaml_add_copy(wg_yaml_t *parent, const char *key, const wg_yaml_t *source);
/* Each copies the text. */
void wg_yaml_set_text(wg_yaml_t *yaml, const char *text);
void wg_yaml_set_key(wg_yaml_t *yaml, const char *key);
/* Appends a text that is the same for the same keys and values, wherever they stand in a file:
 * for telling whether a reload changed something. Accepts NULL. */
void wg_yaml_fingerprint(const wg_yaml_t *yaml, wg_buffer_t *out);

/* Refuses the first key that nobody asked for, naming the nearest that somebody did. */
WG_NODISCARD wg_status_t wg_yaml_check_used(const wg_yaml_t *root, wg_error_t *error);
