/* Tumbling, sliding and session windows. Each open window of each key is one cell, due at the
 * window's end. Sessions take their records sorted, so that two never have to be merged. */
#include "core/base/text.h"
#include "core/operators/summary.h"

enum { OVERLAP_MAX = 1000, BOUNDS = 2 };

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
    setup->state_bytes = sizeof(doubt_t);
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
    ((doubt_t *)stage->state)->until_ns = WG_NO_TIME;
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

static void add(wg_stage_t *stage, const wg_item_t *item, int64_t name, bounds_t extent)
{
    const config_t *config = stage->config;
    wg_cell_t *cell = wg_cell_put(stage, wg_stage_key(stage, config->key, item, WG_KEY(name)),
                                  sizeof(bounds_t) + config->plan.bytes);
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
    wg_summary_add(&config->plan, summary, item);
    if (bounds->start_ns <= ((const doubt_t *)stage->state)->until_ns)
        summary->taints |= WG_DELIVERY_DROPPED;

    uint64_t trigger = config->spec->trigger_records;
    if (trigger && summary->count % trigger == 0) {
        emit(stage, cell, false);
        if (config->spec->after_trigger == WG_DISCARD)
            memset(summary, 0, config->plan.bytes);
    }
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    const spec_t *spec = config->spec;
    doubt_t *doubt = stage->state;
    if (doubt->pending)
        *doubt = (doubt_t){item->time_ns + spec->timing.lateness_ns};
    if (spec->gap_ns) {
        add(stage, item, 0, (bounds_t){item->time_ns, item->time_ns + spec->gap_ns});
        return;
    }

    int64_t watermark_ns = wg_stage_watermark(stage);
    int64_t start_ns = wg_time_floor(item->time_ns, config->slide_ns);
    for (; start_ns + spec->width_ns > item->time_ns; start_ns -= config->slide_ns) {
        if (start_ns + spec->width_ns <= watermark_ns) {
            wg_stage_late(stage, item);
            return;
        }
        add(stage, item, start_ns, (bounds_t){start_ns, start_ns + spec->width_ns});
    }
}

static void close_window(wg_stage_t *stage, const wg_cell_t *cell)
{
    if (summary_of(cell)->count)
        emit(stage, cell, true);
}

static void gap(wg_stage_t *stage)
{
    doubt_t *doubt = stage->state;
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
    .save = save,
    .restore = restore,
};
