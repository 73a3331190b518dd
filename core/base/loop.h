/* The scheduler of one node: timers, deferred tasks, random numbers, logging and counters.
 * It touches nothing outside. A host or the simulator tells it the time and runs it. */
#pragma once

#include "core/base/map.h"

#define WG_NEVER INT64_MAX
#define WG_NO_TIME INT64_MIN

typedef void wg_callback_t(void *context);
typedef enum { WG_LOG_DEBUG, WG_LOG_INFO, WG_LOG_WARNING, WG_LOG_ERROR } wg_log_level_t;
typedef struct wg_task wg_task_t;

typedef struct {
    int64_t now_ns; /* Monotonic; constant during a turn. */
    /* The UTC anchor: UTC is now_ns + utc_offset_ns, give or take utc_error_ns. The offset is
     * WG_NO_TIME while the wall clock cannot be trusted. */
    int64_t utc_offset_ns, utc_error_ns;
    uint64_t boot; /* Names this run and its clock domain; never 0. */

    void (*log)(void *context, wg_log_level_t level, const char *message); /* May be NULL. */
    void *log_context;
    wg_map_t counters; /* Name to uint64_t; see wg_counter. */

    uint64_t random_state, timer_serial;
    WG_VECTOR(wg_task_t *) timers;
    wg_list_t ready, idle;
} wg_loop_t;

/* Something to run later, embedded in its owner. Cancel it before freeing the owner. Zero is
 * safe to cancel. */
struct wg_task {
    wg_loop_t *loop;
    wg_callback_t *run;
    void *context;
    int64_t deadline_ns;
    uint64_t serial;
    size_t heap_slot; /* Counted from 1; 0 when no deadline is set. */
    wg_link_t link;
};

void wg_loop_init(wg_loop_t *loop, uint64_t seed, int64_t now_ns);
void wg_loop_clear(wg_loop_t *loop);

/* One turn: moves the time forward, then runs due timers, ready tasks and idle tasks. Returns
 * wg_loop_due. */
int64_t wg_loop_turn(wg_loop_t *loop, int64_t now_ns);
/* When it next needs a turn: `now_ns` if work remains, or WG_NEVER. */
int64_t wg_loop_due(const wg_loop_t *loop);

/* UTC now, or WG_NO_TIME. */
int64_t wg_loop_utc(const wg_loop_t *loop);

void wg_task_init(wg_task_t *task, wg_loop_t *loop, wg_callback_t *run, void *context);
/* Runs it once, after the current callback returns. A deadline stays set. */
void wg_task_soon(wg_task_t *task);
/* Runs it once at the end of the turn, after the ready tasks: the place to flush. */
void wg_task_when_idle(wg_task_t *task);
/* Runs it once at the deadline, which replaces an earlier one. WG_NEVER removes it. */
void wg_task_at(wg_task_t *task, int64_t deadline_ns);
void wg_task_after(wg_task_t *task, int64_t delay_ns);
void wg_task_cancel(wg_task_t *task);
bool wg_task_pending(const wg_task_t *task);

/* Repeatable from the seed, so never for keys. */
uint64_t wg_random_next(uint64_t *state);
static inline uint64_t wg_random(wg_loop_t *loop)
{
    return wg_random_next(&loop->random_state);
}

/* Control characters in the message are replaced before it is passed on. */
void wg_log(wg_loop_t *loop, wg_log_level_t level, const char *format, ...) WG_PRINTF(3);

/* The counter of that name, made at zero if new, which lives as long as the loop. Names follow
 * Prometheus: `frames_refused_total`, `device_noise_bytes_total{device="gps"}`. */
uint64_t *wg_counter(wg_loop_t *loop, const char *format, ...) WG_PRINTF(2);
