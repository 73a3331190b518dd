/* Namespaces, a template, aliases, middleware and a lazy route from the typed API, for
 * test_c_api.py. Defining FAULT puts that call at the end. */
#include <wiregraph/mailbox.h>

#define TRY(call)                                                                                  \
    if ((call) != WG_OK)                                                                           \
    return WG_INVALID

#define ROUTE(layer, owner, family, stream)                                                        \
    {                                                                                              \
        WG_PLANE_READ, WG_LAYER_##layer, owner, family, stream, WG_VARIANT_META, 1                 \
    }
#define DECLARE(...) wg_graph_declare(graph, &(wg_port_spec_t){__VA_ARGS__}, &port, error)

static wg_status_t add_sensors(wg_graph_t *graph, const wg_schema_t *sample, wg_port_t *left,
                               wg_error_t *error)
{
    wg_namespace_t raw, port_side;
    wg_template_t imu;
    wg_port_t port;
    TRY(wg_namespace_mount(
        graph,
        &(wg_port_spec_t){{WG_PLANE_READ, WG_LAYER_RAW},
                          .node = "b",
                          .retain_bytes = 1000000,
                          .middleware = WG_MIDDLEWARE({WG_STEP_REDACT, .fields = WG_NAMES("who")})},
        &raw, error));
    TRY(wg_namespace_mount(
        graph,
        &(wg_port_spec_t){
            {WG_PLANE_READ, WG_LAYER_RAW, "left"}, .node = "a", .copies = WG_NAMES("b"), .acks = 2},
        &port_side, error));
    TRY(wg_template_add(
        graph,
        &(wg_port_spec_t){
            ROUTE(RAW, "", "imu", "accel"), .schema = sample, .time_field = "t",
            .lane = WG_LANE_CONTROL, .aliases = WG_ROUTES({.family = "old"}),
            .middleware = WG_MIDDLEWARE({WG_STEP_VALIDATE, .that = "who != 'eve'"},
                                        {WG_STEP_OPERATOR, .op = &wg_op_set,
                                         .spec = &(wg_map_spec_t){WG_ASSIGN({"v", "v * 10"})}})},
        &imu, error));
    TRY(wg_template_bind(graph, imu, &(wg_port_spec_t){.route.owner = "left"}, left, error));
    TRY(wg_template_bind(graph, imu,
                         &(wg_port_spec_t){.route.owner = "right", .lane = WG_LANE_DEBUG}, &port,
                         error));
    return wg_namespace_declare(
        graph, port_side,
        &(wg_port_spec_t){{0, 0, "", "imu", "gyro", WG_VARIANT_META, 1}, .schema = sample}, &port,
        error);
}

/* Edges that take their settings from each of the layers. */
static wg_status_t add_edges(wg_graph_t *graph, const wg_schema_t *sample, wg_error_t *error)
{
    wg_port_t port;
    wg_mailbox_t box;
    TRY(wg_graph_edge_defaults(graph, &(wg_queue_spec_t){.capacity_records = 77}, error));
    TRY(wg_mailbox_add(
        graph, &(wg_mailbox_spec_t){"box", "a", sample, WG_BUNDLE_CONTROL_LANE, .attempts = 1},
        &box, error));
    wg_readable_t poison = wg_mailbox_poison(graph, box);
    TRY(DECLARE(ROUTE(LOGICAL, "box", "failed", "one"), .retain_bytes = 1000000));
    TRY(wg_edge_add(graph, poison, wg_port_writable(graph, port), NULL, error));
    TRY(wg_readable_edge_defaults(
        graph, poison, &(wg_queue_spec_t){WG_PRESSURE_DROP_OLDEST, .durable = true}, error));
    TRY(DECLARE(ROUTE(LOGICAL, "box", "failed", "two")));
    TRY(wg_writable_edge_defaults(
        graph, wg_port_writable(graph, port),
        &(wg_queue_spec_t){WG_PRESSURE_DROP_NEWEST, .capacity_records = 5, .transient = true},
        error));
    return wg_edge_add(graph, poison, wg_port_writable(graph, port),
                       &(wg_edge_spec_t){.queue.capacity_records = 6}, error);
}

static wg_status_t add_routes(wg_graph_t *graph, const wg_schema_t *sample, wg_error_t *error)
{
    wg_port_t left, port;
    TRY(add_sensors(graph, sample, &left, error));
    TRY(add_edges(graph, sample, error));
    wg_readable_t samples = wg_port_readable(graph, left);
    TRY(DECLARE(ROUTE(LOGICAL, "left", "imu", "sorted"), .retain_bytes = 1000000,
                .middleware = WG_MIDDLEWARE(
                    {WG_STEP_OPERATOR, .op = &wg_op_resequence,
                     .spec = &(wg_resequence_spec_t){.timing.lateness_ns = WG_SECONDS(5)}},
                    {WG_STEP_METRIC, .name = "sorted"})));
    TRY(wg_graph_connect(graph, wg_readable_open(graph, samples), wg_port_writable(graph, port),
                         error));
    TRY(DECLARE(ROUTE(LOGICAL, "left", "imu", "positive"), .retain_ns = WG_SECONDS(3600)));
    TRY(wg_edge_add(
        graph, samples, wg_port_writable(graph, port),
        &(wg_edge_spec_t){.middleware = WG_MIDDLEWARE({WG_STEP_VALIDATE, .that = "v > 0"})},
        error));

    TRY(DECLARE(ROUTE(BULK, "lidar", "left", "frame"), "a", sample, .retain_bytes = 1000000,
                .lazy = {true, .lease_ns = WG_SECONDS(600)}));
    wg_readable_t frames = wg_port_readable(graph, port);
    TRY(DECLARE(ROUTE(BULK, "lidar", "left", "points"), "b", .retain_bytes = 1000000));
    TRY(wg_graph_connect_payloads(graph, frames, wg_port_writable(graph, port), error));
#ifdef FAULT
    TRY(FAULT);
#endif
    return WG_OK;
}

static wg_status_t build(wg_graph_t *graph, wg_error_t *error)
{
    const wg_field_t fields[] = {{"t", WG_TYPE_F64}, {"v", WG_TYPE_I32}, {"who", WG_TYPE_STRING}};
    wg_schema_t *sample;
    TRY(wg_schema_create("Sample", 1, fields, 3, &sample, error));
    wg_status_t status = add_routes(graph, sample, error);
    wg_schema_release(sample);
    return status;
}

const wg_library_t wg_library = {WG_OPERATOR_ABI, .build = build};
