#include "mesh/streams/feed.h"

#include "core/base/text.h"
#include "mesh/calls.h"
#include "mesh/membership.h"

#define REVIEW_NS WG_MS(500)
#define PROBE_NS WG_SECONDS(2)
#define TRY_NS WG_SECONDS(1)     /* After which a source that refuses is left for the next. */
#define GIVE_UP_NS WG_SECONDS(5) /* For those who cannot wait. */

static const char *holder_at(const wg_listing_t *listing, size_t index)
{
    index %= listing->copy_count + 1;
    return index ? listing->copies[index - 1] : listing->node;
}

static wg_lane_t lane_of(const wg_feed_t *feed)
{
    return feed->bulk ? WG_LANE_PAYLOAD : wg_route_lane(feed->route);
}

static bool present(const wg_feed_t *feed, const char *node)
{
    return wg_member_present(wg_membership_find(feed->route->mesh->membership, node));
}

/* The next present holder after the current source, or else the owner. */
static const char *next_source(const wg_feed_t *feed, const wg_listing_t *listing)
{
    size_t count = listing->copy_count + 1, current = count - 1;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(holder_at(listing, i), feed->source) == 0)
            current = i;
    }
    for (size_t step = 1; step <= count; step++) {
        if (present(feed, holder_at(listing, current + step)))
            return holder_at(listing, current + step);
    }
    return listing->node;
}

static void use_source(wg_feed_t *feed, const char *node)
{
    wg_mesh_t *mesh = feed->route->mesh;
    wg_channel_t *channel = wg_mesh_channel(mesh, node, lane_of(feed));
    if (channel == feed->channel)
        return;
    if (node != feed->source)
        WG_SET_TEXT(feed->source, node);
    feed->channel = channel;
    feed->source_ns = mesh->loop->now_ns;
    if (feed->subscription)
        wg_subscription_move(feed->subscription, channel);
}

static const char *choose_source(wg_feed_t *feed, const wg_listing_t *listing)
{
    wg_mesh_t *mesh = feed->route->mesh;
    bool connected = wg_channel_peer(feed->channel), listed = false;
    if (strcmp(feed->source, listing->node) != 0 && present(feed, listing->node)) {
        wg_channel_t *owner = wg_mesh_channel(mesh, listing->node, lane_of(feed));
        if (wg_channel_peer(owner))
            return listing->node;
        /* Any call makes the channel dial, whatever the answer. */
        if (!wg_task_pending(&feed->review))
            wg_channel_call(owner, &(wg_call_spec_t){.service = "", .timeout_ns = PROBE_NS});
    }
    for (size_t i = 0; i <= listing->copy_count; i++)
        listed |= strcmp(holder_at(listing, i), feed->source) == 0;
    int64_t tried_ns = mesh->loop->now_ns - WG_MAX(feed->source_ns, feed->connected_ns);
    bool failing = !connected && (!present(feed, feed->source) ||
                                  (wg_channel_trouble(feed->channel) && tried_ns >= TRY_NS));
    return failing || !listed ? next_source(feed, listing) : feed->source;
}

static void give_up(wg_feed_t *feed)
{
    const wg_error_t *trouble = wg_channel_trouble(feed->channel);
    feed->failure = WG_NEW(wg_error_t);
    wg_fail(feed->failure, WG_UNAVAILABLE, "node %s holds %s and cannot be reached: %s",
            feed->source, wg_route_short(&feed->route->name).text, trouble->message);
    wg_tail_reveal(&feed->tail, 0);
}

void wg_feed_review(wg_feed_t *feed)
{
    wg_mesh_t *mesh = feed->route->mesh;
    const wg_listing_t *listing = wg_catalog_find(mesh->catalog, feed->route->text);
    /* While it is connected to the owner no timer runs, so the time since then does not count. */
    if (wg_channel_peer(feed->channel) || feed->connected_ns == WG_NEVER)
        feed->connected_ns = mesh->loop->now_ns;
    if (listing)
        use_source(feed, choose_source(feed, listing));
    if (wg_channel_peer(feed->channel)) {
        feed->connected_ns = WG_NEVER;
        if (listing && strcmp(feed->source, listing->node) != 0 && !wg_task_pending(&feed->review))
            wg_task_after(&feed->review, PROBE_NS);
        return;
    }
    bool impatient = feed->bounded || (feed->must_exist && !feed->started);
    if (impatient && !feed->failure && wg_channel_trouble(feed->channel) &&
        mesh->loop->now_ns - feed->connected_ns >= GIVE_UP_NS && !wg_feed_state(feed)->finished)
        give_up(feed);
    if (!wg_task_pending(&feed->review))
        wg_task_after(&feed->review, REVIEW_NS);
}

