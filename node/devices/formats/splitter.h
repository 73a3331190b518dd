/* Cuts a plain device's bytes into units, and finds its place again after noise. */
#pragma once

#include "node/devices/formats/binary.h"

enum { WG_LINE_MAX_BYTES = 4096 };

typedef enum {
    WG_UNITS_LINES,     /* Ended by CR, LF or the end of a datagram. */
    WG_UNITS_SENTENCES, /* Lines, but `$` also begins one and its checksum ends it. */
    WG_UNITS_BINARY,
    WG_UNITS_FRAMES, /* Each datagram or notification is one. */
} wg_units_t;

/* Set the first members and zero the rest. */
typedef struct {
    wg_units_t units;
    const wg_binary_layout_t *const *layouts;
    size_t layout_count;
    void (*found)(void *context, wg_bytes_t unit);
    void *context;
    uint64_t *noise_bytes; /* Counts what is in no unit. */

    wg_buffer_t partial;
    bool overlong;
} wg_unit_splitter_t;

/* With `whole`, the bytes are a datagram: no unit reaches past them, so senders never mix. */
void wg_splitter_feed(wg_unit_splitter_t *splitter, wg_bytes_t bytes, bool whole);
/* Drops an unfinished unit, as when the link breaks, and frees the splitter's memory. */
void wg_splitter_reset(wg_unit_splitter_t *splitter);
