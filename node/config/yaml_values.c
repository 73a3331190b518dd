/* The typed getters. None guesses: `12abc`, `010` and `flase` are errors. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "core/base/text.h"
#include "node/config/yaml.h"

static const char *label(const wg_yaml_t *value)
{
    while (value && !value->key)
        value = value->parent;
    return value ? value->key : "the file";
}

static wg_status_t find(wg_yaml_t *yaml, const char *key, wg_yaml_t **value, wg_error_t *error)
{
    *value = key ? wg_yaml_get(yaml, key) : wg_yaml_use(yaml);
    if (key && yaml && (yaml->kind == WG_YAML_SCALAR || yaml->kind == WG_YAML_LIST))
        return wg_yaml_fail(yaml, error, "'%.100s' takes a map, such as {%s: ...}", label(yaml),
                            key);
    return WG_OK;
}

static wg_status_t find_scalar(wg_yaml_t *yaml, const char *key, wg_yaml_t **value,
                               wg_error_t *error)
{
    WG_TRY(find(yaml, key, value, error));
    const wg_yaml_t *found = *value;
    if (!found || found->kind == WG_YAML_SCALAR)
        return WG_OK;
    if (found->kind == WG_YAML_NULL)
        return wg_yaml_fail_key(found, error, "'%.100s' needs a value", label(found));
    return wg_yaml_fail(found, error, "'%.100s' takes one value, not a %s", label(found),
                        found->kind == WG_YAML_LIST ? "list"
                                                    : "map; quote text that begins with a brace");
}

static wg_status_t find_text(wg_yaml_t *yaml, const char *key, wg_yaml_t **value, wg_error_t *error)
{
    WG_TRY(find_scalar(yaml, key, value, error));
    if (*value && strlen((*value)->text) != (*value)->size)
        return wg_yaml_fail(*value, error, "'%.100s' cannot hold a NUL", label(*value));
    return WG_OK;
}

wg_status_t wg_yaml_map(wg_yaml_t *yaml, const char *key, wg_yaml_t **out, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find(yaml, key, &value, error));
    if (!value)
        return WG_OK;
    if (value->kind != WG_YAML_MAP && value->kind != WG_YAML_NULL)
        return wg_yaml_fail(value, error, "'%.100s' takes a map: write 'key: value' pairs",
                            label(value));
    *out = value;
    return WG_OK;
}

wg_status_t wg_yaml_list(wg_yaml_t *yaml, const char *key, wg_yaml_t **out, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find(yaml, key, &value, error));
    if (!value)
        return WG_OK;
    if (value->kind == WG_YAML_MAP)
        return wg_yaml_fail(value, error, "'%.100s' takes a list: begin each item with '- '",
                            label(value));
    if (value->kind == WG_YAML_SCALAR) {
        wg_yaml_t scalar = *value;
        value->kind = WG_YAML_LIST;
        value->text = "";
        value->size = 0;
        if (!wg_yaml_add_copy(value, NULL, &scalar))
            return wg_yaml_fail(value, error, "more than %d values", WG_YAML_MAX_VALUES);
    }
    *out = value;
    return WG_OK;
}

wg_status_t wg_yaml_text(wg_yaml_t *yaml, const char *key, const char **out, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    if (value)
        *out = value->text;
    return WG_OK;
}

wg_status_t wg_yaml_bytes(wg_yaml_t *yaml, const char *key, wg_bytes_t *out, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_scalar(yaml, key, &value, error));
    if (value)
        *out = wg_bytes(value->text, value->size);
    return WG_OK;
}

wg_status_t wg_yaml_copy_text(wg_yaml_t *yaml, const char *key, char *out, size_t capacity,
                              wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    if (!value)
        return WG_OK;
    if (value->size >= capacity)
        return wg_yaml_fail(value, error, "'%.100s' holds at most %zu bytes", label(value),
                            capacity - 1);
    wg_text_copy(out, capacity, value->text);
    return WG_OK;
}

wg_status_t wg_yaml_name(wg_yaml_t *yaml, const char *key, char out[WG_NAME_SIZE],
                         wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    if (!value)
        return WG_OK;
    WG_TRY(wg_yaml_locate(value, wg_name_check(label(value), value->text, error), error));
    wg_text_copy(out, WG_NAME_SIZE, value->text);
    return WG_OK;
}

static bool parse_integer(const char *text, int64_t *out)
{
    const char *digits = text + (*text == '-' || *text == '+');
    bool hexadecimal = strncasecmp(digits, "0x", 2) == 0;
    /* Some YAML readers take a leading zero for octal. */
    if (!isdigit((uint8_t)digits[0]) || (digits[0] == '0' && digits[1] && !hexadecimal))
        return false;
    char *end;
    errno = 0;
    *out = strtoll(text, &end, hexadecimal ? 16 : 10);
    return !*end && errno == 0;
}

