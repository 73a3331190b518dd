/* A TCP connection that we make, or the newest that was made to us. */
#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "links/carriers/host/stream.h"

#define DIAL_NS WG_SECONDS(10)

typedef struct {
    wg_byte_stream_t stream;
    wg_host_opener_t *opener;
    const wg_link_spec_t *spec;
    wg_watch_t listener;
    wg_task_t start;
} tcp_t;

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

/* Keep-alives notice within half a minute that a silent device has lost its power. */
static void attach(tcp_t *tcp, int fd)
{
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 30000);
    wg_byte_stream_attach(&tcp->stream, fd);
}

static void on_connection(void *context, unsigned events)
{
    (void)events;
    tcp_t *tcp = context;
    int fd = accept4(tcp->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE)
            wg_carrier_tell(&tcp->stream.carrier, WG_CARRIER_FAILED, strerror(errno));
        return;
    }
    bool replaces = tcp->stream.opened;
    wg_byte_stream_detach(&tcp->stream);
    if (replaces)
        wg_carrier_tell(&tcp->stream.carrier, WG_CARRIER_LOST, "a newer connection took its place");
    attach(tcp, fd);
}

static wg_status_t begin(tcp_t *tcp, wg_error_t *error)
{
    bool listens = *tcp->spec->listen;
    const char *address = listens ? tcp->spec->listen : tcp->spec->remote;
    wg_endpoint_t endpoint;
    WG_TRY(wg_dns_find(&tcp->opener->names, tcp->opener->poller->loop.now_ns, address, &endpoint,
                       error));
    int fd = socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return wg_fail(error, WG_IO, "cannot make a socket: %s", strerror(errno));
    if (listens)
        set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (listens ? bind(fd, &endpoint.any, endpoint.size) != 0 || listen(fd, 4) != 0
                : connect(fd, &endpoint.any, endpoint.size) != 0 && errno != EINPROGRESS) {
        wg_fail(error, WG_IO, "cannot %s %s: %s", listens ? "listen on" : "connect to", address,
                strerror(errno));
        close(fd);
        return WG_IO;
    }
    if (listens) {
        wg_watch_start(&tcp->listener, tcp->opener->poller, fd, WG_READABLE, on_connection, tcp);
    } else {
        attach(tcp, fd);
        wg_task_after(&tcp->start, DIAL_NS);
    }
    return WG_OK;
}

/* Runs until the name is resolved, and once more when a dial has had its time. */
static void on_start(void *context)
{
    tcp_t *tcp = context;
    if (tcp->stream.opened)
        return;
    wg_error_t error;
    wg_status_t status = tcp->stream.fd >= 0
                             ? wg_fail(&error, WG_TIMEOUT, "%s does not answer", tcp->spec->remote)
                             : begin(tcp, &error);
    if (status == WG_UNAVAILABLE)
        wg_task_after(&tcp->start, WG_MS(50));
    else if (status != WG_OK)
        wg_carrier_tell(&tcp->stream.carrier, WG_CARRIER_FAILED, error.message);
}

static void destroy(wg_carrier_t *carrier)
{
    tcp_t *tcp = (tcp_t *)carrier;
    wg_byte_stream_detach(&tcp->stream);
    if (tcp->listener.poller) {
        int fd = tcp->listener.fd;
        wg_watch_stop(&tcp->listener);
        close(fd);
    }
    wg_task_cancel(&tcp->start);
    free(tcp);
}

wg_status_t wg_tcp_open(wg_host_opener_t *opener, const wg_opening_t *opening, wg_carrier_t **out,
                        wg_error_t *error)
{
    static const wg_carrier_ops_t OPS = {wg_byte_stream_send, wg_byte_stream_limit, destroy};
    tcp_t *tcp = WG_NEW(tcp_t);
    wg_byte_stream_init(&tcp->stream, opener->poller, &OPS);
    tcp->stream.is_socket = true;
    tcp->stream.ending = *opening->spec->listen ? WG_CARRIER_LOST : WG_CARRIER_FAILED;
    tcp->opener = opener;
    tcp->spec = opening->spec;
    wg_task_init(&tcp->start, &opener->poller->loop, on_start, tcp);
    wg_status_t status = begin(tcp, error);
    if (status != WG_OK && status != WG_UNAVAILABLE) {
        destroy(&tcp->stream.carrier);
        return status;
    }
    if (status == WG_UNAVAILABLE)
        wg_task_soon(&tcp->start);
    *out = &tcp->stream.carrier;
    return WG_OK;
}
