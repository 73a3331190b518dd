/* Finds feedback that has no boundary (RFC 11.5). */
#include "node/config/sections.h"

typedef struct vertex {
    const wg_route_t *route;
    WG_VECTOR(size_t) edges; /* Those that leave it. */
    size_t followed;
    struct vertex *previous; /* On the path being searched. */
    enum { UNSEEN, ON_PATH, CLEARED } state;
} vertex_t;

void wg_deployment_edge(wg_deployment_t *deployment, const wg_route_t *from, const wg_route_t *to,
                        bool boundary, const wg_yaml_t *at)
{
    WG_PUSH(deployment->edges, (wg_planned_edge_t){*from, *to, boundary, at});
}

static vertex_t *vertex_of(wg_map_t *vertices, const wg_route_t *route)
{
    wg_route_text_t name = wg_route_text(route);
    vertex_t *vertex = wg_map_get(vertices, wg_text(name.text));
    if (!vertex) {
        vertex = WG_NEW(vertex_t);
        vertex->route = route;
        wg_map_put(vertices, wg_text(name.text), vertex);
    }
    return vertex;
}

static void free_vertex(void *vertex)
{
    free(((vertex_t *)vertex)->edges.items);
    free(vertex);
}

static wg_status_t refuse(const wg_planned_edge_t *edge, const vertex_t *last,
                          const vertex_t *first, wg_error_t *error)
{
    wg_buffer_t path = {0};
    wg_buffer_printf(&path, "%s", wg_route_short(first->route).text);
    for (; last != first->previous; last = last->previous)
        wg_buffer_printf(&path, " <- %s", wg_route_short(last->route).text);
    wg_yaml_fail(edge->yaml, error,
                 "a feedback cycle needs a boundary: a control loop, a mailbox, a delay or a "
                 "device's ack; this one has none: %s",
                 wg_buffer_text(&path));
    wg_buffer_free(&path);
    return WG_INVALID;
}

static wg_status_t search(const wg_deployment_t *deployment, wg_map_t *vertices, vertex_t *vertex,
                          wg_error_t *error)
{
    while (vertex) {
        if (vertex->followed == vertex->edges.count) {
            vertex->state = CLEARED;
            vertex = vertex->previous;
            continue;
        }
        vertex->state = ON_PATH;
        const wg_planned_edge_t *edge =
            &deployment->edges.items[vertex->edges.items[vertex->followed++]];
        vertex_t *next = vertex_of(vertices, &edge->to);
        if (next->state == ON_PATH)
            return refuse(edge, vertex, next, error);
        if (next->state == UNSEEN) {
            next->previous = vertex;
            vertex = next;
        }
    }
    return WG_OK;
}

wg_status_t wg_check_cycles(const wg_deployment_t *deployment, wg_error_t *error)
{
    wg_map_t vertices = {0};
    for (size_t i = 0; i < deployment->edges.count; i++) {
        vertex_t *from = vertex_of(&vertices, &deployment->edges.items[i].from);
        if (!deployment->edges.items[i].boundary)
            WG_PUSH(from->edges, i);
    }
    wg_status_t status = WG_OK;
    for (size_t i = 0; i < deployment->edges.count && status == WG_OK; i++) {
        vertex_t *from = vertex_of(&vertices, &deployment->edges.items[i].from);
        if (from->state == UNSEEN)
            status = search(deployment, &vertices, from, error);
    }
    wg_map_clear(&vertices, free_vertex);
    return status;
}
