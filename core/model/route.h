/* Routes as text, and their ids. */
#pragma once

#include <wiregraph/route.h>

#include "core/base/buffer.h"

typedef struct {
    char text[WG_ROUTE_TEXT_SIZE];
} wg_route_text_t;

/* Variant and version may be left off: `meta.v1`, or `request.v1` on the write plane. */
WG_NODISCARD wg_status_t wg_route_parse(const char *text, wg_route_t *route, wg_error_t *error);
/* All seven parts: the form on the wire and on disk. */
wg_route_text_t wg_route_text(const wg_route_t *route);
/* Without a default variant and version: the form that people read. */
wg_route_text_t wg_route_short(const wg_route_t *route);
/* The hash of all seven parts. */
uint64_t wg_route_id(const wg_route_t *route);
bool wg_route_equal(const wg_route_t *a, const wg_route_t *b);
/* `*` in the pattern stands for any characters. Either text form may match. */
bool wg_route_matches(const wg_route_t *route, const char *pattern);

const char *wg_plane_name(wg_plane_t plane);
const char *wg_layer_name(wg_layer_t layer);
const char *wg_variant_name(wg_variant_t variant);

/* Names of nodes, devices and route parts: 1 to 47 letters, digits, `_` and `-`. */
WG_NODISCARD wg_status_t wg_name_check(const char *what, const char *name, wg_error_t *error);
