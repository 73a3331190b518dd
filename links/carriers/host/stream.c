#include "links/carriers/host/stream.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SEND_MAX_BYTES = 64 << 10 };

void wg_byte_stream_init(wg_byte_stream_t *stream, wg_poller_t *poller, const wg_carrier_ops_t *ops)
{
    *stream = (wg_byte_stream_t){.carrier = {.ops = ops, .mtu = SEND_MAX_BYTES},
                                 .poller = poller,
                                 .fd = -1,
                                 .ending = WG_CARRIER_FAILED};
}

void wg_byte_stream_detach(wg_byte_stream_t *stream)
{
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
