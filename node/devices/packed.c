#include "node/devices/packed.h"

#include "core/base/varint.h"
#include "core/expression/expression.h"
#include "node/devices/formats/binary.h"

static size_t size_of(wg_type_t type)
{
    return type == WG_TYPE_BOOL                                                ? 1
           : type == WG_TYPE_I32 || type == WG_TYPE_U32 || type == WG_TYPE_F32 ? 4
                                                                               : 8;
}

bool wg_packed_fits(const wg_schema_t *schema)
{
    for (size_t i = 0; i + 1 < schema->count; i++) {
        if (wg_type_is_text(schema->fields[i].type))
            return false;
    }
    return true;
}

bool wg_packed_decode(const wg_schema_t *schema, wg_bytes_t bytes, wg_value_t *values)
{
    for (size_t i = 0; i < schema->count; i++) {
        wg_type_t type = schema->fields[i].type;
        if (wg_type_is_text(type)) {
            values[i].bytes = bytes;
            return true;
        }
        wg_binary_field_t field = {wg_type_is_float(type)    ? WG_RAW_FLOAT
                                   : wg_type_is_signed(type) ? WG_RAW_SIGNED
                                                             : WG_RAW_UNSIGNED,
                                   0, size_of(type)};
        if (bytes.size < field.size)
            return false;
        values[i] = wg_binary_value(&field, bytes.data, false);
        if (type == WG_TYPE_BOOL)
            values[i].u = values[i].u != 0;
        bytes = wg_bytes(bytes.data + field.size, bytes.size - field.size);
    }
    return bytes.size == 0;
}

void wg_packed_encode(const wg_schema_t *schema, const wg_value_t *values, wg_buffer_t *out)
{
    for (size_t i = 0; i < schema->count; i++) {
        wg_type_t type = schema->fields[i].type;
        if (wg_type_is_text(type)) {
            wg_buffer_append(out, values[i].bytes.data, values[i].bytes.size);
            continue;
        }
        union {
            float number;
            uint32_t bits;
        } narrow = {type == WG_TYPE_F32 ? (float)values[i].f : 0};
        wg_le_store(wg_buffer_reserve(out, 8), type == WG_TYPE_F32 ? narrow.bits : values[i].u,
                    size_of(type));
        out->size += size_of(type);
    }
}
