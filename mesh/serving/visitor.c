#include "mesh/serving/visitor.h"

#include "core/base/text.h"
#include "mesh/peers.h"
#include "mesh/relay.h"
#include "mesh/streams.h"
#include "proto/descriptor_codec.h"
#include "proto/message.h"

static void drop_stream(wg_served_t *served)
{
    wg_map_remove(&served->visitor->streams, WG_KEY(served->id));
    wg_list_remove(&served->link);
    served->ops->close(served);
    wg_descriptor_release(served->declared);
    free(served);
}

bool wg_served_begin(wg_served_t *served, const char *route)
{
    wg_visitor_t *visitor = served->visitor;
    wg_error_t error = {0};
    if (wg_map_get(&visitor->streams, WG_KEY(served->id)))
        wg_fail(&error, WG_INVALID, "a stream of that number is already open");
    else if (visitor->streams.entries.count >= WG_VISITOR_STREAMS_MAX)
        wg_fail(&error, WG_LIMIT, "a connection may carry %d streams", WG_VISITOR_STREAMS_MAX);
    if (error.status || wg_route_parse(route, &served->route, &error) != WG_OK) {
        wg_session_send_close(visitor->session, served->id, &error);
        free(served);
        return false;
    }
    wg_mesh_unalias(visitor->mesh, &served->route);
    wg_map_put(&visitor->streams, WG_KEY(served->id), served);
    return true;
}

void wg_served_end(wg_served_t *served, const wg_error_t *error)
{
    wg_session_send_close(served->visitor->session, served->id, error);
    drop_stream(served);
}

void wg_served_declare(wg_served_t *served, const wg_descriptor_t *descriptor,
                       Wiregraph__V1__Opened *opened)
{
    wg_descriptor_release(served->declared);
    served->declared = wg_descriptor_retain(descriptor);
    wg_buffer_t declaration = {0};
    wg_descriptor_encode(descriptor, &declaration);
    opened->stream = served->id;
    opened->declaration = wg_binary(wg_buffer_bytes(&declaration));
    wg_session_send(served->visitor->session, WG_FRAME(OPENED, opened, opened));
    wg_buffer_free(&declaration);
}

void wg_visitor_destroy(wg_visitor_t *visitor)
{
    WG_MAP_EACH (entry, &visitor->streams)
        drop_stream(entry->value);
    wg_map_clear(&visitor->streams, NULL);
    wg_abandon_requests(visitor);
    wg_session_destroy(visitor->session);
    wg_list_remove(&visitor->link);
    free(visitor);
}

static wg_status_t check_node(const wg_visitor_t *visitor, const Wiregraph__V1__Hello *hello,
                              wg_error_t *error)
{
    const wg_identity_t *identity = &visitor->caller.identity;
    const wg_mesh_t *mesh = visitor->mesh;
    WG_TRY(wg_name_check("the node", hello->node, error));
    bool proven = identity->kind == WG_PEER_UNVERIFIED ||
                  (identity->kind == WG_PEER_LOCAL && identity->uid == WG_IN_PROCESS_UID) ||
                  (identity->kind == WG_PEER_NODE && strcmp(identity->name, hello->node) == 0);
    if (!proven)
        return wg_fail(error, WG_DENIED, "the credentials are not those of node %s", hello->node);
    if (hello->mesh[0] && mesh->name[0] && strcmp(hello->mesh, mesh->name) != 0)
        return wg_fail(error, WG_DENIED, "node %s belongs to another mesh, %s", mesh->node,
                       mesh->name);
    return WG_OK;
}

static wg_status_t on_hello(wg_visitor_t *visitor, const Wiregraph__V1__Hello *hello,
                            wg_error_t *error)
{
    wg_mesh_t *mesh = visitor->mesh;
    const wg_pipe_t *pipe = wg_session_pipe(visitor->session);
    visitor->caller.identity = pipe->identity;
    WG_SET_TEXT(visitor->caller.address, pipe->address);
    if (hello->node[0]) {
        WG_TRY(check_node(visitor, hello, error));
        WG_SET_TEXT(visitor->caller.node, hello->node);
        wg_session_set_budget(visitor->session, wg_peers_budget(mesh->peers, hello->node));
    }
    wg_session_greet(visitor->session, mesh->name, mesh->node, hello->lane);
    wg_mesh_event(mesh, &(wg_event_t){"link", "connected", NULL, wg_caller_name(&visitor->caller)});
    return WG_OK;
}

