#include "mesh/streams/import.h"

#include "core/base/text.h"
#include "core/model/columns.h"
#include "mesh/calls.h"
#include "mesh/membership.h"

#define TICK_NS WG_MS(100)
#define RETRY_NS WG_SECONDS(1)
/* An owner must record even with no network, so it waits only this long for its copies. */
#define PATIENCE_NS WG_SECONDS(5)

struct wg_import {
    wg_home_t *home;
    wg_channel_t *channel;
    wg_subscription_t *subscription;
    const wg_descriptor_t *described; /* Compared, never read. */
    bool current;
    wg_task_t step, store_room;
    /* Of an owner. */
    bool asked[WG_COPIES_MAX];
    int64_t progress_ns;
};

static void step(void *context);

/* Stored while an owner restores. Without it, one that restarted halfway would carry on the
 * half-restored epoch, and give offsets that its copies hold to other records. */
static wg_bytes_t restoring_key(const wg_home_t *home, wg_buffer_t *key)
{
    wg_buffer_printf(key, "restoring/%s", home->route->text);
    return wg_buffer_bytes(key);
}

static void set_restoring(const wg_home_t *home, bool restoring)
{
    wg_buffer_t key = {0};
    if (restoring)
        wg_store_put(home->route->mesh->store, restoring_key(home, &key), wg_text("1"));
    else
        wg_store_delete(home->route->mesh->store, restoring_key(home, &key));
    wg_buffer_free(&key);
}

bool wg_import_was_cut_short(const wg_home_t *home)
{
    wg_buffer_t key = {0}, value = {0};
    wg_status_t status = wg_store_get(home->route->mesh->store, restoring_key(home, &key), &value);
    wg_buffer_free(&key);
    wg_buffer_free(&value);
    return status != WG_NOT_FOUND;
}

static void subscribe(struct wg_import *import, const char *node)
{
    wg_home_t *home = import->home;
    bool restoring = home->role != WG_ROLE_COPY;
    wg_read_spec_t spec = {.route = home->route->name,
                           .start = home->tail.end.epoch ? WG_START_CURSOR : WG_START_FIRST,
                           .cursor = home->tail.end,
                           .bounded = restoring,
                           .verbatim = true,
                           .direct = true,
                           .changed = step,
                           .context = import};
    WG_SET_TEXT(spec.name, restoring ? "restore" : "copy");
    import->channel = wg_mesh_channel(home->route->mesh, node, wg_route_lane(home->route));
    import->subscription = wg_subscription_open(import->channel, &spec);
    import->described = NULL;
    import->current = false;
}

static void unsubscribe(struct wg_import *import)
{
    wg_subscription_close(import->subscription);
    import->subscription = NULL;
}

/* Keeps what the log lacks of `batch`. The other node may go back over epochs that are held. */
static void keep(wg_home_t *home, const wg_batch_t *batch)
{
    if (wg_home_span(home, batch->at.epoch) < 0)
        wg_home_begin(home, batch->at);
    wg_cursor_t end = home->tail.end;
    if (batch->at.epoch != end.epoch || batch->at.offset + batch->count <= end.offset)
        return;
    if (batch->at.offset > end.offset) {
        uint64_t missing = batch->at.offset - end.offset;
        wg_home_append(home,
                       wg_batch_create_gap(end, missing, (wg_gap_t){WG_GAP_EVICTED, missing}));
        end = home->tail.end;
    }
    if (!batch->count)
        return;
    wg_batch_t *rest = wg_batch_skip(batch, end.offset - batch->at.offset);
    wg_home_append(home, wg_batch_copy(rest));
    wg_batch_release(rest);
}