wg_status_t wg_yaml_integer(wg_yaml_t *yaml, const char *key, int64_t min, int64_t max,
                            int64_t *out, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    if (!value)
        return WG_OK;
    int64_t number;
    if (!parse_integer(value->text, &number) || number < min || number > max)
        return wg_yaml_fail(value, error,
                            "'%.100s' takes a whole number from %" PRId64 " to %" PRId64
                            ", not '%.40s'",
                            label(value), min, max, value->text);
    *out = number;
    return WG_OK;
}

wg_status_t wg_yaml_u32(wg_yaml_t *yaml, const char *key, uint32_t min, uint32_t max, uint32_t *out,
                        wg_error_t *error)
{
    int64_t number = *out;
    WG_TRY(wg_yaml_integer(yaml, key, min, max, &number, error));
    *out = (uint32_t)number;
    return WG_OK;
}

wg_status_t wg_yaml_number(wg_yaml_t *yaml, const char *key, double *out, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    if (!value)
        return WG_OK;
    char *end;
    double number = strtod(value->text, &end);
    if (end == value->text || *end || !isfinite(number))
        return wg_yaml_fail(value, error, "'%.100s' takes a number such as 0.25, not '%.40s'",
                            label(value), value->text);
    *out = number;
    return WG_OK;
}

wg_status_t wg_yaml_bool(wg_yaml_t *yaml, const char *key, bool *out, wg_error_t *error)
{
    static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on"};
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    if (!value)
        return WG_OK;
    for (size_t i = 0; i < WG_COUNT(WORDS); i++) {
        if (strcasecmp(value->text, WORDS[i]) == 0) {
            *out = i % 2;
            return WG_OK;
        }
    }
    return wg_yaml_fail(value, error, "'%.100s' takes true or false, not '%.40s'", label(value),
                        value->text);
}

wg_status_t wg_yaml_duration(wg_yaml_t *yaml, const char *key, int64_t *ns, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    return value ? wg_yaml_locate(value, wg_duration_parse(value->text, ns, error), error) : WG_OK;
}

wg_status_t wg_yaml_size(wg_yaml_t *yaml, const char *key, uint64_t *bytes, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    return value ? wg_yaml_locate(value, wg_size_parse(value->text, bytes, error), error) : WG_OK;
}

static int fold(char letter)
{
    return letter == '-' ? '_' : tolower((uint8_t)letter);
}

static bool same_word(const char *a, const char *b)
{
    for (; *a && fold(*a) == fold(*b); b++)
        a++;
    return !*a && !*b;
}

wg_status_t wg_yaml_enum(wg_yaml_t *yaml, const char *key, const char *const *names, int *out,
                         wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    if (!value)
        return WG_OK;
    for (int i = 0; names[i]; i++) {
        if (*names[i] && same_word(names[i], value->text)) {
            *out = i;
            return WG_OK;
        }
    }
    wg_buffer_t choices = {0};
    for (; *names; names++) {
        if (**names)
            wg_buffer_printf(&choices, "%s%s", choices.size ? ", " : "", *names);
    }
    wg_yaml_fail(value, error, "'%.100s' cannot be '%.40s'; choose from %s", label(value),
                 value->text, wg_buffer_text(&choices));
    wg_buffer_free(&choices);
    return WG_INVALID;
}

wg_status_t wg_yaml_route(wg_yaml_t *yaml, const char *key, wg_route_t *out, wg_error_t *error)
{
    wg_yaml_t *value;
    WG_TRY(find_text(yaml, key, &value, error));
    return value ? wg_yaml_locate(value, wg_route_parse(value->text, out, error), error) : WG_OK;
}

wg_status_t wg_yaml_key_name(const wg_yaml_t *item, const char *what, char out[WG_NAME_SIZE],
                             wg_error_t *error)
{
    wg_error_t cause;
    if (wg_name_check(what, item->key, &cause) != WG_OK)
        return wg_yaml_fail_key(item, error, "%s", cause.message);
    wg_text_copy(out, WG_NAME_SIZE, item->key);
    return WG_OK;
}

wg_status_t wg_yaml_key_route(const wg_yaml_t *item, wg_route_t *out, wg_error_t *error)
{
    wg_error_t cause;
    if (wg_route_parse(item->key, out, &cause) != WG_OK)
        return wg_yaml_fail_key(item, error, "%s", cause.message);
    return WG_OK;
}
