#include "node/format/json.h"

#include <stdio.h>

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
