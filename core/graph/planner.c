/* Connects streams, spreading a repartition join over routes of its own (RFC 15.3):
 *
 *   left  -> repartition -> NAME-left0,  NAME-left1   \  NAME-part0 on one node,  -> merge -> NAME
 *   right -> repartition -> NAME-right0, NAME-right1  /  NAME-part1 on another
 *
 * These are retained, so a slow or absent partition spills to the store and holds no other back. */
#include <stdio.h>

#include "core/base/text.h"
#include "core/graph/graph.h"
#include "core/operators/internal.h"

typedef struct {
    wg_graph_t *graph;
    const wg_descriptor_t *sink;
    wg_stream_link_t link; /* Of the join. */
    wg_join_spec_t join;
    uint32_t count;
    wg_error_t *error;
} plan_t;

static wg_stream_link_t *link_of(const wg_graph_t *graph, wg_stream_t stream)
{
    return &graph->links.items[stream.id - 1];
}

static wg_stream_t apply(wg_graph_t *graph, wg_stream_t stream, const wg_operator_t *op,
                         const void *spec, void *origin)
{
    stream = wg_stream_apply(graph, stream, op, spec);
    link_of(graph, stream)->origin = origin;
    return stream;
}

/* With a NULL node, it will be where its input is. */
static wg_status_t declare(plan_t *plan, const char *role, uint32_t index, const char *node,
                           uint32_t *id)
{
    wg_port_spec_t spec = {plan->sink->identity.route, node,
                           .retain_bytes = plan->sink->retention.max_bytes};
    spec.route.plane = WG_PLANE_READ;
    spec.route.layer = WG_LAYER_INTERNAL;
    wg_port_t port = {0};
    wg_status_t status = WG_CONFLICT;
    for (unsigned attempt = 0; status == WG_CONFLICT; attempt++) {
        char again[16] = "";
        if (attempt)
            snprintf(again, sizeof again, "-%u", attempt + 1);
        snprintf(spec.route.stream, sizeof spec.route.stream, "%.32s%s-%s%u",
                 plan->sink->identity.route.stream, again, role, index);
        status = wg_graph_declare_as_is(plan->graph, &spec, &port, plan->error);
    }
    WG_TRY(status);
    wg_graph_port(plan->graph, port.id)->descriptor->ordering.partitions = plan->count;
    *id = port.id;
    return WG_OK;
}

static wg_status_t connect_part(plan_t *plan, wg_stream_t stream, wg_writable_t sink)
{
    WG_TRY(wg_graph_connect(plan->graph, stream, sink, plan->error));
    plan->graph->flows.items[plan->graph->flows.count - 1]->serves = plan->sink;
    return WG_OK;
}

static wg_status_t split(plan_t *plan, wg_stream_t stream, bool side, wg_repartition_spec_t *spec)
{
    const wg_pairing_t *pairing = &plan->join.pairing;
    *spec = (wg_repartition_spec_t){
        .key = side && pairing->with_on ? pairing->with_on : pairing->on,
        .count = plan->count,
        .budget_bytes = pairing->budget_bytes,
        .timing = {pairing->timing.basis, pairing->timing.lateness_ns, pairing->timing.idle_ns,
                   side ? pairing->timing.late_side : pairing->timing.late}};
    for (uint32_t i = 0; i < plan->count; i++)
        WG_TRY(declare(plan, side ? "right" : "left", i, NULL, &spec->partitions[i].id));
    stream = apply(plan->graph, stream, &wg_op_repartition, spec, plan->link.origin);
    return connect_part(plan, stream, spec->partitions[0]);
}

/* Gives the stream that stands for the join. */
static wg_status_t spread(plan_t *plan, wg_stream_t *out)
{
    wg_graph_t *graph = plan->graph;
    const char *const *nodes = plan->join.repartition;
    while (nodes[plan->count])
        plan->count++;
    graph->blame.origin = plan->link.origin;
    if (!plan->count || plan->count > WG_PARTITIONS_MAX)
        return wg_fail(plan->error, WG_INVALID, "'repartition' takes from 1 to %d nodes",
                       WG_PARTITIONS_MAX);
    if (!plan->join.pairing.on)
        return wg_fail(plan->error, WG_INVALID, "a repartition join needs its key as 'on'");

    wg_repartition_spec_t left, right;
    WG_TRY(split(plan, plan->link.parent, false, &left));
    WG_TRY(split(plan, wg_readable_open(graph, plan->join.pairing.with), true, &right));

    /* The partitions are in order already, and what was late has been set aside. */
    wg_timing_t timing = {.idle_ns = plan->join.pairing.timing.idle_ns};
    wg_readable_t parts[WG_PARTITIONS_MAX];
    for (uint32_t i = 0; i < plan->count; i++) {
        wg_join_spec_t join = plan->join;
        join.repartition = NULL;
        join.pairing.with.id = right.partitions[i].id;
        join.pairing.timing = timing;
        WG_TRY(declare(plan, "part", i, nodes[i], &parts[i].id));
        wg_stream_t stream = wg_readable_open(graph, (wg_readable_t){left.partitions[i].id});
        stream = apply(graph, stream, plan->link.op, &join, plan->link.origin);
        WG_TRY(connect_part(plan, stream, (wg_writable_t){parts[i].id}));
    }
    wg_resequence_spec_t merge = {timing, plan->join.pairing.budget_bytes};
    *out = apply(graph, wg_readable_merge(graph, parts, plan->count), &wg_op_merge, &merge,
                 plan->link.origin);
    return WG_OK;
}

/* Replaces the last repartition join of the stream; connecting its left side does the others. */
static wg_status_t expand(plan_t *plan, wg_stream_t *stream, size_t depth)
{
    wg_stream_link_t link = *link_of(plan->graph, *stream);
    if (!link.op || depth > WG_FLOW_MAX_STEPS)
        return WG_OK;
    const wg_join_spec_t *join = link.spec;
    if ((link.op == &wg_op_join || link.op == &wg_op_interval_join) && join->repartition) {
        plan->link = link;
        plan->join = *join;
        return spread(plan, stream);
    }
    wg_stream_t parent = link.parent;
    WG_TRY(expand(plan, &parent, depth + 1));
    if (parent.id != link.parent.id)
        *stream = apply(plan->graph, parent, link.op, link.spec, link.origin);
    return WG_OK;
}

wg_status_t wg_graph_connect(wg_graph_t *graph, wg_stream_t stream, wg_writable_t sink,
                             wg_error_t *error)
{
    memset(&graph->blame, 0, sizeof graph->blame);
    wg_graph_port_t *port = wg_graph_port(graph, sink.id);
    if (!port || !stream.id || stream.id > graph->links.count)
        return wg_fail(error, WG_INVALID, "the stream or the sink is not of this graph");
    for (const wg_middleware_t *step = port->middleware; step && step->kind; step++) {
        if (step->kind == WG_STEP_OPERATOR && !step->op)
            return wg_fail(error, WG_INVALID, "a step of the sink's middleware lacks its operator");
        if (step->kind == WG_STEP_OPERATOR)
            stream = wg_stream_apply(graph, stream, step->op, step->spec);
    }
    port->operators_applied = true;
    plan_t plan = {graph, port->descriptor, .error = error};
    WG_TRY(expand(&plan, &stream, 0));
    return wg_flow_compile(graph, stream, sink, error);
}
