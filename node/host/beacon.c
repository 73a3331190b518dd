#include "node/host/beacon.h"

#include <czmq.h>

#include "core/base/text.h"
#include "core/base/varint.h"
#include "links/host/secure/seal.h"
#include "links/limiter.h"
#include "mesh/membership.h"

enum { MESH_FIELD = 1, NODE_FIELD, ADDRESS_FIELD };
enum { DATAGRAM_BYTES = 512, DATAGRAMS_PER_TURN = 64, SEEDS_PER_SECOND = 2, KEY_VERSION = 1 };

struct wg_beacon {
    wg_mesh_t *mesh;
    wg_watch_t watch;
    wg_task_t announce;
    wg_seal_t *seal;
    wg_limiter_t seeds;
    char interface[INET_ADDRSTRLEN]; /* The address of the one to send on; empty for all. */
};

static ziflist_t *list_interfaces(void)
{
    zsys_handler_set(NULL); /* Or CZMQ would take SIGINT and SIGTERM. */
    return ziflist_new();
}

bool wg_lan_address(char text[INET_ADDRSTRLEN])
{
    ziflist_t *interfaces = list_interfaces();
    bool found = ziflist_first(interfaces);
    if (found)
        wg_text_copy(text, INET_ADDRSTRLEN, ziflist_address(interfaces));
    ziflist_destroy(&interfaces);
    return found;
}

static void broadcast(void *context, const char *address, wg_bytes_t datagram)
{
    wg_beacon_t *beacon = context;
    struct sockaddr_in to = {.sin_family = AF_INET, .sin_port = htons(WG_BEACON_PORT)};
    if (inet_pton(AF_INET, address, &to.sin_addr) == 1)
        sendto(beacon->watch.fd, datagram.data, datagram.size, 0, (struct sockaddr *)&to,
               sizeof to);
}

static void announce(void *context)
{
    wg_beacon_t *beacon = context;
    wg_mesh_t *mesh = beacon->mesh;
    wg_buffer_t hint = {0};
    wg_pb_bytes(&hint, MESH_FIELD, wg_text(mesh->name));
    wg_pb_bytes(&hint, NODE_FIELD, wg_text(mesh->node));
    wg_pb_bytes(&hint, ADDRESS_FIELD, wg_text(mesh->address));
    /* Listed each time, since a cable or a lease may have come since. */
    ziflist_t *interfaces = list_interfaces();
    for (const char *name = ziflist_first(interfaces); name; name = ziflist_next(interfaces)) {
        if (beacon->interface[0] && strcmp(beacon->interface, ziflist_address(interfaces)) != 0)
            continue;
        if (beacon->seal)
            wg_seal_broadcast(beacon->seal, ziflist_broadcast(interfaces), wg_buffer_bytes(&hint));
        else
            broadcast(beacon, ziflist_broadcast(interfaces), wg_buffer_bytes(&hint));
    }
    ziflist_destroy(&interfaces);
    wg_buffer_free(&hint);
    /* Any one member will do for a newcomer, so a LAN hears about one a second however large. */
    size_t members = WG_MIN(wg_membership_count(mesh->membership), 60);
    int64_t period_ns = WG_SECONDS(members);
    wg_task_after(&beacon->announce, period_ns / 2 + (int64_t)(wg_random(mesh->loop) % period_ns));
}

static void take_text(wg_bytes_t bytes, char *text, size_t capacity)
{
    if (bytes.size && bytes.size < capacity)
        memcpy(text, bytes.data, bytes.size);
}

static void follow(wg_beacon_t *beacon, wg_bytes_t hint, const char *source)
{
    wg_mesh_t *mesh = beacon->mesh;
    char name[WG_NAME_SIZE] = "", node[WG_NAME_SIZE] = "", address[WG_ADDRESS_SIZE] = "";
    for (wg_pb_field_t field; wg_pb_take(&hint, &field);) {
        if (field.number == MESH_FIELD)
            take_text(field.bytes, name, sizeof name);
        else if (field.number == NODE_FIELD)
            take_text(field.bytes, node, sizeof node);
        else if (field.number == ADDRESS_FIELD)
            take_text(field.bytes, address, sizeof address);
    }
    const char *port = strrchr(address, ':');
    bool same_mesh = strcmp(name, mesh->name) == 0 || (beacon->seal && (!*name || !*mesh->name));
    if (!port || !same_mesh || wg_member_present(wg_membership_find(mesh->membership, node)) ||
        !wg_limiter_allows(&beacon->seeds, wg_text("seeds"), SEEDS_PER_SECOND, mesh->loop->now_ns))
        return;
    /* Anyone can send an unsealed beacon, so it may point only at its own sender. */
    char seed[WG_ADDRESS_SIZE + INET_ADDRSTRLEN];
    snprintf(seed, sizeof seed, "%s%s", beacon->seal ? address : source, beacon->seal ? "" : port);
    wg_log(mesh->loop, WG_LOG_DEBUG, "heard the beacon of node %s at %s", node, seed);
    wg_membership_seed(mesh->membership, seed);
}

static void on_datagrams(void *context, unsigned events)
{
    (void)events;
    wg_beacon_t *beacon = context;
    for (int count = 0; count < DATAGRAMS_PER_TURN; count++) {
        uint8_t bytes[DATAGRAM_BYTES];
        struct sockaddr_in from;
        ssize_t size = recvfrom(beacon->watch.fd, bytes, sizeof bytes, 0, (struct sockaddr *)&from,
                                &(socklen_t){sizeof from});
        if (size < 0)
            return;
        char source[INET_ADDRSTRLEN];
        inet_ntop(AF_INET, &from.sin_addr, source, sizeof source);
        wg_bytes_t hint = wg_bytes(bytes, (size_t)size);
        if (!beacon->seal || wg_seal_open(beacon->seal, "", hint, &hint) == WG_SEAL_OPENED)
            follow(beacon, hint, source);
    }
}

wg_beacon_t *wg_beacon_create(wg_poller_t *poller, wg_mesh_t *mesh, const wg_endpoint_t *listener,
                              const uint8_t *key)
{
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(WG_BEACON_PORT)};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_BROADCAST, &on, sizeof on) != 0 ||
        bind(fd, (struct sockaddr *)&any, sizeof any) != 0) {
        wg_log(mesh->loop, WG_LOG_WARNING, "no LAN discovery, for want of UDP port %d: %s",
               WG_BEACON_PORT, strerror(errno));
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    wg_beacon_t *beacon = WG_NEW(wg_beacon_t);
    beacon->mesh = mesh;
    beacon->seal = key ? wg_seal_create(KEY_VERSION, key, broadcast, beacon) : NULL;
    wg_watch_start(&beacon->watch, poller, fd, WG_READABLE, on_datagrams, beacon);
    wg_task_init(&beacon->announce, mesh->loop, announce, beacon);
    if (listener && listener->any.sa_family == AF_INET && listener->v4.sin_addr.s_addr)
        inet_ntop(AF_INET, &listener->v4.sin_addr, beacon->interface, sizeof beacon->interface);
    if (listener &&
        (listener->any.sa_family == AF_INET || IN6_IS_ADDR_UNSPECIFIED(&listener->v6.sin6_addr)))
        wg_task_soon(&beacon->announce);
    return beacon;
}

void wg_beacon_destroy(wg_beacon_t *beacon)
{
    if (!beacon)
        return;
    wg_watch_stop(&beacon->watch);
    close(beacon->watch.fd);
    wg_task_cancel(&beacon->announce);
    wg_seal_destroy(beacon->seal);
    wg_limiter_clear(&beacon->seeds);
    free(beacon);
}
