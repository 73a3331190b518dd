/* The mesh primitives of RFC 18, compiled to conduits. A conduit makes one route, on that route's
 * own node, from inputs anywhere. So it commits its output and its place in each input together,
 * and one that is slow or down holds back no other. */
#pragma once

#include "mesh/quorum.h"
#include "node/config/deployment.h"

enum { WG_CONDUIT_INPUTS_MAX = WG_QUORUM_MAX };

typedef enum {
    WG_MERGE_PRIORITY,
    WG_MERGE_TIMESTAMP,
    WG_MERGE_PARTITION,
    WG_MERGE_ARBITRARY
} wg_merge_order_t;

typedef enum { WG_SPLIT_NONE, WG_SPLIT_HASH, WG_SPLIT_RANGE, WG_SPLIT_ROUND_ROBIN } wg_split_t;

/* It keeps the records of part `part` of `parts`. Stored as it is in memory. */
typedef struct {
    double least, below; /* Of a range. */
    wg_split_t function;
    char field[WG_NAME_SIZE]; /* Empty for the record's key. */
    uint32_t part, parts;
    uint32_t reserved;
} wg_split_plan_t;

/* Plain data, zeroed to its padding, so that a reload can compare two. */
typedef struct {
    char name[WG_NAME_SIZE], node[WG_NAME_SIZE];
    const char *kind; /* Static. */
    wg_route_t inputs[WG_CONDUIT_INPUTS_MAX], output;
    uint32_t input_count;
    uint32_t retained_inputs; /* A bit for each. */
    bool durable;             /* Its output is retained. */
    bool lossy;               /* Never holds an input's publisher back. */
    bool secured;             /* Runs only in a mesh with credentials. */
    wg_taints_t taints;       /* Added to every record. */

    wg_split_plan_t split;
    bool spools;                   /* Its output is the spool of a part on another node. */
    char spool_node[WG_NAME_SIZE]; /* If its input is such a spool, where that is. */

    struct {
        wg_merge_order_t order;
        int64_t idle_ns;       /* After which a silent input is not waited for; 0 for never. */
        uint64_t budget_bytes; /* Read ahead, over all inputs. */
        bool release;          /* Past the budget it stops waiting, instead of holding inputs. */
    } merge;

    struct {
        uint32_t threshold; /* 0 if it is no quorum. */
        int64_t timeout_ns;
        char round_field[WG_NAME_SIZE], vote_field[WG_NAME_SIZE]; /* Else key, and payload. */
        bool last_vote_counts, reports_ties, in_opening_order;
    } quorum;
} wg_conduit_plan_t;

/* The private route in which a scatter's node keeps a part for another node. It is named for its
 * destination, so what waits in it goes there however the scatter changes. */
wg_route_t wg_spool_of(const wg_route_t *destination);
/* Whether the route is named as spools are. */
bool wg_is_spool(const wg_route_t *route);

typedef struct wg_primitive wg_primitive_t;

typedef struct {
    WG_VECTOR(wg_primitive_t *) primitives;
    WG_VECTOR(wg_conduit_plan_t *) conduits;
} wg_primitives_t;

/* The three steps of a service that reads `primitives:`. */
WG_NODISCARD wg_status_t wg_primitives_declare(wg_deployment_t *deployment, void **config,
                                               wg_error_t *error);
WG_NODISCARD wg_status_t wg_primitives_check(wg_deployment_t *deployment, void *config,
                                             wg_error_t *error);
void wg_primitives_release(void *config);
