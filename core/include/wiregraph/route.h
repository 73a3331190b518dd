/* The seven-part name of a route (RFC 6.2), as a typed value. */
#ifndef WIREGRAPH_ROUTE_H
#define WIREGRAPH_ROUTE_H

#include <wiregraph/status.h>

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

/* The connection between two nodes that a route's records take. The numbers are those of the wire's
 * CreditLane. */
typedef enum { WG_LANE_CONTROL = 1, WG_LANE_METADATA, WG_LANE_PAYLOAD, WG_LANE_DEBUG } wg_lane_t;

/* A plain value. Zero is no route. */
typedef struct {
    wg_plane_t plane;
    wg_layer_t layer;
    char owner[WG_NAME_SIZE], family[WG_NAME_SIZE], stream[WG_NAME_SIZE];
    wg_variant_t variant;
    uint32_t version;
} wg_route_t;

#endif
