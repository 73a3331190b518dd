/* A user operator, and a typed graph that uses it.
 *
 *     cc -shared -fPIC spikes.c -o libspikes.so */
#include <wiregraph/graph.h>

/* Passes a record whose value is at least `jump` above the last of its key. */
typedef struct {
    const char *value;
    double jump;
    const char *const *key;
} spikes_spec_t;

typedef struct {
    const wg_expression_t *value;
    const wg_key_t *key;
    double jump;
} config_t;

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spikes_spec_t *spec = untyped;
    if (spec->jump <= 0)
        return wg_setup_fail(setup, &spec->jump, error, "'jump' must be above 0");
    config_t *config = wg_setup_alloc(setup, sizeof *config);
    config->jump = spec->jump;
    setup->config = config;
    wg_status_t status = wg_setup_key(setup, &spec->key, &config->key, error);
    if (status != WG_OK)
        return status;
    return wg_setup_expression(setup, &spec->value, WG_TYPE_F64, &config->value, error);
}

/* What is in a cell survives crashes and reloads. */
static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_bytes_t key = wg_stage_key(stage, config->key, item, (wg_bytes_t){0});
    bool known = wg_cell_find(stage, key) != NULL;
    wg_cell_t *cell = wg_cell_put(stage, key, sizeof(double));
    if (!cell)
        return;
    double *last = cell->value, value = wg_expression_evaluate(config->value, item, NULL).f;
    if (known && value >= *last + config->jump)
        wg_stage_emit(stage, item);
    *last = value;
}

static const wg_operator_t spikes = {
    .abi = WG_OPERATOR_ABI,
    .name = "spikes",
    .parameters =
        (const wg_parameter_t[]){
            {"value", WG_PARAMETER_TEXT, offsetof(spikes_spec_t, value), WG_REQUIRED},
            {"jump", WG_PARAMETER_NUMBER, offsetof(spikes_spec_t, jump), WG_TUNING},
            {"key", WG_PARAMETER_NAMES, offsetof(spikes_spec_t, key)},
            {0},
        },
    .spec_size = sizeof(spikes_spec_t),
    .validate = validate,
    .process = process,
};

static const wg_route_t VIBRATION = {WG_PLANE_READ, WG_LAYER_RAW,    "lathe", "spindle",
                                     "vibration",   WG_VARIANT_META, 1};
static const wg_route_t MINUTE = {WG_PLANE_READ, WG_LAYER_LOGICAL, "lathe", "spindle",
                                  "minute",      WG_VARIANT_META,  1};

/* Counts the spikes of each spindle by the minute. */
static wg_status_t build(wg_graph_t *graph, wg_error_t *error)
{
    wg_port_t vibration, minute;
    wg_status_t status = wg_graph_find(graph, &VIBRATION, &vibration, error);
    if (status == WG_OK)
        status = wg_graph_declare(graph, &(wg_port_spec_t){MINUTE, .retain_bytes = 10000000},
                                  &minute, error);
    if (status != WG_OK)
        return status;

    wg_stream_t stream = wg_readable_open(graph, wg_port_readable(graph, vibration));
    stream = wg_stream_apply(graph, stream, &spikes, &(spikes_spec_t){"abs(g)", .jump = 2});
    stream = wg_stream_window(
        graph, stream,
        &(wg_window_spec_t){WG_ASSIGN({"spikes", "count"}), .width_ns = WG_SECONDS(60)});
    return wg_graph_connect(graph, stream, wg_port_writable(graph, minute), error);
}

const wg_library_t wg_library = {WG_OPERATOR_ABI, (const wg_operator_t *const[]){&spikes, NULL},
                                 build};
