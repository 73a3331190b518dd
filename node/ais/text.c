#include "node/ais/text.h"

enum { LOOSE_DIGITS_MAX = 4300, LOOSE_LARGE = 1000000000 };

/* The size of the well-formed character at the front, or 0. */
static size_t decode(wg_bytes_t text, uint32_t *point)
{
    static const uint32_t LEAST[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = text.data[0];
    size_t size = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    if (!size || size > text.size || lead > 0xf4)
        return 0;
    *point = size == 1 ? lead : lead & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (text.data[i] & 0x3f);
    }
    return *point < LEAST[size] || *point > 0x10ffff || (*point & ~0x7ffU) == 0xd800 ? 0 : size;
}

/* The separators 1C to 1F are space around text, but do not pad a number. */
static inline bool is_space(uint32_t point, bool separators)
{
    if (point < 0x80)
        return point == ' ' || (point >= 9 && point <= 13) ||
               (separators && point >= 0x1c && point <= 0x1f);
    return point == 0x85 || point == 0xa0 || point == 0x1680 ||
           (point >= 0x2000 && point <= 0x200a) || point == 0x2028 || point == 0x2029 ||
           point == 0x202f || point == 0x205f || point == 0x3000;
}

static wg_bytes_t trim(wg_bytes_t text, bool separators)
{
    /* The usual line has nothing but its end to lose. */
    while (text.size && (text.data[text.size - 1] == '\r' || text.data[text.size - 1] == '\n'))
        text.size--;
    if (text.size && (int8_t)text.data[0] > ' ' && (int8_t)text.data[text.size - 1] > ' ')
        return text;
    uint32_t point = 0;
    for (size_t size; text.size && (size = decode(text, &point)) && is_space(point, separators);)
        text = wg_bytes(text.data + size, text.size - size);
    while (text.size) {
        size_t last = text.size - 1;
        while (last && (text.data[last] & 0xc0) == 0x80)
            last--;
        if (!decode(wg_bytes(text.data + last, text.size - last), &point) ||
            !is_space(point, separators))
            break;
        text.size = last;
    }
    return text;
}

static bool is_ascii(wg_bytes_t text)
{
    uint64_t bits = 0, word;
    size_t at = 0;
    for (; at + sizeof word <= text.size; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        bits |= word;
    }
    for (; at < text.size; at++)
        bits |= text.data[at];
    return !(bits & UINT64_C(0x8080808080808080));
}

wg_bytes_t wg_ais_normalise(wg_bytes_t datagram, wg_buffer_t *scratch)
{
    datagram.size = WG_MIN(datagram.size, WG_AIS_DATAGRAM_MAX_BYTES);
    if (is_ascii(datagram))
        return trim(datagram, true);
    scratch->size = 0;
    for (size_t at = 0; at < datagram.size;) {
        uint32_t point;
        size_t size = decode(wg_bytes(datagram.data + at, datagram.size - at), &point);
        wg_buffer_append(scratch, datagram.data + at, size);
        at += size ? size : 1;
    }
    return trim(wg_buffer_bytes(scratch), true);
}

static bool is_digit(uint8_t letter)
{
    return letter >= '0' && letter <= '9';
}

bool wg_ais_loose_integer(wg_bytes_t text, int64_t *value)
{
    if (text.size == 1) {
        *value = text.data[0] - '0';
        return is_digit(text.data[0]);
    }
    text = trim(text, false);
    bool negative = text.size && text.data[0] == '-';
    size_t at = negative || (text.size && text.data[0] == '+'), digits = 0;
    for (*value = 0; at < text.size; at++, digits++) {
        at += digits && text.data[at] == '_' && at + 1 < text.size;
        if (!is_digit(text.data[at]))
            return false;
        *value = WG_MIN(*value * 10 + (text.data[at] - '0'), LOOSE_LARGE);
    }
    *value = negative ? -*value : *value;
    return digits > 0 && digits <= LOOSE_DIGITS_MAX;
}

wg_ais_label_t wg_ais_label(wg_bytes_t text)
{
    wg_ais_label_t label = {0};
    if (!text.size)
        return label;
    label.kind = wg_bytes_equal(text, wg_text("ANONYMOUS")) ? WG_AIS_ANONYMOUS : WG_AIS_LABEL;
    text = trim(text, true);
    for (size_t at = 0; at < text.size && label.size < WG_AIS_LABEL_MAX; at++) {
        uint8_t letter = text.data[at];
        bool kept = is_digit(letter) || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
        if ((letter & 0xc0) != 0x80)
            label.text[label.size++] = (char)(kept ? letter : '_');
    }
    return label;
}
