#include <errno.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "core/base/text.h"
#include "links/host/sockets.h"
#include "links/outbox.h"

enum { READ_BYTES = 64 << 10, LOOKAHEAD_BYTES = 512, READS_PER_TURN = 8, CHUNKS_PER_WRITE = 64 };

typedef struct {
    wg_pipe_t pipe;
    int fd;
    wg_watch_t watch;
    wg_outbox_t outbox;
    wg_task_t flush, open; /* The second runs only while there is no descriptor. */
    wg_poller_t *poller;
    wg_fd_opener_t *opener;
    void *opener_context;
    char *failure;
    bool paused, large, closed, receiving, destroyed;
} fd_pipe_t;

static void update_interest(fd_pipe_t *self, bool blocked)
{
    wg_watch_change(&self->watch, (self->paused ? 0 : WG_READABLE) | (blocked ? WG_WRITABLE : 0));
}

static void tell_closed(fd_pipe_t *self, const char *reason)
{
    self->closed = true;
    wg_watch_stop(&self->watch);
    wg_task_cancel(&self->flush);
    wg_task_cancel(&self->open);
    self->pipe.events->closed(self->pipe.context, reason);
}

/* Returns 0, or the errno that stopped it. */
static int send_queued(fd_pipe_t *self)
{
    while (self->outbox.bytes) {
        struct iovec parts[CHUNKS_PER_WRITE];
        size_t count = 0, offered = 0;
        for (const wg_chunk_t *chunk;
             count < CHUNKS_PER_WRITE && (chunk = wg_outbox_at(&self->outbox, count));) {
            parts[count++] = (struct iovec){(void *)chunk->bytes.data, chunk->bytes.size};
            offered += chunk->bytes.size;
        }
        ssize_t sent = sendmsg(self->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = count},
                               MSG_NOSIGNAL);
        if (sent < 0)
            return errno;
        wg_outbox_consume(&self->outbox, (size_t)sent);
        if ((size_t)sent < offered)
            return EAGAIN;
    }
    return 0;
}

static void flush(void *context)
{
    fd_pipe_t *self = context;
    size_t before = self->outbox.bytes;
    int failure = send_queued(self);
    /* After EPIPE there may still be a last word to read, such as why the other end left. */
    if (failure && failure != EAGAIN && failure != EINTR && failure != EPIPE) {
        tell_closed(self, strerror(failure));
        return;
    }
    update_interest(self, failure && failure != EPIPE);
    if (self->outbox.bytes < before)
        self->pipe.events->drained(self->pipe.context);
}

/* Reads the rest of a frame straight into its place. After a large one it takes only the start of
 * the next, so that this can go straight into its place too. False if nothing more is waiting. */
static bool read_once(fd_pipe_t *self)
{
    uint8_t bytes[READ_BYTES];
    const wg_pipe_events_t *events = self->pipe.events;
    size_t size = 0;
    uint8_t *place = events->destination ? events->destination(self->pipe.context, &size) : NULL;
    self->large = place ? size > LOOKAHEAD_BYTES : self->large;
    struct iovec parts[] = {{place, size}, {bytes, self->large ? LOOKAHEAD_BYTES : sizeof bytes}};
    ssize_t got = readv(self->fd, parts, WG_COUNT(parts));
    if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
        tell_closed(self, got ? strerror(errno) : "closed by the other end");
    if (got <= 0)
        return false;
    self->large &= place != NULL;
    if (place)
        events->received(self->pipe.context, wg_bytes(place, WG_MIN(size, (size_t)got)));
    if ((size_t)got > size && !self->destroyed)
        self->pipe.events->received(self->pipe.context, wg_bytes(bytes, (size_t)got - size));
    return (size_t)got == size + parts[1].iov_len;
}

static void receive(fd_pipe_t *self)
{
    self->receiving = true;
    for (int reads = 0;
         reads < READS_PER_TURN && !self->destroyed && !self->paused && read_once(self);)
        reads++;
    self->receiving = false;
    if (self->destroyed)
        free(self);
}

