#include "core/base/loop.h"

#include <stdarg.h>
#include <stdio.h>

/* Tasks that keep waking each other must not starve the sockets. */
enum { ROUNDS_PER_TURN = 16 };

void wg_loop_init(wg_loop_t *loop, uint64_t seed, int64_t now_ns)
{
    *loop = (wg_loop_t){.now_ns = now_ns, .utc_offset_ns = WG_NO_TIME, .random_state = seed};
    loop->boot = wg_random(loop) | 1;
}

void wg_loop_clear(wg_loop_t *loop)
{
    free(loop->timers.items);
    wg_map_clear(&loop->counters, free);
    *loop = (wg_loop_t){0};
}

int64_t wg_loop_utc(const wg_loop_t *loop)
{
    return loop->utc_offset_ns == WG_NO_TIME ? WG_NO_TIME : loop->now_ns + loop->utc_offset_ns;
}

static bool earlier(const wg_task_t *a, const wg_task_t *b)
{
    return a->deadline_ns != b->deadline_ns ? a->deadline_ns < b->deadline_ns
                                            : a->serial < b->serial;
}

static void place(wg_loop_t *loop, wg_task_t *task, size_t slot)
{
    loop->timers.items[slot - 1] = task;
    task->heap_slot = slot;
}

static void sift(wg_loop_t *loop, wg_task_t *task, size_t slot)
{
    wg_task_t **heap = loop->timers.items;
    for (; slot > 1 && earlier(task, heap[slot / 2 - 1]); slot /= 2)
        place(loop, heap[slot / 2 - 1], slot);
    for (size_t child; (child = slot * 2) <= loop->timers.count; slot = child) {
        if (child < loop->timers.count && earlier(heap[child], heap[child - 1]))
            child++;
        if (!earlier(heap[child - 1], task))
            break;
        place(loop, heap[child - 1], slot);
    }
    place(loop, task, slot);
}

static void remove_deadline(wg_task_t *task)
{
    if (!task->heap_slot)
        return;
    wg_loop_t *loop = task->loop;
    wg_task_t *last = loop->timers.items[--loop->timers.count];
    if (last != task)
        sift(loop, last, task->heap_slot);
    task->heap_slot = 0;
}

static void run_queued(wg_list_t *queue)
{
    for (size_t left = queue->count; left && queue->first; left--) {
        wg_task_t *task = WG_OWNER(queue->first, wg_task_t, link);
        wg_list_remove(&task->link);
        task->run(task->context);
    }
}

int64_t wg_loop_turn(wg_loop_t *loop, int64_t now_ns)
{
    loop->now_ns = WG_MAX(loop->now_ns, now_ns);
    /* A timer that sets itself for the present waits for the next turn. */
    for (uint64_t last = loop->timer_serial; loop->timers.count;) {
        wg_task_t *task = loop->timers.items[0];
        if (task->deadline_ns > loop->now_ns || task->serial > last)
            break;
        remove_deadline(task);
        task->run(task->context);
    }
    for (int round = 0; round < ROUNDS_PER_TURN && loop->ready.first; round++)
        run_queued(&loop->ready);
    /* One flush may ask for another below it: a session, its TLS, their socket. */
    for (int round = 0; round < ROUNDS_PER_TURN && loop->idle.first; round++)
        run_queued(&loop->idle);
    return wg_loop_due(loop);
}

int64_t wg_loop_due(const wg_loop_t *loop)
{
    if (loop->ready.first || loop->idle.first)
        return loop->now_ns;
    return loop->timers.count ? WG_MAX(loop->now_ns, loop->timers.items[0]->deadline_ns) : WG_NEVER;
}

void wg_task_init(wg_task_t *task, wg_loop_t *loop, wg_callback_t *run, void *context)
{
    *task = (wg_task_t){.loop = loop, .run = run, .context = context};
}

void wg_task_soon(wg_task_t *task)
{
    if (task->link.list != &task->loop->ready)
        wg_list_append(&task->loop->ready, &task->link);
}

void wg_task_when_idle(wg_task_t *task)
{
    if (!task->link.list)
        wg_list_append(&task->loop->idle, &task->link);
}

void wg_task_at(wg_task_t *task, int64_t deadline_ns)
{
    wg_loop_t *loop = task->loop;
    remove_deadline(task);
    if (deadline_ns == WG_NEVER)
        return;
    task->deadline_ns = deadline_ns;
    task->serial = ++loop->timer_serial;
    WG_PUSH(loop->timers, task);
    sift(loop, task, loop->timers.count);
}

void wg_task_after(wg_task_t *task, int64_t delay_ns)
{
    int64_t deadline_ns;
    bool overflows = __builtin_add_overflow(task->loop->now_ns, delay_ns, &deadline_ns);
    wg_task_at(task, overflows ? WG_NEVER : deadline_ns);
}

void wg_task_cancel(wg_task_t *task)
{
    remove_deadline(task);
    wg_list_remove(&task->link);
}

bool wg_task_pending(const wg_task_t *task)
{
    return task->heap_slot || task->link.list;
}

/* SplitMix64. */
uint64_t wg_random_next(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
}

void wg_log(wg_loop_t *loop, wg_log_level_t level, const char *format, ...)
{
    if (!loop->log)
        return;
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    for (char *at = message; *at; at++) {
        if ((uint8_t)*at < ' ' || *at == 0x7f)
            *at = '?';
    }
    loop->log(loop->log_context, level, message);
}

uint64_t *wg_counter(wg_loop_t *loop, const char *format, ...)
{
    char name[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    uint64_t *counter = wg_map_get(&loop->counters, wg_text(name));
    if (!counter) {
        counter = WG_NEW(uint64_t);
        wg_map_put(&loop->counters, wg_text(name), counter);
    }
    return counter;
}
