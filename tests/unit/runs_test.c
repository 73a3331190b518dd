/* Runs (core/graph/run.h) against single records: the same bytes must come out, with the same
 * lineage, gaps and figures. A batch of one record is never a run. */
#include <math.h>

#include "core/graph/pipeline.h"
#include "node/engine/plan.h"
#include "unit.h"

enum { SEEDS = 12, RECORDS = 3000, LONG_KEY = 900 };

#define MEASURES                                                                                   \
    "aggregate: {n: count, c: count(x > 0), s: sum(x), w: sum(i), m: mean(x), mi: mean(i), "       \
    "lo: min(x), hi: max(x), li: min(i), d: stddev(x), f: first(x), l: last(i)}"

static const char *const CHAINS[] = {
    "[{window: {width: 100ms, " MEASURES "}}]",
    "[{filter: x >= 0}, {map: {k: k, i: 7, x: x * 1.8 + 32}}, {window: {width: 70ms, slide: 30ms, "
    "lateness: 40ms, late: read.raw.a.a.late, " MEASURES "}}]",
    "[{filter: t % 3 > 0 and (i < 0 or not name == '')}, {window: {width: 50ms, key: [name], "
    "lateness: 5ms, " MEASURES "}}]",
    "[{set: {x: 'if(i > 0, sqrt(abs(x)) / y, min(x, len(name)) - 1)'}}, {window: {width: 2s, "
    "slide: 20ms, key: [k, name], budget: 400kB, " MEASURES "}}]",
    "[{window: {width: 40ms, key: [], aggregate: {x: mean(x - y), i: max(i)}}}, "
    "{window: {width: 200ms, " MEASURES "}}]",
    "[{filter: meta.time_ns % 2000000 == 0}, {window: {width: 90ms, " MEASURES "}}]",
};

static uint64_t below(uint64_t *random, uint64_t bound)
{
    return wg_random_next(random) % bound;
}

/* Mostly sound and in order. */
static wg_record_t draw(uint64_t *random, const wg_schema_t *schema, int64_t *now_ms,
                        wg_buffer_t *payload)
{
    static const char NAMES[LONG_KEY + 4] = "abc";
    *now_ms += (int64_t)(below(random, 300) ? below(random, 2) : below(random, 200));
    int64_t t = *now_ms - (int64_t)(below(random, 40) ? 0 : below(random, 90));
    double x = below(random, 500) ? (double)below(random, 2000) / 7 - 30 : NAN;
    wg_value_t values[] = {
        {.i = t},
        {.u = below(random, 90) << below(random, 2) * 20},
        {.bytes = wg_bytes(NAMES, below(random, 4) + below(random, 2) * LONG_KEY)},
        {.f = x},
        {.f = (double)below(random, 9)},
        {.i = (int64_t)below(random, 11) - 5}};
    payload->size = 0;
    wg_schema_encode(schema, values, payload);
    if (!below(random, 50))
        wg_pb_varint(payload, below(random, 2) ? 2 : 30, 5); /* A repeated or unknown field. */
    payload->size -= payload->size && !below(random, 100);

    wg_record_t record = wg_record(wg_buffer_bytes(payload));
    record.logical_ns = below(random, 200) ? WG_MS(t) : WG_NO_TIME;
    record.taints = record.logical_ns == WG_NO_TIME ? WG_TIME_UNKNOWN
                    : below(random, 150)            ? 0
                                                    : WG_TRUST_UNVERIFIED;
    return record;
}

static void push(wg_pipeline_t *pipeline, wg_batch_t *batch, uint64_t *offset)
{
    if (!batch)
        return;
    batch->at = (wg_cursor_t){1, *offset};
    *offset += batch->count;
    wg_pipeline_push(pipeline, 0, batch);
    wg_batch_release(batch);
}

