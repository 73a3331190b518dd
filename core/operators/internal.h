/* What the built-in operators share, and those that only the planner inserts. */
#pragma once

#include "core/expression/tree.h"
#include "core/graph/graph.h"

/* Times and durations are bounded, so that a time plus a few durations cannot overflow. */
#define WG_TIME_MAX_NS INT64_C(8000000000000000000)
#define WG_DURATION_MAX_NS WG_SECONDS(3653 * 86400)

/* Of what is emitted because an input was idle. */
#define WG_IDLE_TAINTS (WG_TIME_ESTIMATED | WG_DET_PROCESSING_CLOCK)

static inline int64_t wg_time_bound(int64_t time_ns)
{
    return WG_MAX(-WG_TIME_MAX_NS, WG_MIN(time_ns, WG_TIME_MAX_NS));
}

/* Keeps WG_NO_TIME. */
static inline int64_t wg_time_add(int64_t time_ns, int64_t duration_ns)
{
    return time_ns == WG_NO_TIME ? WG_NO_TIME : time_ns + duration_ns;
}

/* How long from one time to a later one, at most WG_DURATION_MAX_NS. */
static inline int64_t wg_time_until(int64_t from_ns, int64_t to_ns)
{
    return to_ns <= from_ns
               ? 0
               : (int64_t)WG_MIN((uint64_t)to_ns - (uint64_t)from_ns, (uint64_t)WG_DURATION_MAX_NS);
}

/* The start of the period that holds the time. */
static inline int64_t wg_time_floor(int64_t time_ns, int64_t period_ns)
{
    int64_t into_ns = time_ns % period_ns;
    return time_ns - into_ns - (into_ns < 0 ? period_ns : 0);
}

static inline wg_item_t wg_item_with(const wg_item_t *item, const wg_value_t *values)
{
    wg_item_t changed = *item;
    changed.values = values;
    changed.encoded = false;
    return changed;
}

/* wg_ancestry_join, without a call while all is of one range. */
static inline void wg_ancestry_widen(wg_ancestry_t *into, const wg_ancestry_t *from)
{
    struct wg_range *range = into->ranges;
    bool single = from && from->count == 1;
    if (single && !into->count) {
        memcpy(into, from, offsetof(wg_ancestry_t, ranges) + sizeof *range);
    } else if (single && range->route == from->ranges->route &&
               range->epoch == from->ranges->epoch) {
        range->first = WG_MIN(range->first, from->ranges->first);
        range->end = WG_MAX(range->end, from->ranges->end);
    } else {
        wg_ancestry_join(into, from);
    }
}

/* As wg_cell_put, under the record's key. */
static inline wg_cell_t *wg_cell_of(wg_stage_t *stage, const wg_key_t *key, const wg_item_t *item,
                                    size_t size)
{
    return wg_cell_put(stage, wg_stage_key(stage, key, item, (wg_bytes_t){0}), size);
}

/* Has the cell of a key forgotten after that much silence, unless it is 0. */
static inline void wg_cell_forget(wg_stage_t *stage, const wg_cell_t *cell, const wg_item_t *item,
                                  int64_t forget_ns)
{
    wg_cell_schedule(stage, cell, forget_ns ? item->time_ns + forget_ns : WG_NEVER);
}

/* As wg_cell_put, with the record as the value. */
wg_cell_t *wg_cell_keep(wg_stage_t *stage, wg_bytes_t key, const wg_item_t *item);

static inline const wg_item_t *wg_cell_item(wg_stage_t *stage, const wg_cell_t *cell)
{
    return wg_stage_unpack(stage, wg_bytes(cell->value, cell->size));
}

/* A `timer` that emits the record in the cell. */
void wg_cell_emit(wg_stage_t *stage, const wg_cell_t *cell);

extern const char *const wg_time_basis_names[];

/* Entries for a table of parameters, in a file that defines spec_t. */
#define WG_PARAMETER(name, kind, member, ...)                                                      \
    {                                                                                              \
        name, WG_PARAMETER_##kind, offsetof(spec_t, member), __VA_ARGS__                           \
    }
