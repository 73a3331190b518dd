#include "links/host/network.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <zmq.h>

enum { DATAGRAM_MAX_BYTES = 2048, DATAGRAMS_PER_TURN = 64, PORT_TRIES = 20 };

static wg_pipe_t *dial(wg_net_t *net, const char *address)
{
    wg_network_t *network = (wg_network_t *)net;
    return wg_node_dial(network->poller, &network->resolver, address);
}

static void send_datagram(wg_net_t *net, const char *address, wg_bytes_t bytes)
{
    wg_network_t *network = (wg_network_t *)net;
    wg_endpoint_t to;
    if (network->udp.poller &&
        wg_dns_find(&network->resolver, network->poller->loop.now_ns, address, &to, NULL) == WG_OK)
        sendto(network->udp.fd, bytes.data, bytes.size, 0, &to.any, to.size);
}

static void on_datagrams(void *context, unsigned events)
{
    (void)events;
    wg_network_t *network = context;
    for (int count = 0; count < DATAGRAMS_PER_TURN; count++) {
        uint8_t bytes[DATAGRAM_MAX_BYTES];
        wg_endpoint_t from = {.size = sizeof from.v6};
        ssize_t size = recvfrom(network->udp.fd, bytes, sizeof bytes, 0, &from.any, &from.size);
        if (size < 0)
            return;
        char address[WG_ADDRESS_SIZE];
        wg_endpoint_text(&from, address);
        network->datagram(network->context, address, wg_bytes(bytes, (size_t)size));
    }
}

static void on_pipe(void *context, wg_pipe_t *pipe)
{
    wg_network_t *network = context;
    network->accept(network->context, pipe);
}

static wg_status_t bind_both(wg_network_t *network, wg_endpoint_t endpoint, wg_error_t *error)
{
    WG_TRY(wg_zmq_listen(network->poller, network->zmq, &endpoint, on_pipe, network,
                         &network->listener, error));
    int fd = socket(endpoint.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, &endpoint.any, endpoint.size) == 0) {
        network->endpoint = endpoint;
        wg_watch_start(&network->udp, network->poller, fd, WG_READABLE, on_datagrams, network);
        return WG_OK;
    }
    wg_status_t status =
        wg_fail(error, errno == EADDRINUSE ? WG_CONFLICT : WG_IO, "%s", strerror(errno));
    if (fd >= 0)
        close(fd);
    wg_zmq_listener_destroy(network->listener);
    network->listener = NULL;
    return status;
}

wg_status_t wg_network_open(wg_network_t *network, wg_poller_t *poller, const char *listen,
                            wg_error_t *error)
{
    *network = (wg_network_t){.net = {dial, send_datagram}, .poller = poller, .zmq = zmq_ctx_new()};
    if (!network->zmq)
        return wg_fail(error, WG_IO, "cannot start ZeroMQ: %s", zmq_strerror(errno));
    if (!listen)
        return WG_OK;

    wg_endpoint_t endpoint;
    WG_TRY(wg_endpoint_resolve(listen, false, &endpoint, error));
    wg_status_t status = bind_both(network, endpoint, error);
    /* A port that is free for TCP may be taken for UDP. */
    for (int tries = 0; status == WG_CONFLICT && !endpoint.v4.sin_port && tries < PORT_TRIES;
         tries++)
        status = bind_both(network, endpoint, error);
    if (status == WG_CONFLICT)
        return wg_fail(error, status,
                       "cannot listen on %s: the port is in use; choose another with --listen",
                       listen);
    if (status != WG_OK)
        return wg_error_wrap(error, status, "cannot listen on %s", listen);
    snprintf(network->address, sizeof network->address, "%.*s:%u",
             (int)(strrchr(listen, ':') - listen), listen, ntohs(network->endpoint.v4.sin_port));
    return WG_OK;
}

void wg_network_close(wg_network_t *network)
{
    if (network->udp.poller) {
        wg_watch_stop(&network->udp);
        close(network->udp.fd);
    }
    wg_zmq_listener_destroy(network->listener);
    wg_dns_clear(&network->resolver);
    while (network->zmq && zmq_ctx_term(network->zmq) != 0 && errno == EINTR)
        continue;
    *network = (wg_network_t){0};
}
