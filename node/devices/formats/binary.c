#include "node/devices/formats/binary.h"

#include <ctype.h>

static const char *const TYPE_NAMES[] = {"u8",  "u16", "u24", "u32", "u64", "i8", "i16",
                                         "i24", "i32", "i64", "f32", "f64", NULL};

static wg_status_t read_sync(wg_yaml_t *yaml, wg_binary_layout_t *layout, wg_error_t *error)
{
    const char *text = "";
    WG_TRY(wg_yaml_require(yaml, "sync", error));
    WG_TRY(wg_yaml_text(yaml, "sync", &text, error));
    while (layout->sync_size < WG_SYNC_MAX_BYTES && isxdigit((uint8_t)text[0]) &&
           isxdigit((uint8_t)text[1])) {
        layout->sync[layout->sync_size++] =
            (uint8_t)strtoul((char[]){text[0], text[1], 0}, NULL, 16);
        text += 2 + strspn(text + 2, " ");
    }
    if (*text || !layout->sync_size)
        return wg_yaml_fail(wg_yaml_peek(yaml, "sync"), error,
                            "'sync' takes 1 to %d bytes in hexadecimal, such as \"AA 55\"",
                            WG_SYNC_MAX_BYTES);
    layout->size = layout->sync_size;
    return WG_OK;
}

static wg_status_t read_field(wg_yaml_t *yaml, wg_binary_field_t *field, wg_error_t *error)
{
    int type = 0;
    bool detailed = yaml->kind == WG_YAML_MAP;
    field->scale = 1;
    if (detailed) {
        WG_TRY(wg_yaml_require(yaml, "type", error));
        WG_TRY(wg_yaml_number(yaml, "scale", &field->scale, error));
        WG_TRY(wg_yaml_number(yaml, "offset", &field->offset, error));
        field->scaled = wg_yaml_peek(yaml, "scale") || wg_yaml_peek(yaml, "offset");
    }
    WG_TRY(wg_yaml_enum(yaml, detailed ? "type" : NULL, TYPE_NAMES, &type, error));
    const char *name = TYPE_NAMES[type];
    field->kind = *name == 'u' ? WG_RAW_UNSIGNED : *name == 'i' ? WG_RAW_SIGNED : WG_RAW_FLOAT;
    field->size = strtoul(name + 1, NULL, 10) / 8;
    return WG_OK;
}

static wg_type_t type_of(const wg_binary_field_t *field)
{
    static const wg_type_t TYPES[][2] = {
        {WG_TYPE_U32, WG_TYPE_U64}, {WG_TYPE_I32, WG_TYPE_I64}, {WG_TYPE_F32, WG_TYPE_F64}};
    return field->scaled ? WG_TYPE_F64 : TYPES[field->kind][field->size == 8];
}

static wg_status_t read_fields(wg_yaml_t *yaml, wg_binary_layout_t *layout, wg_schema_t **schema,
                               wg_error_t *error)
{
    wg_yaml_t *list = NULL;
    WG_TRY(wg_yaml_require(yaml, "fields", error));
    WG_TRY(wg_yaml_map(yaml, "fields", &list, error));
    wg_field_t fields[WG_FIELDS_MAX] = {0};
    WG_YAML_EACH (item, list) {
        wg_binary_field_t field = {.at = layout->size};
        WG_TRY(read_field(item, &field, error));
        layout->size += field.size;
        if (layout->count == WG_FIELDS_MAX || layout->size > WG_BINARY_MAX_BYTES)
            return wg_yaml_fail_key(item, error, "a frame has at most %d fields and %d bytes",
                                    WG_FIELDS_MAX, WG_BINARY_MAX_BYTES);
        if (item->key[0] == '_')
            continue;
        WG_TRY(wg_yaml_key_name(item, "field", fields[layout->count].name, error));
        fields[layout->count].type = type_of(&field);
        layout->fields[layout->count++] = field;
    }
    return wg_yaml_locate(list, wg_schema_create("Frame", 1, fields, layout->count, schema, error),
                          error);
}

