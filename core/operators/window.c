/* Tumbling, sliding and session windows. Each open window of each key is one cell, due at the
 * window's end. Sessions take their records sorted, so that two never have to be merged. */
#include "core/base/text.h"
#include "core/operators/summary.h"

enum { OVERLAP_MAX = 1000, BOUNDS = 2, KEYS_MAX_BYTES = 16 << 10 };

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
    doubt_t doubt;           /* Only this is saved. */
    int64_t newest_start_ns; /* Spares most records a division. */
    wg_buffer_t keys;
} state_t;

static const wg_shortcut_t SHORTCUT;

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
    config_t *config = wg_setup_config(setup, sizeof *config);
    config->spec = spec;
    config->slide_ns = spec->slide_ns ? spec->slide_ns : spec->width_ns;
    setup->state_bytes = sizeof(state_t);
    setup->may_add = WG_DELIVERY_DROPPED;
    WG_TRY(wg_setup_keying(setup, &spec->keying, &config->key, error));
    WG_TRY(wg_setup_timing(setup, &spec->timing, spec->gap_ns ? WG_SORTED : WG_WATERMARKED, error));
    if (!spec->gap_ns && !spec->trigger_records && spec->timing.basis == WG_EVENT_TIME)
        wg_setup_step(setup)->shortcut = &SHORTCUT;

    wg_row_t output = wg_row_of_key(config->key);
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
    ((state_t *)stage->state)->doubt.until_ns = WG_NO_TIME;
}

