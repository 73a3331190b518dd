/* A mailbox and two connections from the typed API, for test_mailboxes.py. */
#include <wiregraph/mailbox.h>

#define TRY(call)                                                                                  \
    if ((call) != WG_OK)                                                                           \
    return WG_INVALID

static wg_route_t route(char stream)
{
    return (wg_route_t){WG_PLANE_READ, WG_LAYER_RAW, "t", "t", {stream}, WG_VARIANT_META, 1};
}

static wg_status_t build(wg_graph_t *graph, wg_error_t *error)
{
    wg_route_t source = route('x');
    wg_port_t jobs, copy;
    wg_mailbox_t box;
    TRY(wg_graph_find(graph, &source, &jobs, error));
    wg_readable_t readable = wg_port_readable(graph, jobs);
    wg_mailbox_spec_t spec = {
        "box",
        "a",
        wg_readable_describe(graph, readable).schema,
        WG_MPSC_SERIAL,
        WG_PRIORITY_STABLE,
        .queue = {WG_PRESSURE_DROP_NEWEST, .capacity_records = 4, .priority = "n"}};
    TRY(wg_mailbox_add(graph, &spec, &box, error));
    TRY(wg_edge_add(graph, readable, wg_mailbox_ingress(graph, box), NULL, error));
    TRY(wg_graph_declare(graph, &(wg_port_spec_t){route('y'), .retain_bytes = 1000000}, &copy,
                         error));
    return wg_edge_add(graph, readable, wg_port_writable(graph, copy),
                       &(wg_edge_spec_t){{WG_PRESSURE_SPILL_TO_STORE, .capacity_records = 2}},
                       error);
}

const wg_library_t wg_library = {WG_OPERATOR_ABI, NULL, build};
