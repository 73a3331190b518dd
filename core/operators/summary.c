#include "core/operators/summary.h"

#include <math.h>

#include "core/base/text.h"

static const char *const NAMES[] = {"count", "sum",    "mean",  "min",
                                    "max",   "stddev", "first", "last"};

static wg_status_t find_statistic(const char *name, wg_statistic_t *statistic, wg_error_t *error)
{
    wg_suggestion_t suggestion = {.typed = name};
    for (*statistic = 0; *statistic < WG_COUNT(NAMES); ++*statistic) {
        if (strcmp(NAMES[*statistic], name) == 0)
            return WG_OK;
        wg_suggestion_offer(&suggestion, NAMES[*statistic]);
    }
    if (suggestion.nearest)
        return wg_fail(error, WG_INVALID, "there is no aggregate '%s'; did you mean '%s'?", name,
                       suggestion.nearest);
    return wg_fail(error, WG_INVALID,
                   "there is no aggregate '%.40s'; use count, or sum, mean, min, max, stddev, "
                   "first or last of an expression",
                   name);
}

/* True if the bracket that begins the text closes at its end. */
static bool is_bracketed(const char *text)
{
    size_t depth = 0;
    char quote = 0;
    for (const char *at = text; *at; at++) {
        if (quote || *at == '"' || *at == '\'')
            quote = quote == *at ? 0 : quote ? quote : *at;
        else if (*at == '(')
            depth++;
        else if (!depth || (*at == ')' && !--depth))
            return at > text && !at[1 + strspn(at + 1, " ")];
    }
    return false;
}

static wg_status_t parse_measure(wg_setup_t *setup, const char *text, struct wg_measure *measure,
                                 wg_error_t *error)
{
    wg_arena_t *arena = &wg_setup_step(setup)->graph->arena;
    size_t size = strcspn(text, "( ");
    const char *name = wg_arena_copy(arena, text, size);
    WG_TRY(find_statistic(name, &measure->statistic, error));
    const char *argument = text + size + strspn(text + size, " ");
    bool counts = measure->statistic == WG_COUNT_OF;
    if (counts && (!argument[0] || strcmp(argument, "()") == 0))
        return WG_OK;
    if (!is_bracketed(argument))
        return wg_fail(error, WG_INVALID,
                       "write %s(expression) and nothing more; a later map can work on the result",
                       name);

    wg_expression_spec_t spec = {.record.schema = setup->input, .type = counts ? WG_TYPE_BOOL : 0};
    WG_TRY(wg_expression_compile(arena, argument, &spec, &measure->argument, error));
    measure->type = wg_expression_type(measure->argument);
    if (wg_type_is_text(measure->type))
        return wg_fail(error, WG_INVALID, "%s takes a number or a bool, not %s", name,
                       wg_type_name(measure->type));
    return WG_OK;
}

static wg_type_t result_type(const struct wg_measure *measure)
{
    switch (measure->statistic) {
    case WG_COUNT_OF:
        return WG_TYPE_U64;
    case WG_SUM_OF:
        return wg_type_is_float(measure->type)    ? WG_TYPE_F64
               : wg_type_is_signed(measure->type) ? WG_TYPE_I64
                                                  : WG_TYPE_U64;
    case WG_MEAN_OF:
    case WG_STDDEV_OF:
        return WG_TYPE_F64;
    default:
        return measure->type;
    }
}

wg_status_t wg_summary_plan(wg_setup_t *setup, const wg_assignment_t *const *member,
                            wg_summary_plan_t *plan, wg_row_t *output, wg_error_t *error)
{
    for (const wg_assignment_t *at = *member; at->name; at++) {
        struct wg_measure measure = {.word = plan->words};
        wg_status_t status = parse_measure(setup, at->expression, &measure, error);
        if (status == WG_OK)
            status = wg_row_declare(output, at->name, result_type(&measure), error);
        WG_TRY(wg_setup_blame(setup, member, at->name, status));
        plan->measures[plan->count++] = measure;
        plan->words += measure.statistic == WG_STDDEV_OF ? 2 : measure.argument != NULL;
        wg_setup_depend(setup, wg_type_is_float(measure.type));
    }
    plan->bytes =
        sizeof(wg_summary_t) + plan->words * sizeof(union wg_word) + sizeof(wg_ancestry_t);
    return WG_OK;
}

/* A NaN is never less or greater, so it is an extreme only while it is alone. */
static inline bool replaces(wg_type_t type, bool least, wg_value_t value, union wg_word extreme)
{
    if (wg_type_is_float(type))
        return (least ? value.f < extreme.f : value.f > extreme.f) || isnan(extreme.f);
    return (wg_type_is_signed(type) ? value.i < extreme.i : value.u < extreme.u) == least;
}

static inline double number_of(wg_type_t type, wg_value_t value)
{
    return wg_type_is_float(type) ? value.f : wg_value_number(type, value);
}

/* Welford's method, which does not lose the spread of large values. */
static void add_spread(union wg_word *words, uint64_t count, double sample)
{
    double distance = sample - words[0].f;
    words[0].f += distance / (double)count;
    words[1].f += distance * (sample - words[0].f);
}

/* Where a record stands among those of its summary so far. */
typedef struct {
    uint64_t count; /* With it. */
    bool first, last;
} place_t;

