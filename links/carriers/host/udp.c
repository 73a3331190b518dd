/* Datagrams from anyone, and to a fixed address or else to whoever sent last. */
#include <errno.h>
#include <unistd.h>

#include "links/carriers/host/carriers.h"

enum { DATAGRAMS_PER_TURN = 64, RECEIVE_BUFFER_BYTES = 1 << 20 };

typedef struct {
    wg_carrier_t carrier;
    wg_host_opener_t *opener;
    const wg_link_spec_t *spec;
    int fd;
    wg_watch_t watch;
    wg_endpoint_t remote; /* Of size 0 while unknown. */
    bool opened, refused;
    wg_task_t start;
    uint8_t datagram[1 << 16];
} udp_t;

static void on_ready(void *context, unsigned events)
{
    udp_t *udp = context;
    if (events & WG_WRITABLE)
        wg_watch_change(&udp->watch, WG_READABLE);
    if (!udp->opened) {
        udp->opened = true;
        wg_carrier_tell(&udp->carrier, WG_CARRIER_OPENED, NULL);
    }
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        wg_endpoint_t sender = {.size = sizeof sender.v6};
        ssize_t size =
            recvfrom(udp->fd, udp->datagram, sizeof udp->datagram, 0, &sender.any, &sender.size);
        if (size < 0)
            break;
        wg_endpoint_t before = udp->remote;
        if (!*udp->spec->remote)
            udp->remote = sender;
        udp->carrier.sender = wg_bytes(&sender, sender.size);
        udp->carrier.events->received(udp->carrier.context, wg_bytes(udp->datagram, (size_t)size));
        if (udp->carrier.stranger)
            udp->remote = before;
    }
    if (udp->refused && udp->remote.size) {
        udp->refused = false;
        wg_carrier_tell(&udp->carrier, WG_CARRIER_WRITABLE, NULL);
    }
}

static bool send_datagram(wg_carrier_t *carrier, wg_bytes_t bytes)
{
    udp_t *udp = (udp_t *)carrier;
    if (udp->opened && udp->remote.size) {
        /* Any failure but a full buffer is a loss like another. */
        if (sendto(udp->fd, bytes.data, bytes.size, 0, &udp->remote.any, udp->remote.size) >= 0 ||
            errno != EAGAIN)
            return true;
        wg_watch_change(&udp->watch, WG_READABLE | WG_WRITABLE);
    }
    udp->refused = true;
    return false;
}

static wg_status_t begin(udp_t *udp, wg_error_t *error)
{
    const wg_link_spec_t *spec = udp->spec;
    int64_t now_ns = udp->opener->poller->loop.now_ns;
    wg_endpoint_t local = {0};
    if (*spec->remote)
        WG_TRY(wg_dns_find(&udp->opener->names, now_ns, spec->remote, &udp->remote, error));
    if (*spec->listen)
        WG_TRY(wg_dns_find(&udp->opener->names, now_ns, spec->listen, &local, error));
    udp->fd = socket((local.size ? &local : &udp->remote)->any.sa_family,
                     SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Without `listen`, only the remote end is heard. */
    if (udp->fd < 0 || (local.size ? bind(udp->fd, &local.any, local.size)
                                   : connect(udp->fd, &udp->remote.any, udp->remote.size)) != 0)
        return wg_fail(error, WG_IO, "cannot %s %s: %s", local.size ? "listen on" : "reach",
                       local.size ? spec->listen : spec->remote, strerror(errno));
    setsockopt(udp->fd, SOL_SOCKET, SO_RCVBUF, &(int){RECEIVE_BUFFER_BYTES}, sizeof(int));
    wg_watch_start(&udp->watch, udp->opener->poller, udp->fd, WG_READABLE | WG_WRITABLE, on_ready,
                   udp);
    return WG_OK;
}

static void on_start(void *context)
{
    udp_t *udp = context;
    wg_error_t error;
    wg_status_t status = begin(udp, &error);
    if (status == WG_UNAVAILABLE)
        wg_task_after(&udp->start, WG_MS(50));
    else if (status != WG_OK)
        wg_carrier_tell(&udp->carrier, WG_CARRIER_FAILED, error.message);
}

static void destroy(wg_carrier_t *carrier)
{
    udp_t *udp = (udp_t *)carrier;
    wg_watch_stop(&udp->watch);
    if (udp->fd >= 0)
        close(udp->fd);
    wg_task_cancel(&udp->start);
    free(udp);
}

wg_status_t wg_udp_open(wg_host_opener_t *opener, const wg_opening_t *opening, wg_carrier_t **out,
                        wg_error_t *error)
{
    static const wg_carrier_ops_t OPS = {.send = send_datagram, .destroy = destroy};
    udp_t *udp = WG_NEW(udp_t);
    udp->carrier = (wg_carrier_t){.ops = &OPS, .datagrams = true, .mtu = opening->spec->mtu};
    udp->opener = opener;
    udp->spec = opening->spec;
    udp->fd = -1;
    wg_task_init(&udp->start, &opener->poller->loop, on_start, udp);
    wg_status_t status = begin(udp, error);
    if (status != WG_OK && status != WG_UNAVAILABLE) {
        destroy(&udp->carrier);
        return status;
    }
    if (status == WG_UNAVAILABLE)
        wg_task_soon(&udp->start);
    *out = &udp->carrier;
    return WG_OK;
}
