#include "node/host/supervisor.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

void wg_supervisor_tell(const char *state)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || (*path != '/' && *path != '@') || strlen(path) >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, strlen(path) + 1);
    if (*path == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return;
    sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path)));
    close(fd);
}

static void feed_watchdog(void *context)
{
    wg_supervisor_t *supervisor = context;
    wg_supervisor_tell("WATCHDOG=1");
    wg_task_after(&supervisor->watchdog, supervisor->period_ns);
}

void wg_supervisor_start(wg_supervisor_t *supervisor, wg_loop_t *loop)
{
    wg_supervisor_tell("READY=1");
    const char *limit_us = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
    if (!limit_us || (pid && strtol(pid, NULL, 10) != getpid()))
        return;
    supervisor->period_ns = WG_US(WG_MIN(strtoull(limit_us, NULL, 10), UINT32_MAX)) / 3;
    wg_task_init(&supervisor->watchdog, loop, feed_watchdog, supervisor);
    if (supervisor->period_ns)
        wg_task_soon(&supervisor->watchdog);
}

void wg_supervisor_stop(wg_supervisor_t *supervisor)
{
    wg_task_cancel(&supervisor->watchdog);
}
