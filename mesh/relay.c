#include "mesh/relay.h"

#include "core/base/text.h"
#include "core/base/varint.h"
#include "links/splice.h"
#include "mesh/membership.h"
#include "mesh/peers.h"

#define SERVICE "relay.wait"
#define POLL_NS WG_SECONDS(20)
#define RETRY_NS WG_MS(250)
enum { TUNNELS_MAX = 1024, TICKET_BYTES = 8 };

typedef struct {
    wg_link_t link;
    char node[WG_NAME_SIZE];
    uint64_t ticket;
    bool offered, joined;
    wg_splice_t *splice;
} tunnel_t;

/* The open call of a node that this one relays for. */
typedef struct {
    struct wg_relay *relay;
    wg_request_t *request;
    wg_task_t answer;
} waiter_t;

struct wg_relay {
    wg_mesh_t *mesh;
    wg_list_t tunnels;
    wg_map_t waiters; /* By node. */

    /* If this node only dials out. */
    char via[WG_NAME_SIZE];
    wg_call_t *call;
    wg_task_t wait;
    wg_member_watch_t watch;
};

static void end_tunnel(void *context)
{
    tunnel_t *tunnel = context;
    wg_list_remove(&tunnel->link);
    wg_splice_destroy(tunnel->splice);
    free(tunnel);
}

static bool awaits_offer(const tunnel_t *tunnel, const char *node)
{
    return !tunnel->offered && strcmp(tunnel->node, node) == 0;
}

static void answer(void *context)
{
    waiter_t *waiter = context;
    const char *node = waiter->request->caller.node;
    wg_buffer_t tickets = {0};
    WG_LIST_EACH (tunnel_t, tunnel, &waiter->relay->tunnels, link) {
        if (!awaits_offer(tunnel, node) || wg_request_abandoned(waiter->request))
            continue;
        tunnel->offered = true;
        wg_le_store(wg_buffer_reserve(&tickets, TICKET_BYTES), tunnel->ticket, TICKET_BYTES);
        tickets.size += TICKET_BYTES;
    }
    wg_map_remove(&waiter->relay->waiters, wg_text(node));
    wg_request_reply(waiter->request, wg_buffer_bytes(&tickets));
    wg_buffer_free(&tickets);
    wg_task_cancel(&waiter->answer);
    free(waiter);
}

static void on_wait(void *context, wg_request_t *request)
{
    struct wg_relay *relay = context;
    waiter_t *waiter = wg_map_get(&relay->waiters, wg_text(request->caller.node));
    if (waiter) {
        wg_request_reply(waiter->request, (wg_bytes_t){0});
    } else {
        waiter = WG_NEW(waiter_t);
        waiter->relay = relay;
        wg_task_init(&waiter->answer, relay->mesh->loop, answer, waiter);
        wg_map_put(&relay->waiters, wg_text(request->caller.node), waiter);
    }
    waiter->request = request;
    wg_task_after(&waiter->answer, POLL_NS);
    WG_LIST_EACH (tunnel_t, tunnel, &relay->tunnels, link) {
        if (awaits_offer(tunnel, request->caller.node))
            wg_task_soon(&waiter->answer);
    }
}

static bool open_tunnel(struct wg_relay *relay, wg_pipe_t *pipe, const char *node,
                        wg_bytes_t unread)
{
    wg_mesh_t *mesh = relay->mesh;
    if (relay->tunnels.count >= TUNNELS_MAX || !wg_membership_find(mesh->membership, node))
        return false;
    tunnel_t *tunnel = WG_NEW(tunnel_t);
    WG_SET_TEXT(tunnel->node, node);
    tunnel->ticket = wg_random(mesh->loop) | 1;
    tunnel->splice = wg_splice_create(mesh->loop, pipe, unread, end_tunnel, tunnel);
    wg_list_append(&relay->tunnels, &tunnel->link);
    waiter_t *waiter = wg_map_get(&relay->waiters, wg_text(node));
    if (waiter)
        wg_task_soon(&waiter->answer);
    return true;
}

static bool join_tunnel(struct wg_relay *relay, wg_pipe_t *pipe, uint64_t ticket, wg_bytes_t unread)
{
    WG_LIST_EACH (tunnel_t, tunnel, &relay->tunnels, link) {
        if (tunnel->ticket != ticket || tunnel->joined ||
            (relay->mesh->net->secure && strcmp(pipe->identity.name, tunnel->node) != 0))
            continue;
        tunnel->joined = true;
        wg_splice_join(tunnel->splice, pipe, unread);
        return true;
    }
    return false;
}

