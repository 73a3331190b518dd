#include "core/base/varint.h"

const uint8_t *wg_varint_load_long(const uint8_t *at, const uint8_t *end, uint64_t *value)
{
    /* Up to eight bytes at once, with no branch on the length. */
    uint64_t word = end - at >= 8 ? wg_le_load(at, 8) : UINT64_MAX;
    uint64_t stops = ~word & UINT64_C(0x8080808080808080);
    if (stops) {
        word &= (stops ^ (stops - 1)) & UINT64_C(0x7f7f7f7f7f7f7f7f);
        word -= (word >> 1 & UINT64_C(0x7f807f807f807f80));
        word -= 3 * (word >> 2 & UINT64_C(0x3fffc0003fffc000));
        *value = (uint32_t)word | word >> 32 << 28;
        return at + __builtin_ctzll(stops) / 8 + 1;
    }
    uint64_t result = 0;
    for (unsigned shift = 0; at != end && shift < 7 * WG_VARINT_MAX; shift += 7) {
        result |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) {
            *value = result;
            return at;
        }
    }
    return NULL;
}

bool wg_pb_take(wg_bytes_t *in, wg_pb_field_t *field)
{
    wg_bytes_t rest = *in;
    uint64_t tag, size = 0;
    if (!wg_varint_take(&rest, &tag) || tag < 8 || tag > UINT32_MAX)
        return false;
    *field = (wg_pb_field_t){.number = (uint32_t)(tag >> 3), .type = (wg_pb_type_t)(tag & 7)};
    switch (field->type) {
    case WG_PB_VARINT:
        if (!wg_varint_take(&rest, &field->value))
            return false;
        break;
    case WG_PB_FIXED64:
    case WG_PB_FIXED32:
        size = field->type == WG_PB_FIXED64 ? 8 : 4;
        if (rest.size < size)
            return false;
        field->value = size == 8 ? wg_le_load(rest.data, 8) : wg_le_load(rest.data, 4);
        break;
    case WG_PB_BYTES:
        if (!wg_varint_take(&rest, &size) || size > rest.size)
            return false;
        field->bytes = wg_bytes(rest.data, size);
        break;
    default:
        return false;
    }
    *in = wg_bytes(rest.data + size, rest.size - size);
    return true;
}

static void put_tag(wg_buffer_t *out, uint32_t number, wg_pb_type_t type)
{
    wg_varint_put(out, (uint64_t)number << 3 | type);
}

void wg_pb_varint(wg_buffer_t *out, uint32_t number, uint64_t value)
{
    if (!value)
        return;
    put_tag(out, number, WG_PB_VARINT);
    wg_varint_put(out, value);
}

void wg_pb_fixed64(wg_buffer_t *out, uint32_t number, uint64_t value)
{
    if (!value)
        return;
    put_tag(out, number, WG_PB_FIXED64);
    wg_le_store(wg_buffer_reserve(out, 8), value, 8);
    out->size += 8;
}

void wg_pb_header(wg_buffer_t *out, uint32_t number, size_t size)
{
    put_tag(out, number, WG_PB_BYTES);
    wg_varint_put(out, size);
}

void wg_pb_bytes(wg_buffer_t *out, uint32_t number, wg_bytes_t bytes)
{
    if (!bytes.size)
        return;
    wg_pb_header(out, number, bytes.size);
    wg_buffer_append(out, bytes.data, bytes.size);
}