static size_t checksum_size(const wg_binary_layout_t *layout)
{
    return layout->checksum == WG_CHECK_NONE ? 0 : layout->checksum <= WG_CHECK_XOR8 ? 1 : 2;
}

wg_status_t wg_binary_read(wg_yaml_t *yaml, wg_binary_layout_t *layout, wg_schema_t **schema,
                           wg_error_t *error)
{
    static const char *const ENDIANS[] = {"little", "big", NULL};
    static const char *const CHECKSUMS[] = {"none",         "sum8",        "xor8",
                                            "crc16_modbus", "crc16_ccitt", NULL};
    int endian = 0, checksum = 0;
    WG_TRY(read_sync(yaml, layout, error));
    WG_TRY(wg_yaml_enum(yaml, "endian", ENDIANS, &endian, error));
    WG_TRY(wg_yaml_enum(yaml, "checksum", CHECKSUMS, &checksum, error));
    if (checksum)
        WG_TRY(wg_yaml_u32(yaml, "checksum_from", 0, (uint32_t)layout->sync_size,
                           &layout->checked_from, error));
    layout->big_endian = endian;
    layout->checksum = checksum;
    WG_TRY(read_fields(yaml, layout, schema, error));
    layout->size += checksum_size(layout);
    return WG_OK;
}

static uint64_t load(const uint8_t *at, size_t size, bool big_endian)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | at[big_endian ? i : size - 1 - i];
    return value;
}

static uint16_t add_to_crc(uint16_t crc, uint8_t byte, bool modbus)
{
    crc ^= modbus ? byte : byte << 8;
    for (int bit = 0; bit < 8; bit++)
        crc = (uint16_t)(modbus ? crc >> 1 ^ (crc & 1 ? 0xa001 : 0)
                                : crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0));
    return crc;
}

static bool checksum_holds(const wg_binary_layout_t *layout, const uint8_t *frame)
{
    size_t size = checksum_size(layout), end = layout->size - size;
    bool modbus = layout->checksum == WG_CHECK_CRC16_MODBUS;
    uint16_t sum = size == 2 ? 0xffff : 0;
    for (size_t i = layout->checked_from; i < end && size; i++)
        sum = size == 2
                  ? add_to_crc(sum, frame[i], modbus)
                  : (uint8_t)(layout->checksum == WG_CHECK_SUM8 ? sum + frame[i] : sum ^ frame[i]);
    /* Modbus puts its CRC low byte first, though its fields are big-endian. */
    return sum == load(frame + end, size, layout->big_endian && !modbus);
}

wg_frame_verdict_t wg_binary_judge(const wg_binary_layout_t *layout, wg_bytes_t bytes)
{
    if (memcmp(bytes.data, layout->sync, WG_MIN(bytes.size, layout->sync_size)) != 0)
        return WG_FRAME_NO;
    if (bytes.size < layout->size)
        return WG_FRAME_MAYBE;
    return checksum_holds(layout, bytes.data) ? WG_FRAME_YES : WG_FRAME_NO;
}

wg_value_t wg_binary_value(const wg_binary_field_t *field, const uint8_t *frame, bool big_endian)
{
    wg_value_t value = {.u = load(frame + field->at, field->size, big_endian)};
    uint64_t sign = UINT64_C(1) << (8 * field->size - 1);
    if (field->kind == WG_RAW_SIGNED) {
        value.u = (value.u ^ sign) - sign;
    } else if (field->kind == WG_RAW_FLOAT && field->size == 4) {
        union {
            uint32_t bits;
            float number;
        } narrow = {(uint32_t)value.u};
        value.f = narrow.number;
    }
    if (field->scaled) {
        double raw = field->kind == WG_RAW_FLOAT    ? value.f
                     : field->kind == WG_RAW_SIGNED ? (double)value.i
                                                    : (double)value.u;
        value.f = raw * field->scale + field->offset;
    }
    return value;
}

void wg_binary_decode(const wg_binary_layout_t *layout, const uint8_t *frame, wg_value_t *values)
{
    for (size_t i = 0; i < layout->count; i++)
        values[i] = wg_binary_value(&layout->fields[i], frame, layout->big_endian);
}
