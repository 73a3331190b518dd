/* Ports and streams. */
#include "core/graph/graph.h"

#include "core/base/text.h"

wg_graph_t *wg_graph_create(void)
{
    return WG_NEW(wg_graph_t);
}

void wg_graph_destroy(wg_graph_t *graph)
{
    if (!graph)
        return;
    for (size_t i = 0; i < graph->flows.count; i++) {
        free(graph->flows.items[i]->inputs.items);
        free(graph->flows.items[i]->steps.items);
        free(graph->flows.items[i]->outputs.items);
    }
    for (size_t i = 0; i < graph->ports.count; i++)
        wg_descriptor_release(graph->ports.items[i]->descriptor);
    for (size_t i = 0; i < graph->schemas.count; i++)
        wg_schema_release(graph->schemas.items[i]);
    free(graph->flows.items);
    free(graph->ports.items);
    free(graph->schemas.items);
    free(graph->links.items);
    free(graph->namespaces.items);
    free(graph->templates.items);
    wg_map_clear(&graph->ports_by_id, free);
    wg_arena_clear(&graph->arena);
    free(graph);
}

wg_graph_port_t *wg_graph_port(const wg_graph_t *graph, uint32_t id)
{
    return id && id <= graph->ports.count ? graph->ports.items[id - 1] : NULL;
}

static wg_port_t find_port(const wg_graph_t *graph, const wg_route_t *route)
{
    uint64_t id = wg_route_id(route);
    const wg_port_t *port = wg_map_get(&graph->ports_by_id, WG_KEY(id));
    return port ? *port : (wg_port_t){0};
}

wg_port_t wg_graph_adopt(wg_graph_t *graph, wg_descriptor_t *descriptor, bool typed)
{
    wg_port_t known = find_port(graph, &descriptor->identity.route);
    if (known.id)
        return known;
    wg_graph_port_t *port = wg_arena_alloc(&graph->arena, sizeof *port);
    *port = (wg_graph_port_t){wg_descriptor_retain(descriptor), .typed = typed, .foreign = true};
    WG_PUSH(graph->ports, port);

    wg_port_t *handle = WG_NEW(wg_port_t);
    handle->id = (uint32_t)graph->ports.count;
    uint64_t id = wg_route_id(&descriptor->identity.route);
    wg_map_put(&graph->ports_by_id, WG_KEY(id), handle);
    return *handle;
}

wg_status_t wg_graph_declare_as_is(wg_graph_t *graph, const wg_port_spec_t *spec, wg_port_t *out,
                                   wg_error_t *error)
{
    wg_descriptor_t *descriptor;
    WG_TRY(wg_port_spec_apply(spec, &descriptor, error));
    bool known = find_port(graph, &spec->route).id;
    if (!known) {
        *out = wg_graph_adopt(graph, descriptor, spec->schema != NULL);
        wg_graph_port_t *port = wg_graph_port(graph, out->id);
        port->foreign = false;
        port->middleware = wg_graph_keep_steps(graph, spec->middleware, NULL);
        port->lazy = spec->lazy;
        port->bounded = spec->taints;
    }
    wg_descriptor_release(descriptor);
    return known ? wg_fail(error, WG_CONFLICT, "%s is declared twice",
                           wg_route_short(&spec->route).text)
                 : WG_OK;
}

wg_status_t wg_graph_find(wg_graph_t *graph, const wg_route_t *route, wg_port_t *out,
                          wg_error_t *error)
{
    WG_TRY(wg_route_check(route, error));
    *out = find_port(graph, route);
    if (graph->resolve && (!out->id || wg_graph_port(graph, out->id)->foreign))
        return graph->resolve(graph->context, route, out, error);
    return out->id ? WG_OK
                   : wg_fail(error, WG_NOT_FOUND, "the graph has no route %s",
                             wg_route_short(route).text);
}