static void stop(wg_stage_t *stage)
{
    wg_buffer_free(&((state_t *)stage->state)->keys);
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

/* Makes the cell cover the extent, and gives its summary. */
static inline wg_summary_t *extend(wg_stage_t *stage, wg_cell_t *cell, bounds_t extent)
{
    bounds_t *bounds = cell->value;
    if (bounds->start_ns == bounds->end_ns)
        bounds->start_ns = bounds->end_ns = extent.start_ns;
    if (bounds->end_ns != extent.end_ns) {
        bounds->end_ns = extent.end_ns;
        wg_cell_schedule(stage, cell, extent.end_ns);
    }
    if (bounds->start_ns <= ((const state_t *)stage->state)->doubt.until_ns)
        summary_of(cell)->taints |= WG_DELIVERY_DROPPED;
    return summary_of(cell);
}

static void add(wg_stage_t *stage, int64_t prefix, bounds_t extent, const wg_item_t *item)
{
    const config_t *config = stage->config;
    wg_cell_t *cell = wg_cell_put(stage, wg_stage_key(stage, config->key, item, WG_KEY(prefix)),
                                  sizeof(bounds_t) + config->plan.bytes);
    if (!cell)
        return;
    wg_summary_t *summary = extend(stage, cell, extent);
    wg_summary_add(&config->plan, summary, item);
    uint64_t trigger = config->spec->trigger_records;
    if (trigger && summary->count % trigger == 0) {
        emit(stage, cell, false);
        if (config->spec->after_trigger == WG_DISCARD)
            memset(summary, 0, config->plan.bytes);
    }
}

static void end_doubt(wg_stage_t *stage, int64_t time_ns)
{
    const config_t *config = stage->config;
    state_t *state = stage->state;
    if (state->doubt.pending)
        state->doubt = (doubt_t){time_ns + config->spec->timing.lateness_ns};
}

/* The start of the last window that holds the time. */
static inline int64_t newest_start(wg_stage_t *stage, int64_t time_ns)
{
    int64_t slide_ns = ((const config_t *)stage->config)->slide_ns;
    state_t *state = stage->state;
    if ((uint64_t)time_ns - (uint64_t)state->newest_start_ns >= (uint64_t)slide_ns)
        state->newest_start_ns = wg_time_floor(time_ns, slide_ns);
    return state->newest_start_ns;
}

static void process(wg_stage_t *stage, const wg_item_t *item)
{
    const config_t *config = stage->config;
    const spec_t *spec = config->spec;
    end_doubt(stage, item->time_ns);
    if (spec->gap_ns) {
        add(stage, 0, (bounds_t){item->time_ns, item->time_ns + spec->gap_ns}, item);
        return;
    }
    int64_t watermark_ns = wg_stage_watermark(stage);
    for (int64_t start_ns = newest_start(stage, item->time_ns);
         start_ns + spec->width_ns > item->time_ns; start_ns -= config->slide_ns) {
        if (start_ns + spec->width_ns <= watermark_ns) {
            wg_stage_late(stage, item);
            return;
        }
        add(stage, start_ns, (bounds_t){start_ns, start_ns + spec->width_ns}, item);
    }
}

static wg_time_range_t calm(wg_stage_t *stage, int64_t watermark_ns)
{
    const config_t *config = stage->config;
    int64_t width_ns = config->spec->width_ns;
    int64_t last_end_ns = wg_time_floor(watermark_ns - width_ns, config->slide_ns) + width_ns;
    return (wg_time_range_t){last_end_ns, last_end_ns + config->slide_ns};
}

static size_t count_columns(const void *config)
{
    return wg_summary_columns(&((const config_t *)config)->plan);
}

/* Rows of a run, each with one of its windows. */
typedef struct {
    size_t count;
    uint8_t rows[WG_RUN_MAX];
    int64_t words[WG_RUN_MAX][2]; /* The window's start, and the key if that is one number. */
} entries_t;

/* Gives the entries from `from` on their cells' keys, and returns where it stopped. */
static size_t make_keys(wg_stage_t *stage, const wg_run_t *run, entries_t *entries, size_t from,
                        wg_bytes_t *keys)
{
    const wg_key_t *key = ((const config_t *)stage->config)->key;
    size_t end = entries->count;
    if (!key->opaque && key->count == 1 && !wg_type_is_text(key->fields[0].type)) {
        wg_field_column_t column = run->table.fields[key->indexes[0]];
        for (size_t i = from; i < end; i++) {
            entries->words[i][1] = wg_column_at(column, entries->rows[i]).i;
            keys[i] = wg_bytes(entries->words[i], sizeof entries->words[i]);
        }
        return end;
    }
    wg_buffer_t *buffer = &((state_t *)stage->state)->keys;
    wg_value_t values[WG_FIELDS_MAX];
    wg_item_t item = {values};
    buffer->size = 0;
    for (end = from; end < entries->count && buffer->size < KEYS_MAX_BYTES; end++) {
        size_t row = entries->rows[end], before = buffer->size;
        item.key = run->keys[row];
        for (size_t k = 0; k < key->count; k++)
            values[key->indexes[k]] = wg_column_at(run->table.fields[key->indexes[k]], row);
        wg_buffer_append(buffer, entries->words[end], sizeof(int64_t));
        wg_key_append(key, &item, buffer);
        keys[end].size = buffer->size - before;
    }
    for (size_t i = from, at = 0; i < end; at += keys[i++].size)
        keys[i].data = buffer->data + at;
    return end;
}

static void add_entries(wg_stage_t *stage, const wg_run_t *run, const wg_field_column_t *arguments,
                        entries_t *entries)
{
    const config_t *config = stage->config;
    wg_bytes_t keys[WG_RUN_MAX];
    wg_cell_t *cells[WG_RUN_MAX];
    for (size_t from = 0, end; from < entries->count; from = end) {
        end = make_keys(stage, run, entries, from, keys);
        wg_cell_put_each(stage, keys + from, end - from, sizeof(bounds_t) + config->plan.bytes,
                         cells + from);
    }
    wg_summary_t *summaries[WG_RUN_MAX];
    uint8_t rows[WG_RUN_MAX];
    size_t count = 0;
    int64_t width_ns = config->spec->width_ns;
    for (size_t i = 0, end = entries->count; i < end; i++) {
        int64_t start_ns = entries->words[i][0];
        if (!cells[i])
            continue;
        summaries[count] = extend(stage, cells[i], (bounds_t){start_ns, start_ns + width_ns});
        rows[count++] = entries->rows[i];
    }
    wg_summary_add_each(&config->plan, run, arguments, summaries, rows, count);
    entries->count = 0;
}

static void absorb(wg_stage_t *stage, wg_run_t *run)
{
    const config_t *config = stage->config;
    int64_t width_ns = config->spec->width_ns, slide_ns = config->slide_ns;
    wg_field_column_t arguments[WG_FIELDS_MAX];
    wg_summary_arguments(&config->plan, &run->table, arguments);
    end_doubt(stage, run->time_ns[run->table.rows[0]]);

    entries_t entries;
    entries.count = 0;
    for (size_t i = 0; i < run->table.count; i++) {
        uint8_t row = run->table.rows[i];
        int64_t time_ns = run->time_ns[row];
        for (int64_t start_ns = newest_start(stage, time_ns); start_ns + width_ns > time_ns;
             start_ns -= slide_ns) {
            entries.rows[entries.count] = row;
            entries.words[entries.count++][0] = start_ns;
            if (entries.count == WG_RUN_MAX)
                add_entries(stage, run, arguments, &entries);
        }
    }
    add_entries(stage, run, arguments, &entries);
}

static const wg_shortcut_t SHORTCUT = {count_columns, .calm = calm, .absorb = absorb};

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
    .save = save,
    .restore = restore,
    .stop = stop,
};
