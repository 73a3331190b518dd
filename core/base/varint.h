/* Protobuf's encoding by hand, for the paths where protobuf-c would allocate per record. */
#pragma once

#include "core/base/buffer.h"

enum { WG_VARINT_MAX = 10 };
typedef enum {
    WG_PB_VARINT = 0,
    WG_PB_FIXED64 = 1,
    WG_PB_BYTES = 2,
    WG_PB_FIXED32 = 5
} wg_pb_type_t;

static inline uint64_t wg_zigzag(int64_t value)
{
    return ((uint64_t)value << 1) ^ (uint64_t)(value >> 63);
}

static inline int64_t wg_unzigzag(uint64_t value)
{
    return (int64_t)((value >> 1) ^ (0 - (value & 1)));
}

/* Little-endian integers of `size` bytes, at any alignment. */
static inline void wg_le_store(uint8_t *at, uint64_t value, size_t size)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(value >> (8 * i));
}

static inline uint64_t wg_le_load(const uint8_t *at, size_t size)
{
    uint64_t value = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)at[i] << (8 * i);
    return value;
}

/* Returns the end of what it wrote. */
static inline uint8_t *wg_varint_store(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

static inline size_t wg_varint_size(uint64_t value)
{
    return (size_t)(70 - __builtin_clzll(value | 1)) / 7;
}

static inline void wg_varint_put(wg_buffer_t *out, uint64_t value)
{
    uint8_t *end = wg_varint_store(wg_buffer_reserve(out, WG_VARINT_MAX), value);
    out->size = (size_t)(end - out->data);
}

const uint8_t *wg_varint_load_long(const uint8_t *at, const uint8_t *end, uint64_t *value);

/* Reads the varint at `at`, and returns its end; NULL if there is no whole one before `end`. */
static inline const uint8_t *wg_varint_load(const uint8_t *at, const uint8_t *end, uint64_t *value)
{
    if (at != end && *at < 0x80) {
        *value = *at;
        return at + 1;
    }
    if (end - at >= 2 && at[1] < 0x80) {
        *value = (uint64_t)(at[0] & 0x7f) | (uint64_t)at[1] << 7;
        return at + 2;
    }
    uint64_t read = 0; /* Apart from `value`, which can then stay in a register. */
    at = wg_varint_load_long(at, end, &read);
    if (at)
        *value = read;
    return at;
}

/* Takes one varint off the front of `in`; false if there is no whole one. */
static inline bool wg_varint_take(wg_bytes_t *in, uint64_t *value)
{
    const uint8_t *rest = in->size ? wg_varint_load(in->data, in->data + in->size, value) : NULL;
    if (rest)
        *in = wg_bytes(rest, in->size - (size_t)(rest - in->data));
    return rest != NULL;
}

typedef struct {
    uint32_t number;
    wg_pb_type_t type;
    uint64_t value;   /* Of the three numeric types; otherwise 0. */
    wg_bytes_t bytes; /* Of WG_PB_BYTES; otherwise empty. */
} wg_pb_field_t;

/* Takes one field off the front of `in`. False at the end, and at a malformed field, which
 * stays in `in`: a message was whole if `in` is empty afterwards. */
bool wg_pb_take(wg_bytes_t *in, wg_pb_field_t *field);

/* Each appends one field, and nothing for zero or empty, as proto3 does. */
void wg_pb_varint(wg_buffer_t *out, uint32_t number, uint64_t value);
void wg_pb_fixed64(wg_buffer_t *out, uint32_t number, uint64_t value);
void wg_pb_bytes(wg_buffer_t *out, uint32_t number, wg_bytes_t bytes);
/* Appends the tag and length of a field whose `size` bytes follow. */
void wg_pb_header(wg_buffer_t *out, uint32_t number, size_t size);
