/* Counts, sums, means and the like over many records, in a fixed space: what `window` and
 * `aggregate` keep in a cell. */
#pragma once

#include "core/operators/internal.h"

typedef enum {
    WG_COUNT_OF,
    WG_SUM_OF,
    WG_MEAN_OF,
    WG_MIN_OF,
    WG_MAX_OF,
    WG_STDDEV_OF,
    WG_FIRST_OF,
    WG_LAST_OF,
} wg_statistic_t;

typedef struct {
    size_t count;
    size_t bytes; /* Of a wg_summary_t. */
    struct wg_measure {
        wg_statistic_t statistic;
        const wg_expression_t *argument;
        wg_type_t type; /* Of the argument. */
        size_t word;
    } measures[WG_FIELDS_MAX];
    size_t words;
} wg_summary_plan_t;

/* Zero is empty. The ancestry follows the words. */
typedef struct {
    uint64_t count;
    wg_taints_t taints;
    int64_t first_ns, last_ns;
    union wg_word {
        int64_t i;
        uint64_t u;
        double f;
    } words[];
} wg_summary_t;

/* Compiles assignments such as `mean(x)`, and adds their fields to `output`. */
WG_NODISCARD wg_status_t wg_summary_plan(wg_setup_t *setup, const wg_assignment_t *const *member,
                                         wg_summary_plan_t *plan, wg_row_t *output,
                                         wg_error_t *error);
void wg_summary_add(const wg_summary_plan_t *plan, wg_summary_t *summary, const wg_item_t *item);
/* For runs. The first gives the columns of room that the second takes, to evaluate each measure's
 * argument. The third adds row `rows[i]` to `summaries[i]`, for up to WG_RUN_MAX in turn. */
size_t wg_summary_columns(const wg_summary_plan_t *plan);
void wg_summary_arguments(const wg_summary_plan_t *plan, wg_field_table_t *table,
                          wg_field_column_t *arguments);
void wg_summary_add_each(const wg_summary_plan_t *plan, const wg_run_t *run,
                         const wg_field_column_t *arguments, wg_summary_t *const *summaries,
                         const uint8_t *rows, size_t count);
/* Gives a value for each measure, and `item` its taints and ancestry. */
void wg_summary_read(const wg_summary_plan_t *plan, const wg_summary_t *summary, wg_value_t *values,
                     wg_item_t *item);
