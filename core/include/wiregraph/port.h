/* What is declared of a route, in a graph or by a node. */
#ifndef WIREGRAPH_PORT_H
#define WIREGRAPH_PORT_H

#include <wiregraph/middleware.h>

/* Records are headers, and payloads are read when they are opened; see docs/payloads.md. */
typedef struct {
    bool enabled;
    int64_t lease_ns;
    uint64_t max_bytes;
    uint64_t reserved[2];
} wg_lazy_spec_t;

/* Zero stands for the default. */
typedef struct {
    wg_route_t route;
    const char *node;          /* NULL puts a derived route where its first input is. */
    const wg_schema_t *schema; /* NULL for raw bytes, or for whatever is connected to it. */
    const char *time_field;    /* Gives the event time; NULL for the time of ingest. */
    int64_t time_unit_ns;      /* Of that field; 0 for seconds. */
    const char *clock;         /* Its domain; NULL for that of the node, or "utc" with no field. */
    int64_t lateness_ns;       /* How far out of order its records may be. */
    const char *key_field;
    wg_taints_t taints;    /* The upper bound; 0 lets a derived route's be worked out. */
    uint64_t retain_bytes; /* Not 0 retains it, and makes the operators that feed it durable. */
    int64_t retain_ns;     /* Not 0 retains it too, and for no longer. */

    /* The rest takes effect on a node, and not in a runner. */
    const char *const *copies; /* Other nodes that retain it, ending with NULL. */
    uint32_t acks;             /* Stores that sync a record before its publisher is done. */
    wg_lane_t lane;
    int64_t stall_ns;
    const char *description;
    const wg_route_t *aliases; /* Ending with a zero route. */
    const wg_middleware_t *middleware;
    wg_lazy_spec_t lazy;
    bool unsafe_fire_and_forget; /* A write route that nothing confirms; see docs/writes.md. */
    uint64_t reserved[15];
} wg_port_spec_t;

/* A list of aliases in place. */
#define WG_ROUTES(...) ((const wg_route_t[]){__VA_ARGS__, {0}})

#endif
