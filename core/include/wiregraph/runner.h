/* Runs a graph inside the calling program, with no node, store or thread: to test operators, or to
 * process a recording. Mailboxes, edges, lazy payloads and middleware other than operators need a
 * node. Link with -lwiregraph-graph. */
#ifndef WIREGRAPH_RUNNER_H
#define WIREGRAPH_RUNNER_H

#include <wiregraph/graph.h>

typedef struct wg_runner wg_runner_t;

/* Gets each record of a port. For a gap, `item` is NULL and `missing` counts what was lost, or is 0
 * if that is unknown. It must not call the runner. */
typedef void wg_watcher_t(void *context, const wg_item_t *item, uint64_t missing);

/* Borrows the graph, which must not change from now on. Its clock starts at 0. */
WG_API wg_runner_t *wg_runner_create(const wg_graph_t *graph);
/* Accepts NULL. */
WG_API void wg_runner_destroy(wg_runner_t *runner);

/* Replaces the port's watcher. */
WG_API void wg_runner_watch(wg_runner_t *runner, wg_readable_t port, wg_watcher_t *watcher,
                            void *context);
/* The port's last record, valid until the next call; NULL if it has had none. */
WG_API const wg_item_t *wg_runner_latest(wg_runner_t *runner, wg_readable_t port);

/* Takes `values`, or for raw bytes `payload`, with `key`, `taints` and, unless the port has a time
 * field, `time_ns`. It is processed by the next wg_runner_run at the latest. Fails with WG_DENIED
 * for a derived port, and with WG_INVALID for a value outside its field's range. */
WG_API WG_NODISCARD wg_status_t wg_runner_write(wg_runner_t *runner, wg_writable_t port,
                                                const wg_item_t *item, wg_error_t *error);
/* Promises that no later record of the port is earlier. WG_NEVER ends it, closing every window. */
WG_API void wg_runner_promise(wg_runner_t *runner, wg_writable_t port, int64_t time_ns);
/* Moves the clock forward and does all that can be done. Returns when that may be more, or
 * WG_NEVER. */
WG_API int64_t wg_runner_run(wg_runner_t *runner, int64_t now_ns);

#endif
