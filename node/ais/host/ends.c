#include "node/ais/host/ends.h"

#include <errno.h>
#include <unistd.h>

#include "links/host/sockets.h"
#include "node/format/json.h"
#include "node/host/host.h"

enum { PEERS_MAX = 128, RECEIVE_BUFFER_BYTES = 4 << 20 };

static void enable(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

wg_status_t wg_ais_bind(wg_node_t *node, const char *address, int type, int *fd, wg_error_t *error)
{
    wg_endpoint_t local;
    WG_TRY(wg_host_check_listen(node->host, address, error));
    WG_TRY(wg_endpoint_resolve(address, false, &local, error));
    *fd = socket(local.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (local.any.sa_family == AF_INET6)
        enable(*fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    if (type == SOCK_STREAM) {
        enable(*fd, SOL_SOCKET, SO_REUSEADDR, 1);
        enable(*fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    } else {
        enable(*fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES);
        enable(*fd, SOL_SOCKET, SO_RXQ_OVFL, 1);
    }
    if (*fd >= 0 && bind(*fd, &local.any, local.size) == 0 &&
        (type != SOCK_STREAM || listen(*fd, PEERS_MAX) == 0))
        return WG_OK;
    wg_fail(error, WG_IO, "cannot listen on %s: %s", address, strerror(errno));
    if (*fd >= 0)
        close(*fd);
    return WG_IO;
}

wg_ip_t wg_endpoint_ip(const wg_endpoint_t *endpoint)
{
    wg_ip_t ip = {{[10] = 0xff, 0xff}};
    if (endpoint->any.sa_family == AF_INET6)
        memcpy(ip.bytes, &endpoint->v6.sin6_addr, 16);
    else
        memcpy(ip.bytes + 12, &endpoint->v4.sin_addr, 4);
    return ip;
}

void wg_ais_count(wg_ais_tally_t *tally, const char *what, uint64_t count)
{
    uint64_t *counter = wg_map_get(&tally->counters, wg_text(what));
    if (!counter) {
        counter = wg_counter(tally->loop, "ais_%s_total{mixer=\"%s\",end=\"%s\",what=\"%s\"}",
                             tally->kind, tally->mixer, tally->end, what);
        wg_map_put(&tally->counters, wg_text(what), counter);
    }
    *counter += count;
}

void wg_ais_tally_report(const wg_ais_tally_t *tally, json_t *object)
{
    WG_MAP_EACH (entry, &tally->counters)
        wg_json_set_count(object, entry->key, *(const uint64_t *)entry->value);
}

void wg_ais_peer_close(wg_ais_peer_t *peer)
{
    wg_list_remove(&peer->link);
    peer->pipe->ops->destroy(peer->pipe);
    wg_buffer_free(&peer->partial);
    free(peer);
}

static void on_received(void *context, wg_bytes_t bytes)
{
    wg_ais_peer_t *peer = context;
    if (peer->acceptor->received)
        peer->acceptor->received(peer->acceptor->context, peer, bytes);
}

static void on_drained(void *context)
{
    (void)context;
}

/* The last line may lack its end. */
static void on_closed(void *context, const char *reason)
{
    (void)reason;
    on_received(context, wg_text("\n"));
    wg_ais_peer_close(context);
}

static void resume(void *context)
{
    wg_watch_change(&((wg_ais_acceptor_t *)context)->watch, WG_READABLE);
}

static void on_connection(void *context, unsigned events)
{
    (void)events;
    static const wg_pipe_events_t EVENTS = {on_received, on_drained, on_closed};
    wg_ais_acceptor_t *acceptor = context;
    wg_endpoint_t remote = {.size = sizeof remote.v6};
    int fd = accept4(acceptor->watch.fd, &remote.any, &remote.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        /* With no descriptor to spare the connection stays ready, and waiting would spin. */
        wg_watch_change(&acceptor->watch, 0);
        wg_task_after(&acceptor->resume, WG_MS(100));
        return;
    }
    wg_ip_t ip = wg_endpoint_ip(&remote);
    bool full = acceptor->peers.count == PEERS_MAX;
    if (full || !wg_allow_list_admits(acceptor->allowed, &ip)) {
        wg_ais_count(acceptor->tally, full ? "dropped_too_many_connections" : "dropped_not_allowed",
                     1);
        close(fd);
        return;
    }
    char address[WG_ADDRESS_SIZE];
    wg_endpoint_text(&remote, address);
    wg_ais_peer_t *peer = WG_NEW(wg_ais_peer_t);
    *peer = (wg_ais_peer_t){.pipe = wg_fd_pipe(acceptor->watch.poller, fd, address),
                            .acceptor = acceptor};
    peer->pipe->events = &EVENTS;
    peer->pipe->context = peer;
    wg_list_append(&acceptor->peers, &peer->link);
    wg_ais_count(acceptor->tally, "connections", 1);
}

wg_status_t wg_ais_acceptor_start(wg_ais_acceptor_t *acceptor, wg_node_t *node, const char *address,
                                  wg_error_t *error)
{
    int fd;
    WG_TRY(wg_ais_bind(node, address, SOCK_STREAM, &fd, error));
    wg_task_init(&acceptor->resume, node->loop, resume, acceptor);
    wg_watch_start(&acceptor->watch, &node->host->poller, fd, WG_READABLE, on_connection, acceptor);
    return WG_OK;
}

void wg_ais_acceptor_stop(wg_ais_acceptor_t *acceptor)
{
    if (!acceptor->watch.poller)
        return;
    WG_LIST_EACH (wg_ais_peer_t, peer, &acceptor->peers, link)
        wg_ais_peer_close(peer);
    int fd = acceptor->watch.fd;
    wg_task_cancel(&acceptor->resume);
    wg_watch_stop(&acceptor->watch);
    close(fd);
}