/* All that comes of the seed's records, in batches of up to `longest`. */
static wg_buffer_t play(const wg_flow_t *flow, uint64_t seed, uint64_t longest)
{
    wg_pipeline_t *pipeline = wg_pipeline_create(flow, true, 0);
    wg_builder_t builder = {0};
    wg_buffer_t payload = {0}, out = {0};
    uint64_t random = seed, cuts = seed, offset = 0;
    int64_t now_ms = -500;
    for (uint64_t i = 0; i < RECORDS; i++) {
        wg_record_t record = draw(&random, flow->schema, &now_ms, &payload);
        wg_builder_add(&builder, &record);
        if (seed % 2)
            wg_builder_parents(&builder, (wg_parents_t){{99, {1, 3 * i}}, 1});
        bool gap = !below(&random, 1000);
        if (gap || !below(&cuts, longest))
            push(pipeline, wg_builder_finish(&builder), &offset);
        if (gap)
            push(pipeline, wg_batch_create_gap((wg_cursor_t){0}, 1, (wg_gap_t){WG_GAP_LINK, 1}),
                 &offset);
    }
    push(pipeline, wg_builder_finish(&builder), &offset);
    wg_buffer_printf(&out, "%lld", (long long)wg_pipeline_watermark(pipeline, 0));
    wg_pipeline_promise(pipeline, 0, WG_SECONDS(1000));

    for (size_t i = 0; i < flow->outputs.count; i++) {
        for (wg_batch_t *batch; (batch = wg_pipeline_take(pipeline, i)); wg_batch_release(batch)) {
            wg_buffer_printf(&out, "%d %llu", batch->gap.cause,
                             (unsigned long long)batch->gap.missing);
            wg_buffer_append(&out, batch->columns.data, batch->columns.size);
        }
    }
    for (size_t i = 0; i < flow->steps.count; i++) {
        wg_step_facts_t facts = wg_pipeline_facts(pipeline, i);
        uint64_t figures[] = {facts.records_in, facts.records_out, facts.late, facts.refused};
        ck_assert_uint_gt(facts.records_out, 5);
        wg_buffer_append(&out, figures, sizeof figures);
    }
    wg_builder_free(&builder);
    wg_buffer_free(&payload);
    wg_pipeline_destroy(pipeline);
    return out;
}

START_TEST(runs_give_what_single_records_give)
{
    wg_buffer_t text = {0};
    wg_buffer_printf(&text,
                     "nodes: {a: {}}\nroutes:\n"
                     "  read.raw.a.a.in: {time: {field: t, unit: ms}, key: k,\n"
                     "    schema: {t: i64, k: u32, name: string, x: f64, y: f32, i: i32}}\n"
                     "  read.raw.a.a.out: {from: read.raw.a.a.in, ops: %s}\n",
                     CHAINS[_i]);
    wg_deployment_t *deployment;
    wg_error_t error;
    ck_assert_ok(wg_deployment_parse("test", wg_buffer_bytes(&text), &deployment, &error), error);
    const wg_engine_plan_t *plan = wg_deployment_config(deployment, &wg_engine_service);
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        wg_buffer_t singly = play(plan->graph->flows.items[0], seed, 1);
        wg_buffer_t together = play(plan->graph->flows.items[0], seed, 20 * seed);
        ck_assert_msg(wg_bytes_equal(wg_buffer_bytes(&singly), wg_buffer_bytes(&together)),
                      "seed %d differs", (int)seed);
        wg_buffer_free(&singly);
        wg_buffer_free(&together);
    }
    wg_deployment_release(deployment);
    wg_buffer_free(&text);
}
END_TEST

START_TEST(varints_of_every_length_are_read_back)
{
    uint64_t random = 1;
    for (int i = 0; i < 20000; i++) {
        uint64_t value = wg_random_next(&random) >> i % 64, read;
        uint8_t bytes[2 * WG_VARINT_MAX];
        memset(bytes, (int)below(&random, 256), sizeof bytes);
        size_t size = (size_t)(wg_varint_store(bytes, value) - bytes);
        size_t after = below(&random, WG_VARINT_MAX);
        wg_bytes_t cut = wg_bytes(bytes, size - 1), whole = wg_bytes(bytes, size + after);
        ck_assert(!wg_varint_take(&cut, &read));
        ck_assert(wg_varint_take(&whole, &read) && read == value && whole.size == after);
    }
}
END_TEST

void wg_test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, runs_give_what_single_records_give, 0, WG_COUNT(CHAINS));
    tcase_add_test(cases, varints_of_every_length_are_read_back);
}
