#include "node/format/json.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/base/text.h"
#include "node/format/escape.h"

json_t *wg_json_string(wg_bytes_t text)
{
    wg_buffer_t clean = {0};
    for (size_t at = 0; at < text.size;) {
        size_t length = wg_utf8_length(wg_bytes(text.data + at, text.size - at));
        if (length)
            wg_buffer_append(&clean, text.data + at, length);
        else
            wg_buffer_printf(&clean, "\xef\xbf\xbd");
        at += length ? length : 1;
    }
    const char *characters = wg_buffer_text(&clean);
    json_t *string = json_stringn_nocheck(characters, clean.size);
    wg_buffer_free(&clean);
    return string;
}

static void write_real(double number, wg_buffer_t *out)
{
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    wg_buffer_printf(out, "%s", text);
}

static void write_object(const json_t *object, wg_buffer_t *out)
{
    const char *key;
    json_t *member;
    size_t count = 0;
    wg_buffer_byte(out, '{');
    json_object_foreach ((json_t *)object, key, member) {
        if (count++)
            wg_buffer_byte(out, ',');
        wg_escape_json(wg_text(key), out);
        wg_buffer_byte(out, ':');
        wg_json_write(member, out);
    }
    wg_buffer_byte(out, '}');
}

void wg_json_write(const json_t *value, wg_buffer_t *out)
{
    if (json_is_object(value)) {
        write_object(value, out);
    } else if (json_is_array(value)) {
        wg_buffer_byte(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (i)
                wg_buffer_byte(out, ',');
            wg_json_write(json_array_get(value, i), out);
        }
        wg_buffer_byte(out, ']');
    } else if (json_is_string(value)) {
        wg_escape_json(wg_bytes(json_string_value(value), json_string_length(value)), out);
    } else if (json_is_integer(value)) {
        wg_buffer_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_real(value)) {
        write_real(json_real_value(value), out);
    } else if (json_is_boolean(value)) {
        wg_buffer_printf(out, "%s", json_is_true(value) ? "true" : "false");
    } else {
        wg_buffer_printf(out, "null");
    }
}

const char *wg_json_text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t wg_json_integer_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool wg_json_flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

void wg_json_set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, wg_json_string(wg_text(text)));
}

void wg_json_set_format(json_t *object, const char *key, const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    wg_json_set_text(object, key, text);
}

void wg_json_set_route(json_t *object, const char *key, const wg_route_t *route)
{
    if (route)
        wg_json_set_text(object, key, wg_route_short(route).text);
}

void wg_json_set_count(json_t *object, const char *key, uint64_t count)
{
    json_object_set_new(object, key, json_integer((json_int_t)WG_MIN(count, INT64_MAX)));
}

void wg_json_set_flag(json_t *object, const char *key, bool flag)
{
    json_object_set_new(object, key, json_boolean(flag));
}

void wg_json_set_ns(json_t *object, const char *key, int64_t ns)
{
    if (ns != WG_NO_TIME)
        json_object_set_new(object, key, json_integer(ns));
}

void wg_json_set_utc(json_t *object, const char *key, int64_t utc_ns)
{
    if (utc_ns != WG_NO_TIME)
        wg_json_set_text(object, key, wg_utc_text(utc_ns).text);
}

void wg_json_set_taints(json_t *object, const char *key, wg_taints_t taints)
{
    json_t *names = json_array();
    for (unsigned bit = 0; bit < 64; bit++) {
        if ((taints >> bit & 1) && wg_taint_name(bit))
            json_array_append_new(names, json_string(wg_taint_name(bit)));
    }
    json_object_set_new(object, key, names);
}
