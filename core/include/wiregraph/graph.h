/* Typed graphs: routes, and the operators that derive some from others. A node runs the graph of
 * a shared library that its deployment file names; wiregraph/runner.h runs one in any program.
 *
 * A handle is of one graph and lasts as long. Specs are copied. One thread at a time. */
#ifndef WIREGRAPH_GRAPH_H
#define WIREGRAPH_GRAPH_H

#include <wiregraph/port.h>

typedef struct wg_graph wg_graph_t;

/* A route's address, which can neither be read nor written. */
typedef struct {
    uint32_t id;
} wg_port_t;
/* The records of readable ports, after some operators. Immutable, so it may be used again. */
typedef struct {
    uint32_t id;
} wg_stream_t;

/* The defaults and middleware of the routes that begin with the same parts. */
typedef struct {
    uint32_t id;
} wg_namespace_t;
/* A route with parts left open. */
typedef struct {
    uint32_t id;
} wg_template_t;

WG_API wg_graph_t *wg_graph_create(void);
/* Accepts NULL. */
WG_API void wg_graph_destroy(wg_graph_t *graph);

/* Fails with WG_CONFLICT if the graph has the route. */
WG_API WG_NODISCARD wg_status_t wg_graph_declare(wg_graph_t *graph, const wg_port_spec_t *spec,
                                                 wg_port_t *out, wg_error_t *error);
/* A route of the graph or of its deployment file; else WG_NOT_FOUND. */
WG_API WG_NODISCARD wg_status_t wg_graph_find(wg_graph_t *graph, const wg_route_t *route,
                                              wg_port_t *out, wg_error_t *error);

/* `defaults->route` has only its first parts, from the plane to at most the family. Each route
 * within it that the graph declares from now on takes the members that it leaves zero, from the
 * longest namespace first, and this middleware after its own. Fails with WG_CONFLICT if the graph
 * has declared such a route already. */
WG_API WG_NODISCARD wg_status_t wg_namespace_mount(wg_graph_t *graph,
                                                   const wg_port_spec_t *defaults,
                                                   wg_namespace_t *out, wg_error_t *error);
/* As wg_graph_declare, with the parts that the route leaves zero taken from the namespace. */
WG_API WG_NODISCARD wg_status_t wg_namespace_declare(wg_graph_t *graph, wg_namespace_t within,
                                                     const wg_port_spec_t *spec, wg_port_t *out,
                                                     wg_error_t *error);

/* The parts that the route and its aliases leave zero are the variables. */
WG_API WG_NODISCARD wg_status_t wg_template_add(wg_graph_t *graph, const wg_port_spec_t *spec,
                                                wg_template_t *out, wg_error_t *error);
/* Declares one route. `instance->route` gives the variables, and any other member that is not zero
 * replaces the template's. */
WG_API WG_NODISCARD wg_status_t wg_template_bind(wg_graph_t *graph, wg_template_t pattern,
                                                 const wg_port_spec_t *instance, wg_port_t *out,
                                                 wg_error_t *error);

WG_API wg_readable_t wg_port_readable(const wg_graph_t *graph, wg_port_t port);
WG_API wg_writable_t wg_port_writable(const wg_graph_t *graph, wg_port_t port);

/* What was declared or worked out. The pointers last until the graph next changes. */
WG_API wg_port_spec_t wg_readable_describe(const wg_graph_t *graph, wg_readable_t readable);
WG_API wg_port_spec_t wg_writable_describe(const wg_graph_t *graph, wg_writable_t writable);

/* The records with their payloads; of a lazy route, with their headers. */
WG_API wg_stream_t wg_readable_open(wg_graph_t *graph, wg_readable_t readable);
/* Only their metadata: payloads are neither decoded nor passed on. */
WG_API wg_stream_t wg_readable_meta(wg_graph_t *graph, wg_readable_t readable);
/* The records of several routes with one schema, or versions of one. */
WG_API wg_stream_t wg_readable_merge(wg_graph_t *graph, const wg_readable_t *readables,
                                     size_t count);
/* `spec` is of the operator's own type. It is checked when the stream is connected. */
WG_API wg_stream_t wg_stream_apply(wg_graph_t *graph, wg_stream_t stream, const wg_operator_t *op,
                                   const void *spec);

/* Makes the stream the one source of the sink, checking types, clocks, taints and joins. Its
 * inputs must be connected before it. After a failure, the graph can only be destroyed. */
WG_API WG_NODISCARD wg_status_t wg_graph_connect(wg_graph_t *graph, wg_stream_t stream,
                                                 wg_writable_t sink, wg_error_t *error);

/* On a node: makes the lazy payloads of the source's records, opened in order, the one source of
 * the sink, which carries raw bytes. */
WG_API WG_NODISCARD wg_status_t wg_graph_connect_payloads(wg_graph_t *graph, wg_readable_t source,
                                                          wg_writable_t sink, wg_error_t *error);

/* wg_stream_NAME(graph, stream, spec) applies a built-in operator to a spec of the right type. */
#define WG_TYPED_APPLY(name, type)                                                                 \
    static inline wg_stream_t wg_stream_##name(wg_graph_t *graph, wg_stream_t stream,              \
                                               const wg_##type##_spec_t *spec)                     \
    {                                                                                              \
        return wg_stream_apply(graph, stream, &wg_op_##name, spec);                                \
    }
WG_TYPED_APPLY(filter, filter)
WG_TYPED_APPLY(map, map)
WG_TYPED_APPLY(set, map)
WG_TYPED_APPLY(taint, taint)
WG_TYPED_APPLY(ewma, ewma)
WG_TYPED_APPLY(scan, fold)
WG_TYPED_APPLY(reduce, fold)
WG_TYPED_APPLY(stateful_map, fold)
WG_TYPED_APPLY(aggregate, aggregate)
WG_TYPED_APPLY(hysteresis, hysteresis)
WG_TYPED_APPLY(debounce, debounce)
WG_TYPED_APPLY(throttle, throttle)
WG_TYPED_APPLY(sample, sample)
WG_TYPED_APPLY(dedupe, dedupe)
WG_TYPED_APPLY(resequence, resequence)
WG_TYPED_APPLY(window, window)
WG_TYPED_APPLY(join, join)
WG_TYPED_APPLY(interval_join, join)
WG_TYPED_APPLY(lookup_join, lookup)
WG_TYPED_APPLY(mirror_join, lookup)
WG_TYPED_APPLY(materialize, materialize)
WG_TYPED_APPLY(pass_through_clock, clock)
WG_TYPED_APPLY(affine_clock_repair, clock)
WG_TYPED_APPLY(watermark_alignment, clock)
WG_TYPED_APPLY(unsafe_clock_merge, clock)
#undef WG_TYPED_APPLY

/* What a shared library defines under the name `wg_library`. */
typedef struct {
    uint32_t abi;                          /* WG_OPERATOR_ABI */
    const wg_operator_t *const *operators; /* For `ops:`. Ends with NULL; may be NULL. */
    /* May be NULL. Adds routes, the same ones on every node and in `wiregraph check`. */
    wg_status_t (*build)(wg_graph_t *graph, wg_error_t *error);
    uint64_t reserved[4];
} wg_library_t;

WG_API const wg_library_t wg_library;

#endif
