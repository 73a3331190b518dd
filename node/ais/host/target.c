#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "node/ais/host/ends.h"
#include "node/ais/host/udpsec_client.h"
#include "node/host/host.h"

enum { DATAGRAMS_PER_CALL = 64, BEHIND_MAX_BYTES = 1 << 20, SEND_BUFFER_BYTES = 1 << 20 };

struct wg_ais_target {
    wg_node_t *node;
    const wg_ais_target_plan_t *plan;
    uint8_t number;
    wg_ais_tally_t tally;
    wg_ais_acceptor_t acceptor; /* For TCP; the rest is for datagrams. */
    wg_dns_t names;
    wg_endpoint_t remote;
    int fd, family;
    wg_watch_t watch;
    wg_udpsec_client_t *secure;
    bool failing;
};

static void on_readable(void *context, unsigned events)
{
    (void)events;
    wg_ais_target_t *target = context;
    uint8_t packet[WG_AIS_DATAGRAM_MAX_BYTES];
    wg_endpoint_t sender = {.size = sizeof sender.v6};
    ssize_t size = recvfrom(target->fd, packet, sizeof packet, 0, &sender.any, &sender.size);
    /* Only the port is compared, as a server with several addresses may answer from another. */
    if (size > 0 && sender.v4.sin_port == target->remote.v4.sin_port)
        wg_udpsec_client_receive(target->secure, wg_bytes(packet, (size_t)size));
}

static void close_socket(wg_ais_target_t *target)
{
    wg_watch_stop(&target->watch);
    if (target->fd >= 0)
        close(target->fd);
    target->fd = -1;
}

