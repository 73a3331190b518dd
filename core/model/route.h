/* The seven-part name of a route (RFC 6.2). */
#pragma once

#include "core/base/buffer.h"

/* Sizes of arrays, the NUL included. */
enum { WG_NAME_SIZE = 48, WG_ROUTE_TEXT_SIZE = 192 };

/* The numbers are those of the wire. */
typedef enum {
    WG_PLANE_READ = 1,
    WG_PLANE_WRITE,
    WG_PLANE_STATE,
    WG_PLANE_QUERY,
    WG_PLANE_DEBUG
} wg_plane_t;
typedef enum {
    WG_LAYER_RAW = 1,
    WG_LAYER_LOGICAL,
    WG_LAYER_SHADOW,
    WG_LAYER_BULK,
    WG_LAYER_INTERNAL,
    WG_LAYER_EPHEMERAL
} wg_layer_t;
typedef enum {
    WG_VARIANT_META = 1,
    WG_VARIANT_PAYLOAD,
    WG_VARIANT_REQUEST,
    WG_VARIANT_DESIRED,
    WG_VARIANT_REPORTED,
    WG_VARIANT_EFFECTIVE,
    WG_VARIANT_ACK,
    WG_VARIANT_STATE,
    WG_VARIANT_QUERY_REQUEST,
    WG_VARIANT_QUERY_RESPONSE,
    WG_VARIANT_EVENT,
    WG_VARIANT_HEALTH,
} wg_variant_t;

/* A plain value. Zero is no route. */
typedef struct {
    wg_plane_t plane;
    wg_layer_t layer;
    char owner[WG_NAME_SIZE], family[WG_NAME_SIZE], stream[WG_NAME_SIZE];
    wg_variant_t variant;
    uint32_t version;
} wg_route_t;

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
