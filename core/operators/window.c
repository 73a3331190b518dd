/* Tumbling, sliding and session windows. Each open window of each key is one cell, due at the
 * window's end. Sessions take their records sorted, so that two never have to be merged.
 *
 * With many keys, the cost of a record is the wait for its cell to reach the cache. So a record
 * first spends a few turns in a queue, while its cell is fetched. */
#include "core/base/text.h"
#include "core/operators/summary.h"

enum { OVERLAP_MAX = 1000, BOUNDS = 2, CACHED_CELLS = 256, QUEUED_MAX = 8, QUEUED_KEY_MAX = 64 };

typedef wg_window_spec_t spec_t;

typedef struct {
    const spec_t *spec;
    const wg_key_t *key;
    int64_t slide_ns;
    wg_summary_plan_t plan;
} config_t;

/* A cell holds this and then a wg_summary_t. Its key begins with `start_ns`, or 0 for a session. */
typedef struct {
    int64_t start_ns, end_ns;
} bounds_t;

/* Which windows a gap may have taken records from. */
typedef struct {
    int64_t until_ns; /* Those that start no later. */
    int64_t pending;  /* The record after the gap has yet to tell. */
} doubt_t;

typedef struct {
    bounds_t extent;
    size_t key_size;
    uint8_t key[QUEUED_KEY_MAX];
    wg_sample_t sample;
} queued_t;

typedef struct {
    doubt_t doubt; /* Only this is saved. */
    /* A cell is due then. The queue is settled before it goes, so a window that ends no earlier
     * cannot close while it has a record in the queue. */
    int64_t scheduled_ns;
    int64_t newest_start_ns; /* Spares most records a division. */
    size_t first, end;
    queued_t queue[QUEUED_MAX];
} state_t;

static wg_status_t check_extent(wg_setup_t *setup, const spec_t *spec, wg_error_t *error)
{
    if (!spec->width_ns == !spec->gap_ns)
        return wg_setup_fail(setup, NULL, error,
                             "give either a 'width', or for sessions a 'gap', such as 1s");
    if (spec->slide_ns > spec->width_ns)
        return wg_setup_fail(setup, &spec->slide_ns, error,
                             "'slide' needs a 'width' at least as long, or records would be lost");
    if (spec->slide_ns && spec->width_ns / spec->slide_ns > OVERLAP_MAX)
        return wg_setup_fail(setup, &spec->slide_ns, error,
                             "a record may be in at most %d windows; slide further", OVERLAP_MAX);
    if (spec->after_trigger && !spec->trigger_records)
        return wg_setup_fail(setup, &spec->after_trigger, error, "there is no 'trigger'");
    return WG_OK;
}

static void explain(wg_setup_t *setup, const config_t *config)
{
    const spec_t *spec = config->spec;
    wg_setup_explain(setup, "window", "%s of %s, in %s time",
                     spec->gap_ns                        ? "sessions with a gap"
                     : config->slide_ns < spec->width_ns ? "sliding"
                                                         : "tumbling",
                     wg_duration_text(spec->width_ns + spec->gap_ns).text,
                     wg_time_basis_names[spec->timing.basis != WG_EVENT_TIME]);
    wg_setup_explain(setup, "key", "%s", wg_key_text(wg_setup_step(setup)->graph, config->key));
    wg_setup_explain(setup, "trigger", "the watermark%s; lateness %s",
                     spec->trigger_records ? " and a count" : "",
                     wg_duration_text(spec->timing.lateness_ns).text);
}

static wg_status_t validate(wg_setup_t *setup, const void *untyped, wg_error_t *error)
{
    const spec_t *spec = untyped;
    WG_TRY(check_extent(setup, spec, error));
    config_t *config = wg_setup_alloc(setup, sizeof *config);
    config->spec = spec;
    config->slide_ns = spec->slide_ns ? spec->slide_ns : spec->width_ns;
    setup->config = config;
    setup->state_bytes = sizeof(state_t);
    setup->may_add = WG_DELIVERY_DROPPED;
    WG_TRY(wg_setup_keying(setup, &spec->keying, &config->key, error));
    WG_TRY(wg_setup_timing(setup, &spec->timing, spec->gap_ns ? WG_SORTED : WG_WATERMARKED, error));

    wg_row_t output = {.count = config->key->count};
    memcpy(output.fields, config->key->fields, sizeof config->key->fields);
    WG_TRY(wg_row_declare(&output, "window_start", WG_TYPE_F64, error));
    WG_TRY(wg_row_declare(&output, "window_end", WG_TYPE_F64, error));
    WG_TRY(wg_summary_plan(setup, &spec->aggregate, &config->plan, &output, error));
    if (spec->trigger_records)
        WG_TRY(wg_row_declare(&output, "final", WG_TYPE_BOOL, error));
    explain(setup, config);
    return wg_setup_output(setup, output.fields, output.count, error);
}

