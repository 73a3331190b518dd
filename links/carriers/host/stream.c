#include "links/carriers/host/stream.h"

#include <asm/termbits.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SEND_MAX_BYTES = 64 << 10 };

struct wg_send_limit {
    uint64_t end; /* In `sent_bytes`. */
    int64_t deadline_ns;
};

/* For TCP this includes what the peer has not acknowledged. */
static size_t unsent_bytes(const wg_byte_stream_t *stream)
{
    int queued = 0;
    if (stream->opened)
        ioctl(stream->fd, TIOCOUTQ, &queued);
    return stream->rest.size + (size_t)queued;
}

/* A plain close would deliver these bytes whenever the link allows, or wait for that. */
static void drop_unsent(const wg_byte_stream_t *stream)
{
    if (stream->is_socket)
        setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    else
        ioctl(stream->fd, TCFLSH, TCOFLUSH);
}

void wg_byte_stream_detach(wg_byte_stream_t *stream)
{
    if (unsent_bytes(stream))
        drop_unsent(stream);
    free(stream->limits.items);
    memset(&stream->limits, 0, sizeof stream->limits);
    wg_task_cancel(&stream->overdue);
    wg_watch_stop(&stream->watch);
    if (stream->fd >= 0)
        close(stream->fd);
    stream->fd = -1;
    stream->opened = stream->refused = false;
    wg_buffer_free(&stream->rest);
}

static void end(wg_byte_stream_t *stream, const char *reason)
{
    wg_byte_stream_detach(stream);
    wg_carrier_tell(&stream->carrier, stream->ending, reason);
}

/* Forgets the limits of what has been delivered, and returns the earliest of the others. */
static int64_t next_deadline(wg_byte_stream_t *stream)
{
    uint64_t delivered = stream->sent_bytes - WG_MIN(stream->sent_bytes, unsent_bytes(stream));
    int64_t earliest_ns = WG_NEVER;
    size_t kept = 0;
    for (size_t i = 0; i < stream->limits.count; i++) {
        if (stream->limits.items[i].end > delivered) {
            earliest_ns = WG_MIN(earliest_ns, stream->limits.items[i].deadline_ns);
            stream->limits.items[kept++] = stream->limits.items[i];
        }
    }
    stream->limits.count = kept;
    return earliest_ns;
}

static void on_overdue(void *context)
{
    wg_byte_stream_t *stream = context;
    int64_t deadline_ns = next_deadline(stream);
    if (deadline_ns <= stream->poller->loop.now_ns)
        end(stream, "a command expired before it was delivered");
    else
        wg_task_at(&stream->overdue, deadline_ns);
}

void wg_byte_stream_limit(wg_carrier_t *carrier, int64_t deadline_ns)
{
    wg_byte_stream_t *stream = (wg_byte_stream_t *)carrier;
    WG_PUSH(stream->limits, (struct wg_send_limit){stream->sent_bytes, deadline_ns});
    wg_task_at(&stream->overdue, next_deadline(stream));
}

void wg_byte_stream_init(wg_byte_stream_t *stream, wg_poller_t *poller, const wg_carrier_ops_t *ops)
{
    *stream = (wg_byte_stream_t){.carrier = {.ops = ops, .mtu = SEND_MAX_BYTES},
                                 .poller = poller,
                                 .fd = -1,
                                 .ending = WG_CARRIER_FAILED};
    wg_task_init(&stream->overdue, &poller->loop, on_overdue, stream);
}

/* An error counts as no room: reading finds out what it was. */
static size_t put(const wg_byte_stream_t *stream, wg_bytes_t bytes)
{
    ssize_t size = stream->is_socket ? send(stream->fd, bytes.data, bytes.size, MSG_NOSIGNAL)
                                     : write(stream->fd, bytes.data, bytes.size);
    return size > 0 ? (size_t)size : 0;
}

bool wg_byte_stream_send(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    wg_byte_stream_t *stream = (wg_byte_stream_t *)carrier;
    if (!stream->opened)
        return false;
    size_t taken = stream->rest.size ? 0 : put(stream, bytes);
    stream->sent_bytes += taken ? bytes.size : 0;
    if (taken == bytes.size)
        return true;
    if (taken)
        wg_buffer_append(&stream->rest, bytes.data + taken, bytes.size - taken);
    else
        stream->refused = true;
    wg_watch_change(&stream->watch, WG_READABLE | WG_WRITABLE);
    return taken > 0;
}

static void on_writable(wg_byte_stream_t *stream)
{
    if (stream->rest.size)
        wg_buffer_consume(&stream->rest, put(stream, wg_buffer_bytes(&stream->rest)));
    if (stream->rest.size)
        return;
    wg_watch_change(&stream->watch, WG_READABLE);
    if (stream->refused) {
        stream->refused = false;
        wg_carrier_tell(&stream->carrier, WG_CARRIER_WRITABLE, NULL);
    }
}

static void on_ready(void *context, unsigned events)
{
    wg_byte_stream_t *stream = context;
    if (!stream->opened) {
        int cause = 0;
        if (stream->is_socket)
            getsockopt(stream->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
        if (cause) {
            end(stream, strerror(cause));
            return;
        }
        stream->opened = true;
        wg_carrier_tell(&stream->carrier, WG_CARRIER_OPENED, NULL);
    }
    if (events & WG_WRITABLE)
        on_writable(stream);
    if (!(events & WG_READABLE))
        return;
    uint8_t bytes[16 << 10];
    ssize_t size = read(stream->fd, bytes, sizeof bytes);
    if (size > 0)
        stream->carrier.events->received(stream->carrier.context, wg_bytes(bytes, (size_t)size));
    else if (size == 0 || (errno == EIO && !stream->is_socket))
        end(stream, stream->is_socket ? "the other end closed" : "unplugged");
    else if (errno != EAGAIN && errno != EINTR)
        end(stream, strerror(errno));
}

void wg_byte_stream_attach(wg_byte_stream_t *stream, int fd)
{
    stream->fd = fd;
    wg_watch_start(&stream->watch, stream->poller, fd, WG_READABLE | WG_WRITABLE, on_ready, stream);
}
