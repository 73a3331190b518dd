#include "mesh/streams/repair.h"

#include "core/model/columns.h"
#include "mesh/calls.h"
#include "mesh/membership.h"

#define PATIENCE_NS WG_SECONDS(5)
#define JOINING_NS WG_MS(50)
enum { REWRITE_MAX_BYTES = 64 << 20 }; /* A larger range is served, but stays damaged here. */

struct wg_repair {
    wg_home_t *home;
    wg_batch_t *gap;
    wg_cursor_t at;
    size_t holder;   /* 0 is the owner; the copies follow. */
    size_t failures; /* Since a holder last gave something. */
    wg_subscription_t *subscription;
    wg_queue_t good;
    bool whole;
    int64_t asked_ns;
    wg_task_t *wake, timer;
};

static bool is_loss(const wg_batch_t *batch)
{
    return batch->gap.cause && !batch->origin.incarnation;
}

bool wg_repair_applies(const wg_home_t *home, const wg_batch_t *batch)
{
    return batch->gap.cause == WG_GAP_DAMAGED && is_loss(batch) && batch->count &&
           home->route->descriptor->retention.copy_count;
}

static void wake_reader(void *context)
{
    wg_task_soon(((wg_repair_t *)context)->wake);
}

static void next_holder(wg_repair_t *repair)
{
    wg_subscription_close(repair->subscription);
    repair->subscription = NULL;
    repair->holder++;
    repair->failures++;
}

static void ask(wg_repair_t *repair)
{
    wg_route_state_t *route = repair->home->route;
    const wg_descriptor_t *descriptor = route->descriptor;
    size_t index = repair->holder % (descriptor->retention.copy_count + 1);
    const char *node = index ? descriptor->retention.copies[index - 1] : descriptor->identity.node;
    if (strcmp(node, route->mesh->node) == 0 ||
        !wg_member_present(wg_membership_find(route->mesh->membership, node))) {
        next_holder(repair);
        return;
    }
    repair->asked_ns = route->mesh->loop->now_ns;
    repair->subscription =
        wg_subscription_open(wg_mesh_channel(route->mesh, node, wg_route_lane(route)),
                             &(wg_read_spec_t){.route = route->name,
                                               .start = WG_START_CURSOR,
                                               .cursor = repair->at,
                                               .bounded = true,
                                               .verbatim = true,
                                               .direct = true,
                                               .as_stored = true,
                                               .name = "repair",
                                               .changed = wake_reader,
                                               .context = repair});
}

static uint64_t remaining(const wg_repair_t *repair)
{
    return wg_batch_end(repair->gap).offset - repair->at.offset;
}

static wg_batch_t *accept(wg_repair_t *repair, wg_batch_t *batch)
{
    wg_loop_t *loop = repair->wake->loop;
    if (batch->count > remaining(repair)) {
        wg_batch_t *part = wg_batch_rewrite(batch, 0, remaining(repair), NULL, NULL);
        wg_batch_release(batch);
        batch = part;
    }
    repair->at = wg_batch_end(batch);
    repair->failures = 0;
    repair->asked_ns = loop->now_ns;
    repair->whole &= repair->good.bytes < REWRITE_MAX_BYTES;
    if (repair->whole)
        wg_queue_push(&repair->good, wg_batch_retain(batch));
    if (repair->whole && !remaining(repair)) {
        wg_log_repair(repair->home->log, &repair->good);
        *wg_counter(loop, "records_repaired_total") += repair->gap->count;
        wg_log(loop, WG_LOG_INFO, "repaired %llu records of %s from another node",
               (unsigned long long)repair->gap->count,
               wg_route_short(&repair->home->route->name).text);
    }
    return batch;
}

wg_batch_t *wg_repair_next(wg_repair_t *repair)
{
    const wg_route_state_t *route = repair->home->route;
    int64_t now_ns = route->mesh->loop->now_ns;
    while (repair->failures <= route->descriptor->retention.copy_count) {
        bool patient = now_ns - repair->asked_ns < PATIENCE_NS;
        if (!repair->subscription && patient && !wg_catalog_settled(route->mesh->catalog)) {
            wg_task_after(&repair->timer, JOINING_NS);
            return NULL;
        }
        if (!repair->subscription) {
            ask(repair);
            continue;
        }
        wg_batch_t *batch = wg_subscription_next(repair->subscription);
        if (batch && !is_loss(batch) && wg_cursor_equal(batch->at, repair->at))
            return accept(repair, batch);
        if (!batch && patient && !wg_subscription_state(repair->subscription)->finished) {
            wg_task_at(&repair->timer, repair->asked_ns + PATIENCE_NS);
            return NULL;
        }
        wg_batch_release(batch);
        next_holder(repair);
    }
    wg_batch_t *rest = wg_batch_skip(repair->gap, repair->at.offset - repair->gap->at.offset);
    repair->at = wg_batch_end(rest);
    return rest;
}

bool wg_repair_done(const wg_repair_t *repair)
{
    return !remaining(repair);
}

wg_repair_t *wg_repair_create(wg_home_t *home, wg_batch_t *gap, wg_task_t *wake)
{
    wg_repair_t *repair = WG_NEW(wg_repair_t);
    *repair = (wg_repair_t){
        home, gap, gap->at, .whole = true, .asked_ns = wake->loop->now_ns, .wake = wake};
    wg_task_init(&repair->timer, wake->loop, wake_reader, repair);
    return repair;
}

void wg_repair_destroy(wg_repair_t *repair)
{
    if (!repair)
        return;
    wg_subscription_close(repair->subscription);
    wg_task_cancel(&repair->timer);
    wg_queue_clear(&repair->good);
    wg_batch_release(repair->gap);
    free(repair);
}