/* The socket is not connected, so that a closed port does not fail the send after it. */
static wg_status_t prepare(wg_ais_target_t *target, wg_error_t *error)
{
    const wg_ais_target_plan_t *plan = target->plan;
    WG_TRY(wg_dns_find(&target->names, target->node->loop->now_ns, plan->address, &target->remote,
                       error));
    if (target->fd >= 0 && target->family == target->remote.any.sa_family)
        return WG_OK;
    close_socket(target);
    wg_endpoint_t local = {0};
    if (plan->source_ip) {
        char address[WG_ADDRESS_SIZE];
        snprintf(address, sizeof address, strchr(plan->source_ip, ':') ? "[%s]:1" : "%s:1",
                 plan->source_ip);
        WG_TRY(wg_endpoint_resolve(address, true, &local, error));
        local.v4.sin_port = 0; /* It is in the same place in both families. */
    }
    target->family = target->remote.any.sa_family;
    target->fd = socket(target->family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (target->fd < 0 || (local.size && bind(target->fd, &local.any, local.size) != 0)) {
        wg_fail(error, WG_IO, "cannot open a socket: %s", strerror(errno));
        close_socket(target);
        return WG_IO;
    }
    setsockopt(target->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    setsockopt(target->fd, SOL_SOCKET, SO_BROADCAST, &(int){1}, sizeof(int));
    if (plan->way == WG_AIS_UDPSEC)
        wg_watch_start(&target->watch, &target->node->host->poller, target->fd, WG_READABLE,
                       on_readable, target);
    return WG_OK;
}

static void fail(wg_ais_target_t *target, const char *cause, size_t count, const char *reason)
{
    wg_ais_count(&target->tally, cause, count);
    if (!target->failing)
        wg_log(target->node->loop, WG_LOG_WARNING, "mixer %s cannot send to %s: %s",
               target->tally.mixer, target->plan->address, reason);
    target->failing = true;
}

static void send_datagrams(wg_ais_target_t *target, const wg_bytes_t *datagrams, size_t count)
{
    wg_error_t error;
    if (prepare(target, &error) != WG_OK) {
        fail(target, "dropped_unreachable", count, error.message);
        return;
    }
    struct mmsghdr messages[DATAGRAMS_PER_CALL];
    struct iovec vectors[DATAGRAMS_PER_CALL];
    for (size_t i = 0; i < count; i++) {
        vectors[i] = (struct iovec){(void *)datagrams[i].data, datagrams[i].size};
        messages[i].msg_hdr = (struct msghdr){.msg_name = &target->remote.any,
                                              .msg_namelen = target->remote.size,
                                              .msg_iov = &vectors[i],
                                              .msg_iovlen = 1};
    }
    for (size_t done = 0; done < count;) {
        int sent = sendmmsg(target->fd, messages + done, (unsigned)(count - done), 0);
        if (sent > 0)
            wg_ais_count(&target->tally, "sent", (uint64_t)sent);
        else
            fail(target, errno == EAGAIN ? "dropped_overflow" : "dropped_unreachable", 1,
                 strerror(errno));
        done += sent > 0 ? (size_t)sent : 1;
    }
}

static void transmit(void *target, wg_bytes_t packet)
{
    send_datagrams(target, &packet, 1);
}

/* One that has fallen far behind is cut off, so that it reconnects to the present. */
static void send_to_peers(wg_ais_target_t *target, const wg_bytes_t *datagrams, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += datagrams[i].size;
    wg_blob_t *blob = wg_blob_create(size);
    size = 0;
    for (size_t i = 0; i < count; size += datagrams[i++].size)
        memcpy(blob->data + size, datagrams[i].data, datagrams[i].size);
    WG_LIST_EACH (wg_ais_peer_t, peer, &target->acceptor.peers, link) {
        if (peer->pipe->ops->queued(peer->pipe) > BEHIND_MAX_BYTES) {
            wg_ais_count(&target->tally, "dropped_slow_connection", 1);
            wg_ais_peer_close(peer);
        } else {
            peer->pipe->ops->write(peer->pipe, blob, wg_bytes(blob->data, size));
            wg_ais_count(&target->tally, "sent", count);
        }
    }
    wg_blob_release(blob);
}

static void send_some(wg_ais_target_t *target, const wg_bytes_t *datagrams, size_t count)
{
    if (target->plan->way == WG_AIS_TCP)
        send_to_peers(target, datagrams, count);
    else if (target->plan->way == WG_AIS_UDP)
        send_datagrams(target, datagrams, count);
    for (size_t i = 0; target->secure && i < count; i++)
        if (!wg_udpsec_client_send(target->secure,
                                   wg_bytes(datagrams[i].data, datagrams[i].size - 2)))
            wg_ais_count(&target->tally, "dropped_no_session", 1);
}

void wg_ais_target_send(wg_ais_target_t *target, const wg_batch_t *batch)
{
    wg_bytes_t datagrams[DATAGRAMS_PER_CALL];
    size_t count = 0;
    if (batch->gap.cause)
        wg_ais_count(&target->tally, "gaps", 1);
    wg_records_t records;
    wg_records_open(&records, batch);
    for (wg_record_t record; wg_records_next(&records, &record);) {
        if (!record.key.size || !memchr(record.key.data, target->number, record.key.size))
            continue;
        datagrams[count++] = target->plan->bare ? wg_ais_bare(record.payload) : record.payload;
        if (count == DATAGRAMS_PER_CALL) {
            send_some(target, datagrams, count);
            count = 0;
        }
    }
    if (count)
        send_some(target, datagrams, count);
}

wg_status_t wg_ais_target_create(wg_node_t *node, const wg_ais_plan_t *mixer, size_t number,
                                 wg_ais_target_t **out, wg_error_t *error)
{
    const wg_ais_target_plan_t *plan = &mixer->targets[number];
    wg_ais_target_t *target = WG_NEW(wg_ais_target_t);
    *target = (wg_ais_target_t){
        node, plan, (uint8_t)number, {node->loop, "output", mixer->name}, .fd = -1};
    const char *id =
        mixer->target_names[number] ? strchr(mixer->target_names[number], ':') + 1 : "";
    if (wg_name_check("id", id, NULL) == WG_OK)
        snprintf(target->tally.end, sizeof target->tally.end, "%s", id);
    else
        snprintf(target->tally.end, sizeof target->tally.end, "target-%zu", number + 1);
    target->acceptor = (wg_ais_acceptor_t){&plan->allowed, &target->tally};
    wg_ais_count(&target->tally, "sent", 0);

    wg_status_t status = WG_OK;
    if (plan->way == WG_AIS_TCP)
        status = wg_ais_acceptor_start(&target->acceptor, node, plan->address, error);
    else if (plan->way == WG_AIS_UDPSEC)
        status =
            wg_udpsec_client_create(node->loop, plan, transmit, target, &target->secure, error);
    if (plan->way != WG_AIS_TCP)
        (void)!prepare(target, NULL); /* Starts to look its name up. A failure shows at a send. */
    if (status == WG_OK)
        *out = target;
    else
        wg_ais_target_destroy(target);
    return status;
}

void wg_ais_target_destroy(wg_ais_target_t *target)
{
    if (!target)
        return;
    wg_ais_acceptor_stop(&target->acceptor);
    wg_udpsec_client_destroy(target->secure);
    close_socket(target);
    wg_dns_clear(&target->names);
    wg_map_clear(&target->tally.counters, NULL);
    free(target);
}

const wg_ais_tally_t *wg_ais_target_tally(const wg_ais_target_t *target)
{
    return &target->tally;
}
