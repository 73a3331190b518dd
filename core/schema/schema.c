#include "core/schema/schema.h"

#include "core/base/varint.h"

enum { FIELD_NUMBER_MAX = (1 << 29) - 1 };

/* Narrower than other names, so that every field can be written in an expression. */
static bool is_identifier(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return size > 0 && !name[size] && !(name[0] >= '0' && name[0] <= '9');
}

static wg_status_t check_field(const wg_schema_t *schema, size_t index, wg_error_t *error)
{
    const wg_field_t *field = &schema->fields[index];
    if (!memchr(field->name, 0, sizeof field->name))
        return wg_fail(error, WG_INVALID, "a field name has at most %d characters",
                       WG_NAME_SIZE - 1);
    if (!is_identifier(field->name))
        return wg_fail(error, WG_INVALID,
                       "'%s' cannot name a field; use letters, digits and _, and no digit first",
                       field->name);
    if (field->type < WG_TYPE_BOOL || field->type > WG_TYPE_BYTES)
        return wg_fail(error, WG_INVALID, "field '%s' has no known type", field->name);
    if (field->number > FIELD_NUMBER_MAX)
        return wg_fail(error, WG_INVALID, "field '%s' has a number above %d", field->name,
                       FIELD_NUMBER_MAX);
    for (const wg_field_t *earlier = schema->fields; earlier < field; earlier++) {
        if (strcmp(earlier->name, field->name) == 0)
            return wg_fail(error, WG_INVALID, "two fields are named '%s'", field->name);
        if (earlier->number == field->number)
            return wg_fail(error, WG_INVALID, "fields '%s' and '%s' both have the number %u",
                           earlier->name, field->name, field->number);
    }
    return WG_OK;
}

wg_status_t wg_schema_create(const char *name, uint32_t version, const wg_field_t *fields,
                             size_t count, wg_schema_t **out, wg_error_t *error)
{
    WG_TRY(wg_name_check("schema", name, error));
    if (count > WG_FIELDS_MAX)
        return wg_fail(error, WG_LIMIT, "a schema has at most %d fields, not %zu", WG_FIELDS_MAX,
                       count);

    wg_schema_t *schema = wg_alloc(sizeof *schema + count * sizeof *fields);
    schema->references = 1;
    memcpy(schema->name, name, strlen(name));
    schema->version = version;
    schema->count = count;
    for (size_t i = 0; i < count; i++) {
        schema->fields[i] = fields[i];
        if (!fields[i].number)
            schema->fields[i].number = (uint32_t)i + 1;
        wg_status_t status = check_field(schema, i, error);
        if (status != WG_OK) {
            free(schema);
            return status;
        }
    }
    *out = schema;
    return WG_OK;
}

wg_schema_t *wg_schema_retain(const wg_schema_t *schema)
{
    wg_schema_t *shared = (wg_schema_t *)schema;
    if (shared)
        shared->references++;
    return shared;
}

void wg_schema_release(wg_schema_t *schema)
{
    if (schema && --schema->references == 0)
        free(schema);
}

int wg_schema_find(const wg_schema_t *schema, const char *name)
{
    for (size_t i = 0; schema && i < schema->count; i++)
        if (strcmp(schema->fields[i].name, name) == 0)
            return (int)i;
    return -1;
}

bool wg_schema_equal(const wg_schema_t *a, const wg_schema_t *b)
{
    if (!a || !b || a == b)
        return a == b;
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const wg_field_t *x = &a->fields[i], *y = &b->fields[i];
        if (x->type != y->type || x->number != y->number || strcmp(x->name, y->name) != 0)
            return false;
    }
    return true;
}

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

/* A float is also read as a double, so that a later version of a schema may widen it. */
static inline bool convert(wg_type_t type, const wg_pb_field_t *field, wg_value_t *value)
{
    if (field->type == WG_PB_FIXED32 && (type == WG_TYPE_F32 || type == WG_TYPE_F64)) {
        value->f = float_from_bits((uint32_t)field->value);
        return true;
    }
    if (field->type != wire_types[type])
        return false;
    switch (type) {
    case WG_TYPE_BOOL:
        value->u = field->value != 0;
        break;
    case WG_TYPE_I32:
        value->i = wg_unzigzag((uint32_t)field->value);
        break;
    case WG_TYPE_I64:
        value->i = wg_unzigzag(field->value);
        break;
    case WG_TYPE_U32:
        value->u = (uint32_t)field->value;
        break;
    case WG_TYPE_STRING:
    case WG_TYPE_BYTES:
        value->bytes = field->bytes;
        break;
    default:
        value->u = field->value; /* A double's bits too. */
    }
    return true;
}

/* wg_pb_take, with the commonest fields read in line: a one-byte tag and a number. */
static inline bool take_field(wg_bytes_t *in, wg_pb_field_t *field)
{
    uint8_t tag = in->data[0];
    if (tag < 8 || tag >= 0x80)
        return wg_pb_take(in, field);
    wg_bytes_t rest = wg_bytes(in->data + 1, in->size - 1);
    *field = (wg_pb_field_t){.number = tag >> 3, .type = tag & 7};
    if (field->type == WG_PB_FIXED64 && rest.size >= 8) {
        field->value = wg_le_load(rest.data, 8);
        *in = wg_bytes(rest.data + 8, rest.size - 8);
    } else if (field->type == WG_PB_VARINT && wg_varint_take(&rest, &field->value)) {
        *in = rest;
    } else {
        return wg_pb_take(in, field);
    }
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

/* Reads a message as wg_schema_encode writes it: fields in order, and none unknown. False for any
 * other, and for the rarer encodings. */
static inline bool decode_in_order(const wg_schema_t *schema, wg_bytes_t in, wg_value_t *values)
{
    for (size_t i = 0; i < schema->count; i++) {
        wg_type_t type = schema->fields[i].type;
        wg_pb_field_t field = {.type = wire_types[type]};
        values[i] = (wg_value_t){0};
        if (!in.size || in.data[0] != (schema->fields[i].number << 3 | field.type))
            continue;
        wg_bytes_t rest = wg_bytes(in.data + 1, in.size - 1);
        size_t size = field.type == WG_PB_FIXED64 ? 8 : field.type == WG_PB_FIXED32 ? 4 : 0;
        if (in.data[0] >= 0x80 || (!size && !wg_varint_take(&rest, &field.value)))
            return false;
        if (field.type == WG_PB_BYTES ? field.value > rest.size : size > rest.size)
            return false;
        if (field.type == WG_PB_BYTES)
            field.bytes = wg_bytes(rest.data, size = (size_t)field.value);
        else if (size)
            field.value = size == 8 ? wg_le_load(rest.data, 8) : wg_le_load(rest.data, 4);
        convert(type, &field, &values[i]);
        in = wg_bytes(rest.data + size, rest.size - size);
    }
    return !in.size;
}

bool wg_schema_decode(const wg_schema_t *schema, wg_bytes_t payload, wg_value_t *values)
{
    if (decode_in_order(schema, payload, values))
        return true;
    memset(values, 0, schema->count * sizeof *values);
    while (payload.size) {
        wg_pb_field_t field;
        if (!take_field(&payload, &field))
            return false;
        size_t index = index_of(schema, field.number);
        if (index < schema->count && !convert(schema->fields[index].type, &field, &values[index]))
            return false;
    }
    return true;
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
