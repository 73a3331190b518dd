/* Everything declared about one route, in the ten blocks of RFC 7. Immutable once shared. */
#pragma once

#include "core/model/batch.h"
#include "core/schema/schema.h"

enum { WG_COPIES_MAX = 8 };

/* The numbers are those of the wire's CreditLane. */
typedef enum {
    WG_LANE_CONTROL = 1,
    WG_LANE_METADATA,
    WG_LANE_PAYLOAD,
    WG_LANE_DEBUG,
    WG_LANES
} wg_lane_t;

typedef struct {
    uint32_t references;
    struct {
        wg_route_t route;
        char node[WG_NAME_SIZE]; /* The owner, which orders it. */
        /* Its one source inside the mesh, such as a device or an operator. Empty if clients
         * publish to it; otherwise they are refused. */
        char producer[WG_NAME_SIZE];
        wg_producer_kind_t producer_kind;
    } identity;
    struct {
        wg_schema_t *type; /* Owned; NULL for raw bytes. */
    } schema;
    struct {
        char field[WG_NAME_SIZE]; /* Gives the logical time of published records; may be empty. */
        int64_t unit_ns;          /* Of that field. */
    } time;
    struct {
        char key_field[WG_NAME_SIZE]; /* Gives their partition key, as text; may be empty. */
    } ordering;
    struct {
        wg_lane_t lane;
        /* How long a subscriber may hold back an unretained route before it is skipped. */
        int64_t stall_ns;
    } flow;
    struct {
        bool retained;
        uint64_t max_bytes;
        int64_t max_age_ns; /* 0 for no limit. */
        char copies[WG_COPIES_MAX][WG_NAME_SIZE];
        size_t copy_count;
        /* How many stores, the owner's among them, must have synced a record before its
         * publisher is done. */
        uint32_t acks;
    } retention;
} wg_descriptor_t;

/* With every default: raw bytes, unretained, published by clients. */
wg_descriptor_t *wg_descriptor_create(const wg_route_t *route, const char *node);
/* A copy that may be changed until it is shared. */
wg_descriptor_t *wg_descriptor_copy(const wg_descriptor_t *descriptor);
/* Both accept NULL. */
wg_descriptor_t *wg_descriptor_retain(const wg_descriptor_t *descriptor);
void wg_descriptor_release(wg_descriptor_t *descriptor);
