/* Where carriers come from: the host, or a test. */
#pragma once

#include "links/carriers/carrier.h"

typedef struct {
    const wg_link_spec_t *spec; /* Outlives the carrier. */
    const char *label;          /* For counters. */
    bool framed;
    /* Only finds out whether the device is there, disturbing it as little as the class allows:
     * destroy the carrier when it opens. */
    bool probe;
} wg_opening_t;

typedef struct wg_opener {
    /* WG_NOT_FOUND if there is no such device at present. */
    wg_status_t (*open)(struct wg_opener *opener, const wg_opening_t *opening, wg_carrier_t **out,
                        wg_error_t *error);
} wg_opener_t;