static void start(wg_stage_t *stage)
{
    state_t *state = stage->state;
    state->doubt.until_ns = state->scheduled_ns = WG_NO_TIME;
}

static wg_summary_t *summary_of(const wg_cell_t *cell)
{
    return (wg_summary_t *)((bounds_t *)cell->value + 1);
}

static void emit(wg_stage_t *stage, const wg_cell_t *cell, bool final)
{
    const config_t *config = stage->config;
    const bounds_t *bounds = cell->value;
    wg_value_t values[WG_FIELDS_MAX], *next = values + config->key->count;
    /* The last instant of the window, so that a wider window takes it in; an early result is
     * stamped so that the output stays in order. */
    wg_item_t result = {values,
                        .time_ns = final ? bounds->end_ns - 1
                                         : WG_MAX(bounds->start_ns, wg_stage_watermark(stage)),
                        .device_ns = WG_NO_TIME, .ingest_ns = WG_NO_TIME};
    wg_key_restore(config->key,
                   wg_bytes(cell->key.data + sizeof(int64_t), cell->key.size - sizeof(int64_t)),
                   values, &result);
    next[0].f = (double)bounds->start_ns / 1e9;
    next[1].f = (double)bounds->end_ns / 1e9;
    wg_summary_read(&config->plan, summary_of(cell), next + BOUNDS, &result);
    if (config->spec->trigger_records)
        next[BOUNDS + config->plan.count].u = final;
    wg_stage_emit(stage, &result);
}

static void add(wg_stage_t *stage, wg_bytes_t key, bounds_t extent, const wg_sample_t *sample)
{
    const config_t *config = stage->config;
    state_t *state = stage->state;
    wg_cell_t *cell = wg_cell_put(stage, key, sizeof(bounds_t) + config->plan.bytes);
    if (!cell)
        return;
    bounds_t *bounds = cell->value;
    if (bounds->start_ns == bounds->end_ns)
        bounds->start_ns = bounds->end_ns = extent.start_ns;
    if (bounds->end_ns != extent.end_ns) {
        bounds->end_ns = extent.end_ns;
        wg_cell_schedule(stage, cell, extent.end_ns);
    }
    wg_summary_t *summary = summary_of(cell);
    wg_summary_add(&config->plan, summary, sample);
    if (bounds->start_ns <= state->doubt.until_ns)
        summary->taints |= WG_DELIVERY_DROPPED;

    uint64_t trigger = config->spec->trigger_records;
    if (trigger && summary->count % trigger == 0) {
        emit(stage, cell, false);
        if (config->spec->after_trigger == WG_DISCARD)
            memset(summary, 0, config->plan.bytes);
    }
}

static void add_first_queued(wg_stage_t *stage)
{
    state_t *state = stage->state;
    const queued_t *queued = &state->queue[state->first++ % QUEUED_MAX];
    add(stage, wg_bytes(queued->key, queued->key_size), queued->extent, &queued->sample);
}

static void settle(wg_stage_t *stage)
{
    for (const state_t *state = stage->state; state->first != state->end;)
        add_first_queued(stage);
}

static void add_now(wg_stage_t *stage, wg_bytes_t key, bounds_t extent, const wg_item_t *item)
{
    wg_sample_t sample;
    wg_summary_sample(&((const config_t *)stage->config)->plan, item, &sample);
    settle(stage);
    add(stage, key, extent, &sample);
}