static void on_ready(void *context, unsigned events)
{
    fd_pipe_t *self = context;
    if (events & WG_WRITABLE)
        wg_task_when_idle(&self->flush);
    if (events & WG_READABLE)
        receive(self);
}

static void fd_write(wg_pipe_t *pipe, wg_blob_t *blob, wg_bytes_t bytes)
{
    fd_pipe_t *self = (fd_pipe_t *)pipe;
    if (self->closed)
        return;
    wg_outbox_push(&self->outbox, blob, bytes);
    if (self->fd >= 0 && !(self->watch.interest & WG_WRITABLE))
        wg_task_when_idle(&self->flush);
}

static size_t fd_queued(const wg_pipe_t *pipe)
{
    return ((const fd_pipe_t *)pipe)->outbox.bytes;
}

static void fd_pause(wg_pipe_t *pipe, bool paused)
{
    fd_pipe_t *self = (fd_pipe_t *)pipe;
    self->paused = paused;
    update_interest(self, self->watch.interest & WG_WRITABLE);
}

static void fd_destroy(wg_pipe_t *pipe)
{
    fd_pipe_t *self = (fd_pipe_t *)pipe;
    self->destroyed = true;
    wg_watch_stop(&self->watch);
    if (self->fd >= 0) {
        send_queued(self);
        close(self->fd);
    }
    wg_task_cancel(&self->flush);
    wg_task_cancel(&self->open);
    wg_outbox_clear(&self->outbox);
    free(self->failure);
    if (!self->receiving)
        free(self);
}

static void adopt(fd_pipe_t *self, int fd)
{
    self->fd = fd;
    wg_watch_start(&self->watch, self->poller, fd, self->paused ? 0 : WG_READABLE, on_ready, self);
    if (self->outbox.bytes)
        wg_task_when_idle(&self->flush);
}

static void try_to_open(void *context)
{
    fd_pipe_t *self = context;
    wg_error_t error;
    int fd;
    wg_status_t status = self->failure
                             ? wg_fail(&error, WG_IO, "%s", self->failure)
                             : self->opener(self->opener_context, self->pipe.address, &fd, &error);
    if (status == WG_OK)
        adopt(self, fd);
    else if (status == WG_UNAVAILABLE)
        wg_task_after(&self->open, WG_MS(10));
    else
        tell_closed(self, error.message);
}

static fd_pipe_t *create(wg_poller_t *poller, const char *address)
{
    static const wg_pipe_ops_t ops = {fd_write, fd_queued, fd_pause, fd_destroy};
    fd_pipe_t *self = WG_NEW(fd_pipe_t);
    *self = (fd_pipe_t){.pipe.ops = &ops, .fd = -1, .poller = poller};
    WG_SET_TEXT(self->pipe.address, address);
    wg_task_init(&self->flush, &poller->loop, flush, self);
    wg_task_init(&self->open, &poller->loop, try_to_open, self);
    return self;
}

wg_pipe_t *wg_fd_pipe(wg_poller_t *poller, int fd, const char *address)
{
    fd_pipe_t *self = create(poller, address);
    adopt(self, fd);
    return &self->pipe;
}

wg_pipe_t *wg_deferred_pipe(wg_poller_t *poller, const char *address, wg_fd_opener_t *open,
                            void *context)
{
    fd_pipe_t *self = create(poller, address);
    self->opener = open;
    self->opener_context = context;
    wg_task_soon(&self->open);
    return &self->pipe;
}

wg_pipe_t *wg_failed_pipe(wg_poller_t *poller, const char *address, const char *reason)
{
    wg_pipe_t *pipe = wg_deferred_pipe(poller, address, NULL, NULL);
    ((fd_pipe_t *)pipe)->failure = wg_strdup(reason);
    return pipe;
}
