/* Answers `wiregraph reload`. The request is the path of a file, or empty for the node's own. */
#include "mesh/calls.h"
#include "node/host/host.h"

static wg_status_t reload(wg_node_t *node, const wg_request_t *request, wg_error_t *error)
{
    WG_TRY(wg_mesh_check(node->mesh, &request->caller, WG_MAY_ADMINISTER, NULL, error));
    if (!request->body.size)
        return wg_host_reload(node->host, NULL, error);
    /* A file can load code and open devices, so only a user of this host may choose it. */
    if (request->caller.identity.kind != WG_PEER_LOCAL)
        return wg_fail(error, WG_DENIED, "only a client on the node's own host may name a file");
    wg_buffer_t path = {0};
    wg_buffer_append(&path, request->body.data, request->body.size);
    wg_status_t status = wg_host_reload(node->host, wg_buffer_text(&path), error);
    wg_buffer_free(&path);
    return status;
}

static void on_request(void *context, wg_request_t *request)
{
    wg_error_t error;
    if (reload(context, request, &error) == WG_OK)
        wg_request_reply(request, (wg_bytes_t){0});
    else
        wg_request_fail(request, &error);
}

static wg_status_t start(wg_node_t *node, const void *config, void **state, wg_error_t *error)
{
    (void)config;
    (void)state;
    (void)error;
    wg_mesh_serve(node->mesh, &(wg_handler_t){"reload", on_request, node, .for_clients = true});
    return WG_OK;
}

const wg_service_t wg_reload_service = {.name = "reload", .needs_host = true, .start = start};
