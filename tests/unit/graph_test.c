/* The typed API, through the installed headers alone. */
#include <wiregraph/runner.h>

#include <stdio.h>

#include "unit.h"

static wg_graph_t *graph;
static wg_schema_t *schema;
static wg_error_t error;
static wg_port_t input, output;

static wg_port_t declare(const char *stream, const wg_schema_t *type)
{
    wg_port_spec_t spec = {{WG_PLANE_READ, WG_LAYER_RAW, "rig", "imu", "", WG_VARIANT_META, 1},
                           .schema = type,
                           .time_field = type ? "t" : NULL};
    snprintf(spec.route.stream, sizeof spec.route.stream, "%s", stream);
    wg_port_t port;
    ck_assert_ok(wg_graph_declare(graph, &spec, &port, &error), error);
    return port;
}

static void set_up(void)
{
    static const wg_field_t FIELDS[] = {{"t", WG_TYPE_F64}, {"x", WG_TYPE_F64}};
    ck_assert_ok(wg_schema_create("Accel", 1, FIELDS, 2, &schema, &error), error);
    graph = wg_graph_create();
    input = declare("accel", schema);
    output = declare("second", NULL);
}

static void tear_down(void)
{
    wg_graph_destroy(graph);
    wg_schema_release(schema);
}

static wg_stream_t opened(void)
{
    return wg_readable_open(graph, wg_port_readable(graph, input));
}

static wg_status_t connect_output(wg_stream_t stream)
{
    return wg_graph_connect(graph, stream, wg_port_writable(graph, output), &error);
}

static wg_status_t write_sample(wg_runner_t *runner, wg_port_t port, double t, double x)
{
    return wg_runner_write(runner, wg_port_writable(graph, port),
                           &(wg_item_t){(wg_value_t[]){{.f = t}, {.f = x}}}, &error);
}

static void add_mean(void *sum, const wg_item_t *item, uint64_t missing)
{
    ck_assert_uint_eq(missing, 0);
    *(double *)sum += item->values[2].f;
}

START_TEST(a_typed_graph_runs_in_the_calling_program)
{
    wg_stream_t stream = wg_stream_filter(graph, opened(), &(wg_filter_spec_t){"x > 0"});
    stream = wg_stream_window(
        graph, stream,
        &(wg_window_spec_t){WG_ASSIGN({"mean", "mean(x)"}), .width_ns = WG_SECONDS(1)});
    ck_assert_ok(connect_output(stream), error);
    wg_readable_t seconds = wg_port_readable(graph, output);
    wg_port_spec_t described = wg_readable_describe(graph, seconds);
    ck_assert_int_eq(wg_schema_find(described.schema, "mean"), 2);
    ck_assert_uint_eq(described.taints, WG_DELIVERY_DROPPED);

    wg_runner_t *runner = wg_runner_create(graph);
    double sum = 0;
    wg_runner_watch(runner, seconds, add_mean, &sum);
    ck_assert_ptr_null(wg_runner_latest(runner, seconds));
    static const double SAMPLES[][2] = {{0.1, 1}, {0.2, -9}, {0.9, 3}, {1.5, 10}};
    for (size_t i = 0; i < 4; i++)
        ck_assert_ok(write_sample(runner, input, SAMPLES[i][0], SAMPLES[i][1]), error);
    wg_runner_run(runner, 0);
    ck_assert_double_eq(sum, 2);
    wg_runner_promise(runner, wg_port_writable(graph, input), WG_NEVER);
    wg_runner_run(runner, 0);
    ck_assert_double_eq(wg_runner_latest(runner, seconds)->values[2].f, 10);
    ck_assert_int_eq(write_sample(runner, output, 0, 0), WG_DENIED);
    wg_runner_destroy(runner);
}
END_TEST

START_TEST(a_meta_stream_has_no_payload)
{
    wg_stream_t meta = wg_readable_meta(graph, wg_port_readable(graph, input));
    ck_assert_ok(
        connect_output(wg_stream_filter(graph, meta, &(wg_filter_spec_t){"meta.time > 1"})), error);
    wg_runner_t *runner = wg_runner_create(graph);
    ck_assert_ok(write_sample(runner, input, 2, 5), error);
    ck_assert_ok(write_sample(runner, input, 0, 5), error);
    wg_runner_run(runner, 0);
    const wg_item_t *latest = wg_runner_latest(runner, wg_port_readable(graph, output));
    ck_assert_int_eq(latest->time_ns, WG_SECONDS(2));
    ck_assert_uint_eq(latest->payload.size, 0);
    wg_runner_destroy(runner);
}
END_TEST

static wg_status_t declare_repair(wg_setup_t *setup, const void *spec, wg_error_t *failure)
{
    (void)failure;
    setup->repairs = *(const wg_taints_t *)spec;
    setup->proof = setup->repairs == WG_TIME_UNKNOWN ? NULL : "it says so";
    return WG_OK;
}

static const wg_operator_t LAUNDER = {
    WG_OPERATOR_ABI,         "launder", NULL, sizeof(wg_taints_t), .validate = declare_repair,
    .process = wg_stage_emit};

START_TEST(a_repair_needs_a_proof_and_cannot_clear_an_absorbing_mark)
{
    static const wg_taints_t MARKS[] = {WG_TIME_UNKNOWN, WG_DET_NONREPLAYABLE};
    static const char *const MESSAGES[] = {"launder: it clears TIME_UNKNOWN and declares no proof",
                                           "launder: no operator can clear DET_NONREPLAYABLE"};
    ck_assert_int_eq(connect_output(wg_stream_apply(graph, opened(), &LAUNDER, &MARKS[_i])),
                     WG_INVALID);
    ck_assert_str_eq(error.message, MESSAGES[_i]);
}
END_TEST

START_TEST(a_port_has_one_source_and_no_cycle)
{
    ck_assert_ok(connect_output(opened()), error);
    if (_i) {
        ck_assert_int_eq(connect_output(opened()), WG_CONFLICT);
    } else {
        wg_stream_t back = wg_readable_open(graph, wg_port_readable(graph, output));
        ck_assert_int_eq(wg_graph_connect(graph, back, wg_port_writable(graph, input), &error),
                         WG_INVALID);
    }
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_typed_graph_runs_in_the_calling_program);
    tcase_add_test(cases, a_meta_stream_has_no_payload);
    tcase_add_loop_test(cases, a_repair_needs_a_proof_and_cannot_clear_an_absorbing_mark, 0, 2);
    tcase_add_loop_test(cases, a_port_has_one_source_and_no_cycle, 0, 2);
}