static void pull(struct wg_import *import)
{
    wg_home_t *home = import->home;
    wg_mesh_t *mesh = home->route->mesh;
    const wg_read_state_t *state = wg_subscription_state(import->subscription);
    if (state->descriptor && !home->tail.end.epoch)
        wg_home_begin(home, state->cursor);
    if (state->descriptor != import->described)
        wg_import_synced(import);
    import->described = state->descriptor;
    for (;;) {
        import->current |= state->descriptor && state->cursor.epoch == state->end.epoch &&
                           state->cursor.offset >= state->end.offset;
        if (!wg_store_has_room(mesh->store)) {
            wg_store_when_synced(mesh->store, &import->store_room);
            break;
        }
        wg_batch_t *batch = wg_subscription_next(import->subscription);
        if (!batch)
            break;
        keep(home, batch);
        wg_batch_release(batch);
        import->progress_ns = mesh->loop->now_ns;
    }
    wg_tail_promise(&home->tail, state->watermark_ns);
}

static void follow(struct wg_import *import)
{
    wg_route_state_t *route = import->home->route;
    if (!import->subscription)
        subscribe(import, route->descriptor->identity.node);
    pull(import);
    if (wg_subscription_state(import->subscription)->finished) {
        unsubscribe(import);
        wg_task_after(&import->step, RETRY_NS);
    }
}

/* False once an owner has heard enough: from every copy that is present and, if records are
 * acknowledged by several stores, from so many that one of them has each such record. */
static bool ask_next_copy(struct wg_import *import)
{
    const wg_route_state_t *route = import->home->route;
    const wg_descriptor_t *descriptor = route->descriptor;
    size_t unasked = 0;
    for (size_t i = 0; i < descriptor->retention.copy_count; i++) {
        const char *node = descriptor->retention.copies[i];
        if (import->asked[i])
            continue;
        unasked++;
        if (wg_member_present(wg_membership_find(route->mesh->membership, node))) {
            import->asked[i] = true;
            import->progress_ns = route->mesh->loop->now_ns;
            subscribe(import, node);
            return true;
        }
    }
    return unasked &&
           (!wg_catalog_settled(route->mesh->catalog) ||
            (descriptor->retention.acks > 1 && unasked + 1 >= descriptor->retention.acks));
}

static void restore(struct wg_import *import)
{
    wg_home_t *home = import->home;
    wg_loop_t *loop = home->route->mesh->loop;
    wg_task_after(&import->step, TICK_NS);
    if (import->subscription)
        pull(import);
    bool late = loop->now_ns - import->progress_ns >= PATIENCE_NS;
    if (import->subscription && !late && !wg_subscription_state(import->subscription)->finished)
        return;
    unsubscribe(import);
    if (ask_next_copy(import) && (import->subscription || !late))
        return;
    if (home->route->records)
        wg_log(loop, WG_LOG_INFO, "restored %llu records of %s from its copies",
               (unsigned long long)home->route->records, wg_route_short(&home->route->name).text);
    wg_import_destroy(import);
    home->import = NULL;
    set_restoring(home, false);
    wg_home_begin_anew(home);
}

static void step(void *context)
{
    struct wg_import *import = context;
    if (import->home->role == WG_ROLE_COPY)
        follow(import);
    else
        restore(import);
}

void wg_import_synced(struct wg_import *import)
{
    if (import->subscription && import->home->role == WG_ROLE_COPY)
        wg_subscription_stored(import->subscription, wg_log_durable(import->home->log));
}

void wg_import_update(struct wg_import *import)
{
    unsubscribe(import);
    memset(import->asked, 0, sizeof import->asked);
    wg_task_soon(&import->step);
}

bool wg_import_is_current(const struct wg_import *import)
{
    return import->subscription && import->current && wg_channel_peer(import->channel);
}

struct wg_import *wg_import_create(wg_home_t *home)
{
    struct wg_import *import = WG_NEW(struct wg_import);
    wg_loop_t *loop = home->route->mesh->loop;
    *import = (struct wg_import){.home = home, .progress_ns = loop->now_ns};
    if (home->role != WG_ROLE_COPY)
        set_restoring(home, true);
    wg_task_init(&import->step, loop, step, import);
    wg_task_init(&import->store_room, loop, step, import);
    wg_task_soon(&import->step);
    return import;
}

void wg_import_destroy(struct wg_import *import)
{
    if (!import)
        return;
    unsubscribe(import);
    wg_task_cancel(&import->step);
    wg_task_cancel(&import->store_room);
    free(import);
}
