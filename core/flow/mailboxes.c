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
    if (queue->capacity_records > WG_CAPACITY_MAX || queue->sample_every == 1 ||
        (queue->durable && queue->transient))
        return wg_fail(error, WG_INVALID,
                       "a queue holds at most %d records, samples one in 2 or more, and is not "
                       "both durable and transient",
                       WG_CAPACITY_MAX);
    queue->key_field = wg_graph_keep_text(graph, queue->key_field);
    queue->priority = wg_graph_keep_text(graph, queue->priority);
    return WG_OK;
}

static wg_status_t check_groups(const char *const *groups, wg_error_t *error)
{
    for (size_t i = 0; groups && groups[i]; i++) {
        WG_TRY(wg_name_check("the group", groups[i], error));
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(groups[earlier], groups[i]) == 0)
                return wg_fail(error, WG_INVALID, "group %s is listed twice", groups[i]);
        }
    }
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
    WG_TRY(check_groups(spec->groups, error));
    mailbox->spec.groups = wg_graph_keep_names(graph, spec->groups);
    WG_TRY(declare(graph, spec, "ingress", &mailbox->ingress, error));
    WG_TRY(declare(graph, spec, "egress", &mailbox->egress, error));
    if (!spec->drops_poison)
        WG_TRY(declare(graph, spec, "poison", &mailbox->poison, error));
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

wg_readable_t wg_mailbox_poison(const wg_graph_t *graph, wg_mailbox_t mailbox)
{
    return wg_port_readable(graph, find(graph, mailbox).poison);
}

/* Each port may be NULL. */
static wg_status_t add_edge(wg_graph_t *graph, const wg_graph_port_t *from,
                            const wg_graph_port_t *to, wg_edge_spec_t spec, wg_error_t *error)
{
    if (!(from && to) && (spec.queue.key_field || spec.queue.priority))
        return wg_fail(error, WG_INVALID, "only a connection itself takes a key or a priority");
    WG_TRY(keep_queue(graph, &spec.queue, false, error));
    spec.middleware = wg_graph_keep_steps(graph, spec.middleware, NULL);
    wg_graph_edge_t **last = &graph->edges;
    while (*last)
        last = &(*last)->next;
    *last = wg_arena_alloc(&graph->arena, sizeof **last);
    **last = (wg_graph_edge_t){spec, from ? from->descriptor->identity.route : (wg_route_t){0},
                               to ? to->descriptor->identity.route : (wg_route_t){0}};
    return WG_OK;
}

wg_status_t wg_edge_add(wg_graph_t *graph, wg_readable_t source, wg_writable_t sink,
                        const wg_edge_spec_t *spec, wg_error_t *error)
{
    const wg_graph_port_t *from = wg_graph_port(graph, source.id),
                          *to = wg_graph_port(graph, sink.id);
    if (!from || !to || (spec && spec->priority > UINT8_MAX))
        return wg_fail(error, WG_INVALID,
                       "a connection needs two ports of its graph, and a priority up to 255");
    return add_edge(graph, from, to, spec ? *spec : (wg_edge_spec_t){0}, error);
}

wg_status_t wg_writable_edge_defaults(wg_graph_t *graph, wg_writable_t sink,
                                      const wg_queue_spec_t *spec, wg_error_t *error)
{
    const wg_graph_port_t *to = wg_graph_port(graph, sink.id);
    return to ? add_edge(graph, NULL, to, (wg_edge_spec_t){*spec}, error)
              : wg_fail(error, WG_INVALID, "the sink is not of this graph");
}

wg_status_t wg_readable_edge_defaults(wg_graph_t *graph, wg_readable_t source,
                                      const wg_queue_spec_t *spec, wg_error_t *error)
{
    const wg_graph_port_t *from = wg_graph_port(graph, source.id);
    return from ? add_edge(graph, from, NULL, (wg_edge_spec_t){*spec}, error)
                : wg_fail(error, WG_INVALID, "the source is not of this graph");
}

wg_status_t wg_graph_edge_defaults(wg_graph_t *graph, const wg_queue_spec_t *spec,
                                   wg_error_t *error)
{
    return add_edge(graph, NULL, NULL, (wg_edge_spec_t){*spec}, error);
}
