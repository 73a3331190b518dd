#include "node/format/escape.h"

#include <mbedtls/base64.h>

size_t wg_utf8_length(wg_bytes_t text)
{
    if (text.size == 0)
        return 0;
    uint8_t lead = text.data[0];
    if (lead < 0x80)
        return 1;
    size_t length = lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
    if (length == 0 || length > text.size)
        return 0;
    /* These bounds refuse overlong forms, surrogates and what lies past U+10FFFF. */
    uint8_t low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++, low = 0x80, high = 0xbf) {
        if (text.data[i] < low || text.data[i] > high)
            return 0;
    }
    return length;
}

bool wg_utf8_valid(wg_bytes_t text)
{
    for (size_t at = 0, length; at < text.size; at += length) {
        length = wg_utf8_length(wg_bytes(text.data + at, text.size - at));
        if (length == 0)
            return false;
    }
    return true;
}

/* The code point of a character that a terminal would act on, or -1. */
static int control_code(const uint8_t *character, size_t length)
{
    if (length == 1)
        return character[0] < 0x20 || character[0] == 0x7f ? character[0] : -1;
    if (length == 2)
        return character[0] == 0xc2 && character[1] < 0xa0 ? character[1] : -1;
    if (length != 3)
        return -1;
    int code = (character[0] & 0xf) << 12 | (character[1] & 0x3f) << 6 | (character[2] & 0x3f);
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ? code : -1;
}

void wg_escape_terminal(wg_bytes_t text, wg_buffer_t *out)
{
    for (size_t at = 0; at < text.size;) {
        size_t length = wg_utf8_length(wg_bytes(text.data + at, text.size - at));
        if (length && control_code(text.data + at, length) < 0) {
            wg_buffer_append(out, text.data + at, length);
            at += length;
        } else {
            wg_buffer_printf(out, "\\x%02x", text.data[at++]);
        }
    }
}

void wg_escape_json(wg_bytes_t text, wg_buffer_t *out)
{
    wg_buffer_byte(out, '"');
    for (size_t at = 0; at < text.size;) {
        size_t plain = at;
        while (plain < text.size && text.data[plain] >= 0x20 && text.data[plain] < 0x7f &&
               text.data[plain] != '"' && text.data[plain] != '\\')
            plain++;
        wg_buffer_append(out, text.data + at, plain - at);
        at = plain;
        if (at == text.size)
            break;
        size_t length = wg_utf8_length(wg_bytes(text.data + at, text.size - at));
        int code = length ? control_code(text.data + at, length) : 0xfffd;
        if (text.data[at] == '"' || text.data[at] == '\\')
            wg_buffer_printf(out, "\\%c", text.data[at]);
        else if (code == '\n' || code == '\r' || code == '\t')
            wg_buffer_printf(out, "\\%c", code == '\n' ? 'n' : code == '\r' ? 'r' : 't');
        else if (code >= 0)
            wg_buffer_printf(out, "\\u%04x", (unsigned)code);
        else
            wg_buffer_append(out, text.data + at, length);
        at += length ? length : 1;
    }
    wg_buffer_byte(out, '"');
}

void wg_base64_encode(wg_bytes_t bytes, wg_buffer_t *out)
{
    size_t room = bytes.size / 3 * 4 + 8, used = 0;
    WG_ASSERT(
        !mbedtls_base64_encode(wg_buffer_reserve(out, room), room, &used, bytes.data, bytes.size));
    out->size += used;
}

bool wg_base64_decode(wg_bytes_t text, wg_buffer_t *out)
{
    size_t room = text.size + 4, used = 0;
    if (text.size % 4 != 0 ||
        mbedtls_base64_decode(wg_buffer_reserve(out, room), room, &used, text.data, text.size))
        return false;
    out->size += used;
    return true;
}
