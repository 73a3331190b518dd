/* A bridge: a subscription to a route on another node, with a tail that this node's readers share.
 * Each reader begins with a feed of its own, and moves to another that covers its place. So a
 * stream crosses a link once for all readers that keep up. */
#pragma once

#include "mesh/streams/routes.h"
#include "mesh/streams/tail.h"

typedef struct {
    wg_link_t link, mesh_link;
    wg_route_state_t *route;
    wg_subscription_t *subscription;
    wg_tail_t tail; /* Its cursors are valid once `started`. */
    bool started, bounded, lossy, must_exist, live_first;
    bool bulk; /* It reads a range, which must not delay the route's live records. */
    char source[WG_NAME_SIZE];
    wg_channel_t *channel;
    int64_t source_ns, connected_ns; /* When it chose that source, and when it last had any. */
    wg_task_t resume, review;
    wg_error_t *failure; /* Set if it has given up on reaching a source. */
} wg_feed_t;

/* For a route that the catalog lists. */
wg_feed_t *wg_feed_create(wg_route_state_t *route, const wg_read_spec_t *spec);
/* Destroys it if no reader is left. */
void wg_feed_release(wg_feed_t *feed);
/* Prefers the owner, and turns to a copy while the owner cannot be reached. */
void wg_feed_review(wg_feed_t *feed);
/* Moves a batch from the subscription to the tail; false if there is none or no room. */
bool wg_feed_pull(wg_feed_t *feed);
/* Another feed that a reader at the end of this one should share, or NULL. */
wg_feed_t *wg_feed_better(wg_feed_t *feed);

static inline const wg_read_state_t *wg_feed_state(const wg_feed_t *feed)
{
    return wg_subscription_state(feed->subscription);
}