void wg_relay_accept(struct wg_relay *relay, wg_pipe_t *pipe, const Wiregraph__V1__Tunnel *tunnel,
                     wg_bytes_t unread)
{
    bool from_node =
        pipe->identity.kind == (relay->mesh->net->secure ? WG_PEER_NODE : WG_PEER_UNVERIFIED);
    if (!from_node || !(tunnel->ticket ? join_tunnel(relay, pipe, tunnel->ticket, unread)
                                       : open_tunnel(relay, pipe, tunnel->node, unread))) {
        ++*wg_counter(relay->mesh->loop, "tunnels_refused_total");
        pipe->ops->destroy(pipe);
    }
}

static wg_pipe_t *dial_relay(wg_mesh_t *mesh, const char *via, const char *node, uint64_t ticket)
{
    const wg_member_t *member = wg_membership_find(mesh->membership, via);
    if (!member || !member->address[0])
        return NULL;
    wg_pipe_t *pipe = wg_peers_dial(mesh, member->address, via);
    if (!pipe)
        return NULL;
    Wiregraph__V1__Tunnel tunnel = WIREGRAPH__V1__TUNNEL__INIT;
    tunnel.node = (char *)node;
    tunnel.ticket = ticket;
    wg_buffer_t frame = {0};
    wg_frame_pack(WG_FRAME(TUNNEL, tunnel, &tunnel), &frame);
    wg_pipe_write_copy(pipe, wg_buffer_bytes(&frame));
    wg_buffer_free(&frame);
    return pipe;
}

wg_pipe_t *wg_relay_dial(struct wg_relay *relay, const char *via, const char *node)
{
    if (strcmp(via, relay->mesh->node) != 0)
        return dial_relay(relay->mesh, via, node, 0);
    wg_pipe_t *near, *far;
    wg_pipe_pair(relay->mesh->loop, &near, &far);
    near->identity = (wg_identity_t){0};
    if (!open_tunnel(relay, far, node, (wg_bytes_t){0}))
        far->ops->destroy(far);
    return near;
}

static void on_tickets(void *context, const wg_error_t *error, wg_bytes_t body)
{
    struct wg_relay *relay = context;
    relay->call = NULL;
    size_t count = error ? 0 : WG_MIN(body.size / TICKET_BYTES, TUNNELS_MAX);
    for (size_t i = 0; i < count; i++) {
        uint64_t ticket = wg_le_load(body.data + i * TICKET_BYTES, TICKET_BYTES);
        wg_pipe_t *pipe = dial_relay(relay->mesh, relay->via, "", ticket);
        if (pipe)
            wg_mesh_accept(relay->mesh, pipe);
    }
    wg_task_after(&relay->wait, count ? 0 : RETRY_NS);
}

static void wait_at_relay(void *context)
{
    struct wg_relay *relay = context;
    wg_mesh_t *mesh = relay->mesh;
    const wg_member_t *self = wg_membership_find(mesh->membership, mesh->node);
    if (relay->call && strcmp(relay->via, self->via) == 0)
        return;
    wg_call_cancel(relay->call);
    relay->call = NULL;
    WG_SET_TEXT(relay->via, self->via);
    if (relay->via[0])
        relay->call = wg_channel_call(wg_mesh_channel(mesh, relay->via, WG_LANE_CONTROL),
                                      &(wg_call_spec_t){.service = SERVICE,
                                                        .timeout_ns = 2 * POLL_NS,
                                                        .replied = on_tickets,
                                                        .context = relay});
}

static void on_member(void *context, const wg_member_t *member)
{
    struct wg_relay *relay = context;
    if (strcmp(member->name, relay->mesh->node) == 0)
        wg_task_soon(&relay->wait);
}

struct wg_relay *wg_relay_create(wg_mesh_t *mesh)
{
    struct wg_relay *relay = WG_NEW(struct wg_relay);
    relay->mesh = mesh;
    wg_task_init(&relay->wait, mesh->loop, wait_at_relay, relay);
    wg_mesh_serve(mesh, &(wg_handler_t){SERVICE, on_wait, relay});
    if (!mesh->address[0]) {
        relay->watch = (wg_member_watch_t){.changed = on_member, .context = relay};
        wg_membership_watch(mesh->membership, &relay->watch);
        wg_task_soon(&relay->wait);
    }
    return relay;
}

void wg_relay_destroy(struct wg_relay *relay)
{
    WG_LIST_EACH (tunnel_t, tunnel, &relay->tunnels, link)
        end_tunnel(tunnel);
    WG_MAP_EACH (entry, &relay->waiters)
        answer(entry->value);
    wg_map_clear(&relay->waiters, NULL);
    wg_mesh_withdraw(relay->mesh, SERVICE);
    wg_list_remove(&relay->watch.link);
    wg_call_cancel(relay->call);
    wg_task_cancel(&relay->wait);
    free(relay);
}