static void add_soon(wg_stage_t *stage, wg_bytes_t key, bounds_t extent, const wg_item_t *item)
{
    state_t *state = stage->state;
    if (state->end - state->first == QUEUED_MAX) {
        add_first_queued(stage);
        const queued_t *halfway = &state->queue[(state->first + QUEUED_MAX / 2) % QUEUED_MAX];
        wg_cell_expect(stage, wg_bytes(halfway->key, halfway->key_size), true);
    }
    wg_cell_expect(stage, key, false);
    queued_t *queued = &state->queue[state->end++ % QUEUED_MAX];
    queued->extent = extent;
    queued->key_size = key.size;
    memcpy(queued->key, key.data, key.size);
    wg_summary_sample(&((const config_t *)stage->config)->plan, item, &queued->sample);
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    const spec_t *spec = config->spec;
    state_t *state = stage->state;
    if (state->doubt.pending)
        state->doubt = (doubt_t){item->time_ns + spec->timing.lateness_ns};
    int64_t start_ns = 0;
    if (spec->gap_ns) {
        add_now(stage, wg_stage_key(stage, config->key, item, WG_KEY(start_ns)),
                (bounds_t){item->time_ns, item->time_ns + spec->gap_ns}, item);
        return;
    }

    if ((uint64_t)item->time_ns - (uint64_t)state->newest_start_ns >= (uint64_t)config->slide_ns)
        state->newest_start_ns = wg_time_floor(item->time_ns, config->slide_ns);
    int64_t watermark_ns = wg_stage_watermark(stage);
    for (start_ns = state->newest_start_ns; start_ns + spec->width_ns > item->time_ns;
         start_ns -= config->slide_ns) {
        bounds_t extent = {start_ns, start_ns + spec->width_ns};
        if (extent.end_ns <= watermark_ns) {
            wg_stage_late(stage, item);
            return;
        }
        wg_bytes_t key = wg_stage_key(stage, config->key, item, WG_KEY(start_ns));
        bool queues = wg_cell_count(stage) > CACHED_CELLS && key.size <= QUEUED_KEY_MAX &&
                      !spec->trigger_records;
        if (queues && state->scheduled_ns > watermark_ns && state->scheduled_ns <= extent.end_ns) {
            add_soon(stage, key, extent, item);
            continue;
        }
        add_now(stage, key, extent, item);
        if (queues && wg_cell_find(stage, key))
            state->scheduled_ns = extent.end_ns;
    }
}

static void close_window(wg_stage_t *stage, const wg_cell_t *cell)
{
    if (summary_of(cell)->count)
        emit(stage, cell, true);
}

static void gap(wg_stage_t *stage)
{
    doubt_t *doubt = &((state_t *)stage->state)->doubt;
    for (const wg_cell_t *cell = NULL; !doubt->pending && (cell = wg_cell_next(stage, cell));)
        summary_of(wg_cell_put(stage, cell->key, cell->size))->taints |= WG_DELIVERY_DROPPED;
    doubt->pending = true;
}

static void save(wg_stage_t *stage)
{
    wg_stage_save(stage, stage->state, sizeof(doubt_t));
}

static bool restore(wg_stage_t *stage, wg_bytes_t saved)
{
    return saved.size == sizeof(doubt_t) && memcpy(stage->state, saved.data, saved.size);
}

const wg_operator_t wg_op_window = {
    WG_OPERATOR_ABI,
    "window",
    (const wg_parameter_t[]){
        WG_PARAMETER("aggregate", ASSIGNMENTS, aggregate, WG_REQUIRED),
        WG_PARAMETER("width", DURATION, width_ns, 0),
        WG_PARAMETER("slide", DURATION, slide_ns, 0),
        WG_PARAMETER("gap", DURATION, gap_ns, 0),
        WG_PARAMETER("trigger", COUNT, trigger_records, WG_TUNING),
        WG_PARAMETER("after_trigger", CHOICE, after_trigger, WG_TUNING,
                     WG_NAMES("accumulate", "discard")),
        WG_KEYING_PARAMETERS,
        WG_TIMING_PARAMETERS(timing),
        {0},
    },
    sizeof(spec_t),
    .validate = validate,
    .start = start,
    .process = process,
    .timer = close_window,
    .gap = gap,
    .settle = settle,
    .save = save,
    .restore = restore,
};
