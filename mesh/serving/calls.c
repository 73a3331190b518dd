#include "mesh/serving/visitor.h"
#include "proto/message.h"

typedef struct {
    wg_request_t request;
    wg_link_t link;
    wg_visitor_t *visitor; /* NULL once it has gone. */
    uint64_t id;
    uint8_t body[];
} pending_t;

void wg_mesh_serve(wg_mesh_t *mesh, const wg_handler_t *handler)
{
    wg_handler_t *copy = WG_NEW(wg_handler_t);
    *copy = *handler;
    free(wg_map_put(&mesh->services, wg_text(handler->name), copy));
}

void wg_mesh_withdraw(wg_mesh_t *mesh, const char *name)
{
    free(wg_map_remove(&mesh->services, wg_text(name)));
}

static void answer(wg_request_t *request, const wg_error_t *error, wg_bytes_t body)
{
    pending_t *pending = (pending_t *)request;
    Wiregraph__V1__Reply reply = WIREGRAPH__V1__REPLY__INIT;
    Wiregraph__V1__Error failure;
    reply.id = pending->id;
    reply.body = wg_binary(body);
    if (error) {
        failure = wg_error_message(error);
        reply.error = &failure;
    }
    if (pending->visitor)
        wg_session_send(pending->visitor->session, WG_FRAME(REPLY, reply, &reply));
    wg_list_remove(&pending->link);
    free(pending);
}

void wg_request_fail(wg_request_t *request, const wg_error_t *error)
{
    answer(request, error, (wg_bytes_t){0});
}

void wg_request_reply(wg_request_t *request, wg_bytes_t body)
{
    wg_error_t error;
    if (body.size <= WG_RECORD_MAX_BYTES) {
        answer(request, NULL, body);
    } else {
        wg_fail(&error, WG_LIMIT, "a reply may hold %d bytes", WG_RECORD_MAX_BYTES);
        wg_request_fail(request, &error);
    }
}

void wg_request_reply_message(wg_request_t *request, const void *message)
{
    wg_buffer_t body = {0};
    wg_pack(message, &body);
    wg_request_reply(request, wg_buffer_bytes(&body));
    wg_buffer_free(&body);
}

bool wg_request_abandoned(const wg_request_t *request)
{
    return !((const pending_t *)request)->visitor;
}

void wg_abandon_requests(wg_visitor_t *visitor)
{
    WG_LIST_EACH (pending_t, pending, &visitor->requests, link) {
        pending->visitor = NULL;
        wg_list_remove(&pending->link);
    }
}

void wg_serve_call(wg_visitor_t *visitor, const Wiregraph__V1__Call *call)
{
    pending_t *pending = wg_alloc(sizeof *pending + call->body.len);
    if (call->body.len)
        memcpy(pending->body, call->body.data, call->body.len);
    pending->request = (wg_request_t){visitor->caller, wg_bytes(pending->body, call->body.len)};
    pending->visitor = visitor;
    pending->id = call->id;
    wg_list_append(&visitor->requests, &pending->link);

    const wg_handler_t *handler = wg_map_get(&visitor->mesh->services, wg_text(call->service));
    wg_error_t error;
    if (!handler) {
        wg_fail(&error, WG_UNSUPPORTED, "node %s has no service '%.64s'", visitor->mesh->node,
                call->service);
    } else if (!handler->for_clients && !visitor->caller.node[0]) {
        wg_fail(&error, WG_DENIED, "only nodes may call %s", handler->name);
    } else if (visitor->requests.count > WG_VISITOR_REQUESTS_MAX) {
        wg_fail(&error, WG_LIMIT, "a connection may have %d calls open", WG_VISITOR_REQUESTS_MAX);
    } else {
        handler->handle(handler->context, &pending->request);
        return;
    }
    wg_request_fail(&pending->request, &error);
}
