#include "mesh/peers.h"

#include "core/base/text.h"
#include "mesh/membership.h"
#include "mesh/relay.h"
#include "mesh/streams/routes.h"

typedef struct {
    wg_mesh_t *mesh;
    char node[WG_NAME_SIZE]; /* Empty if only the address is known. */
    char address[WG_ADDRESS_SIZE];
    char via[WG_NAME_SIZE]; /* The relay of the last dial. */
    wg_channel_t *channels[WG_LANES];
    wg_budget_t budget;
    wg_pipe_t *(*dial)(void *context);
    void *dial_context;
} peer_t;

struct wg_peers {
    wg_mesh_t *mesh;
    wg_map_t by_name, by_address;
    wg_member_watch_t watch;
};

static wg_pipe_t *secured(wg_mesh_t *mesh, wg_pipe_t *pipe, const char *node)
{
    return pipe && mesh->net->secure ? mesh->net->secure(mesh->net, pipe, true, node) : pipe;
}

wg_pipe_t *wg_peers_dial(wg_mesh_t *mesh, const char *address, const char *node)
{
    const peer_t *peer = wg_map_get(&mesh->peers->by_address, wg_text(address));
    return secured(mesh,
                   peer && peer->dial ? peer->dial(peer->dial_context)
                                      : mesh->net->dial(mesh->net, address),
                   node);
}

static wg_pipe_t *dial(void *context)
{
    peer_t *peer = context;
    wg_mesh_t *mesh = peer->mesh;
    if (!peer->node[0])
        return wg_peers_dial(mesh, peer->address, NULL);
    if (strcmp(peer->node, mesh->node) == 0) {
        wg_pipe_t *near, *far;
        wg_pipe_pair(mesh->loop, &near, &far);
        far->identity.uid = WG_IN_PROCESS_UID;
        wg_mesh_accept(mesh, far);
        return near;
    }
    if (peer->dial)
        return secured(mesh, peer->dial(peer->dial_context), peer->node);
    const wg_member_t *member = wg_membership_find(mesh->membership, peer->node);
    if (!member)
        return NULL;
    WG_SET_TEXT(peer->via, member->via);
    if (member->address[0])
        return wg_peers_dial(mesh, member->address, peer->node);
    return secured(mesh, wg_relay_dial(mesh->relay, peer->via, peer->node), peer->node);
}

static void on_channel(void *context)
{
    wg_routes_review(((peer_t *)context)->mesh->routes);
}

static peer_t *find_peer(struct wg_peers *peers, const char *node)
{
    peer_t *peer = wg_map_get(&peers->by_name, wg_text(node));
    if (!peer) {
        peer = WG_NEW(peer_t);
        peer->mesh = peers->mesh;
        WG_SET_TEXT(peer->node, node);
        wg_map_put(&peers->by_name, wg_text(node), peer);
    }
    return peer;
}

static wg_channel_t *channel_of(peer_t *peer, wg_lane_t lane)
{
    WG_ASSERT(lane > 0 && lane < WG_LANES);
    wg_mesh_t *mesh = peer->mesh;
    if (!peer->channels[lane])
        peer->channels[lane] =
            wg_channel_create(mesh->loop, &(wg_channel_spec_t){
                                              .dial = dial,
                                              .changed = peer->node[0] ? on_channel : NULL,
                                              .context = peer,
                                              .mesh = mesh->name,
                                              .node = mesh->node,
                                              .expected = peer->node[0] ? peer->node : NULL,
                                              .lane = lane,
                                              .budget = &peer->budget,
                                          });
    return peer->channels[lane];
}

wg_channel_t *wg_mesh_channel(wg_mesh_t *mesh, const char *node, wg_lane_t lane)
{
    return channel_of(find_peer(mesh->peers, node), lane);
}

static peer_t *find_address(wg_mesh_t *mesh, const char *address)
{
    peer_t *peer = wg_map_get(&mesh->peers->by_address, wg_text(address));
    if (!peer) {
        peer = WG_NEW(peer_t);
        peer->mesh = mesh;
        WG_SET_TEXT(peer->address, address);
        wg_map_put(&mesh->peers->by_address, wg_text(address), peer);
    }
    return peer;
}

wg_channel_t *wg_mesh_channel_at(wg_mesh_t *mesh, const char *address)
{
    return channel_of(find_address(mesh, address), WG_LANE_CONTROL);
}

void wg_mesh_divert(wg_mesh_t *mesh, const char *address, wg_pipe_t *(*dialler)(void *context),
                    void *context)
{
    peer_t *peer = find_address(mesh, address);
    peer->dial = dialler;
    peer->dial_context = context;
}

void wg_mesh_set_dialler(wg_mesh_t *mesh, const char *node, wg_pipe_t *(*dialler)(void *context),
                         void *context)
{
    peer_t *peer = find_peer(mesh->peers, node);
    peer->dial = dialler;
    peer->dial_context = context;
}

wg_budget_t *wg_peers_budget(struct wg_peers *peers, const char *node)
{
    return &find_peer(peers, node)->budget;
}

void wg_mesh_set_budget(wg_mesh_t *mesh, const char *node, uint64_t bytes_per_second)
{
    wg_peers_budget(mesh->peers, node)->bytes_per_second = bytes_per_second;
}

/* A session to a node that has gone may look healthy for a long time, so gossip ends it. */
static void on_member(void *context, const wg_member_t *member)
{
    struct wg_peers *peers = context;
    wg_routes_review(peers->mesh->routes);
    peer_t *peer = wg_map_get(&peers->by_name, wg_text(member->name));
    if (!peer || strcmp(member->name, peers->mesh->node) == 0)
        return;
    bool rerouted = !peer->dial && strcmp(peer->via, member->via) != 0;
    for (size_t lane = 1; lane < WG_LANES; lane++) {
        wg_channel_t *channel = peer->channels[lane];
        if (!channel)
            continue;
        uint64_t boot = wg_channel_peer_boot(channel);
        bool superseded =
            boot && !peer->dial &&
            (boot == member->boot ? !wg_member_present(member) : member->state == WG_MEMBER_ALIVE);
        if (superseded || member->state == WG_MEMBER_ALIVE)
            wg_channel_redial(channel, superseded || rerouted);
    }
}

struct wg_peers *wg_peers_create(wg_mesh_t *mesh)
{
    struct wg_peers *peers = WG_NEW(struct wg_peers);
    peers->mesh = mesh;
    return peers;
}

void wg_peers_watch(struct wg_peers *peers)
{
    peers->watch = (wg_member_watch_t){.changed = on_member, .context = peers};
    wg_membership_watch(peers->mesh->membership, &peers->watch);
}

void wg_peers_unwatch(struct wg_peers *peers)
{
    wg_list_remove(&peers->watch.link);
}

static void destroy_peer(void *value)
{
    peer_t *peer = value;
    for (size_t lane = 1; lane < WG_LANES; lane++)
        wg_channel_destroy(peer->channels[lane]);
    free(peer);
}

void wg_peers_destroy(struct wg_peers *peers)
{
    wg_map_clear(&peers->by_name, destroy_peer);
    wg_map_clear(&peers->by_address, destroy_peer);
    free(peers);
}
