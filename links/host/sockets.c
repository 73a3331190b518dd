#include "links/host/sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { STREAM = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, UNIX_BUFFER_BYTES = 1 << 20 };

struct wg_unix_listener {
    wg_watch_t watch;
    wg_task_t resume;
    char *path;
    wg_accept_t *accept;
    void *context;
};

/* Binds or connects. A path too long for a socket address is reached through its folder. */
static bool at_path(int fd, const char *path, bool binding)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *slash = strrchr(path, '/');
    int folder = -1;
    if (strlen(path) < sizeof address.sun_path || !slash) {
        snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    } else {
        char *name = strndup(path, (size_t)(slash - path));
        folder = name ? open(name, O_PATH | O_CLOEXEC) : -1;
        free(name);
        if (folder < 0)
            return false;
        snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d%s", folder, slash);
    }
    int result = binding ? bind(fd, (struct sockaddr *)&address, sizeof address)
                         : connect(fd, (struct sockaddr *)&address, sizeof address);
    int failure = errno;
    if (folder >= 0)
        close(folder);
    errno = failure;
    return result == 0;
}

static wg_pipe_t *failed_dial(wg_poller_t *poller, int fd, const char *address)
{
    wg_pipe_t *pipe = wg_failed_pipe(poller, address, strerror(errno));
    if (fd >= 0)
        close(fd);
    return pipe;
}

static wg_pipe_t *local_pipe(wg_poller_t *poller, int fd, const char *address)
{
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){UNIX_BUFFER_BYTES}, sizeof(int));
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    wg_pipe_t *pipe = wg_fd_pipe(poller, fd, address);
    pipe->identity = (wg_identity_t){.kind = WG_PEER_LOCAL, .uid = peer.uid};
    return pipe;
}

wg_pipe_t *wg_unix_dial(wg_poller_t *poller, const char *path)
{
    int fd = socket(AF_UNIX, STREAM, 0);
    if (fd < 0 || !at_path(fd, path, false))
        return failed_dial(poller, fd, path);
    return local_pipe(poller, fd, path);
}

static wg_status_t tcp_connect(const wg_endpoint_t *endpoint, int *fd, wg_error_t *error)
{
    *fd = socket(endpoint->any.sa_family, STREAM, 0);
    if (*fd >= 0 && (connect(*fd, &endpoint->any, endpoint->size) == 0 || errno == EINPROGRESS)) {
        setsockopt(*fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        return WG_OK;
    }
    wg_fail(error, WG_IO, "%s", strerror(errno));
    if (*fd >= 0)
        close(*fd);
    return WG_IO;
}

wg_pipe_t *wg_tcp_dial(wg_poller_t *poller, const char *address)
{
    wg_endpoint_t endpoint;
    wg_error_t error;
    int fd;
    if (wg_endpoint_resolve(address, false, &endpoint, &error) != WG_OK ||
        tcp_connect(&endpoint, &fd, &error) != WG_OK)
        return wg_failed_pipe(poller, address, error.message);
    return wg_fd_pipe(poller, fd, address);
}

static wg_status_t connect_to_node(void *resolver, const char *address, int *fd, wg_error_t *error)
{
    wg_endpoint_t endpoint;
    WG_TRY(wg_dns_find(resolver, wg_monotonic_ns(), address, &endpoint, error));
    WG_TRY(tcp_connect(&endpoint, fd, error));
    setsockopt(*fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){WG_UNACKNOWLEDGED_MS}, sizeof(int));
    return WG_OK;
}

wg_pipe_t *wg_node_dial(wg_poller_t *poller, wg_dns_t *resolver, const char *address)
{
    return wg_deferred_pipe(poller, address, connect_to_node, resolver);
}

static void resume(void *context)
{
    wg_watch_change(&((wg_unix_listener_t *)context)->watch, WG_READABLE);
}

static void on_connection(void *context, unsigned events)
{
    (void)events;
    wg_unix_listener_t *listener = context;
    int fd = accept4(listener->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0) {
        wg_pipe_t *pipe = local_pipe(listener->watch.poller, fd, "");
        snprintf(pipe->address, sizeof pipe->address, "local user %u", pipe->identity.uid);
        listener->accept(listener->context, pipe);
    } else if (errno == EMFILE || errno == ENFILE) {
        /* The connection stays ready, so waiting for it would spin. */
        wg_watch_change(&listener->watch, 0);
        wg_task_after(&listener->resume, WG_MS(100));
    }
}

wg_status_t wg_unix_listen(wg_poller_t *poller, const char *path, wg_accept_t *accept,
                           void *context, wg_unix_listener_t **out, wg_error_t *error)
{
    struct stat old;
    if (lstat(path, &old) == 0 && S_ISSOCK(old.st_mode))
        unlink(path);
    int fd = socket(AF_UNIX, STREAM, 0);
    if (fd < 0 || !at_path(fd, path, true) || listen(fd, SOMAXCONN) != 0) {
        wg_fail(error, WG_IO, "cannot listen on %s: %s", path, strerror(errno));
        if (fd >= 0)
            close(fd);
        return WG_IO;
    }
    wg_unix_listener_t *listener = *out = WG_NEW(wg_unix_listener_t);
    *listener = (wg_unix_listener_t){.path = wg_strdup(path), .accept = accept, .context = context};
    wg_task_init(&listener->resume, &poller->loop, resume, listener);
    wg_watch_start(&listener->watch, poller, fd, WG_READABLE, on_connection, listener);
    return WG_OK;
}

void wg_unix_listener_destroy(wg_unix_listener_t *listener)
{
    if (!listener)
        return;
    wg_watch_stop(&listener->watch);
    wg_task_cancel(&listener->resume);
    close(listener->watch.fd);
    unlink(listener->path);
    free(listener->path);
    free(listener);
}
