/* What this node holds for each route that it declares, reads or writes. Internal to the mesh. */
#pragma once

#include "links/credit.h"
#include "mesh/catalog.h"
#include "mesh/streams.h"

enum { WG_CLIENT_ROUTES_MAX = 10000 };

typedef struct wg_home wg_home_t;

typedef struct {
    wg_mesh_t *mesh;
    wg_route_t name;
    const char *text;            /* All seven parts. */
    wg_descriptor_t *descriptor; /* As declared here, or else as its owner last described it. */
    bool declared, by_client;
    wg_home_t *home; /* If this node owns it or keeps a copy. */
    wg_list_t readers, writers, feeds;
    wg_list_t hooks; /* By their places. */
    bool held;
    wg_task_t *demand;
    uint64_t records, bytes, gaps;
    wg_taints_t taints;
    int64_t last_ns;
} wg_route_state_t;

/* What readers and writers have in common; their first member. */
typedef struct {
    wg_link_t link;
    wg_route_state_t *route;
    const wg_caller_t *caller; /* NULL for a part of this node, as is `credit`. */
    const wg_credit_t *credit;
    wg_descriptor_t *descriptor; /* What its state points to. */
    wg_task_t wake;              /* Looks again, then tells its user. */
    uint64_t records, dropped, waits;
    int64_t opened_ns, waited_ns, waiting_since_ns;
} wg_party_t;

struct wg_routes {
    wg_mesh_t *mesh;
    wg_map_t by_text, by_alias;
    size_t client_count;
    wg_list_t feeds;
    wg_task_t review;
    wg_catalog_watch_t watch;
    struct wg_anchors *anchors;
};

struct wg_routes *wg_routes_create(wg_mesh_t *mesh);
/* Declares again the routes that clients declared in earlier runs. */
void wg_routes_recall(struct wg_routes *routes);
void wg_routes_destroy(struct wg_routes *routes);
/* A member or a channel has changed, so a feed may have a better source. */
void wg_routes_review(struct wg_routes *routes);

wg_route_state_t *wg_route_find(wg_mesh_t *mesh, const wg_route_t *name);
/* Counts a batch that has arrived on this node. */
void wg_route_count(wg_route_state_t *route, const wg_batch_t *batch);
/* Notes what the owner of a route that is not declared here says of it. */
void wg_route_learn(wg_route_state_t *route, const wg_descriptor_t *descriptor);
wg_lane_t wg_route_lane(const wg_route_state_t *route);

/* Sets `route`, and puts the party among its readers or writers. */
void wg_party_join(wg_party_t *party, wg_mesh_t *mesh, const wg_route_t *name, bool writes,
                   wg_callback_t *wake);
void wg_party_leave(wg_party_t *party);
/* Keeps `descriptor` alive in place of the last, and returns it. */
const wg_descriptor_t *wg_party_describe(wg_party_t *party, const wg_descriptor_t *descriptor);
/* Counts how often and how long it is kept waiting. */
void wg_party_waiting(wg_party_t *party, bool waiting);
void wg_parties_wake(wg_list_t *parties);
