/* The node's end of wiregraph/shm.h: listens, and serves the newest process to connect. */
#include <errno.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <wiregraph/shm.h>

#include "core/model/batch.h"
#include "links/carriers/host/carriers.h"

enum { RING_BYTES = 16 << 20, BYTES_PER_TURN = 1 << 20 };

typedef struct {
    wg_carrier_t carrier;
    wg_poller_t *poller;
    const char *path;
    wg_watch_t listener, watch;
    wg_shm_t *shm;
    bool refused;
} shared_t;

static void detach(shared_t *shared, const char *reason)
{
    if (!shared->shm)
        return;
    wg_watch_stop(&shared->watch);
    wg_shm_close(shared->shm);
    shared->shm = NULL;
    if (reason)
        wg_carrier_tell(&shared->carrier, WG_CARRIER_LOST, reason);
}

static void on_ready(void *context, unsigned events)
{
    (void)events;
    shared_t *shared = context;
    wg_status_t status = WG_OK;
    for (size_t taken = 0; taken < BYTES_PER_TURN;) {
        wg_bytes_t frame;
        status = wg_shm_receive(shared->shm, &frame);
        if (status != WG_OK)
            break;
        shared->carrier.events->received(shared->carrier.context, frame);
        wg_shm_release(shared->shm);
        taken += frame.size + 4096;
    }
    if (status != WG_OK && status != WG_UNAVAILABLE) {
        detach(shared, status == WG_GONE ? "the other process has gone"
                                         : "the other process broke the protocol");
    } else if (shared->refused) {
        shared->refused = false;
        wg_carrier_tell(&shared->carrier, WG_CARRIER_WRITABLE, NULL);
    }
}

static void on_connection(void *context, unsigned events)
{
    (void)events;
    shared_t *shared = context;
    int fd = accept4(shared->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    wg_shm_t *shm = fd >= 0 ? wg_shm_attach(fd, RING_BYTES) : NULL;
    if (!shm) {
        if (errno == EMFILE || errno == ENFILE)
            wg_carrier_tell(&shared->carrier, WG_CARRIER_FAILED, strerror(errno));
        return;
    }
    for (int i = 0; shared->shm && i < WG_SHM_MAX_FRAMES; i++)
        on_ready(shared, WG_READABLE); /* What the last process left behind. */
    detach(shared, "a newer process took its place");
    shared->shm = shm;
    wg_watch_start(&shared->watch, shared->poller, fd, WG_READABLE, on_ready, shared);
    wg_carrier_tell(&shared->carrier, WG_CARRIER_OPENED, NULL);
}

static bool send_frame(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    shared_t *shared = (shared_t *)carrier;
    uint8_t *frame = shared->shm ? wg_shm_reserve(shared->shm, bytes.size) : NULL;
    if (frame && bytes.size)
        memcpy(frame, bytes.data, bytes.size);
    shared->refused = !frame || !wg_shm_commit(shared->shm, bytes.size);
    return !shared->refused;
}

static void destroy(wg_carrier_t *carrier)
{
    shared_t *shared = (shared_t *)carrier;
    int fd = shared->listener.fd;
    detach(shared, NULL);
    wg_watch_stop(&shared->listener);
    unlink(shared->path);
    close(fd);
    free(shared);
}

/* A datagram connection is refused either way, but in words that tell a live socket from one that
 * a dead process left, and without disturbing its owner. */
static void remove_if_stale(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return;
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    if (connect(fd, (const struct sockaddr *)address, sizeof *address) != 0 &&
        errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(fd);
}

wg_status_t wg_shm_open(wg_host_opener_t *opener, const wg_opening_t *opening, wg_carrier_t **out,
                        wg_error_t *error)
{
    static const wg_carrier_ops_t OPS = {.send = send_frame, .destroy = destroy};
    const char *path = opening->spec->path;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return wg_fail(error, WG_INVALID, "%s is longer than a socket's path may be", path);
    memcpy(address.sun_path, path, strlen(path) + 1);
    remove_if_stale(&address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        chmod(path, 0660) != 0 || listen(fd, 4) != 0) {
        wg_fail(error, WG_IO, "cannot listen on %s: %s", path, strerror(errno));
        if (fd >= 0)
            close(fd);
        return WG_IO;
    }
    shared_t *shared = WG_NEW(shared_t);
    shared->carrier = (wg_carrier_t){.ops = &OPS, .datagrams = true, .mtu = WG_RECORD_MAX_BYTES};
    shared->poller = opener->poller;
    shared->path = path;
    wg_watch_start(&shared->listener, opener->poller, fd, WG_READABLE, on_connection, shared);
    *out = &shared->carrier;
    return WG_OK;
}
