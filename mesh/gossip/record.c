#include "mesh/gossip/record.h"

enum { NAME = 1, ADDRESS, VIA, STATE, BOOT, REIGN, INCARNATION, CATALOG, IDENTITY, ACCUSER, TWIN };

/* Far past any honest count, and far short of wrapping when it is raised. */
#define COUNTER_MAX (UINT64_C(1) << 62)

static uint8_t *put_text(uint8_t *at, unsigned number, wg_bytes_t text)
{
    if (!text.size)
        return at;
    *at++ = (uint8_t)(number << 3 | WG_PB_BYTES);
    at = wg_varint_store(at, text.size);
    memcpy(at, text.data, text.size);
    return at + text.size;
}

static uint8_t *put_count(uint8_t *at, unsigned number, uint64_t value)
{
    if (!value)
        return at;
    *at++ = (uint8_t)(number << 3 | WG_PB_VARINT);
    return wg_varint_store(at, value);
}

static uint8_t *put_id(uint8_t *at, unsigned number, uint64_t value)
{
    if (!value)
        return at;
    *at++ = (uint8_t)(number << 3 | WG_PB_FIXED64);
    wg_le_store(at, value, 8);
    return at + 8;
}

void wg_rumour_encode(const wg_rumour_t *rumour, uint32_t number, wg_buffer_t *out)
{
    uint8_t body[2 * WG_NAME_SIZE + WG_ADDRESS_SIZE + 128];
    uint8_t *at = put_text(body, NAME, rumour->name);
    at = put_text(at, ADDRESS, rumour->address);
    at = put_text(at, VIA, rumour->via);
    at = put_count(at, STATE, rumour->state);
    at = put_id(at, BOOT, rumour->boot);
    at = put_count(at, REIGN, rumour->reign);
    at = put_count(at, INCARNATION, rumour->incarnation);
    at = put_id(at, CATALOG, rumour->catalog);
    at = put_id(at, IDENTITY, rumour->identity);
    at = put_id(at, ACCUSER, rumour->accuser);
    at = put_id(at, TWIN, rumour->twin);
    wg_pb_bytes(out, number, wg_bytes(body, (size_t)(at - body)));
}

static bool printable(wg_bytes_t text, size_t capacity)
{
    if (text.size >= capacity)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] <= ' ' || text.data[i] > '~')
            return false;
    }
    return true;
}

bool wg_gossip_text(wg_bytes_t bytes, char *text, size_t capacity)
{
    if (!printable(bytes, capacity))
        return false;
    if (bytes.size)
        memcpy(text, bytes.data, bytes.size);
    text[bytes.size] = '\0';
    return true;
}

bool wg_rumour_decode(wg_bytes_t bytes, wg_rumour_t *rumour)
{
    wg_bytes_t texts[VIA + 1] = {0};
    uint64_t numbers[TWIN + 1] = {0};
    for (wg_pb_field_t field; wg_pb_take(&bytes, &field);) {
        if (field.number <= VIA)
            texts[field.number] = field.bytes;
        else if (field.number <= TWIN)
            numbers[field.number] = field.value;
    }
    *rumour = (wg_rumour_t){
        .name = texts[NAME],
        .address = texts[ADDRESS],
        .via = texts[VIA],
        .state = (wg_member_state_t)(numbers[STATE] & 3),
        .boot = numbers[BOOT],
        .reign = numbers[REIGN],
        .incarnation = numbers[INCARNATION],
        .catalog = numbers[CATALOG],
        .identity = numbers[IDENTITY],
        .accuser = numbers[ACCUSER],
        .twin = numbers[TWIN],
    };
    return bytes.size == 0 && rumour->name.size && rumour->boot &&
           numbers[STATE] <= WG_MEMBER_LEFT && rumour->reign < COUNTER_MAX &&
           rumour->incarnation < COUNTER_MAX && printable(rumour->name, WG_NAME_SIZE) &&
           printable(rumour->address, WG_ADDRESS_SIZE) && printable(rumour->via, WG_NAME_SIZE);
}

bool wg_rumour_next(wg_bytes_t *message, wg_rumour_t *rumour)
{
    for (wg_pb_field_t field; wg_pb_take(message, &field);) {
        if (field.number == WG_GOSSIP_MEMBERS_FIELD && wg_rumour_decode(field.bytes, rumour))
            return true;
    }
    return false;
}
