#include "core/base/host/poller.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/timex.h>
#include <time.h>
#include <unistd.h>

enum { EVENTS_MAX = 64 };
/* A wall clock before 2024 has not been set. */
#define EARLIEST_UTC_NS WG_SECONDS(1704067200)
#define ANCHOR_DRIFT_NS WG_MS(2)

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return WG_SECONDS(now.tv_sec) + now.tv_nsec;
}

int64_t wg_monotonic_ns(void)
{
    /* It runs on while the host is suspended, so that a command does not outlive its expiry. */
    return read_clock(CLOCK_BOOTTIME);
}

void wg_entropy(void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = getrandom((uint8_t *)out + done, size - done, 0);
        WG_ASSERT(got > 0 || errno == EINTR);
        done += got > 0 ? (size_t)got : 0;
    }
}

/* The anchor moves only when the clocks have parted, because each move is declared anew on
 * every stream. An unset wall clock leaves it alone: it may have come from a GPS receiver. */
static void anchor(wg_poller_t *poller)
{
    wg_loop_t *loop = &poller->loop;
    poller->anchored_ns = loop->now_ns;
    int64_t before_ns = wg_monotonic_ns(), utc_ns = read_clock(CLOCK_REALTIME);
    int64_t spread_ns = wg_monotonic_ns() - before_ns, offset_ns = utc_ns - before_ns;
    if (utc_ns < EARLIEST_UTC_NS ||
        (loop->utc_offset_ns != WG_NO_TIME &&
         llabs(offset_ns - loop->utc_offset_ns) < ANCHOR_DRIFT_NS + spread_ns))
        return;
    struct ntptimeval ntp = {0};
    ntp_gettime(&ntp);
    loop->utc_offset_ns = offset_ns;
    loop->utc_error_ns = WG_US(ntp.esterror) + ANCHOR_DRIFT_NS + spread_ns;
}

wg_status_t wg_poller_init(wg_poller_t *poller, wg_error_t *error)
{
    *poller = (wg_poller_t){.epoll_fd = epoll_create1(EPOLL_CLOEXEC)};
    if (poller->epoll_fd < 0)
        return wg_fail(error, WG_IO, "cannot make an epoll descriptor: %s", strerror(errno));
    uint64_t seed;
    wg_entropy(&seed, sizeof seed);
    wg_loop_init(&poller->loop, seed, wg_monotonic_ns());
    anchor(poller);
    return WG_OK;
}

void wg_poller_clear(wg_poller_t *poller)
{
    close(poller->epoll_fd);
    wg_loop_clear(&poller->loop);
}

void wg_poller_step(wg_poller_t *poller, int64_t deadline_ns)
{
    wg_loop_t *loop = &poller->loop;
    int64_t wait_ns = WG_MIN(wg_loop_due(loop), deadline_ns) - wg_monotonic_ns();
    int timeout_ms =
        wait_ns <= 0 ? 0 : (int)((WG_MIN(wait_ns, WG_SECONDS(3600)) - 1) / WG_MS(1) + 1);

    struct epoll_event events[EVENTS_MAX];
    poller->events = events;
    poller->event_count = epoll_wait(poller->epoll_fd, events, EVENTS_MAX, timeout_ms);
    loop->now_ns = wg_monotonic_ns();
    if (loop->now_ns - poller->anchored_ns > WG_MS(250))
        anchor(poller);
    for (int i = 0; i < poller->event_count; i++) {
        wg_watch_t *watch = events[i].data.ptr;
        unsigned broken = events[i].events & (EPOLLERR | EPOLLHUP) ? WG_READABLE | WG_WRITABLE : 0;
        if (watch)
            watch->ready(watch->context, (events[i].events & (EPOLLIN | EPOLLOUT)) | broken);
    }
    poller->event_count = 0;
    wg_loop_turn(loop, loop->now_ns);
}

void wg_poller_run(wg_poller_t *poller)
{
    while (!poller->stopped)
        wg_poller_step(poller, WG_NEVER);
}

static bool control(wg_watch_t *watch, int operation)
{
    struct epoll_event event = {.events = watch->interest, .data.ptr = watch};
    return epoll_ctl(watch->poller->epoll_fd, operation, watch->fd, &event) == 0;
}

bool wg_watch_start(wg_watch_t *watch, wg_poller_t *poller, int fd, unsigned interest,
                    void (*ready)(void *context, unsigned events), void *context)
{
    *watch = (wg_watch_t){poller, fd, interest, ready, context};
    if (!interest || control(watch, EPOLL_CTL_ADD))
        return true;
    watch->poller = NULL;
    return false;
}

void wg_watch_change(wg_watch_t *watch, unsigned interest)
{
    if (!watch->poller || watch->interest == interest)
        return;
    /* With no interest it leaves epoll altogether, which would go on reporting a hang-up. */
    int operation = !interest ? EPOLL_CTL_DEL : watch->interest ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    watch->interest = interest;
    control(watch, operation);
}

void wg_watch_stop(wg_watch_t *watch)
{
    wg_poller_t *poller = watch->poller;
    if (!poller)
        return;
    wg_watch_change(watch, 0);
    for (int i = 0; i < poller->event_count; i++) {
        if (poller->events[i].data.ptr == watch)
            poller->events[i].data.ptr = NULL;
    }
    watch->poller = NULL;
}