static void on_review(void *context)
{
    wg_feed_review(context);
}

static void on_changed(void *context)
{
    wg_feed_t *feed = context;
    const wg_read_state_t *state = wg_feed_state(feed);
    if (state->descriptor && !feed->started) {
        feed->started = true;
        wg_tail_init(&feed->tail, state->cursor, &feed->resume);
        wg_route_learn(feed->route, state->descriptor);
        use_source(feed, feed->source); /* Its lane may be another than was guessed. */
    } else if (state->descriptor) {
        wg_route_learn(feed->route, state->descriptor);
    }
    wg_tail_reveal(&feed->tail, 0);
}

bool wg_feed_pull(wg_feed_t *feed)
{
    wg_tail_t *tail = &feed->tail;
    const wg_read_state_t *state = wg_feed_state(feed);
    /* A slow reader of a retained route holds nobody back: it goes on by itself from the store. */
    if (!state->descriptor->retention.retained &&
        !wg_tail_has_room(tail, state->descriptor->flow.stall_ns))
        return false;
    wg_batch_t *batch = wg_subscription_next(feed->subscription);
    if (batch) {
        if (!feed->bounded && !feed->route->home && feed->route->feeds.first == &feed->link)
            wg_route_count(feed->route, batch);
        wg_tail_push(tail, batch);
        wg_tail_reveal(tail, wg_tail_end_index(tail));
        wg_tail_trim(tail, UINT64_MAX, feed->route->feeds.count > 1 ? WG_PACE_BYTES : 0);
    }
    wg_tail_promise(tail, state->watermark_ns);
    return batch;
}

wg_feed_t *wg_feed_better(wg_feed_t *feed)
{
    if (feed->bounded)
        return NULL;
    bool older = true;
    WG_LIST_EACH (wg_feed_t, other, &feed->route->feeds, link) {
        older &= other != feed;
        if (other != feed && other->started && other->lossy == feed->lossy &&
            other->live_first == feed->live_first && !wg_feed_state(other)->finished &&
            (older || !wg_cursor_equal(other->tail.end, feed->tail.end)) &&
            wg_tail_covers(&other->tail, feed->tail.end))
            return other;
    }
    return NULL;
}

wg_feed_t *wg_feed_create(wg_route_state_t *route, const wg_read_spec_t *spec)
{
    wg_mesh_t *mesh = route->mesh;
    wg_feed_t *feed = WG_NEW(wg_feed_t);
    *feed = (wg_feed_t){.route = route,
                        .bounded = spec->bounded,
                        .lossy = spec->lossy,
                        .must_exist = spec->must_exist,
                        .live_first = spec->live_first,
                        .bulk = spec->limit,
                        .connected_ns = mesh->loop->now_ns};
    wg_task_init(&feed->resume, mesh->loop, on_changed, feed);
    wg_task_init(&feed->review, mesh->loop, on_review, feed);
    wg_tail_init(&feed->tail, (wg_cursor_t){0}, &feed->resume);
    if (!feed->bounded)
        wg_list_append(&route->feeds, &feed->link);
    wg_list_append(&mesh->routes->feeds, &feed->mesh_link);
    use_source(feed, next_source(feed, wg_catalog_find(mesh->catalog, route->text)));

    wg_read_spec_t request = *spec;
    request.verbatim = request.direct = true;
    request.changed = on_changed;
    request.context = feed;
    feed->subscription = wg_subscription_open(feed->channel, &request);
    wg_channel_redial(feed->channel, false);
    wg_task_after(&feed->review, REVIEW_NS);
    return feed;
}

void wg_feed_release(wg_feed_t *feed)
{
    if (!feed || feed->tail.places.count)
        return;
    wg_subscription_close(feed->subscription);
    wg_queue_clear(&feed->tail.batches);
    wg_list_remove(&feed->link);
    wg_list_remove(&feed->mesh_link);
    wg_task_cancel(&feed->resume);
    wg_task_cancel(&feed->review);
    free(feed->failure);
    free(feed);
}
