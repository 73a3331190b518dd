#include "node/format/fields.h"

#include <math.h>
#include <stdio.h>

#include "node/format/escape.h"

static void write_base64(wg_bytes_t bytes, wg_buffer_t *out)
{
    wg_buffer_byte(out, '"');
    wg_base64_encode(bytes, out);
    wg_buffer_byte(out, '"');
}

static void write_value(wg_type_t type, wg_value_t value, wg_buffer_t *out)
{
    if (type == WG_TYPE_STRING) {
        wg_escape_json(value.bytes, out);
    } else if (type == WG_TYPE_BYTES) {
        write_base64(value.bytes, out);
    } else if ((type == WG_TYPE_U64 && value.u > INT64_MAX) ||
               ((type == WG_TYPE_F32 || type == WG_TYPE_F64) && !isfinite(value.f))) {
        wg_buffer_byte(out, '"');
        wg_value_format(type, value, out);
        wg_buffer_byte(out, '"');
    } else {
        wg_value_format(type, value, out);
    }
}

static bool write_own_members(wg_bytes_t payload, wg_buffer_t *out)
{
    if (payload.size < 2 || payload.data[0] != '{')
        return false;
    json_t *object = json_loadb((const char *)payload.data, payload.size,
                                JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    if (!object)
        return false;
    size_t start = out->size;
    wg_json_write(object, out);
    json_decref(object);
    out->size -= 2;
    memmove(out->data + start, out->data + start + 1, out->size - start);
    return true;
}

void wg_fields_write(const wg_schema_t *schema, wg_bytes_t payload, wg_buffer_t *out)
{
    wg_value_t values[WG_FIELDS_MAX];
    if (schema && wg_schema_decode(schema, payload, values)) {
        for (size_t i = 0; i < schema->count; i++) {
            if (i)
                wg_buffer_byte(out, ',');
            wg_escape_json(wg_text(schema->fields[i].name), out);
            wg_buffer_byte(out, ':');
            write_value(schema->fields[i].type, values[i], out);
        }
    } else if (schema || !wg_utf8_valid(payload)) {
        wg_buffer_printf(out, "\"payload_base64\":");
        write_base64(payload, out);
    } else if (!write_own_members(payload, out)) {
        wg_buffer_printf(out, "\"payload\":");
        wg_escape_json(payload, out);
    }
}

json_t *wg_fields_json(const wg_schema_t *schema, wg_bytes_t payload)
{
    wg_buffer_t text = {0};
    wg_buffer_byte(&text, '{');
    wg_fields_write(schema, payload, &text);
    wg_buffer_byte(&text, '}');
    json_t *object = json_loadb((const char *)text.data, text.size, JSON_ALLOW_NUL, NULL);
    wg_buffer_free(&text);
    return object ? object : json_object();
}

wg_status_t wg_fields_parse_schema(const char *name, const char *text, wg_schema_t **out,
                                   wg_error_t *error)
{
    wg_field_t fields[WG_FIELDS_MAX] = {0};
    size_t count = 0;
    for (const char *at = text; *at; count++) {
        char type[16];
        int used = 0;
        if (count == WG_FIELDS_MAX)
            return wg_fail(error, WG_INVALID, "a schema has at most %d fields", WG_FIELDS_MAX);
        if (sscanf(at, " %47[^:, ] : %15[^, ] %n", fields[count].name, type, &used) != 2 ||
            (at[used] && at[used] != ','))
            return wg_fail(error, WG_INVALID, "'%s' does not read like celsius:f32,id:u32", at);
        fields[count].type = wg_type_find(type);
        if (!fields[count].type)
            return wg_fail(error, WG_INVALID,
                           "no type '%s'; use bool, i32, i64, u32, u64, f32, f64, string or bytes",
                           type);
        at += used + (at[used] == ',');
    }
    return wg_schema_create(name, 1, fields, count, out, error);
}
