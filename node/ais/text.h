/* The mixer's rules for text: what is space, what is a number, and what a station may be called. */
#pragma once

#include "core/base/buffer.h"

enum { WG_AIS_DATAGRAM_MAX_BYTES = 8192, WG_AIS_LABEL_MAX = 15 };

/* Cuts a datagram to the limit, deletes what is not UTF-8 and trims it. The result is a part of
 * the datagram if it can be, and otherwise of `scratch`. */
wg_bytes_t wg_ais_normalise(wg_bytes_t datagram, wg_buffer_t *scratch);

/* A whole number with optional padding, sign and single underscores. One too large gives about
 * a billion. */
bool wg_ais_loose_integer(wg_bytes_t text, int64_t *value);

/* A candidate for the TAG's `s`, made safe. Zero is none. */
typedef struct {
    enum { WG_AIS_NO_LABEL, WG_AIS_LABEL, WG_AIS_ANONYMOUS } kind;
    uint32_t size;
    char text[WG_AIS_LABEL_MAX + 1];
} wg_ais_label_t;

/* `text` is UTF-8. Empty text gives none; text of only spaces gives an empty label. */
wg_ais_label_t wg_ais_label(wg_bytes_t text);

/* Takes the text before `separator`, and that, off the front. False, taking all, if there is none.
 */
static inline bool wg_ais_split(wg_bytes_t *rest, char separator, wg_bytes_t *piece)
{
    size_t size = 0;
    while (size < rest->size && rest->data[size] != (uint8_t)separator)
        size++;
    bool found = size < rest->size;
    *piece = wg_bytes(rest->data, size);
    if (rest->size)
        *rest = wg_bytes(rest->data + size + found, rest->size - size - found);
    return found;
}