#define WG_KEYING_PARAMETERS                                                                       \
    WG_PARAMETER("key", NAMES, keying.key, 0),                                                     \
        WG_PARAMETER("budget", SIZE, keying.budget_bytes, WG_TUNING)
#define WG_FORGET_PARAMETER WG_PARAMETER("forget", DURATION, forget_ns, WG_TUNING)
/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot be bracketed */
#define WG_TIMING_PARAMETERS(timing)                                                               \
    WG_PARAMETER("lateness", DURATION, timing.lateness_ns, WG_TUNING),                             \
        WG_PARAMETER("idle", DURATION, timing.idle_ns, WG_TUNING),                                 \
        WG_PARAMETER("late", OUTPUT, timing.late, WG_TUNING),                                      \
        WG_PARAMETER("time", CHOICE, timing.basis, 0, wg_time_basis_names)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Zeroed room that becomes the stage's `config`. */
static inline void *wg_setup_config(wg_setup_t *setup, size_t size)
{
    void *config = wg_setup_alloc(setup, size);
    setup->config = config;
    return config;
}

/* Applies the keying to the setup, and gives the key. */
WG_NODISCARD wg_status_t wg_setup_keying(wg_setup_t *setup, const wg_keying_t *keying,
                                         const wg_key_t **key, wg_error_t *error);
/* Applies the timing, and refuses what means nothing in processing time. */
WG_NODISCARD wg_status_t wg_setup_timing(wg_setup_t *setup, const wg_timing_t *timing,
                                         wg_delivery_order_t order, wg_error_t *error);

/* Fails if the operator would compare the times of several clocks. */
WG_NODISCARD wg_status_t wg_setup_one_clock(wg_setup_t *setup, wg_error_t *error);

/* Fields, each with the expression that gives it. Zero is empty. */
typedef struct {
    size_t count;
    wg_field_t fields[WG_FIELDS_MAX];
    const wg_expression_t *expressions[WG_FIELDS_MAX];
} wg_row_t;

/* The fields of a key, with no expressions. */
static inline wg_row_t wg_row_of_key(const wg_key_t *key)
{
    wg_row_t row = {.count = key->count};
    memcpy(row.fields, key->fields, sizeof key->fields);
    return row;
}

/* Adds a field with no expression. */
WG_NODISCARD wg_status_t wg_row_declare(wg_row_t *row, const char *name, wg_type_t type,
                                        wg_error_t *error);
/* Adds a field, or gives the one of that name a new expression, converted to its type. */
WG_NODISCARD wg_status_t wg_row_set(wg_setup_t *setup, wg_row_t *row, const char *name,
                                    const char *text, wg_expression_spec_t scopes,
                                    wg_error_t *error);
/* The same for each assignment of a member of the spec. */
WG_NODISCARD wg_status_t wg_row_assign(wg_setup_t *setup, wg_row_t *row,
                                       const wg_assignment_t *const *member,
                                       wg_expression_spec_t scopes, wg_error_t *error);
/* Adds every field of one of the scopes, as it is. */
WG_NODISCARD wg_status_t wg_row_copy(wg_setup_t *setup, wg_row_t *row, const wg_scope_t *scope,
                                     wg_expression_spec_t scopes, wg_error_t *error);
/* A hash of its names and types. */
uint64_t wg_row_layout(const wg_row_t *row);

static inline void wg_row_evaluate(const wg_row_t *row, const wg_item_t *item,
                                   const wg_value_t *other, wg_value_t *values)
{
    for (size_t i = 0; i < row->count; i++)
        values[i] = wg_expression_value(row->expressions[i], item, other);
}

enum { WG_PARTITIONS_MAX = 16 };

typedef struct {
    const char *const *key;
    uint64_t count;
    wg_writable_t partitions[WG_PARTITIONS_MAX]; /* The first is the flow's own route. */
    wg_timing_t timing;
    uint64_t budget_bytes;
} wg_repartition_spec_t;

/* `merge` takes a wg_resequence_spec_t, and the last three the descriptor of the flow's route. */
extern const wg_operator_t wg_op_repartition, wg_op_merge, wg_op_fan_in, wg_op_conform, wg_op_stamp;

/* Those that a deployment file may name, ending with NULL. */
extern const wg_operator_t *const wg_built_in_operators[];
