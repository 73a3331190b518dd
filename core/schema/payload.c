/* Between a payload, which is a Protobuf message, and the values of its schema. */
#include "core/base/varint.h"
#include "core/schema/schema.h"

static const wg_pb_type_t wire_types[] = {
    [WG_TYPE_BOOL] = WG_PB_VARINT, [WG_TYPE_I32] = WG_PB_VARINT,   [WG_TYPE_I64] = WG_PB_VARINT,
    [WG_TYPE_U32] = WG_PB_VARINT,  [WG_TYPE_U64] = WG_PB_VARINT,   [WG_TYPE_F32] = WG_PB_FIXED32,
    [WG_TYPE_F64] = WG_PB_FIXED64, [WG_TYPE_STRING] = WG_PB_BYTES, [WG_TYPE_BYTES] = WG_PB_BYTES,
};

static double float_from_bits(uint32_t bits)
{
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* The bits of a bool or an integer, from its varint. */
static inline uint64_t whole_number(wg_type_t type, uint64_t number)
{
    if (type == WG_TYPE_U64)
        return number;
    if (type == WG_TYPE_U32)
        return (uint32_t)number;
    if (type == WG_TYPE_BOOL)
        return number != 0;
    return (uint64_t)wg_unzigzag(type == WG_TYPE_I32 ? (uint32_t)number : number);
}

/* A float is also read as a double, so that a later version of a schema may widen it. */
static bool convert(wg_type_t type, const wg_pb_field_t *field, wg_value_t *value)
{
    if (field->type == WG_PB_FIXED32 && (type == WG_TYPE_F32 || type == WG_TYPE_F64))
        value->f = float_from_bits((uint32_t)field->value);
    else if (field->type != wire_types[type])
        return false;
    else if (field->type == WG_PB_BYTES)
        value->bytes = field->bytes;
    else
        value->u = type == WG_TYPE_F64 ? field->value : whole_number(type, field->value);
    return true;
}

static inline size_t index_of(const wg_schema_t *schema, uint32_t number)
{
    size_t index = number - 1;
    if (index < schema->count && schema->fields[index].number == number)
        return index;
    for (index = 0; index < schema->count && schema->fields[index].number != number;)
        index++;
    return index;
}

/* Reads the field from the front of a message as wg_schema_encode writes it: fields in order, and
 * none unknown. Returns what follows it, or NULL for the malformed and the rarer encodings. */
static inline __attribute__((always_inline)) const uint8_t *
read_field(wg_type_t type, uint32_t number, const uint8_t *at, const uint8_t *end,
           wg_value_t *value)
{
    uint32_t tag = number << 3 | wire_types[type];
    *value = (wg_value_t){0};
    if (at == end || *at != tag)
        return at;
    if (*at++ >= 0x80)
        return NULL;
    if (wire_types[type] == WG_PB_FIXED64) {
        if (end - at < 8)
            return NULL;
        value->u = wg_le_load(at, 8);
        return at + 8;
    }
    if (wire_types[type] == WG_PB_FIXED32) {
        if (end - at < 4)
            return NULL;
        value->f = float_from_bits((uint32_t)wg_le_load(at, 4));
        return at + 4;
    }
    uint64_t read;
    at = wg_varint_load(at, end, &read);
    if (at && wire_types[type] == WG_PB_VARINT) {
        value->u = whole_number(type, read);
        return at;
    }
    if (!at || read > (size_t)(end - at))
        return NULL;
    value->bytes = wg_bytes(at, (size_t)read);
    return at + read;
}

static inline bool decode_in_order(const wg_schema_t *schema, wg_bytes_t in, wg_value_t *values)
{
    const uint8_t *at = in.data, *end = at + in.size;
    for (size_t i = 0, count = schema->count; at && i < count; i++)
        at = read_field(schema->fields[i].type, schema->fields[i].number, at, end, &values[i]);
    return at == end;
}

/* Kept apart, so that the usual case saves no registers for it. */
static __attribute__((noinline)) bool decode_any(const wg_schema_t *schema, wg_bytes_t payload,
                                                 wg_value_t *values)
{
    memset(values, 0, schema->count * sizeof *values);
    while (payload.size) {
        wg_pb_field_t field;
        if (!wg_pb_take(&payload, &field))
            return false;
        size_t index = index_of(schema, field.number);
        if (index < schema->count && !convert(schema->fields[index].type, &field, &values[index]))
            return false;
    }
    return true;
}

bool wg_schema_decode(const wg_schema_t *schema, wg_bytes_t payload, wg_value_t *values)
{
    return (payload.size && decode_in_order(schema, payload, values)) ||
           decode_any(schema, payload, values);
}

/* What is left of a message. Both are NULL once it cannot be read in order. */
typedef struct {
    const uint8_t *at, *end;
} rest_t;

static inline __attribute__((always_inline)) void
read_column(wg_type_t type, uint32_t number, rest_t *rests, size_t count, wg_value_t *column)
{
    for (rest_t *rest = rests; rest < rests + count; rest++, column++) {
        rest->at = read_field(type, number, rest->at, rest->end, column);
        if (!rest->at)
            rest->end = NULL;
    }
}

uint64_t wg_schema_decode_each(const wg_schema_t *schema, const wg_bytes_t *payloads, size_t count,
                               wg_value_t *columns)
{
    rest_t rests[64];
    WG_ASSERT(count <= WG_COUNT(rests));
    for (size_t row = 0; row < count; row++) {
        const uint8_t *data = payloads[row].data;
        rests[row] = payloads[row].size ? (rest_t){data, data + payloads[row].size} : (rest_t){0};
    }
    for (size_t i = 0; i < schema->count; i++) {
        /* The commonest types get a loop of their own. */
        const wg_field_t *field = &schema->fields[i];
        wg_value_t *column = columns + i * count;
        if (field->type == WG_TYPE_F64)
            read_column(WG_TYPE_F64, field->number, rests, count, column);
        else if (field->type == WG_TYPE_F32)
            read_column(WG_TYPE_F32, field->number, rests, count, column);
        else if (field->type == WG_TYPE_U64)
            read_column(WG_TYPE_U64, field->number, rests, count, column);
        else if (field->type == WG_TYPE_U32)
            read_column(WG_TYPE_U32, field->number, rests, count, column);
        else
            read_column(field->type, field->number, rests, count, column);
    }
    uint64_t malformed = 0;
    for (size_t row = 0; row < count; row++) {
        if (rests[row].at && rests[row].at == rests[row].end)
            continue;
        wg_value_t values[WG_FIELDS_MAX];
        malformed |= (uint64_t)!decode_any(schema, payloads[row], values) << row;
        for (size_t i = 0; i < schema->count; i++)
            columns[i * count + row] = values[i];
    }
    return malformed;
}

static inline uint64_t wire_value(wg_type_t type, wg_value_t value)
{
    if (type == WG_TYPE_I32 || type == WG_TYPE_I64)
        return wg_zigzag(value.i);
    if (type == WG_TYPE_F32) {
        float narrow = (float)value.f;
        uint32_t bits;
        memcpy(&bits, &narrow, sizeof bits);
        return bits;
    }
    return value.u;
}

void wg_schema_encode(const wg_schema_t *schema, const wg_value_t *values, wg_buffer_t *out)
{
    for (size_t i = 0; i < schema->count; i++) {
        const wg_field_t *field = &schema->fields[i];
        wg_pb_type_t wire_type = wire_types[field->type];
        if (wire_type == WG_PB_BYTES) {
            wg_pb_bytes(out, field->number, values[i].bytes);
            continue;
        }
        uint64_t number = wire_value(field->type, values[i]);
        if (!number)
            continue;
        uint8_t *at = wg_buffer_reserve(out, (size_t)2 * WG_VARINT_MAX);
        at = wg_varint_store(at, (uint64_t)field->number << 3 | wire_type);
        if (wire_type == WG_PB_VARINT) {
            at = wg_varint_store(at, number);
        } else {
            wg_le_store(at, number, 8);
            at += wire_type == WG_PB_FIXED64 ? 8 : 4;
        }
        out->size = (size_t)(at - out->data);
    }
}
