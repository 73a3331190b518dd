/* The answering side of a link session: a client or another node that has dialled this one. */
#pragma once

#include "links/credit.h"
#include "mesh/calls.h"

enum { WG_VISITORS_MAX = 2048, WG_VISITOR_STREAMS_MAX = 16384, WG_VISITOR_REQUESTS_MAX = 1024 };

typedef struct {
    wg_link_t link;
    wg_mesh_t *mesh;
    wg_session_t *session;
    wg_caller_t caller;
    wg_map_t streams;  /* By id. */
    wg_list_t starved; /* Streams that wait for room in the session. */
    wg_list_t requests;
} wg_visitor_t;

typedef struct wg_served wg_served_t;

typedef struct {
    /* A frame that names the stream, other than its close. */
    void (*frame)(wg_served_t *served, const wg_frame_t *frame);
    /* NULL for a subscription. Takes the batch. A failure ends the session. */
    wg_status_t (*batch)(wg_served_t *served, wg_batch_t *batch, wg_error_t *error);
    /* Sends what there is to send. It may end the stream. */
    void (*pump)(void *served);
    void (*close)(wg_served_t *served);
} wg_served_ops_t;

/* The first member of each stream that a visitor has opened. */
struct wg_served {
    const wg_served_ops_t *ops;
    wg_visitor_t *visitor;
    uint64_t id;
    wg_route_t route;
    wg_link_t link;
    wg_credit_t credit;
    wg_batch_context_t codec;
    wg_descriptor_t *declared; /* What the visitor has been told, and is allowed. */
};

void wg_visitor_destroy(wg_visitor_t *visitor);

/* Checks the request and enters the stream. On failure it has told the visitor. */
bool wg_served_begin(wg_served_t *served, const char *route);
/* Tells the visitor, and frees the stream. `error` is NULL for an orderly end. */
void wg_served_end(wg_served_t *served, const wg_error_t *error);
/* Sends `opened`, with the stream's id and that descriptor. */
void wg_served_declare(wg_served_t *served, const wg_descriptor_t *descriptor,
                       Wiregraph__V1__Opened *opened);

void wg_serve_subscribe(wg_visitor_t *visitor, const Wiregraph__V1__Subscribe *request);
void wg_serve_publish(wg_visitor_t *visitor, const Wiregraph__V1__Publish *request);
void wg_serve_call(wg_visitor_t *visitor, const Wiregraph__V1__Call *call);
/* Their answers will be dropped. */
void wg_abandon_requests(wg_visitor_t *visitor);
