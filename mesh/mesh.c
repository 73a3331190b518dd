#include "mesh/mesh.h"

#include "core/base/text.h"
#include "mesh/catalog.h"
#include "mesh/membership.h"
#include "mesh/peers.h"
#include "mesh/relay.h"
#include "mesh/serving/visitor.h"
#include "mesh/streams/routes.h"

wg_mesh_t *wg_mesh_create(const wg_mesh_spec_t *spec)
{
    wg_mesh_t *mesh = WG_NEW(wg_mesh_t);
    *mesh = (wg_mesh_t){.loop = spec->loop, .net = spec->net, .store = spec->store};
    WG_SET_TEXT(mesh->name, spec->name);
    WG_SET_TEXT(mesh->node, spec->node);
    WG_SET_TEXT(mesh->address, spec->address ? spec->address : "");
    mesh->peers = wg_peers_create(mesh);
    mesh->membership = wg_membership_create(mesh);
    mesh->catalog = wg_catalog_create(mesh);
    mesh->relay = wg_relay_create(mesh);
    mesh->routes = wg_routes_create(mesh);
    wg_peers_watch(mesh->peers);
    wg_routes_recall(mesh->routes);
    return mesh;
}

void wg_mesh_destroy(wg_mesh_t *mesh)
{
    if (!mesh)
        return;
    mesh->observe = NULL;
    WG_LIST_EACH (wg_visitor_t, visitor, &mesh->visitors, link)
        wg_visitor_destroy(visitor);
    wg_peers_unwatch(mesh->peers);
    wg_routes_destroy(mesh->routes);
    wg_relay_destroy(mesh->relay);
    wg_catalog_destroy(mesh->catalog);
    wg_membership_destroy(mesh->membership);
    wg_peers_destroy(mesh->peers);
    wg_map_clear(&mesh->services, free);
    free(mesh);
}

void wg_mesh_datagram(wg_mesh_t *mesh, const char *from, wg_bytes_t bytes)
{
    wg_membership_datagram(mesh->membership, from, bytes);
}

wg_status_t wg_mesh_check(wg_mesh_t *mesh, const wg_caller_t *caller, wg_capability_t capability,
                          const wg_descriptor_t *descriptor, wg_error_t *error)
{
    if (!mesh->guard.check)
        return WG_OK;
    return mesh->guard.check(mesh->guard.context, caller, capability, descriptor, error);
}

void wg_mesh_event(wg_mesh_t *mesh, const wg_event_t *event)
{
    if (mesh->observe)
        mesh->observe(mesh->observer, event);
}

const char *wg_caller_name(const wg_caller_t *caller)
{
    return caller->node[0]            ? caller->node
           : caller->identity.name[0] ? caller->identity.name
                                      : caller->address;
}