wg_readable_t wg_port_readable(const wg_graph_t *graph, wg_port_t port)
{
    return (wg_readable_t){wg_graph_port(graph, port.id) ? port.id : 0};
}

wg_writable_t wg_port_writable(const wg_graph_t *graph, wg_port_t port)
{
    return (wg_writable_t){wg_graph_port(graph, port.id) ? port.id : 0};
}

wg_shape_t wg_port_shape(const wg_graph_port_t *port)
{
    const wg_descriptor_t *descriptor = port->descriptor;
    wg_shape_t shape = {descriptor->schema.type, port->key, wg_descriptor_clock(descriptor),
                        descriptor->time.taints, descriptor->time.lateness_ns};
    if (port->derived)
        return shape;
    shape.taints = wg_descriptor_bound(descriptor);
    if (wg_shape_key(&shape, WG_NAMES(descriptor->ordering.key_field), &shape.key, NULL) != WG_OK)
        shape.key = (wg_key_t){.opaque = true};
    return shape;
}

wg_port_spec_t wg_readable_describe(const wg_graph_t *graph, wg_readable_t readable)
{
    wg_graph_port_t *port = wg_graph_port(graph, readable.id);
    if (!port)
        return (wg_port_spec_t){0};
    wg_port_spec_t spec = wg_port_spec_of(port->descriptor, &port->lists);
    spec.middleware = port->middleware;
    if (port->lazy.enabled)
        spec.lazy = port->lazy;
    return spec;
}

wg_port_spec_t wg_writable_describe(const wg_graph_t *graph, wg_writable_t writable)
{
    return wg_readable_describe(graph, (wg_readable_t){writable.id});
}

static wg_stream_t add_link(wg_graph_t *graph, wg_stream_link_t link)
{
    WG_PUSH(graph->links, link);
    return (wg_stream_t){(uint32_t)graph->links.count};
}

wg_stream_t wg_readable_merge(wg_graph_t *graph, const wg_readable_t *readables, size_t count)
{
    if (!count)
        return (wg_stream_t){0};
    size_t size = count * sizeof *readables;
    wg_readable_t *inputs = memcpy(wg_arena_alloc(&graph->arena, size), readables, size);
    return add_link(graph, (wg_stream_link_t){.inputs = inputs, .input_count = count});
}

wg_stream_t wg_readable_open(wg_graph_t *graph, wg_readable_t readable)
{
    return wg_readable_merge(graph, &readable, 1);
}

wg_stream_t wg_readable_meta(wg_graph_t *graph, wg_readable_t readable)
{
    wg_stream_t stream = wg_readable_open(graph, readable);
    graph->links.items[stream.id - 1].closed = true;
    return stream;
}

wg_stream_t wg_stream_apply(wg_graph_t *graph, wg_stream_t stream, const wg_operator_t *op,
                            const void *spec)
{
    if (!stream.id || stream.id > graph->links.count || !op)
        return (wg_stream_t){0};
    const void *copy = op->abi == WG_OPERATOR_ABI ? wg_spec_copy(graph, op, spec) : NULL;
    return add_link(graph, (wg_stream_link_t){stream, op, copy});
}

wg_status_t wg_graph_connect_payloads(wg_graph_t *graph, wg_readable_t source, wg_writable_t sink,
                                      wg_error_t *error)
{
    const wg_graph_port_t *from = wg_graph_port(graph, source.id);
    wg_graph_port_t *to = wg_graph_port(graph, sink.id);
    if (!from || !to)
        return wg_fail(error, WG_INVALID, "the source or the sink is not of this graph");
    if (to->derived || to->claimed)
        return wg_fail(error, WG_CONFLICT, "%s already has a source",
                       wg_route_short(&to->descriptor->identity.route).text);
    if (!to->descriptor->identity.node[0])
        WG_SET_TEXT(to->descriptor->identity.node, from->descriptor->identity.node);
    to->claimed = true;
    to->opens = source;
    return WG_OK;
}
