#include "node/flow/forward.h"

#include "core/base/text.h"

#define TIMEOUT_NS WG_SECONDS(25)

typedef struct {
    wg_link_t link;
    wg_request_t *request;
    wg_call_t *call;
    char node[WG_NAME_SIZE];
} forward_t;

static void on_reply(void *context, const wg_error_t *error, wg_bytes_t body)
{
    forward_t *forward = context;
    wg_error_t named;
    if (error && (error->status == WG_UNAVAILABLE || error->status == WG_TIMEOUT)) {
        wg_fail(&named, error->status, "asking node %s: %s", forward->node, error->message);
        error = &named;
    }
    if (error)
        wg_request_fail(forward->request, error);
    else
        wg_request_reply(forward->request, body);
    wg_list_remove(&forward->link);
    free(forward);
}

void wg_forward(wg_mesh_t *mesh, wg_list_t *forwards, const char *node, wg_lane_t lane,
                const char *service, wg_request_t *request)
{
    forward_t *forward = WG_NEW(forward_t);
    forward->request = request;
    WG_SET_TEXT(forward->node, node);
    forward->call =
        wg_channel_call(wg_mesh_channel(mesh, node, lane),
                        &(wg_call_spec_t){service, request->body, TIMEOUT_NS, on_reply, forward});
    wg_list_append(forwards, &forward->link);
}

void wg_forwards_cancel(wg_list_t *forwards)
{
    wg_error_t error;
    wg_fail(&error, WG_UNAVAILABLE, "the node is stopping or reloading");
    WG_LIST_EACH (forward_t, forward, forwards, link) {
        wg_call_cancel(forward->call);
        on_reply(forward, &error, (wg_bytes_t){0});
    }
}
