/* Fixed binary frames: sync bytes, fields, and a checksum. */
#pragma once

#include "core/schema/schema.h"
#include "node/config/yaml.h"

enum { WG_SYNC_MAX_BYTES = 8, WG_BINARY_MAX_BYTES = 1024 };

typedef struct {
    enum { WG_RAW_UNSIGNED, WG_RAW_SIGNED, WG_RAW_FLOAT } kind;
    size_t at, size;
    bool scaled;
    double scale, offset;
} wg_binary_field_t;

typedef struct {
    uint8_t sync[WG_SYNC_MAX_BYTES];
    size_t sync_size, size; /* The latter of a whole frame. */
    bool big_endian;
    enum {
        WG_CHECK_NONE,
        WG_CHECK_SUM8,
        WG_CHECK_XOR8,
        WG_CHECK_CRC16_MODBUS,
        WG_CHECK_CRC16_CCITT
    } checksum;
    uint32_t checked_from;
    size_t count;
    wg_binary_field_t fields[WG_FIELDS_MAX];
} wg_binary_layout_t;

/* Also makes the schema of its records, which the caller releases. */
WG_NODISCARD wg_status_t wg_binary_read(wg_yaml_t *yaml, wg_binary_layout_t *layout,
                                        wg_schema_t **schema, wg_error_t *error);

typedef enum { WG_FRAME_NO, WG_FRAME_MAYBE, WG_FRAME_YES } wg_frame_verdict_t;

/* Whether `bytes` begin with a sound frame, or with too little of one to tell. */
wg_frame_verdict_t wg_binary_judge(const wg_binary_layout_t *layout, wg_bytes_t bytes);
/* Of a sound frame. */
void wg_binary_decode(const wg_binary_layout_t *layout, const uint8_t *frame, wg_value_t *values);
/* One of its values. */
wg_value_t wg_binary_value(const wg_binary_field_t *field, const uint8_t *frame, bool big_endian);
