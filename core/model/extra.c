#include "core/model/extra.h"

wg_bytes_t wg_extra_bytes(wg_bytes_t extra, wg_extra_field_t field)
{
    wg_bytes_t found = {0};
    for (wg_pb_field_t next; wg_pb_take(&extra, &next);) {
        if (next.number == field)
            found = next.bytes;
    }
    return found;
}

bool wg_extra_number(wg_bytes_t extra, wg_extra_field_t field, uint64_t *value)
{
    bool found = false;
    for (wg_pb_field_t next; wg_pb_take(&extra, &next);) {
        if (next.number == field && next.type == WG_PB_VARINT) {
            *value = next.value;
            found = true;
        }
    }
    return found;
}

void wg_extra_put_number(wg_buffer_t *extra, wg_extra_field_t field, uint64_t value)
{
    wg_varint_put(extra, (uint64_t)field << 3 | WG_PB_VARINT);
    wg_varint_put(extra, value);
}

void wg_extra_copy_without(wg_buffer_t *extra, wg_bytes_t from, wg_extra_field_t field)
{
    const uint8_t *start = from.data;
    for (wg_pb_field_t next; wg_pb_take(&from, &next); start = from.data) {
        if (next.number != field)
            wg_buffer_append(extra, start, (size_t)(from.data - start));
    }
}
