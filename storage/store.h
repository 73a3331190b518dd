/* A node's store: retention logs (log.h) and named values, over a key/value backend (kv.h).
 *
 * Changes are staged in memory and committed in groups, off the scheduler thread. Whatever is
 * staged between two idle phases of the loop, in values and logs alike, becomes durable together
 * or not at all, and never before what was staged earlier. A failed commit is retried, after
 * eviction if the disk is full. Callbacks come from the loop, never from inside a call. */
#pragma once

#include "core/base/loop.h"

typedef struct wg_kv wg_kv_t;
typedef struct wg_store wg_store_t;

typedef struct {
    int64_t sync_ns; /* The least time between commits; 0 leaves it to pacer.h. */
} wg_store_spec_t;

/* Borrows `kv`. Refuses a newer format with WG_UNSUPPORTED, leaving it untouched. */
WG_NODISCARD wg_status_t wg_store_open(wg_loop_t *loop, wg_kv_t *kv, const wg_store_spec_t *spec,
                                       wg_store_t **out, wg_error_t *error);
/* Drops what is not yet committed, as a crash would, and runs no callback. */
void wg_store_destroy(wg_store_t *store);

/* Random, drawn when the store was made, salvaged or restored: tells those from a restart. */
uint64_t wg_store_identity(const wg_store_t *store);
/* Why commits are failing, or NULL while they succeed. */
const wg_error_t *wg_store_trouble(const wg_store_t *store);

/* Keys hold at most 400 bytes and begin with their user's name and a slash, as "engine/...". */
void wg_store_put(wg_store_t *store, wg_bytes_t key, wg_bytes_t value);
void wg_store_delete(wg_store_t *store, wg_bytes_t key);
/* Appends the value, staged or committed, to `out`. WG_NOT_FOUND or WG_DAMAGED otherwise. */
WG_NODISCARD wg_status_t wg_store_get(wg_store_t *store, wg_bytes_t key, wg_buffer_t *out);
/* Visits the values under a prefix in key order, staged ones too, until `visit` returns false.
 * `visit` must not change the store. WG_DAMAGED if it had to skip some. */
wg_status_t wg_store_scan(wg_store_t *store, wg_bytes_t prefix,
                          bool (*visit)(void *context, wg_bytes_t key, wg_bytes_t value),
                          void *context);
/* Visits them all likewise, and then deletes those for which `keeps` was false. */
wg_status_t wg_store_sweep(wg_store_t *store, wg_bytes_t prefix,
                           bool (*keeps)(void *context, wg_bytes_t key, wg_bytes_t value),
                           void *context);
/* False while too much is staged: a writer that can wait should, with wg_store_when_synced. */
bool wg_store_has_room(const wg_store_t *store);
/* WG_LIMIT for one change so large that no eviction may make room for it: all later ones would
 * wait behind it. */
WG_NODISCARD wg_status_t wg_store_check_fit(const wg_store_t *store, size_t bytes,
                                            wg_error_t *error);

/* A mark that stands for everything staged so far, and whether that is durable yet. */
uint64_t wg_store_mark(const wg_store_t *store);
bool wg_store_is_synced(const wg_store_t *store, uint64_t mark);
/* Runs `task` once, after the next commit, or sooner if it is queued to run anyway: check the mark
 * and ask again. wg_task_cancel takes it back. */
void wg_store_when_synced(wg_store_t *store, wg_task_t *task);
/* Commits without waiting out `sync_ns` or a hold, as before a clean stop. */
void wg_store_hurry(wg_store_t *store);
