#include "core/flow/mailboxes.h"

#include "core/base/text.h"
#include "core/graph/graph.h"

wg_route_t wg_mailbox_route(const char *name, const char *stream)
{
    bool writable = strcmp(stream, "ingress") == 0;
    wg_route_t route = {.plane = writable ? WG_PLANE_WRITE : WG_PLANE_READ,
                        .layer = WG_LAYER_INTERNAL,
                        .family = "mailbox",
                        .variant = writable ? WG_VARIANT_REQUEST : WG_VARIANT_META,
                        .version = 1};
    WG_SET_TEXT(route.owner, name);
    WG_SET_TEXT(route.stream, stream);
    return route;
}

static wg_status_t keep_queue(wg_graph_t *graph, wg_queue_spec_t *queue, bool of_mailbox,
                              wg_error_t *error)
{
    if (queue->pressure > WG_PRESSURE_PRIORITY_QUEUE || queue->deadline_ns < 0 ||
        (of_mailbox ? queue->pressure > WG_PRESSURE_REJECT_WRITE
                    : queue->pressure == WG_PRESSURE_REJECT_WRITE))
        return wg_fail(error, WG_INVALID, "a %s cannot have that pressure policy or deadline",
                       of_mailbox ? "mailbox" : "connection");
    queue->key_field = wg_graph_keep_text(graph, queue->key_field);
    queue->priority = wg_graph_keep_text(graph, queue->priority);
    return WG_OK;
}

static wg_status_t declare(wg_graph_t *graph, const wg_mailbox_spec_t *spec, const char *stream,
                           wg_port_t *out, wg_error_t *error)
{
    WG_TRY(wg_graph_declare_as_is(
        graph, &(wg_port_spec_t){wg_mailbox_route(spec->name, stream), spec->node, spec->schema},
        out, error));
    wg_graph_port_t *port = wg_graph_port(graph, out->id);
    port->typed = port->claimed = true;
    return WG_OK;
}

wg_status_t wg_mailbox_add(wg_graph_t *graph, const wg_mailbox_spec_t *spec, wg_mailbox_t *out,
                           wg_error_t *error)
{
    if (!spec->name || !spec->node || !spec->delivery || spec->delivery > WG_KEY_AFFINE ||
        spec->ordering > WG_UNORDERED || spec->arbitration > WG_ARBITRATE_KEY_AFFINE ||
        spec->lane > WG_LANE_DEBUG || spec->lease_ns < 0)
        return wg_fail(error, WG_INVALID,
                       "a mailbox needs a name, a node, a delivery model and valid policies");
    WG_TRY(wg_name_check("the mailbox", spec->name, error));
    wg_graph_mailbox_t *mailbox = wg_arena_alloc(&graph->arena, sizeof *mailbox),
                       **last = &graph->mailboxes;
    mailbox->spec = *spec;
    mailbox->spec.name = wg_graph_keep_text(graph, spec->name);
    WG_TRY(keep_queue(graph, &mailbox->spec.queue, true, error));
    for (const char *const *group = spec->groups; group && *group; group++)
        WG_TRY(wg_name_check("the group", *group, error));
    mailbox->spec.groups = wg_graph_keep_names(graph, spec->groups);
    WG_TRY(declare(graph, spec, "ingress", &mailbox->ingress, error));
    WG_TRY(declare(graph, spec, "egress", &mailbox->egress, error));
    for (out->id = 1; *last; last = &(*last)->next)
        out->id++;
    *last = mailbox;
    return WG_OK;
}

static wg_graph_mailbox_t find(const wg_graph_t *graph, wg_mailbox_t handle)
{
    const wg_graph_mailbox_t *mailbox = graph->mailboxes;
    for (uint32_t id = 1; mailbox && id != handle.id; id++)
        mailbox = mailbox->next;
    return mailbox ? *mailbox : (wg_graph_mailbox_t){0};
}

wg_writable_t wg_mailbox_ingress(const wg_graph_t *graph, wg_mailbox_t mailbox)
{
    return wg_port_writable(graph, find(graph, mailbox).ingress);
}

wg_readable_t wg_mailbox_egress(const wg_graph_t *graph, wg_mailbox_t mailbox)
{
    return wg_port_readable(graph, find(graph, mailbox).egress);
}

wg_status_t wg_edge_add(wg_graph_t *graph, wg_readable_t source, wg_writable_t sink,
                        const wg_edge_spec_t *spec, wg_error_t *error)
{
    const wg_graph_port_t *from = wg_graph_port(graph, source.id),
                          *to = wg_graph_port(graph, sink.id);
    if (!from || !to || (spec && spec->priority > UINT8_MAX))
        return wg_fail(error, WG_INVALID,
                       "a connection needs two ports of its graph, and a priority up to 255");
    wg_graph_edge_t *edge = wg_arena_alloc(&graph->arena, sizeof *edge), **last = &graph->edges;
    if (spec)
        edge->spec = *spec;
    edge->spec.middleware = wg_graph_keep_steps(graph, edge->spec.middleware, NULL);
    edge->from = from->descriptor->identity.route;
    edge->to = to->descriptor->identity.route;
    WG_TRY(keep_queue(graph, &edge->spec.queue, false, error));
    while (*last)
        last = &(*last)->next;
    *last = edge;
    return WG_OK;
}
