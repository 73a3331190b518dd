/* The call behind `wiregraph forget`. Its body is the node's name. */
#include "mesh/calls.h"
#include "mesh/gossip/record.h"
#include "node/node.h"

static wg_status_t forget(wg_mesh_t *mesh, const wg_request_t *request, wg_error_t *error)
{
    WG_TRY(wg_mesh_check(mesh, &request->caller, WG_MAY_ADMINISTER, NULL, error));
    char name[WG_NAME_SIZE];
    if (!wg_gossip_text(request->body, name, sizeof name))
        return wg_fail(error, WG_INVALID, "that is not the name of a node");
    WG_TRY(wg_membership_forget(mesh->membership, name, error));
    wg_mesh_event(mesh, &(wg_event_t){.topic = "audit",
                                      .what = "forgot",
                                      .who = wg_caller_name(&request->caller),
                                      .detail = name});
    return WG_OK;
}

static void handle(void *context, wg_request_t *request)
{
    wg_error_t error;
    if (forget(context, request, &error) == WG_OK)
        wg_request_reply(request, (wg_bytes_t){0});
    else
        wg_request_fail(request, &error);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config;
    (void)error;
    *state = node->mesh;
    wg_mesh_serve(node->mesh, &(wg_handler_t){"forget", handle, node->mesh, .for_clients = true});
    return WG_OK;
}

static void stop(void *state)
{
    wg_mesh_withdraw(state, "forget");
}

const wg_service_t wg_forget_service = {.name = "forget", .start = start, .stop = stop};
