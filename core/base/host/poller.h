/* Runs a wg_loop_t against the real clocks and descriptors. */
#pragma once

#include "core/base/loop.h"

typedef struct {
    wg_loop_t loop;
    int epoll_fd;
    int64_t anchored_ns; /* When the wall clock was last compared. */
    struct epoll_event *events;
    int event_count;
    bool stopped;
} wg_poller_t;

enum { WG_READABLE = 1, WG_WRITABLE = 4 };

/* A descriptor being watched, level-triggered and embedded in its owner. Zero is not watching. */
typedef struct {
    wg_poller_t *poller;
    int fd;
    unsigned interest;
    /* An error or a hang-up is reported as both readable and writable. */
    void (*ready)(void *context, unsigned events);
    void *context;
} wg_watch_t;

WG_NODISCARD wg_status_t wg_poller_init(wg_poller_t *poller, wg_error_t *error);
void wg_poller_clear(wg_poller_t *poller);

/* Runs what is due. If nothing was, first sleeps until something is or until `deadline_ns`. */
void wg_poller_step(wg_poller_t *poller, int64_t deadline_ns);
/* Steps until `stopped` is set. */
void wg_poller_run(wg_poller_t *poller);

/* False if the descriptor cannot be polled, as a regular file cannot. */
bool wg_watch_start(wg_watch_t *watch, wg_poller_t *poller, int fd, unsigned interest,
                    void (*ready)(void *context, unsigned events), void *context);
void wg_watch_change(wg_watch_t *watch, unsigned interest);
/* Safe inside any callback. Leaves the descriptor open. */
void wg_watch_stop(wg_watch_t *watch);

int64_t wg_monotonic_ns(void);
/* From the kernel; fit for keys. */
void wg_entropy(void *out, size_t size);