static void on_tunnel(wg_visitor_t *visitor, const Wiregraph__V1__Tunnel *tunnel)
{
    wg_mesh_t *mesh = visitor->mesh;
    wg_buffer_t unread = {0};
    wg_pipe_t *pipe = wg_session_detach(visitor->session, &unread);
    visitor->session = NULL;
    wg_visitor_destroy(visitor);
    wg_relay_accept(mesh->relay, pipe, tunnel, wg_buffer_bytes(&unread));
    wg_buffer_free(&unread);
}

static void on_stream_frame(wg_visitor_t *visitor, uint64_t id, const wg_frame_t *frame)
{
    wg_served_t *served = wg_map_get(&visitor->streams, WG_KEY(id));
    if (served && frame->body_case == WIREGRAPH__V1__FRAME__BODY_CLOSE)
        drop_stream(served);
    else if (served)
        served->ops->frame(served, frame);
}

static wg_status_t on_frame(void *context, const wg_frame_t *frame, wg_error_t *error)
{
    wg_visitor_t *visitor = context;
    switch (frame->body_case) {
    case WIREGRAPH__V1__FRAME__BODY_HELLO:
        return on_hello(visitor, frame->hello, error);
    case WIREGRAPH__V1__FRAME__BODY_TUNNEL:
        on_tunnel(visitor, frame->tunnel);
        break;
    case WIREGRAPH__V1__FRAME__BODY_SUBSCRIBE:
        wg_serve_subscribe(visitor, frame->subscribe);
        break;
    case WIREGRAPH__V1__FRAME__BODY_PUBLISH:
        wg_serve_publish(visitor, frame->publish);
        break;
    case WIREGRAPH__V1__FRAME__BODY_CALL:
        wg_serve_call(visitor, frame->call);
        break;
    case WIREGRAPH__V1__FRAME__BODY_CREDIT:
        on_stream_frame(visitor, frame->credit->stream, frame);
        break;
    case WIREGRAPH__V1__FRAME__BODY_WATERMARK:
        on_stream_frame(visitor, frame->watermark->stream, frame);
        break;
    case WIREGRAPH__V1__FRAME__BODY_CLOSE:
        on_stream_frame(visitor, frame->close->stream, frame);
        break;
    default: /* Of a later protocol. */
        break;
    }
    return WG_OK;
}

static wg_status_t on_batch(void *context, uint64_t id, wg_bytes_t message, wg_blob_t *blob,
                            wg_error_t *error)
{
    wg_visitor_t *visitor = context;
    wg_served_t *served = wg_map_get(&visitor->streams, WG_KEY(id));
    if (!served || !served->ops->batch)
        return WG_OK;
    wg_batch_t *batch;
    WG_TRY(wg_credit_receive(&served->credit, &served->codec, message, blob, &batch, error));
    return served->ops->batch(served, batch, error);
}

/* A stream that fills the session goes to the back of the queue, so each gets its turn. */
static void on_drained(void *context)
{
    wg_visitor_t *visitor = context;
    while (visitor->starved.first && wg_session_has_room(visitor->session)) {
        wg_served_t *served = WG_OWNER(visitor->starved.first, wg_served_t, link);
        wg_list_remove(&served->link);
        served->ops->pump(served);
    }
}

static void on_ended(void *context, const wg_error_t *why)
{
    wg_visitor_t *visitor = context;
    const char *who = visitor->caller.address[0] ? wg_caller_name(&visitor->caller)
                                                 : wg_session_pipe(visitor->session)->address;
    wg_log(visitor->mesh->loop, why->status == WG_UNAVAILABLE ? WG_LOG_DEBUG : WG_LOG_WARNING,
           "closed the connection from %s: %s", who, why->message);
    wg_mesh_event(visitor->mesh, &(wg_event_t){"link", "disconnected", NULL, who, why->message});
    wg_visitor_destroy(visitor);
}

void wg_mesh_accept(wg_mesh_t *mesh, wg_pipe_t *pipe)
{
    static const wg_session_events_t events = {on_frame, on_batch, on_drained, on_ended};
    bool local = pipe->identity.kind == WG_PEER_LOCAL;
    /* A flood from the network must leave room for the operator. */
    if (mesh->visitors.count >= (local ? 2 * WG_VISITORS_MAX : WG_VISITORS_MAX)) {
        ++*wg_counter(mesh->loop, "connections_refused_total");
        pipe->ops->destroy(pipe);
        return;
    }
    if (!local && mesh->net->secure)
        pipe = mesh->net->secure(mesh->net, pipe, false, NULL);
    wg_visitor_t *visitor = WG_NEW(wg_visitor_t);
    visitor->mesh = mesh;
    visitor->session = wg_session_create(mesh->loop, pipe, &events, visitor);
    wg_list_append(&mesh->visitors, &visitor->link);
}