static inline place_t count_in(wg_summary_t *summary, int64_t time_ns, wg_taints_t taints)
{
    bool alone = summary->count++ == 0;
    place_t place = {summary->count, alone || time_ns < summary->first_ns,
                     alone || time_ns >= summary->last_ns};
    if (place.first)
        summary->first_ns = time_ns;
    if (place.last)
        summary->last_ns = time_ns;
    summary->taints |= taints;
    return place;
}

static inline __attribute__((always_inline)) void measure_in(wg_statistic_t statistic,
                                                             wg_type_t type, union wg_word *word,
                                                             const place_t *place, wg_value_t value)
{
    switch (statistic) {
    case WG_COUNT_OF:
    case WG_SUM_OF:
        if (wg_type_is_float(type))
            word->f += value.f;
        else
            word->u += value.u;
        break;
    case WG_MEAN_OF:
        word->f += number_of(type, value);
        break;
    case WG_STDDEV_OF:
        add_spread(word, place->count, number_of(type, value));
        break;
    case WG_MIN_OF:
    case WG_MAX_OF:
        if (place->count == 1 || replaces(type, statistic == WG_MIN_OF, value, *word))
            word->u = value.u;
        break;
    default:
        if (statistic == WG_FIRST_OF ? place->first : place->last)
            word->u = value.u;
    }
}

static inline wg_ancestry_t *ancestry_of(const wg_summary_plan_t *plan, const wg_summary_t *summary)
{
    return (wg_ancestry_t *)(summary->words + plan->words);
}

void wg_summary_add(const wg_summary_plan_t *plan, wg_summary_t *summary, const wg_item_t *item)
{
    place_t place = count_in(summary, item->time_ns, item->taints);
    wg_ancestry_widen(ancestry_of(plan, summary), item->ancestry);
    for (const struct wg_measure *at = plan->measures; at < plan->measures + plan->count; at++)
        if (at->argument)
            measure_in(at->statistic, at->type, &summary->words[at->word], &place,
                       wg_expression_value(at->argument, item, NULL));
}

size_t wg_summary_columns(const wg_summary_plan_t *plan)
{
    size_t columns = 0;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->measures[i].argument)
            columns += wg_expression_columns(plan->measures[i].argument);
    return columns;
}

void wg_summary_arguments(const wg_summary_plan_t *plan, wg_field_table_t *table,
                          wg_field_column_t *arguments)
{
    for (size_t i = 0; i < plan->count; i++)
        if (plan->measures[i].argument)
            arguments[i] = wg_expression_column(plan->measures[i].argument, table);
}

static inline void widen(wg_ancestry_t *into, const wg_run_t *run, size_t row)
{
    wg_address_t address = {run->first.route_id, {run->first.at.epoch, run->first.at.offset + row}};
    struct wg_range *range = into->ranges;
    if (into->count && range->route == address.route_id && range->epoch == address.at.epoch &&
        range->end <= address.at.offset) {
        range->end = address.at.offset + 1;
        return;
    }
    wg_ancestry_t ancestry;
    wg_ancestry_begin(&ancestry, address, run->roots ? &run->roots[row] : NULL);
    wg_ancestry_join(into, &ancestry);
}

void wg_summary_add_each(const wg_summary_plan_t *plan, const wg_run_t *run,
                         const wg_field_column_t *arguments, wg_summary_t *const *summaries,
                         const uint8_t *rows, size_t count)
{
    place_t places[WG_RUN_MAX];
    for (size_t i = 0; i < count; i++) {
        places[i] = count_in(summaries[i], run->time_ns[rows[i]], run->taints[rows[i]]);
        widen(ancestry_of(plan, summaries[i]), run, rows[i]);
    }
    for (size_t m = 0; m < plan->count; m++) {
        struct wg_measure measure = plan->measures[m];
        if (!measure.argument)
            continue;

#define EACH(statistic, type)                                                                      \
    for (size_t i = 0; i < count; i++)                                                             \
    measure_in(statistic, type, &summaries[i]->words[measure.word], &places[i],                    \
               wg_column_at(column, rows[i]))
        wg_field_column_t column = arguments[m];
        /* The commonest measures get a loop of their own. */
        bool real = wg_type_is_float(measure.type);
        if (real && (measure.statistic == WG_SUM_OF || measure.statistic == WG_MEAN_OF))
            EACH(WG_SUM_OF, WG_TYPE_F64);
        else if (real && measure.statistic == WG_MIN_OF)
            EACH(WG_MIN_OF, WG_TYPE_F64);
        else if (real && measure.statistic == WG_MAX_OF)
            EACH(WG_MAX_OF, WG_TYPE_F64);
        else
            EACH(measure.statistic, measure.type);
#undef EACH
    }
}

void wg_summary_read(const wg_summary_plan_t *plan, const wg_summary_t *summary, wg_value_t *values,
                     wg_item_t *item)
{
    item->taints = summary->taints;
    item->ancestry = ancestry_of(plan, summary);
    for (size_t i = 0; i < plan->count; i++) {
        const struct wg_measure *measure = &plan->measures[i];
        const union wg_word *word = &summary->words[measure->word];
        if (measure->statistic == WG_MEAN_OF)
            values[i].f = word->f / (double)summary->count;
        else if (measure->statistic == WG_STDDEV_OF)
            values[i].f = sqrt(word[1].f / (double)summary->count);
        else
            values[i].u = measure->argument ? word->u : summary->count;
    }
}
